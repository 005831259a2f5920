//! Lists of blocks that hold consecutive entries, found by an entry's number or by its key.

use std::{ops::Range, sync::Arc};

use ysearch_model::{
    Malformed,
    wire::{Reader, Writer},
};
use ysearch_proto::storage::BlockList;
use ysearch_store::{Alias, Attempt, BlockFile, Blocks, Decoded, Extent};

use super::{Family, Output};
use crate::encoding::{packed::starts, sorted_strings::SortedStrings};

/// Smaller blocks make the manifest larger, and larger ones make each lookup read more.
pub const BLOCK_BYTES: usize = 4096;

pub struct ListWriter {
    family: Family,
    /// The block under way.
    pub block: Vec<u8>,
    pub entries_in_block: u32,
    list: BlockList,
    end: u64,
    separators: Vec<u8>,
    separator: Vec<u8>,
}

impl ListWriter {
    pub fn new(family: Family) -> Self {
        Self {
            family,
            block: Vec::new(),
            entries_in_block: 0,
            list: BlockList::default(),
            end: 0,
            separators: Vec::new(),
            separator: Vec::new(),
        }
    }

    /// Gives the block under way a lower bound, which must be above every earlier key.
    pub fn separate(&mut self, separator: &[u8]) {
        self.separators.front_coded(&self.separator, separator);
        separator.clone_into(&mut self.separator);
    }

    pub fn count_entry(&mut self) {
        self.entries_in_block += 1;
    }

    pub fn is_full(&self) -> bool {
        self.block.len() >= BLOCK_BYTES
    }

    pub fn end_block(&mut self, output: &mut Output<'_>) {
        if self.entries_in_block == 0 {
            return;
        }
        let place = output.block(self.family, &self.block);
        self.list.gaps.push(place.offset - self.end);
        self.list.lengths.push(place.length);
        self.list.counts.push(std::mem::take(&mut self.entries_in_block));
        self.end = place.offset + u64::from(place.length) + Extent::CHECKSUM_BYTES;
        self.block.clear();
    }

    pub fn finish(mut self, output: &mut Output<'_>) -> BlockList {
        self.end_block(output);
        BlockList { separators: self.separators.into(), ..self.list }
    }
}

#[derive(Debug)]
pub struct BlockIndex {
    pub file: Arc<BlockFile>,
    extents: Vec<Extent>,
    /// The number of each block's first entry, and then of all entries.
    firsts: Vec<u32>,
    separators: SortedStrings,
}

impl BlockIndex {
    pub fn new(file: Arc<BlockFile>, list: &BlockList) -> Result<Self, Malformed> {
        let (mut extents, mut end) = (Vec::with_capacity(list.lengths.len()), 0_u64);
        for (&gap, &length) in list.gaps.iter().zip(&list.lengths) {
            let extent = Extent { offset: end.saturating_add(gap), length };
            end = extent.range().end;
            extents.push(extent);
        }
        let (mut separators, mut reader) = (SortedStrings::default(), Reader(&list.separators));
        while !reader.is_empty() {
            separators.push_from(&mut reader)?;
        }
        if end > file.size || list.counts.len() != extents.len() || separators.len() > extents.len()
        {
            return Err(Malformed("block index"));
        }
        Ok(Self { file, extents, firsts: starts(list.counts.iter().copied())?, separators })
    }

    pub fn blocks(&self) -> usize {
        self.extents.len()
    }

    pub fn entries(&self) -> u32 {
        self.firsts[self.blocks()]
    }

    pub fn first_entry(&self, block: usize) -> u32 {
        self.firsts[block]
    }

    /// Whether both lists are cut at the same entries.
    pub fn is_parallel_to(&self, other: &Self) -> bool {
        self.firsts == other.firsts
    }

    /// The only block that can hold a key.
    pub fn block_of_key(&self, key: &[u8]) -> Option<usize> {
        self.separators.search(key).map_or_else(|after| after.checked_sub(1), Some)
    }

    /// No key of a block is below the first, or reaches the second. That is empty for the last block.
    pub fn bounds(&self, block: usize) -> (&[u8], &[u8]) {
        let bound = |at| if at < self.separators.len() { self.separators.get(at) } else { &[] };
        (bound(block), bound(block + 1))
    }

    /// Those that hold any of some entries.
    pub fn blocks_of(&self, entries: Range<u32>) -> Range<usize> {
        let firsts = &self.firsts[..self.blocks()];
        let end = firsts.partition_point(|&first| first < entries.end);
        let start = firsts.partition_point(|&first| first <= entries.start).saturating_sub(1);
        if entries.is_empty() { 0..0 } else { start..end }
    }

    pub fn entries_in(&self, block: usize) -> usize {
        (self.firsts[block + 1] - self.firsts[block]) as usize
    }

    pub fn extent(&self, block: usize) -> Extent {
        self.extents[block]
    }

    /// The block of an entry, and its place in it.
    pub fn locate(&self, entry: u32) -> Result<(usize, usize), Malformed> {
        let block = self.firsts.partition_point(|&first| first <= entry) - 1;
        let place = (block < self.blocks()).then(|| (block, (entry - self.firsts[block]) as usize));
        place.ok_or(Malformed("list that is too short"))
    }

    pub fn place_of_entry(&self, blocks: &mut Blocks<'_>, entry: u32) -> Attempt<(usize, usize)> {
        blocks.check(&self.file, Extent::default(), self.locate(entry))
    }

    /// `decode` is told how many entries the block holds.
    pub fn get<T: Decoded>(
        &self,
        blocks: &mut Blocks<'_>,
        block: usize,
        decode: impl FnOnce(&[u8], usize) -> Result<T, Malformed>,
    ) -> Attempt<Arc<T>> {
        blocks.get(&self.file, self.extents[block], |bytes| decode(bytes, self.entries_in(block)))
    }

    /// A block that [`Self::get`] has decoded, if it is still cached.
    pub fn cached<T: Decoded>(&self, blocks: &Blocks<'_>, block: usize) -> Option<Arc<T>> {
        blocks.by_alias(Alias::of_place(&self.file, self.extents[block]))
    }

    /// For a block that is cached as it is stored, and picked apart by each reader.
    pub fn read<T>(
        &self,
        blocks: &mut Blocks<'_>,
        block: usize,
        pick: impl FnOnce(Reader<'_>) -> Result<T, Malformed>,
    ) -> Attempt<T> {
        let bytes = self.get(blocks, block, |bytes, _| Ok(bytes.to_vec()))?;
        self.check(blocks, block, pick(Reader(&bytes)))
    }

    pub fn want(&self, blocks: &mut Blocks<'_>, block: usize) {
        blocks.want(&self.file, self.extents[block]);
    }

    pub fn check<T>(
        &self,
        blocks: &mut Blocks<'_>,
        block: usize,
        outcome: Result<T, Malformed>,
    ) -> Attempt<T> {
        outcome.or_else(|error| blocks.check(&self.file, self.extents[block], Err(error)))
    }
}
