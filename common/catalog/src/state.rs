//! What a generation says, once its chain is resolved.

use std::{collections::BTreeMap, sync::Arc};

use ysearch_model::{CommitStamp, Digest, GenerationId, GenerationNumber, NodeId, SegmentId};
use ysearch_proto::storage::SegmentSummary;

use crate::{BatchLink, Link, Liveness};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    pub schema: SchemaLink,
    pub statistics_epoch: StatisticsEpoch,
    /// In order of ID.
    pub segments: Vec<Arc<ActiveSegment>>,
    /// The highest seal taken from each spool.
    pub spool_marks: BTreeMap<NodeId, u64>,
    pub highest_stamp: CommitStamp,
    pub has_caller_versions: bool,
    /// None once the namespace is dropped.
    pub incarnation: Option<Incarnation>,
    /// The stamp of the last drop. Batches at or below it are refused.
    pub drop_stamp: CommitStamp,
    /// The first generation of each fencing epoch that committed any, in order. Only the last
    /// are kept, and the first of those names the ones before it.
    pub turns: Vec<GenerationId>,
    /// As `incarnation`, but a drop leaves it, for a restore to take up again.
    pub last_incarnation: Incarnation,
    pub snapshots: BTreeMap<String, Link>,
    pub floor: Floor,
    /// The size of the segments that have left, and that no sweep has deleted.
    pub reclaimable_bytes: u64,
    /// Tells a restore that is asked for again from a new one.
    pub last_restore: u64,
    /// In order of ID.
    pub campaigns: Vec<BatchLink>,
}

/// Garbage collection deletes only names below it, and nothing new may name those.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Floor {
    /// The lowest ID that a new segment may have.
    pub segment: SegmentId,
    /// The oldest generation that is whole, snapshots apart.
    pub generation: GenerationNumber,
}

/// Names a set of segments, and so their statistics, by the generation that first had it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StatisticsEpoch(pub GenerationNumber);

/// One life of a name, known by the generation that created it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Incarnation(pub GenerationNumber);

/// Names a schema's object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SchemaLink {
    pub version: u32,
    pub size: u64,
    pub digest: Digest,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ActiveSegment {
    pub id: SegmentId,
    pub summary: SegmentSummary,
    pub liveness: Liveness,
}

impl ActiveSegment {
    pub fn live_documents(&self) -> u32 {
        self.summary.documents - self.liveness.dead_documents
    }

    /// Counts winning tombstones too.
    pub fn live_records(&self) -> u32 {
        self.summary.records - self.liveness.dead_documents - self.liveness.dead_tombstones
    }
}

impl State {
    pub fn is_dropped(&self) -> bool {
        self.incarnation.is_none()
    }

    /// Counts the live ones.
    pub fn documents(&self) -> u64 {
        self.segments.iter().map(|segment| u64::from(segment.live_documents())).sum()
    }

    /// The size of the active segments in the bucket.
    pub fn bytes(&self) -> u64 {
        self.segments.iter().fold(0, |sum, segment| sum.saturating_add(segment.summary.bytes))
    }

    pub fn segment(&self, id: SegmentId) -> Option<&Arc<ActiveSegment>> {
        self.position(id).ok().map(|position| &self.segments[position])
    }

    /// Whether a seal was taken, in this generation or an earlier one.
    pub fn covers(&self, spool: NodeId, seal: u64) -> bool {
        seal <= self.spool_mark(spool)
    }

    /// Zero for a spool that nothing was taken from. Seals count from 1.
    pub fn spool_mark(&self, spool: NodeId) -> u64 {
        self.spool_marks.get(&spool).copied().unwrap_or(0)
    }

    /// Whether garbage collection leaves a generation of this lineage whole.
    pub fn keeps(&self, number: GenerationNumber) -> bool {
        number >= self.floor.generation || self.has_snapshot_of(number)
    }

    fn has_snapshot_of(&self, number: GenerationNumber) -> bool {
        self.snapshots.values().any(|link| link.id.number == number)
    }

    pub(crate) fn position(&self, id: SegmentId) -> Result<usize, usize> {
        self.segments.binary_search_by_key(&id, |segment| segment.id)
    }
}
