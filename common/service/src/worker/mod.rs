//! A worker as coordinators see it. No call depends on an earlier one, so any worker can take over
//! at any step, and gives the same answer. A segment is named by its place in the generation.

mod client;
mod job;
pub mod wire;

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use ysearch_catalog::Generation;
use ysearch_model::NamespaceName;
use ysearch_search::{Hit, Partial, SortKey, Statistics, Tally};
pub use ysearch_segment::{Content, Row};

pub use self::{client::WorkerClient, job::Job};
use crate::ServiceError;

#[async_trait]
pub trait Worker: Send + Sync + 'static {
    /// A shard's share of the statistics: those of `epoch`'s segments if it is given. Otherwise
    /// the worker goes on to fetch the postings that ranking will need.
    async fn count(
        &self,
        job: &Job,
        shard: &Shard,
        epoch: Option<&Pinned>,
    ) -> WorkerResult<Statistics>;

    async fn rank(&self, job: &Job, shard: &Shard, page: Page<'_>) -> WorkerResult<Ranked>;

    /// A row for each hit.
    async fn fetch(
        &self,
        pinned: &Pinned,
        hits: &[Hit],
        content: Content,
    ) -> WorkerResult<Vec<Row>>;

    /// The live copy of a key, if one of the segments holds it.
    async fn find(&self, pinned: &Pinned, segments: &[u32], key: &str)
    -> WorkerResult<Option<Row>>;

    /// Gets ready for a generation that queries are about to move to.
    async fn warm(&self, pinned: &Pinned, segments: &[u32]) -> WorkerResult<()>;

    async fn ping(&self) -> WorkerResult<()>;
}

/// The generation that a read sees.
#[derive(Clone, Debug)]
pub struct Pinned {
    pub namespace: NamespaceName,
    pub generation: Arc<Generation>,
    /// It opens at any age. Only a query's first plan is held to the overlap window.
    pub retained: bool,
}

/// One worker's segments.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shard {
    pub ranked: Vec<u32>,
    /// Those that cannot match, and only count towards the statistics.
    pub skipped: Vec<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Page<'a> {
    /// The sum over all shards. Without it, the shard is the whole generation.
    pub statistics: Option<&'a Statistics>,
    pub limit: usize,
    /// Only hits that order after this one.
    pub after: Option<Hit>,
    /// Its key, in a sorted search.
    pub after_key: Option<&'a SortKey>,
    pub count: bool,
    /// Where there is one shard its hits are the winners, and it can fetch them at once.
    pub content: Option<Content>,
}

#[derive(Clone, Debug, Default)]
pub struct Ranked {
    pub partial: Partial,
    /// If the page asked for them.
    pub rows: Option<Vec<Row>>,
    pub details: Details,
}

/// Each is empty unless the request asked for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Details {
    /// One for each hit.
    pub sort_keys: Vec<SortKey>,
    /// One for each hit.
    pub explanations: Vec<String>,
    /// One for each aggregation.
    pub tallies: Vec<Tally>,
}

pub type WorkerResult<T> = Result<T, WorkerError>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WorkerError {
    /// `latest` does not name the generation, and it is older than the overlap window.
    Declined,
    Failed(ServiceError),
}

impl<E: Into<ServiceError>> From<E> for WorkerError {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl WorkerError {
    pub fn into_service_error(self) -> ServiceError {
        match self {
            Self::Declined => ServiceError::unavailable("a worker declined the generation"),
            Self::Failed(error) => error,
        }
    }
}

impl Pinned {
    pub fn retained(&self) -> Self {
        Self { retained: true, ..self.clone() }
    }

    /// Where a hit's segment is in the generation.
    pub fn place_of(&self, hit: &Hit) -> Result<u32, ServiceError> {
        let segments = &self.generation.state.segments;
        let place = segments.binary_search_by_key(&hit.segment, |segment| segment.id);
        place.map(|place| place as u32).map_err(|_| unknown_segment())
    }
}

pub fn unknown_segment() -> ServiceError {
    ServiceError::invalid("the request names a segment that its generation does not have")
}
