//! A builder as coordinators see it: everything that changes a namespace.
//!
//! After a retryable error the outcome is unknown, and the same call may be made again. A write
//! that carries the same idempotency key then keeps its first stamp and versions.

mod client;
mod maintenance;
mod proposal;
mod roster;
mod wire;

use std::{fmt, str::FromStr};

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use ysearch_model::{CommitStamp, GenerationNumber, NamespaceName, NodeId, Version};

pub use self::{
    client::BuilderClient,
    maintenance::{Amount, Collected, Compacted, Compaction},
    proposal::{Announcement, Life, Loss, NoPeers, Peer, Peers, Proposal, Replacement, Verdict},
    wire::{GrpcPeers, grpc_service},
};
use crate::{ServiceError, ServiceResult};

#[async_trait]
pub trait Builder: Send + Sync + 'static {
    /// Validates a batch whole, stamps it and syncs it to the spool. Where a write loses to
    /// another kind of version, the answer is a conflict and the rest of the batch stands.
    async fn push(&self, namespace: &NamespaceName, push: Push) -> ServiceResult<Written>;

    /// Writes a tombstone for each key.
    async fn delete(&self, namespace: &NamespaceName, delete: Delete) -> ServiceResult<Written>;

    /// Stores and deletes campaigns, and answers when that is published.
    async fn write_campaigns(
        &self,
        namespace: &NamespaceName,
        write: CampaignWrite,
    ) -> ServiceResult<Written>;

    /// Publishes what is spooled, and succeeds only if a generation then covers every receipt.
    /// The answer counts the writes that lost in the receipts' batches.
    async fn flush(
        &self,
        namespace: &NamespaceName,
        receipts: &[Receipt],
    ) -> ServiceResult<Written>;

    /// Makes a schema, given as JSON, the current one. It creates the namespace if need be.
    async fn apply_schema(
        &self,
        namespace: &NamespaceName,
        schema_json: &str,
    ) -> ServiceResult<AppliedSchema>;

    /// Gives the empty generation that marks the drop.
    async fn drop_namespace(&self, namespace: &NamespaceName) -> ServiceResult<GenerationNumber>;

    /// Merges segments now, and returns when it is done.
    async fn compact(&self, namespace: &NamespaceName, how: Compaction)
    -> ServiceResult<Compacted>;

    /// One pass of garbage collection: sweeps the proposals that are ripe, if sweeping is on, and
    /// writes a new one. It also works on a namespace that was dropped.
    async fn collect(&self, namespace: &NamespaceName) -> ServiceResult<Collected>;

    /// Keeps a retained generation, by default the head, under a name. Gives the one that it keeps.
    async fn snapshot(
        &self,
        namespace: &NamespaceName,
        name: &str,
        at: Option<GenerationNumber>,
    ) -> ServiceResult<GenerationNumber>;

    /// Gives the first generation without it.
    async fn remove_snapshot(
        &self,
        namespace: &NamespaceName,
        name: &str,
    ) -> ServiceResult<GenerationNumber>;

    /// Publishes the documents of a retained generation, given by its number or a snapshot's name,
    /// and gives the new generation. It can undo a drop.
    async fn restore(&self, namespace: &NamespaceName, at: &str)
    -> ServiceResult<GenerationNumber>;
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Push {
    /// JSON Lines or a JSON array, not checked yet.
    #[serde(skip)]
    pub documents: Bytes,
    /// How many lines of the caller's file come before this batch, so that errors count as the
    /// file does.
    pub lines_before: u64,
    /// The key field of a schema that gets inferred. An existing schema must agree with it.
    pub key_field: Option<String>,
    /// Lists bad documents in the answer instead of refusing the batch.
    pub skip_bad: bool,
    /// Validates and infers, and changes nothing.
    pub dry_run: bool,
    pub options: WriteOptions,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delete {
    pub keys: Vec<String>,
    /// Without one, the tombstones beat whatever the keys hold now.
    pub version: Option<Version>,
    pub options: WriteOptions,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WriteOptions {
    pub flush: Flush,
    pub idempotency_key: Option<String>,
    /// Where else the namespace may have a spool, which a delete without a version must flush
    /// first. The client of several builders fills it in.
    pub other_builders: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CampaignWrite {
    /// JSON Lines or a JSON array, not checked yet.
    pub lines: Bytes,
    pub idempotency_key: Option<String>,
}

/// When a write is answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Flush {
    /// Seal at once, and answer when it is published.
    #[default]
    Now,
    /// Answer when the ordinary seal has published it.
    Wait,
    /// Answer when it is spooled.
    No,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Written {
    pub state: WriteState,
    /// Documents and tombstones that were valid, whether they won or not.
    pub accepted: u64,
    /// Those that lost to another copy of their key. It is known only once they are published.
    pub superseded: u64,
    /// The keys of the first [`Self::MAX_NAMED_KEYS`] that lost.
    pub superseded_keys: Vec<String>,
    /// What [`Push::skip_bad`] left out.
    pub refused: Vec<Refused>,
    /// The schema that the batch gave rise to, with its version.
    pub inferred_schema_json: Option<String>,
}

impl Written {
    pub const MAX_NAMED_KEYS: usize = 100;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum WriteState {
    /// Nothing was written: a dry run, or no valid document for a namespace that does not exist.
    #[default]
    Validated,
    Spooled(Receipt),
    /// This generation and all later ones cover the write.
    Published(GenerationNumber),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refused {
    /// Counted from 1, after [`Push::lines_before`].
    pub line: u64,
    /// Names the field, where one is at fault.
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AppliedSchema {
    pub generation: GenerationNumber,
    /// As it is stored, with its version.
    pub schema_json: String,
}

/// Says where a batch was spooled. Callers hold it as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Receipt {
    /// A builder has one spool, which is named after it.
    pub spool: NodeId,
    pub seal: u64,
    /// Tells the batch from the others of its seal.
    pub stamp: CommitStamp,
}

impl fmt::Display for Receipt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}-{}-{}", self.spool.0, self.seal, self.stamp)
    }
}

impl FromStr for Receipt {
    type Err = ServiceError;

    fn from_str(text: &str) -> ServiceResult<Self> {
        let parse = || {
            let (spool, rest) = text.split_once('-')?;
            let (seal, stamp) = rest.split_once('-')?;
            Some(Self {
                spool: NodeId(u64::from_str_radix(spool, 16).ok()?),
                seal: seal.parse().ok()?,
                stamp: CommitStamp(stamp.parse().ok()?),
            })
        };
        parse().ok_or_else(|| {
            let start = &text[..text.floor_char_boundary(80)];
            ServiceError::invalid(format!("{start:?} is not a receipt that a write gave out"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_receipt_survives_as_text() {
        let receipt = Receipt { spool: NodeId(u64::MAX), seal: 7, stamp: CommitStamp(1234) };
        assert_eq!(receipt.to_string().parse(), Ok(receipt));
        for text in ["", "1-2", "1-2-3-4", "x-2-3"] {
            assert!(text.parse::<Receipt>().is_err(), "{text}");
        }
    }
}
