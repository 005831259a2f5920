//! Stand-ins that pass calls on, count them, and fail or hold them when told to.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use ysearch_search::{Hit, Statistics};
use ysearch_service::{
    ServiceError, ServiceResult,
    control::{
        ControlClient, Transport,
        protocol::{Request, Response},
    },
    worker::{Content, Job, Page, Pinned, Ranked, Row, Shard, Worker, WorkerError, WorkerResult},
};
use ysearch_worker::LocalWorker;

pub struct SpiedWorker {
    pub inner: Arc<LocalWorker>,
    calls: Mutex<Vec<&'static str>>,
    ranked: Mutex<Vec<u32>>,
    failure: Mutex<Option<WorkerError>>,
}

impl SpiedWorker {
    pub fn new(inner: Arc<LocalWorker>) -> Arc<Self> {
        let (calls, ranked, failure) = Default::default();
        Arc::new(Self { inner, calls, ranked, failure })
    }

    pub fn fail(&self, failure: Option<WorkerError>) {
        *self.failure.lock() = failure;
    }

    pub fn kill(&self) {
        self.fail(Some(ServiceError::unavailable("killed").into()));
    }

    pub fn take_calls(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.calls.lock())
    }

    /// The segments that it was asked to rank.
    pub fn take_ranked(&self) -> Vec<u32> {
        std::mem::take(&mut self.ranked.lock())
    }

    fn note(&self, call: &'static str) -> WorkerResult<&LocalWorker> {
        self.calls.lock().push(call);
        self.failure.lock().clone().map_or(Ok(&self.inner), Err)
    }
}

#[async_trait]
impl Worker for SpiedWorker {
    async fn count(
        &self,
        job: &Job,
        shard: &Shard,
        epoch: Option<&Pinned>,
    ) -> WorkerResult<Statistics> {
        self.note("count")?.count(job, shard, epoch).await
    }

    async fn rank(&self, job: &Job, shard: &Shard, page: Page<'_>) -> WorkerResult<Ranked> {
        self.ranked.lock().extend(&shard.ranked);
        self.note("rank")?.rank(job, shard, page).await
    }

    async fn fetch(
        &self,
        pinned: &Pinned,
        hits: &[Hit],
        content: Content,
    ) -> WorkerResult<Vec<Row>> {
        self.note("fetch")?.fetch(pinned, hits, content).await
    }

    async fn find(&self, pinned: &Pinned, among: &[u32], key: &str) -> WorkerResult<Option<Row>> {
        self.note("find")?.find(pinned, among, key).await
    }

    async fn warm(&self, pinned: &Pinned, segments: &[u32]) -> WorkerResult<()> {
        self.note("warm")?.warm(pinned, segments).await
    }

    async fn ping(&self) -> WorkerResult<()> {
        self.failure.lock().clone().map_or(Ok(()), Err)
    }
}

pub struct CountedControl(pub ControlClient, pub Arc<AtomicUsize>);

#[async_trait]
impl Transport for CountedControl {
    async fn send(&self, _: &str, request: &Request) -> ServiceResult<Response> {
        self.1.fetch_add(1, Ordering::SeqCst);
        self.0.call(request.clone()).await
    }
}
