//! Score bounds. For each window of a term: the (frequency, length) pairs that no other posting
//! beats in both. One of them scores highest under any `weight`, `b` and statistics.

use ysearch_model::{
    Malformed,
    wire::{Reader, Writer},
};

/// A list up to this long is its own bound.
pub const MOST_POSTINGS_WITHOUT: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Impact {
    pub frequency: u32,
    pub length: u8,
}

/// Writes the front of one window's postings, ascending in both length and frequency.
pub fn write(postings: impl Iterator<Item = Impact>, front: &mut Vec<Impact>, out: &mut Vec<u8>) {
    front.clear();
    let beats = |one: &Impact, other: &Impact| {
        one.length <= other.length && one.frequency >= other.frequency
    };
    for posting in postings {
        // Where lengths ascend, the last pair decides.
        if !front.iter().rev().any(|kept| beats(kept, &posting)) {
            front.retain(|kept| !beats(&posting, kept));
            front.insert(front.partition_point(|kept| kept.length < posting.length), posting);
        }
    }
    out.varint(front.len() as u64);
    for impact in front {
        out.push(impact.length);
        out.varint(impact.frequency.into());
    }
}

pub fn read(reader: &mut Reader<'_>, fronts: &mut Vec<Impact>) -> Result<(), Malformed> {
    for _ in 0..reader.varint::<u32>()? {
        fronts.push(Impact { length: reader.byte()?, frequency: reader.varint()? });
    }
    Ok(())
}
