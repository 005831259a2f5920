//! The control plane as builders and coordinators see it: stamps, leases, heads and locators.
//!
//! Every call is linearizable and safe to repeat, and finds the group's leader by itself. An
//! [`ErrorCode::Conflict`](crate::ErrorCode::Conflict) means that the fencing epoch is no longer
//! current, or that the change does not follow from the group's state; nothing was changed.
//! After any other error the outcome is unknown.

mod admin;
mod client;
pub mod link;
pub mod protocol;
mod remote;
mod router;

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use ysearch_model::{
    CommitStamp, Digest, DocumentId, FencingEpoch, GenerationId, KeyPage, Locator, NamespaceName,
    NodeId, SegmentId, Version,
};

pub use self::{
    admin::{ClusterStatus, ControlAdmin, MemberStatus},
    remote::{GrpcNetwork, MAX_FRAME_BYTES, Remote},
    router::{ControlClient, Transport},
};
use crate::ServiceResult;

#[async_trait]
pub trait Control: ControlAdmin {
    /// This control plane's identity, and the bucket claim that it holds.
    async fn ownership(&self) -> ServiceResult<Ownership>;

    /// Records a claim that holds in the bucket. No lease is granted before the first one, and
    /// a claim lower than the recorded one is a conflict.
    async fn record_claim(&self, claim: Claim) -> ServiceResult<()>;

    /// Every namespace that was ever leased, by name.
    async fn directory(&self) -> ServiceResult<Vec<DirectoryEntry>>;

    /// A namespace that was never leased has the default status, and asking does not create it.
    async fn status(&self, namespace: &NamespaceName) -> ServiceResult<NamespaceStatus>;

    /// Takes a commit stamp above every earlier one. Concurrent calls share a Raft round. It
    /// needs no lease, and waits while the claim is recovering.
    async fn stamp(&self, namespace: &NamespaceName, batch: Batch) -> ServiceResult<Stamped>;

    /// Grants a new fencing epoch if the lease is free, expired or already this node's. Until
    /// the lease is released, the namespace counts as unfinished.
    async fn acquire_lease(
        &self,
        namespace: &NamespaceName,
        holder: &Holder,
    ) -> ServiceResult<LeaseOutcome>;

    /// Starts the lease's duration anew. It writes nothing to disk.
    async fn renew_lease(&self, fence: &Fence) -> ServiceResult<()>;

    /// Frees the lease, and does nothing if its epoch is over. With `finished` the holder says
    /// that `latest` names the head, and the namespace leaves the unfinished set provided that
    /// the locators are complete too.
    async fn release_lease(&self, fence: &Fence, finished: bool) -> ServiceResult<()>;

    /// Moves the head, provided that its parent is the head and that it is named by the fence's
    /// epoch.
    async fn commit_head(&self, fence: &Fence, commit: HeadCommit) -> ServiceResult<()>;

    /// For recovery: takes a generation from the bucket as the head, and empties the locators.
    /// It is a conflict once a head was committed under the fence's claim.
    async fn adopt_head(&self, fence: &Fence, adoption: Adoption) -> ServiceResult<()>;

    /// Sends a segment's key run ahead of the swap that will add it, whole or in consecutive
    /// pieces. It counts for nothing until then, and is dropped when the epoch ends.
    async fn stage_run(&self, fence: &Fence, piece: KeyRun) -> ServiceResult<()>;

    /// Changes the active runs at once, and advances `located` to the head.
    async fn swap_runs(&self, fence: &Fence, swap: RunSwap) -> ServiceResult<()>;

    /// The segments whose runs are active, in order: what a new holder compares with the head.
    async fn active_runs(&self, namespace: &NamespaceName) -> ServiceResult<Vec<SegmentId>>;

    /// The highest-ranking record of each ID over the active runs, tombstones included. `ids`
    /// must ascend, and may be of any length.
    async fn locate(&self, namespace: &NamespaceName, ids: &[DocumentId])
    -> ServiceResult<Located>;

    /// Sets a degraded condition to a message for people, or clears it.
    async fn set_condition(
        &self,
        fence: &Fence,
        name: &str,
        message: Option<&str>,
    ) -> ServiceResult<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ownership {
    /// Drawn when the control plane was formed. A claim in the bucket names it, so a claim
    /// that was written but never recorded is still known as its own.
    pub identity: u128,
    pub claim: Option<Claim>,
}

impl Ownership {
    /// Until then the bucket may hold namespaces that this control plane does not know.
    pub fn is_settled(&self) -> bool {
        self.claim.is_some_and(|claim| !claim.recovering)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub number: u64,
    /// Set while heads are being adopted: no stamp is given out, since it might be too low.
    /// Recording the same number without it ends the recovery, for good.
    pub recovering: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DirectoryEntry {
    pub name: NamespaceName,
    /// It has a head, and that is not a drop.
    pub exists: bool,
    /// Its last holder has not released it as finished.
    pub unfinished: bool,
    /// As of the last grant or release of its lease.
    pub head: Option<GenerationId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamespaceStatus {
    pub head: Option<Head>,
    /// The generation whose segments the active runs are.
    pub located: Option<GenerationId>,
    /// The last epoch granted.
    pub fencing_epoch: FencingEpoch,
    /// Nobody, if the lease is free or expired.
    pub holder: Option<Holder>,
    pub stamp: CommitStamp,
    /// Whether any batch has carried a caller's version.
    pub has_caller_versions: bool,
    pub conditions: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub id: GenerationId,
    pub digest: Digest,
    pub dropped: bool,
}

/// A batch that asks for its stamp.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    /// Remembered for ten minutes. Without one, a repeated call takes a new stamp.
    pub idempotency_key: Option<String>,
    /// Goes into the minted version.
    pub node: NodeId,
    pub has_caller_versions: bool,
    /// Anything else that a retry must find again, up to [`Self::MAX_MEMO_BYTES`].
    pub memo: Bytes,
}

impl Batch {
    pub const MAX_MEMO_BYTES: usize = 1024;
}

/// The stamp, version and memo are those of the batch's first attempt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamped {
    pub stamp: CommitStamp,
    /// For the records that have no version of the caller's.
    pub minted: Version,
    pub memo: Bytes,
    pub retried: bool,
    /// As it is now, also on a retry.
    pub head: Option<Head>,
    /// Whether any batch so far, this one included, has carried a caller's version.
    pub has_caller_versions: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub node: NodeId,
    /// Where other builders announce to it.
    pub address: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LeaseOutcome {
    Granted(Lease),
    Held { holder: Holder, remaining: Duration },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub fence: Fence,
    /// How long after the grant or a renewal another node may take over.
    pub duration: Duration,
    /// As of the grant.
    pub status: NamespaceStatus,
}

/// What a holder shows with each change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fence {
    pub namespace: NamespaceName,
    pub fencing_epoch: FencingEpoch,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeadCommit {
    pub parent: Option<GenerationId>,
    pub head: Head,
    /// As for an [`Adoption`]: a spool can hold writes that a lost control plane stamped.
    pub stamp: CommitStamp,
    pub has_caller_versions: bool,
    /// A swap to make in the same Raft round, which spares a small write a round of its own.
    pub swap: Option<RunSwap>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adoption {
    pub head: Head,
    /// The highest stamp that the generation carries.
    pub stamp: CommitStamp,
    pub has_caller_versions: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRun {
    pub segment: SegmentId,
    pub pages: Vec<KeyPage>,
}

/// Adding an active run, or removing one that is not, does nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunSwap {
    /// Whole runs of any size: what is too large for one round is staged first.
    pub add: Vec<KeyRun>,
    /// Runs that were staged, to their end, in this epoch.
    pub add_staged: Vec<SegmentId>,
    pub remove: Vec<SegmentId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Located {
    /// The generation that the locators are complete for.
    pub generation: Option<GenerationId>,
    /// In order of ID. An ID that no run holds is left out.
    pub locators: Vec<Locator>,
}
