//! What compaction and garbage collection are asked, and what they report.

use serde::{Deserialize, Serialize};
use ysearch_model::GenerationNumber;

/// With neither flag, it merges what background compaction would, fresh segments included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Compaction {
    /// Merges as far as `compaction.max_segment_bytes` allows.
    pub full: bool,
    /// Rewrites every segment that holds dead content. Tombstones stay.
    pub purge_deleted: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Compacted {
    pub generation: GenerationNumber,
    pub merges: u64,
    pub segments_before: u64,
    pub segments_after: u64,
    pub bytes_before: u64,
    pub bytes_after: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collected {
    pub sweep_enabled: bool,
    /// What this pass deleted.
    pub swept: Amount,
    /// What this pass found, and a sweep may delete once `gc.quarantine_age` has gone by.
    pub proposed: Amount,
    /// What earlier proposals hold, which are not ripe or wait for sweeping to be switched on.
    pub waiting: Amount,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    pub objects: u64,
    pub bytes: u64,
}
