//! Everything that can happen to a namespace, and the one function that makes it happen.

use std::{fmt, sync::Arc};

use roaring::RoaringBitmap;
use ysearch_model::{CommitStamp, GenerationId, NodeId, SegmentId};
use ysearch_proto::storage::SegmentSummary;

use crate::{
    ActiveSegment, Incarnation, Liveness, SchemaLink, State, StatisticsEpoch, StoredBitmap,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Add(Addition),
    /// Records that have lost to other copies of their keys.
    Supersede {
        segment: SegmentId,
        ordinals: RoaringBitmap,
    },
    /// Moves a segment's dead ordinals out of the generation, bar the first `kept` bitmaps,
    /// which are stored already.
    StoreLiveness {
        segment: SegmentId,
        kept: usize,
        bitmap: StoredBitmap,
    },
    /// It also creates the namespace, or creates it again.
    Schema(SchemaLink),
    Drop(CommitStamp),
    /// The control plane that holds this claim has adopted the parent.
    Recover {
        claim: u64,
    },
}

/// A segment that a builder made from one seal of its spool.
#[derive(Clone, Debug, PartialEq)]
pub struct Addition {
    pub spool: NodeId,
    pub seal: u64,
    /// What the seal's batches were validated against.
    pub incarnation: Incarnation,
    pub has_caller_versions: bool,
    pub segment: SegmentId,
    pub summary: SegmentSummary,
}

/// Why a change does not apply. The state is then as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the seal was taken before")]
    Covered,
    #[error("the namespace was dropped after this write began")]
    Dropped,
    #[error("{0}")]
    Inconsistent(&'static str),
}

impl State {
    /// Makes one of the changes of the generation `id`.
    pub fn apply(&mut self, change: &Change, id: GenerationId) -> Result<(), Refusal> {
        match change {
            Change::Add(addition) => self.add(addition, id)?,
            Change::Supersede { segment, ordinals } => {
                let segment = self.segment_mut(*segment)?;
                segment.liveness.supersede(ordinals, &segment.summary)?;
            }
            Change::StoreLiveness { segment, kept, bitmap } => {
                self.segment_mut(*segment)?.liveness.store(*kept, *bitmap)?;
            }
            Change::Schema(schema) => {
                if !self.is_dropped() && schema.version <= self.schema.version {
                    return Err(Refusal::Inconsistent("a schema's version must rise"));
                }
                self.schema = *schema;
                self.incarnation.get_or_insert(Incarnation(id.number));
            }
            Change::Drop(stamp) => {
                self.incarnation = None;
                self.segments.clear();
                self.statistics_epoch = StatisticsEpoch(id.number);
                self.drop_stamp = self.drop_stamp.max(*stamp);
                self.highest_stamp = self.highest_stamp.max(*stamp);
            }
            Change::Recover { .. } => {}
        }
        if self.turns.last().is_none_or(|turn| turn.fencing_epoch != id.fencing_epoch) {
            self.turns.push(id);
        }
        Ok(())
    }

    fn add(&mut self, addition: &Addition, id: GenerationId) -> Result<(), Refusal> {
        let Addition { spool, seal, segment, ref summary, .. } = *addition;
        if self.covers(spool, seal) {
            return Err(Refusal::Covered);
        }
        if self.incarnation != Some(addition.incarnation) {
            return Err(Refusal::Dropped);
        }
        if summary.schema_version > self.schema.version {
            return Err(Refusal::Inconsistent("a segment's schema was never minted"));
        }
        let Err(position) = self.position(segment) else {
            return Err(Refusal::Inconsistent("a segment is added twice"));
        };
        let (summary, liveness) = (summary.clone(), Liveness::default());
        self.highest_stamp = self.highest_stamp.max(CommitStamp(summary.highest_stamp));
        self.segments.insert(position, Arc::new(ActiveSegment { id: segment, summary, liveness }));
        self.statistics_epoch = StatisticsEpoch(id.number);
        self.spool_marks.insert(spool, seal);
        self.has_caller_versions |= addition.has_caller_versions;
        Ok(())
    }

    fn segment_mut(&mut self, id: SegmentId) -> Result<&mut ActiveSegment, Refusal> {
        let inactive = Refusal::Inconsistent("liveness changes in a segment that is not active");
        let position = self.position(id).map_err(|_| inactive)?;
        Ok(Arc::make_mut(&mut self.segments[position]))
    }
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Add(Addition { segment, summary, .. }) => {
                let (documents, tombstones) =
                    (summary.documents, summary.records - summary.documents);
                write!(
                    formatter,
                    "add {segment} (documents: {documents}, tombstones: {tombstones})"
                )
            }
            Self::Supersede { segment, ordinals } => {
                write!(formatter, "supersede {} in {segment}", ordinals.len())
            }
            Self::StoreLiveness { segment, .. } => write!(formatter, "store liveness of {segment}"),
            Self::Schema(schema) => write!(formatter, "schema version {}", schema.version),
            Self::Drop(_) => formatter.write_str("drop"),
            Self::Recover { claim } => write!(formatter, "recover under claim {claim}"),
        }
    }
}
