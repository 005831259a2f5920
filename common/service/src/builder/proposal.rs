//! What is asked of a namespace's publisher, by its own builder or by another process.

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use ysearch_model::{
    CommitStamp, DocumentId, FencingEpoch, GenerationNumber, KeyPage, NamespaceName, NodeId,
    SegmentId, VersionKind,
};

use crate::{
    ServiceError, ServiceResult,
    control::{Head, Holder},
};

/// Each is safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Proposal {
    Add(Announcement),
    /// Fields that a batch holds, to be added to an inferred schema or to become the first one.
    InferSchema {
        schema_json: String,
    },
    ApplySchema {
        schema_json: String,
    },
    /// Does nothing to a later life of the name.
    Drop(Life),
    /// Changes nothing, and is answered once `latest` and the locators have reached the head.
    Mend,
    Replace(Replacement),
    Snapshot {
        name: String,
        generation: Head,
    },
    RemoveSnapshot(String),
    /// The token is drawn once, so that a repeat cannot undo the writes that followed.
    Restore {
        generation: Head,
        token: u64,
    },
    Floor {
        segment: SegmentId,
        generation: GenerationNumber,
        reclaimable_bytes: u64,
    },
    Checkpoint,
    /// A batch of campaigns that is in the bucket, and those that were folded into it.
    Campaigns {
        life: Life,
        inputs: Vec<SegmentId>,
        /// An encoded `BatchLink`.
        output: Bytes,
    },
}

/// A merge whose output is whole in the bucket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replacement {
    pub life: Life,
    /// Each an encoded `ActiveSegment`, with the liveness that the merge went by.
    pub inputs: Vec<Bytes>,
    /// An encoded `SegmentSummary`, unless nothing in the inputs was live.
    pub output: Option<Bytes>,
    /// Left out where it is large, and then read from the segment.
    pub key_run: Option<Vec<KeyPage>>,
    /// The publisher's own note: the epoch in which it sent a large run ahead to control.
    #[serde(skip)]
    pub staged_in: Option<FencingEpoch>,
}

/// The stretch of a namespace's history between two drops. Work that began in one is refused in
/// any other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Life {
    /// The stamp of the drop that it follows.
    pub after: CommitStamp,
}

/// A segment that is whole in the bucket, made from one seal of a spool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Announcement {
    pub spool: NodeId,
    pub seal: u64,
    pub life: Life,
    pub has_caller_versions: bool,
    /// An encoded `SegmentSummary`.
    pub summary: Bytes,
    /// Left out where it is large, and then read from the segment.
    pub key_run: Option<Vec<KeyPage>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    /// This generation and all later ones have the change.
    Published { head: Head, losses: Vec<Loss> },
    /// The namespace was dropped after the work began.
    Dropped,
    /// The segment cannot be taken after this head, and must be made again from it.
    Stale(Head),
    /// Nothing was done, since another builder holds the lease.
    AskHolder(Holder),
}

/// An announced record that lost to another copy of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub id: DocumentId,
    pub stamp: CommitStamp,
    pub winner: VersionKind,
}

/// A builder as other builders and compactors see it.
#[async_trait]
pub trait Peer: Send + Sync + 'static {
    /// It takes the lease if that is free, and never passes a proposal on.
    async fn propose(
        &self,
        namespace: &NamespaceName,
        proposal: Proposal,
    ) -> ServiceResult<Verdict>;

    /// Publishes what this builder has spooled.
    async fn flush_spool(&self, namespace: &NamespaceName) -> ServiceResult<()>;
}

pub trait Peers: Send + Sync + 'static {
    fn at(&self, address: &str) -> ServiceResult<std::sync::Arc<dyn Peer>>;
}

/// For a builder that is the only one.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoPeers;

impl Peers for NoPeers {
    fn at(&self, address: &str) -> ServiceResult<std::sync::Arc<dyn Peer>> {
        Err(ServiceError::unavailable(format!("the builder at {address} cannot be reached")))
    }
}
