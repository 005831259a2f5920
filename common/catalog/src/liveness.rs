//! Which of a segment's records still win their keys.
//!
//! The winners are all its ordinals, less a few disjoint sets of dead ones. The newest set rides
//! in the generation. When those grow they move to a liveness object, taking with them the stored
//! sets that are not much larger, so an ordinal is written a logarithmic number of times.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use prost::Message;
use roaring::RoaringBitmap;
use ysearch_model::{Digest, GenerationId, NamespaceName};
use ysearch_proto::storage::{LivenessObject, SegmentSummary};
use ysearch_store::{Bucket, StoreError, names};

use crate::{ActiveSegment, Catalog, Change, Draft, Refusal, catalog::PARALLEL_READS};

/// Fewer ordinals than this take less room than the name of a stored bitmap.
const MIN_STORED_ORDINALS: u64 = 32;
/// How many ordinals that are worth storing may ride in a generation.
const MAX_RIDING_ORDINALS: u64 = 4096;
/// Each stored bitmap of a segment is more than this many times the size of the next.
const TIER_RATIO: u64 = 4;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Liveness {
    pub dead_documents: u32,
    pub dead_tombstones: u32,
    /// Largest first. Where every record is dead, this and `recent` are empty.
    pub stored: Vec<StoredBitmap>,
    pub recent: RoaringBitmap,
}

/// Names a set of dead ordinals in a liveness object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoredBitmap {
    pub written_by: GenerationId,
    pub object_size: u64,
    pub start: u64,
    pub end: u64,
    pub digest: Digest,
    pub ordinals: u32,
}

/// A segment's liveness, loaded.
#[derive(Clone, Debug)]
pub struct LiveSet {
    /// The ordinals of the live documents.
    pub documents: RoaringBitmap,
    stored: Vec<(StoredBitmap, Arc<RoaringBitmap>)>,
}

impl Liveness {
    pub(crate) fn supersede(
        &mut self,
        ordinals: &RoaringBitmap,
        summary: &SegmentSummary,
    ) -> Result<(), Refusal> {
        let documents = ordinals.range_cardinality(..summary.documents);
        let dead_documents = u64::from(self.dead_documents) + documents;
        let dead_tombstones = u64::from(self.dead_tombstones) + ordinals.len() - documents;
        if ordinals.max().is_some_and(|ordinal| ordinal >= summary.records)
            || dead_documents > summary.documents.into()
            || dead_tombstones > (summary.records - summary.documents).into()
            || !self.recent.is_disjoint(ordinals)
        {
            return Err(Refusal::Inconsistent("a record dies that was not live"));
        }
        self.dead_documents = dead_documents as u32;
        self.dead_tombstones = dead_tombstones as u32;
        self.recent |= ordinals;
        if self.dead_documents + self.dead_tombstones == summary.records {
            self.stored.clear();
            self.recent.clear();
        }
        Ok(())
    }

    pub(crate) fn store(&mut self, kept: usize, bitmap: StoredBitmap) -> Result<(), Refusal> {
        let count = |stored: &StoredBitmap| u64::from(stored.ordinals);
        let replaced = self.stored.get(kept..).map(|rest| rest.iter().map(count).sum::<u64>());
        if replaced.map(|replaced| replaced + self.recent.len()) != Some(count(&bitmap)) {
            return Err(Refusal::Inconsistent("a stored bitmap differs from what it replaces"));
        }
        self.stored.truncate(kept);
        self.stored.push(bitmap);
        self.recent.clear();
        Ok(())
    }

    /// How many stored bitmaps are too large to be written again with `recent`.
    fn worth_keeping(&self) -> usize {
        let (mut kept, mut ordinals) = (self.stored.as_slice(), self.recent.len());
        while let [rest @ .., last] = kept
            && u64::from(last.ordinals) <= ordinals * TIER_RATIO
        {
            (kept, ordinals) = (rest, ordinals + u64::from(last.ordinals));
        }
        kept.len()
    }
}

impl LiveSet {
    /// Reads only those bitmaps that `previous`, an earlier set of the same segment, lacks.
    pub async fn load(
        bucket: &Bucket,
        namespace: &NamespaceName,
        segment: &ActiveSegment,
        previous: Option<&Self>,
    ) -> Result<Self, StoreError> {
        let known = previous.map_or(&[][..], |previous| &previous.stored);
        let stored = try_join_all(segment.liveness.stored.iter().map(|&stored| async move {
            match known.iter().find(|(name, _)| *name == stored) {
                Some(known) => Ok::<_, StoreError>(known.clone()),
                None => Ok((stored, Arc::new(stored.read(bucket, namespace).await?))),
            }
        }))
        .await?;
        let mut documents = RoaringBitmap::new();
        if segment.live_documents() > 0 {
            documents.insert_range(..segment.summary.documents);
            documents -= &segment.liveness.recent;
            stored.iter().for_each(|(_, dead)| documents -= &**dead);
        }
        Ok(Self { documents, stored })
    }
}

impl StoredBitmap {
    pub(crate) async fn read(
        &self,
        bucket: &Bucket,
        namespace: &NamespaceName,
    ) -> Result<RoaringBitmap, StoreError> {
        let object = names::liveness(namespace, self.written_by);
        let bytes = bucket.get_range(&object, self.start..self.end, self.object_size).await?;
        if Digest::of(&bytes) != self.digest {
            return Err(StoreError::damaged(object, "a bitmap does not match its digest"));
        }
        RoaringBitmap::deserialize_from(&bytes[..])
            .map_err(|error| StoreError::damaged(object, error))
    }
}

impl Catalog {
    /// The ordinals of a segment's dead documents and tombstones.
    pub async fn dead(&self, segment: &ActiveSegment) -> Result<RoaringBitmap, StoreError> {
        let mut dead = segment.liveness.recent.clone();
        if segment.live_records() == 0 {
            dead.insert_range(..segment.summary.records);
        }
        let reads =
            segment.liveness.stored.iter().map(|stored| stored.read(&self.bucket, &self.namespace));
        try_join_all(reads).await?.into_iter().for_each(|stored| dead |= stored);
        Ok(dead)
    }

    /// Writes the draft's liveness object, if too many dead ordinals would otherwise ride in it.
    pub async fn store_liveness(&self, draft: &mut Draft) -> Result<(), StoreError> {
        let segments = draft.state().segments.iter();
        let due = segments.filter(|segment| segment.liveness.recent.len() >= MIN_STORED_ORDINALS);
        let due: Vec<_> = due.cloned().collect();
        let riding: u64 = due.iter().map(|segment| segment.liveness.recent.len()).sum();
        if riding <= MAX_RIDING_ORDINALS {
            return Ok(());
        }
        let merges: Vec<_> = due.iter().map(|segment| self.merge(&segment.liveness)).collect();
        let merged: Vec<_> = stream::iter(merges).buffered(PARALLEL_READS).try_collect().await?;

        // Encoded messages concatenate into one, which shows where each bitmap ends.
        let (mut object, mut ends) = (Vec::new(), Vec::new());
        for (_, _, bytes) in &merged {
            object.extend(LivenessObject { bitmaps: vec![bytes.clone()] }.encode_to_vec());
            ends.push(object.len() as u64);
        }
        let (written_by, object_size) = (draft.id(), object.len() as u64);
        let name = names::liveness(&self.namespace, written_by);
        for ((segment, (kept, ordinals, bytes)), end) in due.iter().zip(merged).zip(ends) {
            let (start, digest) = (end - bytes.len() as u64, Digest::of(&bytes));
            let bitmap = StoredBitmap { written_by, object_size, start, end, digest, ordinals };
            let change = Change::StoreLiveness { segment: segment.id, kept, bitmap };
            draft.apply(change).map_err(|refusal| StoreError::damaged(&name, refusal))?;
        }
        self.bucket.put_once(&name, object.into()).await
    }

    /// How many bitmaps are kept, and the count and bytes of the one that replaces the rest.
    async fn merge(&self, liveness: &Liveness) -> Result<(usize, u32, Bytes), StoreError> {
        let kept = liveness.worth_keeping();
        let replaced = liveness.stored[kept..].iter();
        let reads = replaced.map(|stored| stored.read(&self.bucket, &self.namespace));
        let mut dead = liveness.recent.clone();
        try_join_all(reads).await?.into_iter().for_each(|stored| dead |= stored);
        dead.optimize();
        let mut bytes = Vec::with_capacity(dead.serialized_size());
        dead.serialize_into(&mut bytes).expect("a vector takes any bytes");
        Ok((kept, dead.len() as u32, bytes.into()))
    }
}
