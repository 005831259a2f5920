//! Copies of a key, and the rule that ranks them.

use serde::{Deserialize, Serialize};

use crate::{CommitStamp, DocumentId, SegmentId, Version};

/// A document or a tombstone on its way into a segment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub key: &'a str,
    pub version: Version,
    pub stamp: CommitStamp,
    /// The JSON object as it was pushed. A tombstone has none.
    pub source: Option<&'a str>,
}

/// What a segment's key run says of one record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyEntry {
    pub id: DocumentId,
    pub version: Version,
    pub stamp: CommitStamp,
    /// The segment that first held the record. A merge keeps it, and so changes no rank.
    pub first_segment: SegmentId,
    pub ordinal: u32,
    pub tombstone: bool,
}

/// Where a copy of a key is now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Locator {
    pub segment: SegmentId,
    pub entry: KeyEntry,
}

/// Of two copies of a key, the one with the greater rank wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank<'a> {
    version: &'a [u8],
    stamp: CommitStamp,
    first_segment: SegmentId,
}

impl Record<'_> {
    pub fn rank_in(&self, segment: SegmentId) -> Rank<'_> {
        Rank { version: self.version.as_bytes(), stamp: self.stamp, first_segment: segment }
    }
}

impl KeyEntry {
    pub fn rank(&self) -> Rank<'_> {
        let Self { version, stamp, first_segment, .. } = self;
        Rank { version: version.as_bytes(), stamp: *stamp, first_segment: *first_segment }
    }
}
