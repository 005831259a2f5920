//! The output's ordinals. Documents go by the length of the largest text field, as in a build, but
//! never overtake one of their own input, so that every input is read front to back.

use std::{collections::BTreeMap, ops::Range};

use roaring::RoaringBitmap;
use ysearch_model::FieldId;
use ysearch_store::StoreError;

use super::cursor::Source;
use crate::{Segment, SegmentError, family::lengths};

pub struct Order {
    /// In the output's order, with the tombstones last.
    stretches: Vec<Stretch>,
    pub inputs: Vec<InputOrder>,
    pub documents: u32,
}

/// Records of one input that stay together.
struct Stretch {
    /// A length code, or more than any for tombstones.
    level: u16,
    input: usize,
    ordinals: Range<u32>,
}

/// A live record's ordinal in the output is its rank among its input's, plus its stretch's shift.
pub struct InputOrder {
    /// For each 64 records: a bit for each that is live, and how many live ones come before them.
    live: Vec<(u64, u32)>,
    stretches: Vec<EndAndShift>,
}

pub type EndAndShift = (u32, u32);

impl Order {
    pub async fn new(source: &Source<'_>) -> Result<Self, SegmentError> {
        let records = source.segments().map(|segment| u64::from(segment.summary().records));
        i32::try_from(records.sum::<u64>()).map_err(|_| SegmentError::TooLarge("records"))?;
        let largest = largest_text_field(source);
        let (mut stretches, mut inputs) = (Vec::new(), Vec::new());
        for (input, segment) in source.segments().enumerate() {
            let (mut levels, mut highest) = (length_codes(source, segment, largest).await?, 0);
            for level in &mut levels {
                highest = highest.max(*level);
                *level = highest;
            }
            let mut start = 0;
            for alike in levels.chunk_by(|one, next| one == next) {
                let end = start + alike.len() as u32;
                stretches.push(Stretch { level: alike[0].into(), input, ordinals: start..end });
                start = end;
            }
            let records = segment.summary().records;
            stretches.push(Stretch { level: u16::MAX, input, ordinals: start..records });
            inputs.push(InputOrder::new(records, &source.inputs[input].1));
        }
        stretches.sort_by_key(|stretch| stretch.level);

        let (mut next, mut documents) = (0, 0);
        for Stretch { level, input, ordinals } in &stretches {
            let own = &mut inputs[*input];
            let before = own.live_before(ordinals.start);
            let live = own.live_before(ordinals.end) - before;
            own.stretches.push((ordinals.end, next - before));
            next += live;
            documents += if *level == u16::MAX { 0 } else { live };
        }
        Ok(Self { stretches, inputs, documents })
    }

    /// The input and the ordinal there of each record of the output.
    pub fn records(&self) -> impl Iterator<Item = (usize, u32)> + Send {
        self.stretches.iter().flat_map(|Stretch { input, ordinals, .. }| {
            ordinals.clone().filter(|&at| self.inputs[*input].is_live(at)).map(|at| (*input, at))
        })
    }
}

impl InputOrder {
    fn new(records: u32, dead: &RoaringBitmap) -> Self {
        let mut live = vec![(u64::MAX, 0); records as usize / 64 + 1];
        dead.range(..records).for_each(|at| live[at as usize / 64].0 ^= 1 << (at % 64));
        for word in 1..live.len() {
            live[word].1 = live[word - 1].1 + live[word - 1].0.count_ones();
        }
        Self { live, stretches: Vec::new() }
    }

    #[inline]
    pub fn is_live(&self, record: u32) -> bool {
        self.live[record as usize / 64].0 >> (record % 64) & 1 == 1
    }

    #[inline]
    pub fn live_before(&self, record: u32) -> u32 {
        match self.live[record as usize / 64] {
            (u64::MAX, before) => before + record % 64,
            (bits, before) => before + (bits & ((1 << (record % 64)) - 1)).count_ones(),
        }
    }

    /// Up to which ordinal no other input's record comes in between, and the shift until there.
    #[inline]
    pub fn stretch(&self, record: u32) -> EndAndShift {
        self.stretches[self.stretches.partition_point(|&(end, _)| end <= record)]
    }

    /// A record's ordinal in the output, unless it is dead.
    pub fn place(&self, record: u32) -> Option<u32> {
        self.is_live(record).then(|| self.live_before(record) + self.stretch(record).1)
    }
}

fn largest_text_field(source: &Source<'_>) -> FieldId {
    let mut tokens = BTreeMap::<u32, u64>::new();
    for field in source.segments().flat_map(|segment| &segment.summary().fields) {
        *tokens.entry(field.field).or_default() += field.tokens;
    }
    FieldId(tokens.into_iter().max_by_key(|&(_, tokens)| tokens).unwrap_or_default().0)
}

/// One for each document, which is zero where it lacks the field.
pub async fn length_codes(
    source: &Source<'_>,
    segment: &Segment,
    field: FieldId,
) -> Result<Vec<u8>, StoreError> {
    let documents = segment.summary().documents;
    match segment.text_field(field) {
        Some(text) => source.lone(&text.lengths, |bytes| lengths::read(bytes, documents)).await,
        None => Ok(vec![0; documents as usize]),
    }
}
