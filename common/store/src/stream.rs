//! Reads a file's blocks front to back and past the cache, as a merge does.

use std::sync::Arc;

use bytes::Bytes;
use ysearch_model::Malformed;

use crate::{BlockFile, Bucket, Extent, StoreError};

pub struct BlockStream {
    bucket: Bucket,
    file: Arc<BlockFile>,
    read_ahead_bytes: u64,
    /// Where `buffer` lies in the file.
    start: u64,
    buffer: Bytes,
}

impl BlockStream {
    pub fn new(bucket: &Bucket, file: &Arc<BlockFile>, read_ahead_bytes: u64) -> Self {
        let buffer = file.inline.clone().unwrap_or_default();
        Self { bucket: bucket.clone(), file: file.clone(), read_ahead_bytes, start: 0, buffer }
    }

    pub async fn block(&mut self, at: Extent) -> Result<Bytes, StoreError> {
        let range = at.range();
        let is_at_hand =
            self.start <= range.start && range.end <= self.start + self.buffer.len() as u64;
        if !is_at_hand && self.file.inline.is_none() {
            let BlockFile { object, size, .. } = &*self.file;
            let end = range.start.saturating_add(self.read_ahead_bytes).min(*size).max(range.end);
            self.buffer = Box::pin(self.bucket.get_range(object, range.start..end, *size)).await?;
            self.start = range.start;
        }
        self.file.cut(&self.buffer, self.start, at)
    }

    /// Names the file, if what was read of it made no sense.
    pub fn check<T>(&self, outcome: Result<T, Malformed>) -> Result<T, StoreError> {
        outcome.map_err(|error| StoreError::damaged(&self.file.object, error))
    }
}
