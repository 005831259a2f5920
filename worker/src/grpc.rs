//! The worker, served to coordinators in other processes.

use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use tonic::{Request, Response, Status, service::Routes};
use ysearch_catalog::Generation;
use ysearch_model::{Digest, NamespaceName};
use ysearch_proto::{
    v1::SearchRequest,
    worker::{self as proto, worker_server},
};
use ysearch_service::{
    ServiceError,
    worker::{Job, Page, Pinned, Ranked, Worker, wire},
};

use crate::LocalWorker;

type Reply<T> = Result<Response<T>, Status>;

struct Server(Arc<LocalWorker>);

impl LocalWorker {
    pub fn routes(self: &Arc<Self>) -> Router {
        // A call may carry a generation's state beside the request.
        let most_bytes = self.limits.request_bytes.saturating_add(256 << 20);
        let server = worker_server::WorkerServer::new(Server(self.clone()));
        Routes::new(server.max_decoding_message_size(most_bytes)).into_axum_router()
    }
}

impl Server {
    fn pinned(&self, named: Option<proto::Pinned>) -> Result<Pinned, Status> {
        let proto::Pinned { namespace, digest, retained, carried } = named.unwrap_or_default();
        let namespace = NamespaceName::try_from(namespace).map_err(ServiceError::from)?;
        let digest = Digest::from_bytes(&digest).map_err(ServiceError::from)?;
        let generation = match self.0.engines.familiar(&namespace, digest) {
            Some(generation) => generation,
            None if carried.is_empty() => return Err(wire::unfamiliar()),
            None => {
                Generation::from_carried(&namespace, carried).map_err(ServiceError::from)?.into()
            }
        };
        Ok(Pinned { namespace, generation, retained })
    }

    fn job(
        &self,
        named: Option<proto::Pinned>,
        request: Option<SearchRequest>,
    ) -> Result<Job, Status> {
        Ok(Job::new(self.pinned(named)?, Arc::new(request.unwrap_or_default()), &self.0.limits)?)
    }
}

#[async_trait]
impl worker_server::Worker for Server {
    async fn count(&self, call: Request<proto::CountRequest>) -> Reply<proto::Statistics> {
        let proto::CountRequest { pinned, request, shard, epoch } = call.into_inner();
        let (job, shard) = (self.job(pinned, request)?, wire::read_shard(shard));
        let epoch = epoch.map(|epoch| self.pinned(Some(epoch))).transpose()?;
        Ok(wire::statistics(&self.0.count(&job, &shard, epoch.as_ref()).await?).into())
    }

    async fn rank(&self, call: Request<proto::RankRequest>) -> Reply<proto::Ranked> {
        let proto::RankRequest {
            pinned,
            request,
            shard,
            statistics,
            limit,
            after,
            after_key,
            count,
            content,
        } = call.into_inner();
        let (job, shard) = (self.job(pinned, request)?, wire::read_shard(shard));
        let statistics = statistics.map(wire::read_statistics);
        let (after, limit) = (wire::read_hits(&job.pinned, after)?.pop(), limit as usize);
        let content = content.map(wire::read_content);
        let after_key: Option<_> = wire::unpack(&after_key)?;
        let page = Page {
            after_key: after_key.as_ref(),
            statistics: statistics.as_ref(),
            limit,
            after,
            count,
            content,
        };
        let Ranked { partial, rows, details } = self.0.rank(&job, &shard, page).await?;
        let hits = wire::hits(&job.pinned, &partial.hits)?;
        Ok(proto::Ranked {
            hits,
            total: partial.total,
            rows: rows.map(wire::rows),
            details: wire::pack(&details),
        }
        .into())
    }

    async fn fetch(&self, call: Request<proto::FetchRequest>) -> Reply<proto::Rows> {
        let proto::FetchRequest { pinned, hits, content } = call.into_inner();
        let pinned = self.pinned(pinned)?;
        let hits = wire::read_hits(&pinned, hits)?;
        Ok(wire::rows(self.0.fetch(&pinned, &hits, wire::read_content(content)).await?).into())
    }

    async fn find(&self, call: Request<proto::FindRequest>) -> Reply<proto::Rows> {
        let proto::FindRequest { pinned, segments, key } = call.into_inner();
        Ok(wire::rows(self.0.find(&self.pinned(pinned)?, &segments, &key).await?).into())
    }

    async fn warm(&self, call: Request<proto::WarmRequest>) -> Reply<proto::Empty> {
        let proto::WarmRequest { pinned, segments } = call.into_inner();
        self.0.warm(&self.pinned(pinned)?, &segments).await?;
        Ok(proto::Empty {}.into())
    }

    async fn ping(&self, _: Request<proto::Empty>) -> Reply<proto::Empty> {
        Ok(proto::Empty {}.into())
    }
}
