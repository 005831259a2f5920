//! Everything that can happen to a namespace, and the one function that makes it happen.

use std::{fmt, sync::Arc};

use roaring::RoaringBitmap;
use ysearch_model::{CommitStamp, GenerationId, GenerationNumber, NodeId, SegmentId};
use ysearch_proto::storage::SegmentSummary;

use crate::{
    ActiveSegment, BatchLink, Floor, Incarnation, Link, Liveness, SchemaLink, State,
    StatisticsEpoch, StoredBitmap,
};

/// By default a holder keeps its lease for 30 s after a write, so these outlast the retention.
pub(crate) const MAX_TURNS: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Add(Addition),
    /// Records that have lost to other copies of their keys.
    Supersede {
        segment: SegmentId,
        ordinals: RoaringBitmap,
    },
    /// Records of an added segment that replaced a copy of the same version, and so are no news.
    Repeat {
        segment: SegmentId,
        ordinals: RoaringBitmap,
    },
    /// A batch of campaigns, which may be a fold of others.
    Campaigns {
        inputs: Vec<SegmentId>,
        output: BatchLink,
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
    /// A merge. There is no output if nothing in the inputs was live.
    Replace {
        inputs: Vec<SegmentId>,
        output: Option<(SegmentId, SegmentSummary)>,
    },
    Snapshot {
        name: String,
        generation: Link,
    },
    RemoveSnapshot(String),
    /// Goes back to the segments of an earlier generation, with their liveness as it was.
    Restore {
        from: GenerationNumber,
        token: u64,
        segments: Vec<Arc<ActiveSegment>>,
        campaigns: Vec<BatchLink>,
    },
    /// It never goes down.
    Floor {
        floor: Floor,
        reclaimable_bytes: u64,
    },
    /// Starts a new chain, so that the head stops needing the generations before it.
    Checkpoint,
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
    #[error("garbage collection has passed it")]
    BelowFloor,
    #[error("another merge or a restore has taken one of its inputs")]
    InputGone,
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
                if self.is_dropped() {
                    self.last_incarnation = Incarnation(id.number);
                    self.incarnation = Some(self.last_incarnation);
                    self.snapshots.clear();
                }
            }
            Change::Drop(stamp) => {
                self.incarnation = None;
                self.campaigns.clear();
                self.set_segments(Vec::new(), id);
                self.drop_stamp = self.drop_stamp.max(*stamp);
                self.highest_stamp = self.highest_stamp.max(*stamp);
            }
            Change::Replace { inputs, output } => self.replace(inputs, output.as_ref(), id)?,
            Change::Snapshot { name, generation } => {
                self.check_kept(generation.id.number)?;
                self.snapshots.insert(name.clone(), *generation);
            }
            Change::RemoveSnapshot(name) => drop(self.snapshots.remove(name)),
            Change::Restore { from, token, segments, campaigns } => {
                self.check_kept(*from)?;
                self.campaigns.clone_from(campaigns);
                let returning =
                    segments.iter().filter(|segment| self.segment(segment.id).is_none());
                let returning = returning.map(|segment| segment.summary.bytes);
                self.reclaimable_bytes =
                    returning.fold(self.reclaimable_bytes, u64::saturating_sub);
                self.set_segments(segments.clone(), id);
                (self.incarnation, self.last_restore) = (Some(self.last_incarnation), *token);
            }
            Change::Floor { floor, reclaimable_bytes } => {
                self.floor.segment = self.floor.segment.max(floor.segment);
                self.floor.generation = self.floor.generation.max(floor.generation.min(id.number));
                self.reclaimable_bytes = *reclaimable_bytes;
            }
            Change::Campaigns { inputs, output } => self.add_campaigns(inputs, *output)?,
            Change::Recover { .. } | Change::Repeat { .. } | Change::Checkpoint => {}
        }
        if self.turns.last().is_none_or(|turn| turn.fencing_epoch != id.fencing_epoch) {
            self.turns.drain(..self.turns.len().saturating_sub(MAX_TURNS - 1));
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
        let (position, active) = self.admit(segment, summary)?;
        self.highest_stamp = self.highest_stamp.max(CommitStamp(summary.highest_stamp));
        self.segments.insert(position, active);
        self.statistics_epoch = StatisticsEpoch(id.number);
        self.spool_marks.insert(spool, seal);
        self.has_caller_versions |= addition.has_caller_versions;
        Ok(())
    }

    fn replace(
        &mut self,
        inputs: &[SegmentId],
        output: Option<&(SegmentId, SegmentSummary)>,
        id: GenerationId,
    ) -> Result<(), Refusal> {
        if inputs.iter().any(|input| self.segment(*input).is_none()) {
            return Err(Refusal::InputGone);
        }
        let mut segments = self.segments.clone();
        if let Some((segment, summary)) = output {
            let (position, active) = self.admit(*segment, summary)?;
            segments.insert(position, active);
        }
        segments.retain(|segment| !inputs.contains(&segment.id));
        self.set_segments(segments, id);
        Ok(())
    }

    fn add_campaigns(&mut self, inputs: &[SegmentId], output: BatchLink) -> Result<(), Refusal> {
        let has = |id: &SegmentId| self.campaigns.iter().any(|batch| batch.id == *id);
        if !inputs.iter().all(has) {
            return Err(Refusal::InputGone);
        }
        if output.id < self.floor.segment {
            return Err(Refusal::BelowFloor);
        }
        self.campaigns.retain(|batch| !inputs.contains(&batch.id));
        self.campaigns.insert(self.campaigns.partition_point(|batch| batch.id < output.id), output);
        Ok(())
    }

    /// A new segment, and its place.
    fn admit(
        &self,
        id: SegmentId,
        summary: &SegmentSummary,
    ) -> Result<(usize, Arc<ActiveSegment>), Refusal> {
        if id < self.floor.segment {
            return Err(Refusal::BelowFloor);
        }
        if summary.schema_version > self.schema.version {
            return Err(Refusal::Inconsistent("a segment's schema was never minted"));
        }
        if summary.documents > summary.records {
            return Err(Refusal::Inconsistent("a segment has more documents than records"));
        }
        let position =
            self.position(id).err().ok_or(Refusal::Inconsistent("a segment is added twice"))?;
        let (summary, liveness) = (summary.clone(), Liveness::default());
        Ok((position, Arc::new(ActiveSegment { id, summary, liveness })))
    }

    fn set_segments(&mut self, segments: Vec<Arc<ActiveSegment>>, id: GenerationId) {
        let before = std::mem::replace(&mut self.segments, segments);
        let left = before.iter().filter(|segment| self.segment(segment.id).is_none());
        let left = left.fold(0, |sum: u64, segment| sum.saturating_add(segment.summary.bytes));
        self.reclaimable_bytes = self.reclaimable_bytes.saturating_add(left);
        self.statistics_epoch = StatisticsEpoch(id.number);
    }

    fn check_kept(&self, number: GenerationNumber) -> Result<(), Refusal> {
        if number < self.last_incarnation.0 {
            return Err(Refusal::Dropped);
        }
        self.keeps(number).ok_or(Refusal::BelowFloor)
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
            Self::Repeat { segment, ordinals } => {
                write!(formatter, "{} in {segment} repeat their versions", ordinals.len())
            }
            Self::Campaigns { inputs, output: BatchLink { id, records, .. } } => match inputs.len()
            {
                0 => write!(formatter, "add {id} (campaigns: {records})"),
                inputs => write!(formatter, "fold {inputs} into {id} (campaigns: {records})"),
            },
            Self::StoreLiveness { segment, .. } => write!(formatter, "store liveness of {segment}"),
            Self::Schema(schema) => write!(formatter, "schema version {}", schema.version),
            Self::Drop(_) => formatter.write_str("drop"),
            Self::Recover { claim } => write!(formatter, "recover under claim {claim}"),
            Self::Replace { inputs, output: Some((segment, summary)) } => {
                let (inputs, documents) = (inputs.len(), summary.documents);
                write!(formatter, "merge {inputs} into {segment} (documents: {documents})")
            }
            Self::Replace { inputs, .. } => {
                write!(formatter, "remove {} dead segments", inputs.len())
            }
            Self::Snapshot { name, generation } => {
                write!(formatter, "snapshot {name} of generation {}", generation.id.number)
            }
            Self::RemoveSnapshot(name) => write!(formatter, "remove snapshot {name}"),
            Self::Restore { from, .. } => write!(formatter, "restore generation {from}"),
            Self::Floor { floor, .. } => {
                write!(formatter, "floor at generation {}", floor.generation)
            }
            Self::Checkpoint => formatter.write_str("checkpoint"),
        }
    }
}
