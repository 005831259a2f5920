//! Matching campaigns against articles. All that a matcher writes can be made again from the bucket,
//! so matchers need not know of each other. It depends on `common/` and `proto/`, and on no other role.
//!
//! - `shortlist`: which campaigns of a batch could match some articles.
//! - `view`: one generation, on which the evaluator confirms and scores them.
//! - `cells`, `tables`: matches in the bucket, and `upkeep`, which writes them ahead of need.
//! - `percolate`, `matches`, `feed`: the reads.

mod cells;
mod cursor;
mod feed;
mod matches;
mod percolate;
mod shortlist;
mod tables;
mod upkeep;
mod view;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use quick_cache::sync::Cache;
use roaring::RoaringBitmap;
use tonic::{Request, Response, Status, service::Routes};
use ysearch_catalog::{Archive, Follower, Shelf};
use ysearch_model::{Clock, Digest, Entropy, GenerationId, NamespaceName, SegmentId};
use ysearch_proto::{
    matcher::matcher_server::MatcherServer,
    v1::{
        FeedRequest, ListCampaignsRequest, ListCampaignsResponse, MatchesRequest, MatchesResponse,
        PercolateRequest, PercolateResponse,
    },
};
use ysearch_segment::{MatchTable, Segment};
use ysearch_service::{ServiceError, ServiceResult, Settings, matcher::Matcher};
use ysearch_store::{BlockCache, WeighedCache};

use self::{cells::Cell, feed::Step, shortlist::Shortlist};

const DEFAULT_LIMIT: u64 = 100;
const OPEN_BYTES: u64 = 64 << 20;
const CACHED_PAIRS: u64 = 16 << 20;
const CACHED_STEPS: usize = 256;
/// What is opened again with one read is kept no longer than this without use.
const IDLE: Duration = Duration::from_secs(20);

type Reply<T> = Result<Response<T>, Status>;

pub struct Parts {
    pub cache: BlockCache,
    pub follower: Arc<Follower>,
    pub clock: Arc<dyn Clock>,
    pub entropy: Arc<dyn Entropy>,
}

pub struct LocalMatcher {
    parts: Parts,
    settings: Settings,
    archive: Archive,
    shelf: Shelf,
    /// By the digests of a batch and a schema.
    shortlists: WeighedCache<(Digest, Digest), Shortlist>,
    segments: WeighedCache<(NamespaceName, SegmentId), Segment>,
    /// By the digest of a generation.
    dead: WeighedCache<(Digest, SegmentId), RoaringBitmap>,
    /// These two by their addresses.
    cells: WeighedCache<u128, Cell>,
    tables: WeighedCache<u128, MatchTable>,
    steps: Cache<(NamespaceName, GenerationId), Arc<Step>>,
}

impl LocalMatcher {
    pub fn new(parts: Parts, settings: &Settings) -> Arc<Self> {
        let (bucket, campaigns) =
            (parts.cache.bucket().clone(), settings.matching.cached_campaigns);
        Arc::new(Self {
            archive: Archive::new(bucket.clone(), parts.clock.clone(), settings.catalog.retention),
            shelf: Shelf::new(bucket, campaigns),
            shortlists: WeighedCache::new(campaigns, Shelf::IDLE, |shortlist: &Shortlist| {
                shortlist.len() + 8
            }),
            segments: WeighedCache::new(OPEN_BYTES, IDLE, |it: &Segment| {
                4096 + it.summary().commit_size as usize
            }),
            dead: WeighedCache::new(OPEN_BYTES / 4, IDLE, |dead: &RoaringBitmap| {
                256 + dead.serialized_size()
            }),
            cells: WeighedCache::new(CACHED_PAIRS, IDLE, |cell: &Cell| 64 + cell.0.len()),
            tables: WeighedCache::new(OPEN_BYTES / 4, IDLE, |table: &MatchTable| {
                1024 + 40 * table.blocks()
            }),
            steps: Cache::new(CACHED_STEPS),
            settings: settings.clone(),
            parts,
        })
    }

    /// What coordinators in other processes call.
    pub fn routes(self: &Arc<Self>) -> axum::Router {
        // Coordinators have checked `limits.request_bytes`.
        let server = MatcherServer::from_arc(self.clone()).max_decoding_message_size(usize::MAX);
        Routes::new(server).into_axum_router()
    }

    fn limit(&self, given: Option<u64>) -> ServiceResult<usize> {
        let limit = given.unwrap_or(DEFAULT_LIMIT) as usize;
        self.settings.limits.check_hits(limit)?;
        if limit == 0 { Err(ServiceError::invalid("`limit` is at least 1")) } else { Ok(limit) }
    }
}

#[async_trait]
impl Matcher for LocalMatcher {
    async fn list_campaigns(
        &self,
        request: Request<ListCampaignsRequest>,
    ) -> Reply<ListCampaignsResponse> {
        Ok(self.campaigns(request.into_inner()).await?.into())
    }

    async fn percolate(&self, request: Request<PercolateRequest>) -> Reply<PercolateResponse> {
        Ok(self.percolated(request.into_inner()).await?.into())
    }

    async fn matches(&self, request: Request<MatchesRequest>) -> Reply<MatchesResponse> {
        Ok(self.page_of_matches(request.into_inner()).await?.into())
    }

    async fn feed(&self, request: Request<FeedRequest>) -> Reply<MatchesResponse> {
        Ok(self.page_of_feed(request.into_inner()).await?.into())
    }
}
