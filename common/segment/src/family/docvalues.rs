//! A filterable field's values by document, as their numbers in the field's dictionary: how many
//! each document has, packed, and then all of them.

use ysearch_model::{Malformed, wire::Reader};
use ysearch_store::Decoded;

use crate::encoding::packed::{Packer, starts, unpack};

pub struct ColumnWriter {
    /// By ordinal.
    lowest: Vec<u32>,
    /// Ordinals, each with a further value.
    others: Vec<(u32, u32)>,
}

impl ColumnWriter {
    pub fn new(documents: u32) -> Self {
        Self { lowest: vec![Column::ABSENT; documents as usize], others: Vec::new() }
    }

    /// Values must ascend.
    pub fn push(&mut self, value: u32, ordinals: &[u32]) {
        for &ordinal in ordinals {
            match &mut self.lowest[ordinal as usize] {
                lowest @ &mut Column::ABSENT => *lowest = value,
                _ => self.others.push((ordinal, value)),
            }
        }
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.others.sort_unstable();
        let (mut counts, mut values) = (Packer::default(), Packer::default());
        let mut others = self.others.into_iter().peekable();
        for (ordinal, lowest) in (0..).zip(self.lowest) {
            let (mut next, mut count) = (Some(lowest).filter(|it| *it != Column::ABSENT), 0);
            while let Some(value) = next {
                values.extend(&[value]);
                next = others.next_if(|other| other.0 == ordinal).map(|other| other.1);
                count += 1;
            }
            counts.extend(&[count]);
        }
        counts.finish();
        values.finish();
        [counts.bytes(), values.bytes()].concat()
    }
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
