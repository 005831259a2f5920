//! A worker in another process.

use async_trait::async_trait;
use tonic::{Response, Status};
use ysearch_proto::worker::{self as proto, worker_client::WorkerClient as Stub};
use ysearch_search::{Hit, Partial, Statistics};

use super::{
    Content, Job, Page, Pinned, Ranked, Row, Shard, Worker, WorkerError, WorkerResult, wire,
};
use crate::{Channel, ServiceResult, connect};

pub struct WorkerClient {
    stub: Stub<Channel>,
    address: String,
}

/// How a call names generations: by digest at first, and with their state if that is not enough.
#[derive(Clone, Copy)]
struct Naming {
    carries: bool,
}

impl Naming {
    fn name(self, Pinned { namespace, generation, retained }: &Pinned) -> Option<proto::Pinned> {
        Some(proto::Pinned {
            namespace: namespace.to_string(),
            digest: generation.digest().to_bytes(),
            retained: *retained,
            carried: if self.carries { generation.carried(namespace) } else { <_>::default() },
        })
    }
}

impl WorkerClient {
    pub fn connect(address: &str) -> ServiceResult<Self> {
        let stub = Stub::new(connect(address)?).max_decoding_message_size(usize::MAX);
        Ok(Self { stub, address: address.to_owned() })
    }

    fn error(&self, status: Status) -> WorkerError {
        match wire::read_error(status) {
            WorkerError::Failed(error) if error.is_retryable() => {
                error.context(format_args!("worker {}", self.address)).into()
            }
            error => error,
        }
    }

    async fn call<Q, T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        request: impl Fn(Naming) -> Q,
        send: impl Fn(Stub<Channel>, Q) -> F,
    ) -> WorkerResult<T> {
        let attempt = |carries| send(self.stub.clone(), request(Naming { carries }));
        match attempt(false).await {
            Err(status) if wire::is_unfamiliar(&status) => {}
            outcome => {
                return outcome.map(Response::into_inner).map_err(|status| self.error(status));
            }
        }
        attempt(true).await.map(Response::into_inner).map_err(|status| self.error(status))
    }
}

#[async_trait]
impl Worker for WorkerClient {
    async fn count(
        &self,
        job: &Job,
        shard: &Shard,
        epoch: Option<&Pinned>,
    ) -> WorkerResult<Statistics> {
        let request = |naming: Naming| proto::CountRequest {
            pinned: naming.name(&job.pinned),
            request: Some((*job.request).clone()),
            shard: wire::shard(shard),
            epoch: epoch.and_then(|epoch| naming.name(epoch)),
        };
        let reply = self.call(request, |mut stub, sent| async move { stub.count(sent).await });
        reply.await.map(wire::read_statistics)
    }

    async fn rank(&self, job: &Job, shard: &Shard, page: Page<'_>) -> WorkerResult<Ranked> {
        let after = wire::hits(&job.pinned, page.after.as_slice())?;
        let request = |naming: Naming| proto::RankRequest {
            pinned: naming.name(&job.pinned),
            request: Some((*job.request).clone()),
            shard: wire::shard(shard),
            statistics: page.statistics.map(wire::statistics),
            limit: page.limit as u64,
            after: after.clone(),
            after_key: wire::pack(&page.after_key),
            count: page.count,
            content: page.content.map(|content| content as i32),
        };
        let reply = self.call(request, |mut stub, sent| async move { stub.rank(sent).await });
        let proto::Ranked { hits, total, rows, details } = reply.await?;
        let partial = Partial { hits: wire::read_hits(&job.pinned, hits)?, total };
        Ok(Ranked {
            partial,
            details: wire::unpack(&details)?,
            rows: rows.map(wire::read_rows).transpose()?,
        })
    }

    async fn fetch(
        &self,
        pinned: &Pinned,
        hits: &[Hit],
        content: Content,
    ) -> WorkerResult<Vec<Row>> {
        let hits = wire::hits(pinned, hits)?;
        let request = |naming: Naming| proto::FetchRequest {
            pinned: naming.name(pinned),
            hits: hits.clone(),
            content: content as i32,
        };
        let reply = self.call(request, |mut stub, sent| async move { stub.fetch(sent).await });
        Ok(wire::read_rows(reply.await?)?)
    }

    async fn find(
        &self,
        pinned: &Pinned,
        segments: &[u32],
        key: &str,
    ) -> WorkerResult<Option<Row>> {
        let request = |naming: Naming| proto::FindRequest {
            pinned: naming.name(pinned),
            segments: segments.to_vec(),
            key: key.to_owned(),
        };
        let reply = self.call(request, |mut stub, sent| async move { stub.find(sent).await });
        Ok(wire::read_rows(reply.await?)?.pop())
    }

    async fn warm(&self, pinned: &Pinned, segments: &[u32]) -> WorkerResult<()> {
        let request = |naming: Naming| proto::WarmRequest {
            pinned: naming.name(pinned),
            segments: segments.to_vec(),
        };
        self.call(request, |mut stub, sent| async move { stub.warm(sent).await }).await.map(drop)
    }

    async fn ping(&self) -> WorkerResult<()> {
        self.stub.clone().ping(proto::Empty {}).await.map(drop).map_err(|status| self.error(status))
    }
}
