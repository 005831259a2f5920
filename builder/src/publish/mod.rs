//! Publishing: the lease holder turns proposals into generations.
//!
//! - `publisher`: a task for each namespace, which takes the lease and batches proposals.
//! - `tenure`: one fencing epoch, from the takeover through each four-step publication.
//! - `drafting`, `ranking`: what a proposal changes, and which copies of a key die of it.
//! - `route`: getting a proposal to whoever holds the lease.

mod drafting;
mod publisher;
mod ranking;
mod route;
mod takeover;
mod tenure;

use std::sync::Arc;

pub use publisher::Publisher;
pub use route::Published;
pub use tenure::Tenure;
use ysearch_catalog::Catalog;
use ysearch_model::{Clock, KeyPage, Limits, NamespaceName};
use ysearch_proto::storage::SegmentSummary;
use ysearch_segment::Segment;
use ysearch_service::{ServiceResult, control::Control};
use ysearch_store::{BlockCache, Bucket};

use crate::heads::Heads;

/// A key run up to this size travels with its announcement, and with the head's Raft round.
pub const SMALL_RUN_PAGES: usize = 64;
const CACHE_BYTES: u64 = 16 << 20;

/// What publishing works with, in every namespace.
pub struct Press {
    pub control: Arc<dyn Control>,
    pub bucket: Bucket,
    pub clock: Arc<dyn Clock>,
    pub limits: Limits,
    pub heads: Heads,
    pub cache: BlockCache,
}

impl Press {
    pub fn new(
        control: Arc<dyn Control>,
        bucket: Bucket,
        clock: Arc<dyn Clock>,
        limits: Limits,
    ) -> Self {
        let heads = Heads::new(control.clone(), bucket.clone());
        let cache = BlockCache::new(bucket.clone(), CACHE_BYTES);
        Self { control, bucket, clock, limits, heads, cache }
    }

    pub fn catalog(&self, namespace: &NamespaceName) -> Catalog {
        Catalog::new(self.bucket.clone(), namespace.clone())
    }

    pub async fn key_run(
        &self,
        namespace: &NamespaceName,
        summary: &SegmentSummary,
    ) -> ServiceResult<Vec<KeyPage>> {
        Ok(Segment::open(&self.cache, namespace, summary).await?.key_run(&self.cache).await?)
    }
}
