//! The output's ordinals. Documents go by the length of the largest text field, as in a build, but
//! never overtake one of their own input, so that every input is read front to back.

use std::{collections::BTreeMap, ops::Range};

use ysearch_model::FieldId;
use ysearch_store::StoreError;

use super::cursor::Source;
use crate::{Segment, SegmentError, family::lengths};

pub const DEAD: u32 = u32::MAX;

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

pub struct InputOrder {
    /// Each record's ordinal in the output, or [`DEAD`].
    pub ordinals: Vec<u32>,
    stretch_ends: Vec<u32>,
}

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
            let (mut stretch_ends, mut start) = (Vec::new(), 0);
            for alike in levels.chunk_by(|one, next| one == next) {
                let end = start + alike.len() as u32;
                stretches.push(Stretch { level: alike[0].into(), input, ordinals: start..end });
                stretch_ends.push(end);
                start = end;
            }
            let records = segment.summary().records;
            stretches.push(Stretch { level: u16::MAX, input, ordinals: start..records });
            inputs.push(InputOrder { ordinals: vec![DEAD; records as usize], stretch_ends });
        }
        stretches.sort_by_key(|stretch| stretch.level);

        let (mut next, mut documents) = (0, 0);
        for Stretch { level, input, ordinals } in &stretches {
            for ordinal in ordinals.clone().filter(|&at| !source.inputs[*input].1.contains(at)) {
                inputs[*input].ordinals[ordinal as usize] = next;
                next += 1;
                documents += u32::from(*level != u16::MAX);
            }
        }
        Ok(Self { stretches, inputs, documents })
    }

    /// The input and the ordinal there of each record of the output.
    pub fn records(&self) -> impl Iterator<Item = (usize, u32)> + Send {
        self.stretches.iter().flat_map(|Stretch { input, ordinals, .. }| {
            let new = &self.inputs[*input].ordinals;
            ordinals.clone().filter(|&at| new[at as usize] != DEAD).map(|at| (*input, at))
        })
    }
}

impl InputOrder {
    /// Up to the ordinal that this gives, no other input's document comes in between.
    pub fn stretch_end(&self, document: u32) -> u32 {
        self.stretch_ends[self.stretch_ends.partition_point(|&end| end <= document)]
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
