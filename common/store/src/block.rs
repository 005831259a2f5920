//! Files that are read by range: a run of blocks, each followed by its own checksum.

use std::ops::Range;

use bytes::Bytes;
use object_store::path::Path;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::StoreError;

/// Where a block lies in its file, without its checksum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub offset: u64,
    pub length: u32,
}

#[derive(Debug)]
pub struct BlockFile {
    /// The object to read, and to name in errors.
    pub object: Path,
    pub size: u64,
    /// Stands for the file's content in the cache.
    pub identity: u128,
    /// Differs between files, so that a sound block of the wrong file fails its check.
    pub salt: u64,
    /// The whole file, where it came as part of a larger object.
    pub inline: Option<Bytes>,
}

impl Extent {
    pub const CHECKSUM_BYTES: u64 = 8;

    /// The block and its checksum.
    pub fn range(self) -> Range<u64> {
        self.offset..self.offset.saturating_add(u64::from(self.length) + Self::CHECKSUM_BYTES)
    }
}

pub fn block_checksum(salt: u64, offset: u64, block: &[u8]) -> [u8; 8] {
    xxh3_64_with_seed(block, salt ^ offset).to_le_bytes()
}

impl BlockFile {
    /// Cuts a block out of bytes that start at `start` in the file, and checks it.
    pub(crate) fn cut(&self, bytes: &Bytes, start: u64, at: Extent) -> Result<Bytes, StoreError> {
        let range = at.range();
        let sealed = bytes.get((range.start - start) as usize..(range.end - start) as usize);
        match sealed.and_then(<[u8]>::split_last_chunk) {
            Some((block, found))
                if cfg!(fuzzing) || *found == block_checksum(self.salt, at.offset, block) =>
            {
                Ok(bytes.slice_ref(block))
            }
            _ => Err(self.damaged(at, "fails its checksum")),
        }
    }

    pub(crate) fn damaged(&self, at: Extent, cause: impl std::fmt::Display) -> StoreError {
        StoreError::damaged(&self.object, format!("the block at byte {} {cause}", at.offset))
    }
}
