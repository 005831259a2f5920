//! One ranking from those of several shards.

use std::cmp::Ordering;

use ysearch_search::{Hit, SortKey, Tally};
use ysearch_service::worker::Ranked;

/// A hit with its sort key, if it has one.
type Place<'a> = (Hit, Option<&'a SortKey>);

fn order((one, key): &Place<'_>, (other, other_key): &Place<'_>) -> Ordering {
    match key {
        None => one.order(other),
        Some(_) => (key, one.segment, one.ordinal).cmp(&(other_key, other.segment, other.ordinal)),
    }
}

/// Each shard gave its best `limit`. What is kept ends where a shard that had as many ends, since
/// its next hit could come before any later one.
pub fn merge(mut shards: Vec<Ranked>, limit: usize, count: bool) -> Ranked {
    if shards.len() == 1 {
        return shards.remove(0);
    }
    let mut merged = Ranked::default();
    merged.partial.total =
        count.then(|| shards.iter().filter_map(|shard| shard.partial.total).sum());
    for tallies in shards.iter_mut().map(|shard| std::mem::take(&mut shard.details.tallies)) {
        let sums = &mut merged.details.tallies;
        sums.resize_with(tallies.len().max(sums.len()), Tally::default);
        sums.iter_mut().zip(tallies).for_each(|(sum, tally)| sum.add(tally));
    }

    let mut all = Vec::new();
    for Ranked { partial, details, .. } in &shards {
        all.extend(partial.hits.iter().enumerate().map(|(at, &hit)| {
            ((hit, details.sort_keys.get(at)), details.explanations.get(at), at + 1 == limit)
        }));
    }
    all.sort_by(|(one, ..), (other, ..)| order(one, other));
    for ((hit, key), explanation, ends_a_full_shard) in all {
        merged.partial.hits.push(hit);
        merged.details.sort_keys.extend(key.cloned());
        merged.details.explanations.extend(explanation.cloned());
        if ends_a_full_shard {
            break;
        }
    }
    merged
}
