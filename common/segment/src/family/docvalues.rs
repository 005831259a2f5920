//! A filterable field's values by document, as their numbers in the field's dictionary: how many
//! each document has, packed, and then all of them.

use ysearch_model::{Malformed, wire::Reader};
use ysearch_store::Decoded;

use crate::encoding::packed::{pack, starts, unpack};

/// Takes (ordinal, value number) pairs, in order of value.
pub fn write(pairs: &[(u32, u32)], documents: u32) -> Vec<u8> {
    let mut counts = vec![0; documents as usize];
    for &(ordinal, _) in pairs {
        counts[ordinal as usize] += 1;
    }
    let mut next = starts(counts.iter().copied()).expect("a segment has under 2³² values");
    let mut values = vec![0; pairs.len()];
    for &(ordinal, value) in pairs {
        values[next[ordinal as usize] as usize] = value;
        next[ordinal as usize] += 1;
    }
    let mut bytes = Vec::new();
    pack(&counts, &mut bytes);
    pack(&values, &mut bytes);
    bytes
}

#[derive(Debug)]
pub enum Column {
    /// By ordinal; [`Self::ABSENT`] for a document without a value.
    Single(Vec<u32>),
    /// A document's values ascend, from its start to the next one's.
    Repeated { starts: Vec<u32>, values: Vec<u32> },
}

impl Column {
    pub const ABSENT: u32 = u32::MAX;

    pub(crate) fn decode(bytes: &[u8], documents: u32) -> Result<Self, Malformed> {
        let mut reader = Reader(bytes);
        let counts = unpack(&mut reader, documents as usize)?;
        let starts = starts(counts.iter().copied())?;
        let values = unpack(&mut reader, starts[counts.len()] as usize)?;
        if counts.iter().any(|&count| count > 1) {
            return Ok(Self::Repeated { starts, values });
        }
        let value = |&[start, end]: &[u32; 2]| {
            if start < end { values[start as usize] } else { Self::ABSENT }
        };
        Ok(Self::Single(starts.array_windows().map(value).collect()))
    }
}

impl Decoded for Column {
    fn heap_bytes(&self) -> usize {
        match self {
            Self::Single(values) => values.heap_bytes(),
            Self::Repeated { starts, values } => starts.heap_bytes() + values.heap_bytes(),
        }
    }
}
