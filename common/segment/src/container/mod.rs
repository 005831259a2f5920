//! What holds the families: files of checksummed blocks, and the manifest's lists of them.

mod block_list;
mod output;
mod part;

pub use block_list::{BLOCK_BYTES, BlockIndex, ListWriter};
pub use output::{BuiltFile, Output, Scratch};
pub use part::Part;

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;
use ysearch_model::{Malformed, SegmentId};
use ysearch_proto::storage::{BlockList, BlockPlace};
use ysearch_store::{Attempt, BlockFile, Blocks, Decoded, Extent};

pub const FORMAT: u32 = 8;

/// The impact family lies beside the postings, in their file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Meta,
    Terms,
    Postings,
    Positions,
    Filters,
    Docvalues,
    Stored,
    Stats,
    Forward,
    Hashterms,
    Vectors,
    StatsDiff,
}

/// In the order of [`Family`].
pub const FAMILY_NAMES: [&str; 12] = [
    "meta",
    "terms",
    "postings",
    "positions",
    "filters",
    "docvalues",
    "stored",
    "stats",
    "forward",
    "hashterms",
    "vectors",
    "stats-diff.bin",
];

pub fn salt(segment: SegmentId, family: &str) -> u64 {
    xxh3_64(&[&segment.0.to_be_bytes(), family.as_bytes()].concat())
}

/// A file for each family. One that a segment lacks is empty.
#[derive(Debug)]
pub struct Files(pub [Arc<BlockFile>; FAMILY_NAMES.len()]);

impl Files {
    pub fn of(&self, family: Family) -> Arc<BlockFile> {
        self.0[family as usize].clone()
    }

    pub fn index(&self, family: Family, list: Option<BlockList>) -> Result<BlockIndex, Malformed> {
        BlockIndex::new(self.of(family), &list.unwrap_or_default())
    }

    pub fn block(&self, family: Family, place: Option<BlockPlace>) -> Result<LoneBlock, Malformed> {
        let BlockPlace { offset, length } = place.ok_or(Malformed("block index"))?;
        Ok(LoneBlock { file: self.of(family), at: Extent { offset, length } })
    }
}

/// A block that the manifest names by itself.
#[derive(Debug)]
pub struct LoneBlock {
    pub file: Arc<BlockFile>,
    pub at: Extent,
}

impl LoneBlock {
    pub fn get<T: Decoded>(
        &self,
        blocks: &mut Blocks<'_>,
        decode: impl FnOnce(&[u8]) -> Result<T, Malformed>,
    ) -> Attempt<Arc<T>> {
        blocks.get(&self.file, self.at, decode)
    }
}
