//! Every hit of one generation. A batch is made only when the connection asks for one, so a slow
//! reader holds a bounded amount, and the work stops when the reader goes.

use std::sync::Arc;

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use prost::Message;
use tokio::time::{Instant, timeout_at};
use ysearch_proto::v1::{SearchRequest, StreamEnd, StreamResponse};
use ysearch_search::Hit;
use ysearch_service::{
    ServiceError, ServiceResult,
    layers::{DeadlineLayer, Permit},
    worker::WorkerError,
};

use super::{pipeline::Pipeline, start_of};
use crate::{
    Coordinator,
    streaming::{BatchSize, Lifetime},
};

/// Each pass over the matches ranks more than the last, up to a few megabytes for each shard.
const FIRST_PASS_HITS: usize = 1 << 10;
const MAX_PASS_HITS: usize = 1 << 17;
const PASS_GROWTH: usize = 16;
const FIRST_BATCH: BatchSize = BatchSize { items: 8, most_items: 2048, bytes: 512 << 10 };

struct Walk {
    pipeline: Pipeline,
    /// Ranked, and sent up to `sent`.
    hits: Vec<Hit>,
    sent: usize,
    pass_hits: usize,
    batch: BatchSize,
    limit: u64,
    end: StreamEnd,
    lifetime: Lifetime,
}

impl Coordinator {
    /// The first pass is made before anything is answered, so its errors are the call's own.
    pub(super) async fn open_stream(
        &self,
        permit: Permit,
        request: &Arc<SearchRequest>,
    ) -> ServiceResult<BoxStream<'static, ServiceResult<StreamResponse>>> {
        let (began, deadline) = (Instant::now(), self.deadline(request)?);
        let limit = request.limit.unwrap_or(u64::MAX);
        let pass_hits = FIRST_PASS_HITS.min(limit as usize);
        if request.aggregations_json.is_some() || request.explain {
            return Err(ServiceError::invalid("a stream takes neither aggregations nor explain"));
        }
        let (cursor, wanted) = start_of(request)?;
        let cursor = cursor.as_ref();
        let first_step = |pinned| async move {
            let mut pipeline = Pipeline::plan(self, pinned, request, cursor).await?;
            let partial = pipeline.rank(pass_hits, request.count, false).await?.partial;
            Ok((pipeline, partial))
        };
        let ((pipeline, partial), stale) =
            self.on_pinned(&permit.namespace, wanted, first_step).await?;
        let generation = pipeline.pinned().generation.id.number.0;
        let end = StreamEnd { count: 0, total: partial.total, generation, stale };
        let (hits, lifetime) = (partial.hits, Lifetime::begin(self, permit));
        let walk =
            Walk { pipeline, hits, sent: 0, pass_hits, batch: FIRST_BATCH, limit, end, lifetime };

        // The request's own timeout is for the whole stream, and the default for each batch.
        let ends = request.timeout.as_ref().and_then(|_| began.checked_add(deadline.0));
        let batches = stream::try_unfold(Some(walk), move |walk| async move {
            let Some(mut walk) = walk else { return Ok(None) };
            let batch = within(deadline, ends, walk.next_batch()).await?;
            let rest = batch.end.is_none().then_some(walk);
            Ok(Some((batch, rest)))
        });
        Ok(batches.boxed())
    }
}

async fn within<T>(
    deadline: DeadlineLayer,
    ends: Option<Instant>,
    step: impl Future<Output = ServiceResult<T>>,
) -> ServiceResult<T> {
    match ends {
        None => deadline.limit(step).await,
        Some(ends) if Instant::now() >= ends => Err(deadline.expired()),
        Some(ends) => timeout_at(ends, step).await.map_err(|_| deadline.expired())?,
    }
}

impl Walk {
    async fn next_batch(&mut self) -> ServiceResult<StreamResponse> {
        self.lifetime.go_on().await?;
        let left = (self.limit - self.end.count) as usize;
        if self.sent == self.hits.len() && left > 0 && !self.pipeline.is_exhausted() {
            self.pass_hits = (self.pass_hits * PASS_GROWTH).min(MAX_PASS_HITS).min(left);
            (self.hits, self.sent) = (Vec::new(), 0);
            let ranked = self.pipeline.rank(self.pass_hits, false, false).await;
            self.hits = ranked.map_err(WorkerError::into_service_error)?.partial.hits;
        }
        let unsent = &self.hits[self.sent..];
        let winners = &unsent[..unsent.len().min(self.batch.items).min(left)];
        if winners.is_empty() {
            return Ok(StreamResponse { hits: Vec::new(), end: Some(self.end.clone()) });
        }
        let batch = StreamResponse { hits: self.pipeline.fetch(winners, None).await?, end: None };
        self.batch.learn_from(winners.len(), batch.encoded_len());
        self.sent += winners.len();
        self.end.count += winners.len() as u64;
        Ok(batch)
    }
}
