//! The catalog's types as protobuf, and back. Whatever is decoded is checked here, so that the
//! rest of the crate can count on it.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use roaring::RoaringBitmap;
use ysearch_model::{
    CommitStamp, Digest, FencingEpoch, GenerationId, GenerationNumber, Malformed, NodeId, Schema,
    SegmentId,
};
use ysearch_proto::storage::{self as proto, change::Kind};

use crate::{
    ActiveSegment, Addition, BatchLink, Change, Floor, Incarnation, Link, Liveness, SchemaLink,
    State, StatisticsEpoch, StoredBitmap, StoredSince,
};

type Decoded<T> = Result<T, Malformed>;

pub fn checked(message: &impl Message) -> Bytes {
    let body = Bytes::from(message.encode_to_vec());
    proto::Checked { digest: Digest::of(&body).to_bytes(), body }.encode_to_vec().into()
}

pub fn read_checked<M: Message + Default>(bytes: Bytes) -> Decoded<M> {
    let checked = proto::Checked::decode(bytes).map_err(|_| Malformed("protobuf"))?;
    if Digest::of(&checked.body).0 != checked.digest[..] && !cfg!(fuzzing) {
        return Err(Malformed("content: it does not match its digest"));
    }
    M::decode(checked.body).map_err(|_| Malformed("protobuf"))
}

pub fn schema(schema: &Schema, since: &StoredSince) -> Bytes {
    let (canonical_json, stored_since) = (schema.to_json(), since.fields.to_vec());
    let last_partial_version = since.last_partial_version;
    proto::StoredSchema { canonical_json, stored_since, last_partial_version }
        .encode_to_vec()
        .into()
}

pub fn read_schema(bytes: Bytes) -> Decoded<(Arc<Schema>, StoredSince)> {
    let stored = proto::StoredSchema::decode(bytes).map_err(|_| Malformed("schema"))?;
    let schema = Schema::from_json(&stored.canonical_json).map_err(|_| Malformed("schema"))?;
    let (fields, last_partial_version) = (stored.stored_since.into(), stored.last_partial_version);
    Ok((Arc::new(schema), StoredSince { fields, last_partial_version }))
}

pub fn id(GenerationId { fencing_epoch, number }: GenerationId) -> proto::GenerationId {
    let FencingEpoch { claim, counter } = fencing_epoch;
    proto::GenerationId { number: number.0, claim, counter }
}

pub fn read_id(id: Option<proto::GenerationId>) -> Decoded<GenerationId> {
    let proto::GenerationId { number, claim, counter } = id.ok_or(Malformed("generation ID"))?;
    let fencing_epoch = FencingEpoch { claim, counter };
    Ok(GenerationId { fencing_epoch, number: GenerationNumber(number) })
}

pub fn read_all<P, T: TryFrom<P, Error = Malformed>>(messages: Vec<P>) -> Decoded<Vec<T>> {
    messages.into_iter().map(T::try_from).collect()
}

fn gaps(ordinals: &RoaringBitmap) -> Vec<u32> {
    let mut previous = 0;
    ordinals.iter().map(|ordinal| ordinal - std::mem::replace(&mut previous, ordinal)).collect()
}

fn records(segment: SegmentId, ordinals: &RoaringBitmap) -> proto::change::Supersede {
    proto::change::Supersede { segment: segment.to_bytes(), ordinals: gaps(ordinals) }
}

fn read_segment_ids(ids: &[Bytes]) -> Decoded<Vec<SegmentId>> {
    ids.iter().map(|id| SegmentId::from_bytes(id)).collect()
}

fn read_gaps(gaps: &[u32]) -> Decoded<RoaringBitmap> {
    let ordinals = gaps.iter().scan(0u32, |ordinal, gap| {
        *ordinal = ordinal.wrapping_add(*gap);
        Some(*ordinal)
    });
    RoaringBitmap::from_sorted_iter(ordinals).map_err(|_| Malformed("set of ordinals"))
}

fn read_summary(
    summary: Option<proto::SegmentSummary>,
) -> Decoded<(SegmentId, proto::SegmentSummary)> {
    let summary = summary.filter(|summary| summary.documents <= summary.records);
    let summary = summary.ok_or(Malformed("segment summary"))?;
    // Decoded bytes share their buffer, and a summary would keep a whole `latest` alive.
    let summary = Message::decode(&summary.encode_to_vec()[..]);
    let summary: proto::SegmentSummary = summary.map_err(|_| Malformed("segment summary"))?;
    Ok((SegmentId::from_bytes(&summary.id)?, summary))
}

fn read_segments(segments: Vec<proto::ActiveSegment>) -> Decoded<Vec<Arc<ActiveSegment>>> {
    let segments: Vec<ActiveSegment> = read_all(segments)?;
    if !segments.is_sorted_by(|left, right| left.id < right.id) {
        return Err(Malformed("order of segments"));
    }
    Ok(segments.into_iter().map(Arc::new).collect())
}

fn snapshot(name: &str, generation: &Link) -> proto::Snapshot {
    proto::Snapshot { name: name.to_owned(), generation: Some(generation.into()) }
}

fn read_snapshot(snapshot: proto::Snapshot) -> Decoded<(String, Link)> {
    Ok((snapshot.name, snapshot.generation.unwrap_or_default().try_into()?))
}

fn read_floor(floor: Option<proto::Floor>) -> Decoded<Floor> {
    let Some(proto::Floor { segment, generation }) = floor else { return Ok(Floor::default()) };
    Ok(Floor {
        segment: SegmentId::from_bytes(&segment)?,
        generation: GenerationNumber(generation),
    })
}

impl From<Floor> for proto::Floor {
    fn from(floor: Floor) -> Self {
        Self { segment: floor.segment.to_bytes(), generation: floor.generation.0 }
    }
}

impl From<&Link> for proto::Link {
    fn from(link: &Link) -> Self {
        Self { id: Some(id(link.id)), size: link.size, digest: link.digest.to_bytes() }
    }
}

impl TryFrom<proto::Link> for Link {
    type Error = Malformed;

    fn try_from(proto::Link { id, size, digest }: proto::Link) -> Decoded<Self> {
        Ok(Self { id: read_id(id)?, size, digest: Digest::from_bytes(&digest)? })
    }
}

impl From<&BatchLink> for proto::BatchLink {
    fn from(&BatchLink { id, size, digest, records }: &BatchLink) -> Self {
        Self { id: id.to_bytes(), size, digest: digest.to_bytes(), records }
    }
}

impl TryFrom<proto::BatchLink> for BatchLink {
    type Error = Malformed;

    fn try_from(proto::BatchLink { id, size, digest, records }: proto::BatchLink) -> Decoded<Self> {
        Ok(Self {
            id: SegmentId::from_bytes(&id)?,
            size,
            digest: Digest::from_bytes(&digest)?,
            records,
        })
    }
}

impl From<SchemaLink> for proto::SchemaLink {
    fn from(SchemaLink { version, size, digest }: SchemaLink) -> Self {
        Self { version, size, digest: digest.to_bytes() }
    }
}

impl TryFrom<proto::SchemaLink> for SchemaLink {
    type Error = Malformed;

    fn try_from(proto::SchemaLink { version, size, digest }: proto::SchemaLink) -> Decoded<Self> {
        Ok(Self { version, size, digest: Digest::from_bytes(&digest)? })
    }
}

impl From<&StoredBitmap> for proto::StoredBitmap {
    fn from(bitmap: &StoredBitmap) -> Self {
        let StoredBitmap { written_by, object_size, start, end, digest, ordinals } = *bitmap;
        let (written_by, digest) = (Some(id(written_by)), digest.to_bytes());
        Self { written_by, object_size, start, end, digest, ordinals }
    }
}

impl TryFrom<proto::StoredBitmap> for StoredBitmap {
    type Error = Malformed;

    fn try_from(bitmap: proto::StoredBitmap) -> Decoded<Self> {
        let proto::StoredBitmap { written_by, object_size, start, end, digest, ordinals } = bitmap;
        let (written_by, digest) = (read_id(written_by)?, Digest::from_bytes(&digest)?);
        Ok(Self { written_by, object_size, start, end, digest, ordinals })
    }
}

impl From<&ActiveSegment> for proto::ActiveSegment {
    fn from(ActiveSegment { summary, liveness, .. }: &ActiveSegment) -> Self {
        Self {
            summary: Some(summary.clone()),
            dead_documents: liveness.dead_documents,
            dead_tombstones: liveness.dead_tombstones,
            stored: liveness.stored.iter().map(Into::into).collect(),
            recent: gaps(&liveness.recent),
        }
    }
}

impl TryFrom<proto::ActiveSegment> for ActiveSegment {
    type Error = Malformed;

    fn try_from(segment: proto::ActiveSegment) -> Decoded<Self> {
        let proto::ActiveSegment { dead_documents, dead_tombstones, .. } = segment;
        let (id, summary) = read_summary(segment.summary)?;
        let tombstones = summary.records - summary.documents;
        if dead_documents > summary.documents || dead_tombstones > tombstones {
            return Err(Malformed("liveness"));
        }
        let (stored, recent) = (read_all(segment.stored)?, read_gaps(&segment.recent)?);
        let liveness = Liveness { dead_documents, dead_tombstones, stored, recent };
        Ok(Self { id, summary, liveness })
    }
}

impl From<&State> for proto::State {
    fn from(state: &State) -> Self {
        let marks = state.spool_marks.iter();
        Self {
            schema: Some(state.schema.into()),
            statistics_epoch: state.statistics_epoch.0.0,
            segments: state.segments.iter().map(|segment| (&**segment).into()).collect(),
            spool_marks: marks.map(|(id, &seal)| proto::SpoolMark { spool: id.0, seal }).collect(),
            highest_stamp: state.highest_stamp.0,
            has_caller_versions: state.has_caller_versions,
            incarnation: state.incarnation.unwrap_or_default().0.0,
            drop_stamp: state.drop_stamp.0,
            turns: state.turns.iter().copied().map(id).collect(),
            last_incarnation: state.last_incarnation.0.0,
            snapshots: state.snapshots.iter().map(|(name, link)| snapshot(name, link)).collect(),
            floor: (state.floor != Floor::default()).then(|| state.floor.into()),
            reclaimable_bytes: state.reclaimable_bytes,
            last_restore: state.last_restore,
            campaigns: state.campaigns.iter().map(Into::into).collect(),
        }
    }
}

impl TryFrom<proto::State> for State {
    type Error = Malformed;

    fn try_from(state: proto::State) -> Decoded<Self> {
        let marks = state.spool_marks.iter();
        let incarnation = Incarnation(GenerationNumber(state.incarnation));
        Ok(Self {
            schema: state.schema.unwrap_or_default().try_into()?,
            statistics_epoch: StatisticsEpoch(GenerationNumber(state.statistics_epoch)),
            segments: read_segments(state.segments)?,
            spool_marks: marks.map(|mark| (NodeId(mark.spool), mark.seal)).collect(),
            highest_stamp: CommitStamp(state.highest_stamp),
            has_caller_versions: state.has_caller_versions,
            incarnation: (state.incarnation > 0).then_some(incarnation),
            drop_stamp: CommitStamp(state.drop_stamp),
            turns: state.turns.into_iter().map(Some).map(read_id).collect::<Decoded<_>>()?,
            last_incarnation: Incarnation(GenerationNumber(state.last_incarnation)),
            snapshots: state.snapshots.into_iter().map(read_snapshot).collect::<Decoded<_>>()?,
            floor: read_floor(state.floor)?,
            reclaimable_bytes: state.reclaimable_bytes,
            last_restore: state.last_restore,
            campaigns: read_all(state.campaigns)?,
        })
    }
}

impl From<&Addition> for proto::Addition {
    fn from(addition: &Addition) -> Self {
        Self {
            spool: addition.spool.0,
            seal: addition.seal,
            incarnation: addition.incarnation.0.0,
            has_caller_versions: addition.has_caller_versions,
            summary: Some(addition.summary.clone()),
        }
    }
}

impl TryFrom<proto::Addition> for Addition {
    type Error = Malformed;

    fn try_from(addition: proto::Addition) -> Decoded<Self> {
        let (segment, summary) = read_summary(addition.summary)?;
        Ok(Self {
            spool: NodeId(addition.spool),
            seal: addition.seal,
            incarnation: Incarnation(GenerationNumber(addition.incarnation)),
            has_caller_versions: addition.has_caller_versions,
            segment,
            summary,
        })
    }
}

impl From<&Change> for proto::Change {
    fn from(change: &Change) -> Self {
        let kind = match change {
            Change::Add(addition) => Kind::Add(addition.into()),
            Change::Supersede { segment, ordinals } => Kind::Supersede(records(*segment, ordinals)),
            Change::Repeat { segment, ordinals } => Kind::Repeat(records(*segment, ordinals)),
            Change::Campaigns { inputs, output } => Kind::Campaigns(proto::change::Campaigns {
                inputs: inputs.iter().map(|input| input.to_bytes()).collect(),
                output: Some(output.into()),
            }),
            Change::StoreLiveness { segment, kept, bitmap } => {
                Kind::StoreLiveness(proto::change::StoreLiveness {
                    segment: segment.to_bytes(),
                    kept: *kept as u32,
                    bitmap: Some(bitmap.into()),
                })
            }
            Change::Schema(schema) => Kind::Schema((*schema).into()),
            Change::Drop(stamp) => Kind::Drop(stamp.0),
            Change::Recover { claim } => Kind::Recover(*claim),
            Change::Replace { inputs, output } => Kind::Replace(proto::change::Replace {
                inputs: inputs.iter().map(|input| input.to_bytes()).collect(),
                output: output.as_ref().map(|(_, summary)| summary.clone()),
            }),
            Change::Snapshot { name, generation } => Kind::Snapshot(snapshot(name, generation)),
            Change::RemoveSnapshot(name) => Kind::RemoveSnapshot(name.clone()),
            Change::Restore { from, token, segments, campaigns } => {
                Kind::Restore(proto::change::Restore {
                    campaigns: campaigns.iter().map(Into::into).collect(),
                    from: from.0,
                    token: *token,
                    segments: segments.iter().map(|segment| (&**segment).into()).collect(),
                })
            }
            Change::Floor { floor, reclaimable_bytes } => Kind::Floor(proto::change::RaiseFloor {
                floor: Some((*floor).into()),
                reclaimable_bytes: *reclaimable_bytes,
            }),
            Change::Checkpoint => Kind::Checkpoint(true),
        };
        Self { kind: Some(kind) }
    }
}

impl TryFrom<proto::Change> for Change {
    type Error = Malformed;

    fn try_from(change: proto::Change) -> Decoded<Self> {
        Ok(match change.kind.ok_or(Malformed("change: a newer version may have written it"))? {
            Kind::Add(addition) => Self::Add(addition.try_into()?),
            Kind::Supersede(change) => Self::Supersede {
                segment: SegmentId::from_bytes(&change.segment)?,
                ordinals: read_gaps(&change.ordinals)?,
            },
            Kind::Repeat(change) => Self::Repeat {
                segment: SegmentId::from_bytes(&change.segment)?,
                ordinals: read_gaps(&change.ordinals)?,
            },
            Kind::Campaigns(change) => Self::Campaigns {
                inputs: read_segment_ids(&change.inputs)?,
                output: change.output.unwrap_or_default().try_into()?,
            },
            Kind::StoreLiveness(change) => Self::StoreLiveness {
                segment: SegmentId::from_bytes(&change.segment)?,
                kept: change.kept as usize,
                bitmap: change.bitmap.unwrap_or_default().try_into()?,
            },
            Kind::Schema(schema) => Self::Schema(schema.try_into()?),
            Kind::Drop(stamp) => Self::Drop(CommitStamp(stamp)),
            Kind::Recover(claim) => Self::Recover { claim },
            Kind::Replace(proto::change::Replace { inputs, output }) => Self::Replace {
                inputs: read_segment_ids(&inputs)?,
                output: output.map(Some).map(read_summary).transpose()?,
            },
            Kind::Snapshot(snapshot) => {
                let (name, generation) = read_snapshot(snapshot)?;
                Self::Snapshot { name, generation }
            }
            Kind::RemoveSnapshot(name) => Self::RemoveSnapshot(name),
            Kind::Restore(proto::change::Restore { from, token, segments, campaigns }) => {
                Self::Restore {
                    campaigns: read_all(campaigns)?,
                    from: GenerationNumber(from),
                    token,
                    segments: read_segments(segments)?,
                }
            }
            Kind::Floor(proto::change::RaiseFloor { floor, reclaimable_bytes }) => {
                Self::Floor { floor: read_floor(floor)?, reclaimable_bytes }
            }
            Kind::Checkpoint(_) => Self::Checkpoint,
        })
    }
}
