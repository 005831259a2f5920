//! A reader that keeps its cursor sees each campaign and version of an article once. One that has
//! had to start anew is held to that from there on.

use std::collections::BTreeSet;

use crate::history::{CAMPAIGNS, Call, Operation, Outcome, Space};

pub fn check(operations: &[Operation]) -> Vec<String> {
    Space::ALL.into_iter().flat_map(|space| check_space(operations, space)).collect()
}

fn check_space(operations: &[Operation], space: Space) -> Vec<String> {
    let own = || operations.iter().filter(move |operation| operation.space == space);
    let (mut broken, mut seen, mut since, mut until) = (Vec::new(), BTreeSet::new(), u64::MAX, 0);
    for operation in own() {
        let (Call::Feed { is_resumed }, Outcome::Fed(entries)) =
            (&operation.call, &operation.outcome)
        else {
            continue;
        };
        if !is_resumed {
            (seen, since) = (BTreeSet::new(), operation.returned);
        }
        for entry in entries.iter().filter(|&entry| !seen.insert(entry)) {
            broken.push(format!("feed: #{} repeats {entry:?}", operation.called));
        }
        if entries.is_empty() && operation.call == (Call::Feed { is_resumed: true }) {
            until = operation.called;
        }
    }
    // The last reads come long after the last write, so an empty page there is the end.
    if own().any(|it| matches!(it.call, Call::Put { .. }) && it.returned > until) {
        return broken;
    }
    let was_read = |key: &String, value| {
        own().any(|read| {
            read.call == Call::Get { key: key.clone() } && read.outcome == Outcome::Got(Some(value))
        })
    };
    for operation in own().filter(|operation| operation.called > since) {
        let Call::Put { key, value } = &operation.call else { continue };
        // A hot key's write may have lost, or been replaced within its own generation.
        let is_due = match key.starts_with("hot") {
            true => space == Space::Versioned && was_read(key, *value),
            false => operation.outcome == Outcome::Written,
        };
        let is_fed = |campaign: &&str| {
            seen.iter().any(|[of, article, version]| {
                of == campaign
                    && article == key
                    && (space == Space::Plain || *version == value.to_string())
            })
        };
        if is_due && !CAMPAIGNS.iter().map(|(id, _)| id).all(is_fed) {
            broken.push(format!("feed: it skipped #{}", operation.called));
        }
    }
    broken
}
