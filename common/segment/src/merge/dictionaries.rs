//! Walks one field's dictionaries together, and gives each key's documents in the output's order.

use std::{cmp::Reverse, collections::BinaryHeap, ops::Range, sync::Arc};

use ysearch_model::{Malformed, wire::Reader};
use ysearch_store::{BlockFile, BlockStream, StoreError};

use super::{
    cursor::{Cursor, Source},
    order::{DEAD, InputOrder, Order},
};
use crate::{
    SegmentError, TermStatistics,
    container::Part,
    encoding::{
        dictionary::{Dictionary, DictionaryBlock},
        packed::unpack,
    },
    family::postings::{read_frequencies, read_ordinals},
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
}

/// What one input has of a key, dead documents included.
struct Holder {
    walk: usize,
    ordinals: Vec<u32>,
    frequencies: Vec<u32>,
    occurrences: usize,
    runs: Range<usize>,
}

/// Live postings of one holder that stay together.
struct Run {
    holder: usize,
    postings: Range<u32>,
    positions: Range<u32>,
    /// Where those positions go.
    destination: u32,
}

#[derive(Default)]
pub struct Merged {
    pub key: Vec<u8>,
    /// The inputs that have the key.
    pub inputs: Vec<usize>,
    pub ordinals: Vec<u32>,
    pub frequencies: Vec<u32>,
    pub position_gaps: Vec<u32>,
    /// What the dead documents had of it.
    pub removed: TermStatistics,
}

pub struct Dictionaries<'a> {
    walks: Vec<Walk<'a>>,
    next: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
    holders: Vec<Holder>,
    runs: Vec<Run>,
    /// Each run's first ordinal in the output, and its number.
    firsts: Vec<(u32, u32)>,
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
        };
        let (walks, next) = (inputs.into_iter().map(walk).collect(), BinaryHeap::new());
        let (holders, runs, firsts) = <_>::default();
        let mut this = Self { walks, next, holders, runs, firsts, merged: <_>::default() };
        for walk in 0..this.walks.len() {
            this.advance(walk).await?;
        }
        Ok(this)
    }

    /// Keys ascend. One whose documents all died comes too, with no ordinals.
    pub async fn next(&mut self) -> Result<Option<&Merged>, SegmentError> {
        let Some(Reverse((key, _))) = self.next.peek() else { return Ok(None) };
        self.merged.key.clone_from(key);
        self.merged.inputs.clear();
        while let Some(&Reverse((ref key, walk))) = self.next.peek()
            && *key == self.merged.key
        {
            self.next.pop();
            self.merged.inputs.push(self.walks[walk].input);
            self.read_postings(walk).await?;
        }
        self.interleave()?;
        let mut holders = std::mem::take(&mut self.holders);
        for holder in holders.drain(..) {
            self.place_positions(&holder).await?;
            self.advance(holder.walk).await?;
        }
        self.holders = holders;
        self.runs.clear();
        Ok(Some(&self.merged))
    }

    async fn advance(&mut self, number: usize) -> Result<(), StoreError> {
        let walk = &mut self.walks[number];
        if walk.read < walk.entries.list.entries() {
            walk.place = walk.entries.seek(walk.read, DictionaryBlock::decode).await?;
            walk.read += 1;
            self.next.push(Reverse((walk.entries.block.key(walk.place).to_vec(), number)));
        }
        Ok(())
    }

    /// Makes a holder, and cuts its live postings into runs.
    async fn read_postings(&mut self, number: usize) -> Result<(), SegmentError> {
        let walk = &mut self.walks[number];
        let (documents, is_text) = (walk.documents, walk.positions.is_some());
        let part =
            walk.entries.stream.check(Part::read(&mut walk.entries.block.body(walk.place)))?;
        let read = part.stream(&mut walk.postings, |mut bytes| {
            let ordinals = read_ordinals(&mut bytes, documents)?;
            let frequencies =
                read_frequencies(&mut bytes, if is_text { ordinals.len() } else { 0 })?;
            Ok((ordinals, frequencies))
        });
        let (ordinals, frequencies) = read.await?;
        let occurrences: u64 = frequencies.iter().copied().map(u64::from).sum();
        u32::try_from(occurrences).map_err(|_| TOO_FREQUENT)?;

        let (first_run, holder, mut position, mut at) = (self.runs.len(), self.holders.len(), 0, 0);
        let new = &walk.order.ordinals;
        while let Some(&ordinal) = ordinals.get(at) {
            let (end, first) = (walk.order.stretch_end(ordinal), new[ordinal as usize]);
            let is_alike =
                |&&next: &&u32| next < end && (new[next as usize] == DEAD) == (first == DEAD);
            let postings = at..at + ordinals[at..].iter().take_while(is_alike).count();
            let positions = position
                ..position + frequencies.get(postings.clone()).unwrap_or(&[]).iter().sum::<u32>();
            (at, position) = (postings.end, positions.end);
            if first != DEAD {
                self.firsts.push((first, self.runs.len() as u32));
                let postings = postings.start as u32..postings.end as u32;
                self.runs.push(Run { holder, postings, positions, destination: 0 });
            }
        }
        let (occurrences, runs) = (occurrences as usize, first_run..self.runs.len());
        self.holders.push(Holder { walk: number, ordinals, frequencies, occurrences, runs });
        Ok(())
    }

    /// Lays the runs' postings end to end, and makes room for their positions.
    fn interleave(&mut self) -> Result<(), SegmentError> {
        let Merged { ordinals, frequencies, position_gaps, removed, .. } = &mut self.merged;
        let postings: usize = self.holders.iter().map(|holder| holder.ordinals.len()).sum();
        let occurrences: usize = self.holders.iter().map(|holder| holder.occurrences).sum();
        let occurrences = u32::try_from(occurrences).map_err(|_| TOO_FREQUENT)?;
        for column in [&mut *ordinals, frequencies] {
            column.clear();
            column.reserve_exact(postings);
        }
        let mut placed = 0;
        self.firsts.sort_unstable();
        for (_, run) in self.firsts.drain(..) {
            let run = &mut self.runs[run as usize];
            let (holder, own) = (&self.holders[run.holder], widen(&run.postings));
            let new = &self.walks[holder.walk].order.ordinals;
            ordinals.extend(holder.ordinals[own.clone()].iter().map(|&old| new[old as usize]));
            frequencies.extend_from_slice(holder.frequencies.get(own).unwrap_or(&[]));
            (run.destination, placed) = (placed, placed + run.positions.len() as u32);
        }
        for holder in &mut self.holders {
            (holder.ordinals, holder.frequencies) = <_>::default();
        }
        let documents = (postings - ordinals.len()) as u32;
        *removed = TermStatistics { documents, occurrences: occurrences - placed };
        position_gaps.clear();
        position_gaps.reserve_exact(placed as usize);
        position_gaps.resize(placed as usize, 0);
        Ok(())
    }

    async fn place_positions(&mut self, holder: &Holder) -> Result<(), StoreError> {
        let walk = &mut self.walks[holder.walk];
        let Some(stream) = &mut walk.positions else { return Ok(()) };
        let [_, part] =
            walk.entries.stream.check(Part::read_two(walk.entries.block.body(walk.place)))?;
        let decode = |mut bytes: Reader<'_>| -> Result<_, Malformed> {
            unpack(&mut bytes, holder.occurrences)
        };
        let gaps = part.stream(stream, decode).await?;
        for run in &self.runs[holder.runs.clone()] {
            let gaps = &gaps[widen(&run.positions)];
            self.merged.position_gaps[run.destination as usize..][..gaps.len()]
                .copy_from_slice(gaps);
        }
        Ok(())
    }
}

const TOO_FREQUENT: SegmentError = SegmentError::TooLarge("occurrences of one term");

fn widen(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}
