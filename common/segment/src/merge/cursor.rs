//! Reads the inputs' lists of blocks in order, a decoded block at a time.

use std::{ops::Range, sync::Arc};

use ysearch_model::Malformed;
use ysearch_store::{BlockCache, BlockFile, BlockStream, StoreError};

use super::MergeInput;
use crate::{
    Segment,
    container::{BlockIndex, LoneBlock},
};

/// What the streams of one file may hold, over all inputs.
const READ_AHEAD_BYTES: u64 = 8 << 20;
const LEAST_READ_BYTES: u64 = 64 << 10;

pub struct Source<'a> {
    pub cache: &'a BlockCache,
    pub inputs: &'a [MergeInput],
}

impl<'a> Source<'a> {
    pub fn new(cache: &'a BlockCache, inputs: &'a [MergeInput]) -> Self {
        Self { cache, inputs }
    }

    pub fn segments(&self) -> impl Iterator<Item = &'a Segment> + use<'a> {
        self.inputs.iter().map(|(segment, _)| segment)
    }

    pub fn stream(&self, file: &Arc<BlockFile>) -> BlockStream {
        let share = READ_AHEAD_BYTES / self.inputs.len() as u64;
        BlockStream::new(self.cache.bucket(), file, share.max(LEAST_READ_BYTES))
    }

    pub fn cursor<T: Default>(&self, list: &'a BlockIndex) -> Cursor<'a, T> {
        Cursor { list, stream: self.stream(&list.file), entries: 0..0, block: T::default() }
    }

    pub async fn lone<T>(
        &self,
        block: &LoneBlock,
        decode: impl FnOnce(&[u8]) -> Result<T, Malformed>,
    ) -> Result<T, StoreError> {
        let mut stream = BlockStream::new(self.cache.bucket(), &block.file, 0);
        let bytes = stream.block(block.at).await?;
        stream.check(decode(&bytes))
    }
}

pub struct Cursor<'a, T> {
    pub list: &'a BlockIndex,
    pub stream: BlockStream,
    /// Those in `block`.
    entries: Range<u32>,
    pub block: T,
}

impl<T> Cursor<'_, T> {
    /// Loads the block of an entry, and gives the entry's place in it. Cheap if entries ascend.
    #[inline]
    pub async fn seek(
        &mut self,
        entry: u32,
        decode: impl FnOnce(&[u8], usize) -> Result<T, Malformed>,
    ) -> Result<usize, StoreError> {
        if !self.entries.contains(&entry) {
            let (block, _) = self.stream.check(self.list.locate(entry))?;
            let bytes = self.stream.block(self.list.extent(block)).await?;
            self.entries = self.list.first_entry(block)..self.list.first_entry(block + 1);
            self.block = self.stream.check(decode(&bytes, self.entries.len()))?;
        }
        Ok((entry - self.entries.start) as usize)
    }
}
