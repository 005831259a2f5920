//! Walks one field's dictionaries together, and gives each key's documents in the output's order.

use std::{cmp::Reverse, collections::BinaryHeap, sync::Arc};

use ysearch_model::{Malformed, wire::Reader};
use ysearch_store::{BlockFile, BlockStream, StoreError};

use super::{
    cursor::{Cursor, Source},
    order::{EndAndShift, InputOrder, Order},
};
use crate::{
    SegmentError, TermStatistics,
    container::Part,
    encoding::{
        dictionary::{Dictionary, DictionaryBlock},
        packed::{Packer, Unpacker},
    },
};

/// One input's share of a field.
pub struct FieldInput<'a> {
    pub input: usize,
    pub dictionary: &'a Dictionary,
    pub postings: &'a Arc<BlockFile>,
    /// Only a text field has them, and frequencies too.
    pub positions: Option<&'a Arc<BlockFile>>,
}

struct Walk<'a> {
    input: usize,
    order: &'a InputOrder,
    documents: u32,
    entries: Cursor<'a, DictionaryBlock>,
    /// Of the current entry, in its block.
    place: usize,
    read: u32,
    postings: BlockStream,
    positions: Option<BlockStream>,
    rest: Rest,
}

/// What is left of an entry's postings. They stay packed, since one term can be in every document.
#[derive(Default)]
struct Rest {
    /// The ordinal and frequency of a posting that is read, and not yet copied.
    held: Option<(u32, u32)>,
    least_ordinal: u32,
    ordinal_gaps: Unpacker,
    frequencies: Unpacker,
    position_gaps: Unpacker,
}

#[derive(Default)]
pub struct Merged {
    pub key: Vec<u8>,
    /// The inputs that have the key.
    pub inputs: Vec<usize>,
    pub ordinals: Vec<u32>,
    pub frequencies: Vec<u32>,
    pub position_gaps: Packer,
    /// What the dead documents had of it.
    pub removed: TermStatistics,
}

pub struct Dictionaries<'a> {
    walks: Vec<Walk<'a>>,
    next_keys: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
    /// For each walk that has the current key: its next live document in the output, and the
    /// stretch that it is in.
    next_documents: BinaryHeap<Reverse<(u32, usize, EndAndShift)>>,
    merged: Merged,
}

impl<'a> Dictionaries<'a> {
    pub async fn open(
        source: &Source<'a>,
        order: &'a Order,
        inputs: Vec<FieldInput<'a>>,
    ) -> Result<Self, StoreError> {
        let walk = |FieldInput { input, dictionary, postings, positions }| Walk {
            input,
            order: &order.inputs[input],
            documents: source.inputs[input].0.summary().documents,
            entries: source.cursor(&dictionary.0),
            place: 0,
            read: 0,
            postings: source.stream(postings),
            positions: positions.map(|file| source.stream(file)),
            rest: Rest::default(),
        };
        let walks = inputs.into_iter().map(walk).collect();
        let (next_keys, next_documents, merged) = <_>::default();
        let mut this = Self { walks, next_keys, next_documents, merged };
        for walk in 0..this.walks.len() {
            this.advance(walk, Vec::new()).await?;
        }
        Ok(this)
    }

    /// Keys ascend. One whose documents all died comes too, with no ordinals.
    pub async fn next(&mut self) -> Result<Option<&Merged>, SegmentError> {
        let Some(Reverse((key, _))) = self.next_keys.peek() else { return Ok(None) };
        self.merged.start(key);
        let (mut postings, mut occurrences) = (0, 0_u64);
        while self.next_keys.peek().is_some_and(|Reverse((key, _))| *key == self.merged.key)
            && let Some(Reverse((key, walk))) = self.next_keys.pop()
        {
            self.merged.inputs.push(self.walks[walk].input);
            occurrences += self.walks[walk].open_entry().await?;
            postings += self.walks[walk].rest.ordinal_gaps.values();
            u32::try_from(occurrences)
                .map_err(|_| SegmentError::TooLarge("occurrences of one term"))?;
            self.copy_stretch(walk, (0, 0))?;
            self.advance(walk, key).await?;
        }
        make_room(&mut self.merged.ordinals, postings);
        make_room(&mut self.merged.frequencies, postings.min(occurrences as usize));
        while let Some(Reverse((_, walk, stretch))) = self.next_documents.pop() {
            self.copy_stretch(walk, stretch)?;
        }
        self.merged.position_gaps.finish();
        Ok(Some(&self.merged))
    }

    /// `room` takes the walk's next key.
    async fn advance(&mut self, number: usize, mut room: Vec<u8>) -> Result<(), StoreError> {
        let walk = &mut self.walks[number];
        if walk.read < walk.entries.list.entries() {
            walk.place = walk.entries.seek(walk.read, DictionaryBlock::decode).await?;
            walk.read += 1;
            walk.entries.block.key(walk.place).clone_into(&mut room);
            self.next_keys.push(Reverse((room, number)));
        }
        Ok(())
    }

    /// Copies a walk's live postings up to the end of a stretch, and queues the one after them.
    fn copy_stretch(&mut self, number: usize, (end, shift): EndAndShift) -> Result<(), StoreError> {
        let (walk, merged) = (&mut self.walks[number], &mut self.merged);
        let (rest, mut positions) = (&mut walk.rest, 0);
        while let Some((ordinal, frequency)) = rest.held.take().or_else(|| rest.next_posting()) {
            if ordinal >= walk.documents {
                return walk.postings.check(Err(Malformed("ascending sequence")));
            }
            if !walk.order.is_live(ordinal) {
                let live = std::mem::take(&mut positions);
                rest.position_gaps.hand_over(live, |gaps| merged.position_gaps.extend(gaps));
                rest.position_gaps.hand_over(frequency as usize, |_| ());
                merged.removed.documents += 1;
                merged.removed.occurrences += frequency;
                continue;
            }
            let rank = walk.order.live_before(ordinal);
            if ordinal >= end {
                let stretch = walk.order.stretch(ordinal);
                self.next_documents.push(Reverse((rank + stretch.1, number, stretch)));
                rest.held = Some((ordinal, frequency));
                break;
            }
            merged.ordinals.push(rank + shift);
            if frequency > 0 {
                merged.frequencies.push(frequency);
            }
            positions += frequency as usize;
        }
        rest.position_gaps.hand_over(positions, |gaps| merged.position_gaps.extend(gaps));
        Ok(())
    }
}

/// Frees an empty column before it takes a larger one, which growing it would not.
fn make_room(column: &mut Vec<u32>, length: usize) {
    if column.capacity() < length {
        column.shrink_to_fit();
        column.reserve_exact(length);
    }
}

impl Walk<'_> {
    /// Gives how often the current entry's term occurs.
    async fn open_entry(&mut self) -> Result<u64, StoreError> {
        let (rest, is_text) = (&mut self.rest, self.positions.is_some());
        let mut body = self.entries.block.body(self.place);
        let part = self.entries.stream.check(Part::read(&mut body))?;
        let open_postings = |mut bytes: Reader<'_>| {
            let count = bytes.varint()?;
            rest.least_ordinal = 0;
            rest.ordinal_gaps.open(&mut bytes, count)?;
            rest.frequencies.open(&mut bytes, if is_text { count } else { 0 })?;
            let occurrences = rest.frequencies.by_ref().map(|more| u64::from(more) + 1).sum();
            rest.frequencies.rewind();
            Ok(occurrences)
        };
        let occurrences: u64 = part.stream(&mut self.postings, open_postings).await?;
        if let Some(stream) = &mut self.positions {
            let part = self.entries.stream.check(Part::read(&mut body))?;
            let open = |mut bytes: Reader<'_>| {
                self.rest.position_gaps.open(&mut bytes, occurrences as usize)
            };
            part.stream(stream, open).await?;
        }
        Ok(occurrences)
    }
}

impl Rest {
    /// A value's frequency is zero.
    #[inline]
    fn next_posting(&mut self) -> Option<(u32, u32)> {
        let ordinal = self.least_ordinal.saturating_add(self.ordinal_gaps.next()?);
        self.least_ordinal = ordinal.saturating_add(1);
        Some((ordinal, self.frequencies.next().map_or(0, |more| more + 1)))
    }
}

impl Merged {
    fn start(&mut self, key: &[u8]) {
        key.clone_into(&mut self.key);
        self.inputs.clear();
        self.ordinals.clear();
        self.frequencies.clear();
        self.position_gaps.clear();
        self.removed = TermStatistics::default();
    }
}
