//! Each document's terms, as ascending references into `hashterms`. A block is three packed
//! sequences: terms per document, the gaps between references, and the counts less one. A field's
//! length is the sum of the counts of its references.

use std::{ops::Range, sync::Arc};

use ysearch_model::{Malformed, wire::Reader};
use ysearch_proto::storage::BlockList;
use ysearch_store::{Attempt, Blocks, Decoded, attempt_all};

use super::hashterms::Hashes;
use super::postings::read_frequencies;
use crate::{
    container::{BlockIndex, Family, ListWriter, Output},
    encoding::packed::{close_gaps, pack, push_gaps, starts, unpack},
};

/// Matching reads whole segments, so blocks can be large.
const TERMS_PER_BLOCK: usize = 16 << 10;

pub struct ForwardWriter {
    list: ListWriter,
    terms: Vec<u32>,
    gaps: Vec<u32>,
    repeats: Vec<u32>,
}

impl ForwardWriter {
    pub fn new() -> Self {
        let list = ListWriter::new(Family::Forward);
        Self { list, terms: Vec::new(), gaps: Vec::new(), repeats: Vec::new() }
    }

    pub fn push(&mut self, output: &mut Output<'_>, references: &[u32], counts: &[u32]) {
        self.terms.push(references.len() as u32);
        push_gaps(references, &mut self.gaps);
        self.repeats.extend(counts.iter().map(|count| count - 1));
        self.list.count_entry();
        if self.gaps.len() + self.terms.len() >= TERMS_PER_BLOCK {
            self.end_block(output);
        }
    }

    pub fn finish(mut self, output: &mut Output<'_>) -> BlockList {
        self.end_block(output);
        self.list.finish(output)
    }

    fn end_block(&mut self, output: &mut Output<'_>) {
        for numbers in [&mut self.terms, &mut self.gaps, &mut self.repeats] {
            pack(numbers, &mut self.list.block);
            numbers.clear();
        }
        self.list.end_block(output);
    }
}

#[derive(Default)]
pub struct ForwardBlock {
    starts: Vec<u32>,
    references: Vec<u32>,
    counts: Vec<u32>,
}

impl ForwardBlock {
    pub fn decode(bytes: &[u8], documents: usize) -> Result<Self, Malformed> {
        let mut reader = Reader(bytes);
        let starts = starts(unpack(&mut reader, documents)?.into_iter())?;
        let mut references = unpack(&mut reader, starts[documents] as usize)?;
        for &[start, end] in starts.array_windows() {
            close_gaps(&mut references[start as usize..end as usize], u32::MAX)?;
        }
        let counts = read_frequencies(&mut reader, references.len())?;
        Ok(Self { starts, references, counts })
    }

    /// A document's references, and their counts.
    pub fn row(&self, place: usize) -> (&[u32], &[u32]) {
        let terms = self.starts[place] as usize..self.starts[place + 1] as usize;
        (&self.references[terms.clone()], &self.counts[terms])
    }
}

impl Decoded for ForwardBlock {
    fn heap_bytes(&self) -> usize {
        self.starts.heap_bytes() + self.references.heap_bytes() + self.counts.heap_bytes()
    }
}

/// A document's (reference, count) pairs.
pub fn read(
    forward: &BlockIndex,
    blocks: &mut Blocks<'_>,
    ordinal: u32,
) -> Attempt<Vec<(u32, u32)>> {
    let (block, place) = forward.place_of_entry(blocks, ordinal)?;
    let block = forward.get(blocks, block, ForwardBlock::decode)?;
    let (references, counts) = block.row(place);
    Ok(references.iter().copied().zip(counts.iter().copied()).collect())
}

/// The terms of a stretch of documents.
pub struct ArticleTerms {
    hashes: Hashes,
    /// Each with its first ordinal.
    blocks: Vec<(u32, Arc<ForwardBlock>)>,
}

impl ArticleTerms {
    pub(crate) fn read(
        forward: &BlockIndex,
        hashterms: &BlockIndex,
        blocks: &mut Blocks<'_>,
        ordinals: Range<u32>,
    ) -> Attempt<Self> {
        if let Some(last) = ordinals.clone().last() {
            forward.place_of_entry(blocks, last)?;
        }
        let hashes = Hashes::read(hashterms, blocks);
        let block =
            |at| Ok((forward.first_entry(at), forward.get(blocks, at, ForwardBlock::decode)?));
        Ok(Self { blocks: attempt_all(forward.blocks_of(ordinals).map(block))?, hashes: hashes? })
    }

    /// For an ordinal of the stretch.
    pub fn hashes(&self, ordinal: u32) -> impl Iterator<Item = u32> {
        let (first, block) = &self.blocks[self.blocks.partition_point(|it| it.0 <= ordinal) - 1];
        block.row((ordinal - first) as usize).0.iter().filter_map(|&at| self.hashes.get(at))
    }
}
