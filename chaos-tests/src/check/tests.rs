use crate::history::{Call, Listing, Operation, Outcome, Space};

fn put(value: u64) -> (Call, Outcome) {
    (Call::Put { key: "k".into(), value }, Outcome::Written)
}

fn timed_out(value: u64) -> (Call, Outcome) {
    (put(value).0, Outcome::Unknown("timeout".into()))
}

fn delete(value: u64) -> (Call, Outcome) {
    (Call::Delete { key: "k".into(), value }, Outcome::Written)
}

fn get(value: Option<u64>) -> (Call, Outcome) {
    (Call::Get { key: "k".into() }, Outcome::Got(value))
}

fn list(generations: &[u64], values: &[u64]) -> (Call, Outcome) {
    let documents = values.iter().map(|value| ("k".into(), *value)).collect();
    let listing = Listing { reader: "r".into(), generations: generations.into(), documents };
    (Call::List { is_strong: false }, Outcome::Listed(listing))
}

/// The checker that objects to these operations, made one after another.
fn objection<const N: usize>(space: Space, steps: [(Call, Outcome); N]) -> Option<String> {
    let operations = steps.into_iter().zip((1..).step_by(2)).map(|((call, outcome), called)| {
        let (began, took) = Default::default();
        Operation { space, call, outcome, called, returned: called + 1, began, took }
    });
    let broken = super::history(&Vec::from_iter(operations));
    Some(broken.first()?.split(':').next()?.to_owned())
}

#[test]
fn good_histories_pass() {
    assert_eq!(objection(Space::Plain, [put(2), put(1), get(Some(1)), delete(3), get(None)]), None);
    assert_eq!(objection(Space::Plain, [timed_out(1), put(2), get(Some(2)), get(Some(1))]), None);
    assert_eq!(objection(Space::Plain, [timed_out(1), get(None)]), None);
    assert_eq!(objection(Space::Versioned, [put(2), put(1), get(Some(2))]), None);
    assert_eq!(objection(Space::Plain, [put(1), put(2), list(&[1, 1], &[1])]), None);
}

#[test]
fn lost_revived_and_invented_documents_are_caught() {
    for caught in [
        objection(Space::Plain, [put(1), get(None)]),
        objection(Space::Plain, [put(1), delete(2), get(Some(1))]),
        objection(Space::Plain, [timed_out(1), get(Some(1)), get(None)]),
        objection(Space::Plain, [list(&[1], &[7])]),
        objection(Space::Versioned, [delete(5), put(3), get(Some(3))]),
    ] {
        assert_eq!(caught.unwrap(), "linearizability");
    }
}

#[test]
fn listings_that_disagree_are_caught() {
    let caught = |first, second| objection(Space::Plain, [put(1), put(2), first, second]).unwrap();
    assert_eq!(caught(list(&[1], &[1]), list(&[1], &[2])), "one lineage");
    assert_eq!(caught(list(&[2], &[2]), list(&[1], &[1])), "no step back");
    assert_eq!(caught(list(&[1], &[1]), list(&[2, 3], &[2])), "pinned");
    assert_eq!(caught(list(&[1], &[1]), list(&[2], &[1, 2])), "one winner");
}

#[test]
fn a_feed_that_repeats_or_skips_an_entry_is_caught() {
    let feed = |is_resumed, campaigns: &[&str]| {
        let entry = |campaign: &&str| [*campaign, "k", "1"].map(String::from);
        (Call::Feed { is_resumed }, Outcome::Fed(campaigns.iter().map(entry).collect()))
    };
    let ending = |rest| {
        objection(
            Space::Versioned,
            [feed(false, &[]), put(1), feed(true, &["any"]), feed(true, rest), feed(true, &[])],
        )
    };
    assert_eq!(ending(&["negated"]), None);
    assert_eq!(
        [ending(&[]), ending(&["negated", "any"])],
        [Some("feed".into()), Some("feed".into())]
    );
}
