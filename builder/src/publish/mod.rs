//! Publishing: the lease holder turns proposals into generations.
//!
//! - `publisher`: a task for each namespace, which takes the lease and batches proposals.
//! - `takeover`, `tenure`: what a new holder does first, and then each four-step publication.
//! - `drafting`, `ranking`: what a proposal changes, and which copies of a key die of it.
//! - `replacing`, `restoring`, `campaigns`: the same for merges, restores and stored queries.
//! - `route`: getting a proposal to whoever holds the lease.

mod campaigns;
mod drafting;
mod publisher;
mod ranking;
mod replacing;
mod restoring;
mod route;
mod takeover;
mod tenure;

use std::sync::Arc;

pub use publisher::Publisher;
pub use route::{Published, Refused};
pub use tenure::Tenure;
use tokio::sync::OnceCell;
use ysearch_catalog::{Catalog, Shelf};
use ysearch_model::{Clock, Entropy, KeyPage, Limits, NamespaceName, SegmentId};
use ysearch_proto::storage::SegmentSummary;
use ysearch_segment::Segment;
use ysearch_service::{
    ServiceError, ServiceResult, Settings,
    control::{Control, Fence, KeyRun},
};
use ysearch_store::{BlockCache, Bucket};

use crate::{BucketOwner, claim_bucket, heads::Heads};

/// A key run up to this size travels with its announcement, and with the head's Raft round.
pub const SMALL_RUN_PAGES: usize = 64;
const STRETCH_PAGES: usize = 1024;
const CACHE_BYTES: u64 = 16 << 20;

/// What publishing works with, in every namespace.
pub struct Press {
    pub control: Arc<dyn Control>,
    pub bucket: Bucket,
    pub clock: Arc<dyn Clock>,
    pub limits: Limits,
    pub heads: Heads,
    pub cache: BlockCache,
    pub shelf: Shelf,
    has_claim: OnceCell<()>,
}

impl Press {
    pub fn new(
        control: Arc<dyn Control>,
        bucket: Bucket,
        clock: Arc<dyn Clock>,
        settings: &Settings,
    ) -> Self {
        let (limits, shelf) =
            (settings.limits, Shelf::new(bucket.clone(), settings.matching.cached_campaigns));
        let heads = Heads::new(control.clone(), bucket.clone());
        let cache = BlockCache::new(bucket.clone(), CACHE_BYTES);
        Self { control, bucket, clock, limits, heads, cache, shelf, has_claim: OnceCell::new() }
    }

    /// Claims an empty bucket for a control plane that is new.
    pub async fn ensure_claim(&self) -> ServiceResult<()> {
        let ensure = async || {
            let has_claim = self.control.ownership().await?.claim.is_some();
            if has_claim || claim_bucket(&*self.control, &self.bucket).await? == BucketOwner::Us {
                return Ok(());
            }
            Err(ServiceError::conflict(
                "another control plane has claimed the bucket, so this one may only read. \
                 `ysearch cluster recover` takes the bucket over",
            ))
        };
        self.has_claim.get_or_try_init(ensure).await.copied()
    }

    pub fn catalog(&self, namespace: &NamespaceName) -> Catalog {
        Catalog::new(self.bucket.clone(), namespace.clone())
    }

    /// An ID that the floor, as last seen, lets in even if this clock is behind.
    pub fn mint_segment_id(&self, namespace: &NamespaceName, entropy: &dyn Entropy) -> SegmentId {
        let floor = self.heads.known(namespace).map(|head| head.state.floor.segment.wall_ms() + 1);
        SegmentId::mint(self.clock.wall_ms().max(floor.unwrap_or(0)), entropy)
    }

    /// Sends a segment's key run to control, a stretch at a time.
    async fn stage_run(&self, fence: &Fence, summary: &SegmentSummary) -> ServiceResult<()> {
        let segment = Segment::open(&self.cache, &fence.namespace, summary).await?;
        for start in (0..).step_by(STRETCH_PAGES) {
            let pages = segment.key_pages(&self.cache, start..start + STRETCH_PAGES).await?;
            if pages.is_empty() {
                break;
            }
            let piece = KeyRun { segment: segment.id(), pages };
            self.control.stage_run(fence, piece).await.map_err(tenure::deposed)?;
        }
        Ok(())
    }

    pub async fn key_run(
        &self,
        namespace: &NamespaceName,
        summary: &SegmentSummary,
    ) -> ServiceResult<Vec<KeyPage>> {
        Ok(Segment::open(&self.cache, namespace, summary).await?.key_run(&self.cache).await?)
    }
}
