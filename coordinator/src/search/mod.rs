//! The `Search` service. Every call passes the admission and deadline layers, pins a generation,
//! and runs the one [`pipeline`].

mod cursor;
mod fusion;
mod merge;
mod pipeline;
mod selection;
mod stream;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use tonic::{Request, Status};
use tower::{ServiceBuilder, ServiceExt};
use ysearch_model::NamespaceName;
use ysearch_proto::v1::{
    Document, ExportRequest, ExportResponse, GetDocumentRequest, Hit, SearchRequest,
    SearchResponse, StreamResponse, query::Form, search_server::Search,
};
use ysearch_service::{
    ServiceError, ServiceResult,
    layers::{DeadlineLayer, Permit},
    worker::{Details, Pinned, WorkerError, WorkerResult},
};

pub(crate) use self::pipeline::Pipeline;
use self::{cursor::Cursor, selection::Selection};
use crate::{
    Coordinator, Reply, namespace,
    pin::{Pin, Wanted},
};

const DEFAULT_LIMIT: usize = 10;
const LOGGED_BYTES: usize = 1024;

#[async_trait]
impl Search for Coordinator {
    async fn search(&self, request: Request<SearchRequest>) -> Reply<SearchResponse> {
        let began = self.0.parts.clock.monotonic();
        let request = Arc::new(request.into_inner());
        let deadline = self.deadline(&request)?;
        let page = |permit| self.page(permit, &request);
        let reply = self.guarded(&request.namespace, deadline, page).await;
        let took = self.0.parts.clock.monotonic().saturating_sub(began);
        if took >= self.0.settings.search.slow_query {
            log_slow(&request, took);
        }
        let mut reply = reply?;
        // Work that never waits cannot be interrupted, but it is late all the same.
        if took > deadline.0 {
            return Err(deadline.expired().into());
        }
        reply.took_ms = took.as_micros() as f64 / 1000.0;
        Ok(reply.into())
    }

    type StreamStream = BoxStream<'static, Result<StreamResponse, Status>>;

    async fn stream(&self, request: Request<SearchRequest>) -> Reply<Self::StreamStream> {
        let request = Arc::new(request.into_inner());
        let open = |permit| self.open_stream(permit, &request);
        let batches = self.guarded(&request.namespace, self.deadline(&request)?, open).await?;
        Ok(batches.map_err(Status::from).boxed().into())
    }

    type ExportStream = BoxStream<'static, Result<ExportResponse, Status>>;

    async fn export(&self, request: Request<ExportRequest>) -> Reply<Self::ExportStream> {
        Ok(self.export_lines(request.into_inner()).await?.map_err(Status::from).boxed().into())
    }

    async fn get_document(&self, request: Request<GetDocumentRequest>) -> Reply<Document> {
        let request = request.into_inner();
        let deadline = DeadlineLayer(self.0.settings.search.timeout);
        let document = |permit| self.document(permit, &request);
        Ok(self.guarded(&request.namespace, deadline, document).await?.into())
    }
}

impl Coordinator {
    pub(crate) async fn guarded<T, F: Future<Output = ServiceResult<T>>>(
        &self,
        name: &str,
        deadline: DeadlineLayer,
        mut work: impl FnMut(Permit) -> F,
    ) -> ServiceResult<T> {
        let layers = ServiceBuilder::new().layer(&self.0.admission).layer(deadline);
        layers.service_fn(|(permit, ())| work(permit)).oneshot((namespace(name)?, ())).await
    }

    fn deadline(&self, request: &SearchRequest) -> ServiceResult<DeadlineLayer> {
        let given = request.timeout.as_deref().map(humantime::parse_duration).transpose();
        let given: Option<Duration> = given.map_err(|error| {
            ServiceError::invalid(format!("timeout takes a duration such as 500ms or 30s: {error}"))
        })?;
        Ok(DeadlineLayer(given.unwrap_or(self.0.settings.search.timeout)))
    }

    /// Runs the first step of a read. If a worker declines the generation, it checks `latest` and
    /// starts over, once. No later step can be declined, so no hit has gone out by then.
    async fn on_pinned<T, F: Future<Output = WorkerResult<T>>>(
        &self,
        namespace: &NamespaceName,
        mut wanted: Wanted<'_>,
        first_step: impl Fn(Pinned) -> F,
    ) -> ServiceResult<(T, Option<String>)> {
        loop {
            let Pin { mut pinned, stale } = self.pin(namespace, wanted).await?;
            pinned.retained |= wanted.refreshes;
            match first_step(pinned).await {
                Err(WorkerError::Declined) if !wanted.refreshes => wanted.refreshes = true,
                outcome => return Ok((outcome.map_err(WorkerError::into_service_error)?, stale)),
            }
        }
    }

    async fn page(
        &self,
        permit: Permit,
        request: &Arc<SearchRequest>,
    ) -> ServiceResult<SearchResponse> {
        let limit = request.limit.map_or(DEFAULT_LIMIT, |limit| limit as usize);
        self.0.settings.limits.check_hits(limit)?;
        let (cursor, wanted) = start_of(request)?;
        let cursor = cursor.as_ref();
        let first_step = |pinned| async move {
            let mut pipeline = Pipeline::plan(self, pinned, request, cursor).await?;
            let ranked = pipeline.rank(limit, request.count, true).await?;
            Ok((pipeline, ranked))
        };
        let ((pipeline, mut ranked), stale) =
            self.on_pinned(&permit.namespace, wanted, first_step).await?;
        ranked.partial.hits.truncate(limit);
        let (winners, total) = (&ranked.partial.hits, ranked.partial.total);

        let is_whole = cursor.is_none() && total == Some(winners.len() as u64);
        let last = winners.last().filter(|_| winners.len() == limit && !is_whole);
        let pinned = pipeline.pinned();
        let Details { sort_keys, explanations, tallies } = ranked.details;
        let mut hits = pipeline.fetch(winners, ranked.rows).await?;
        hits.iter_mut()
            .zip(explanations)
            .for_each(|(hit, parts)| hit.explanation_json = Some(parts));
        Ok(SearchResponse {
            hits,
            aggregations_json: pipeline.aggregations(tallies)?,
            total,
            generation: pinned.generation.id.number.0,
            statistics_epoch: request
                .statistics_epoch
                .unwrap_or(pinned.generation.state.statistics_epoch.0.0),
            exact: request.vector.as_ref().is_none_or(|vector| vector.probes.is_none()),
            cursor: last
                .map(|last| Cursor::after(pinned, last, sort_keys.get(limit - 1)))
                .transpose()?
                .map(|cursor| cursor.write(request)),
            stale,
            took_ms: 0.0,
        })
    }

    async fn document(
        &self,
        permit: Permit,
        request: &GetDocumentRequest,
    ) -> ServiceResult<Document> {
        let GetDocumentRequest { key, min_generation, consistency, at, .. } = request;
        self.0.settings.limits.check_key_bytes(key.len())?;
        let wanted = Wanted::read(*min_generation, *consistency, at.as_deref())?;
        let find = |pinned: Pinned| async move {
            let (team, first) = (self.team(&pinned).await?, &pinned);
            let mut segments = team.every_segment();
            segments
                .retain(|&at| pinned.generation.state.segments[at as usize].live_documents() > 0);
            let rows = team.scatter(segments, |share| async move {
                let pinned =
                    Pinned { retained: first.retained || share.is_failover, ..first.clone() };
                share.worker.find(&pinned, &share.segments, key).await
            });
            let row = rows.await?.into_iter().flatten().next();
            Ok((row, pinned.generation))
        };
        let ((row, generation), stale) = self.on_pinned(&permit.namespace, wanted, find).await?;
        let row = row.ok_or_else(|| {
            ServiceError::not_found(format!(
                "namespace {} has no document with the key {key:?}",
                permit.namespace
            ))
        })?;
        let Hit { key, id, version, fields_json, payload, unavailable, .. } =
            Selection::EVERYTHING.hit(&generation, row, 0.0)?;
        let generation = generation.id.number.0;
        Ok(Document { key, id, version, fields_json, payload, unavailable, generation, stale })
    }
}

fn log_slow(request: &SearchRequest, took: Duration) {
    let start = |text: &'_ str| text[..text.floor_char_boundary(LOGGED_BYTES)].to_owned();
    let [query, filter] = [&request.query, &request.filter].map(|query| {
        let (Form::Language(text) | Form::TreeJson(text)) = query.as_ref()?.form.as_ref()?;
        Some(start(text))
    });
    let (namespace, text) = (start(&request.namespace), request.text.as_deref().map(start));
    let took_ms = took.as_millis() as u64;
    tracing::warn!(target: "ysearch::slow_query", namespace, took_ms, query, filter, text, "a search was slow");
}

/// A cursor settles the generation, whatever else the request says about it.
fn start_of(request: &SearchRequest) -> ServiceResult<(Option<Cursor>, Wanted<'_>)> {
    let wanted = Wanted::read(request.min_generation, request.consistency, request.at.as_deref())?;
    let Some(text) = &request.cursor else { return Ok((None, wanted)) };
    let cursor = Cursor::read(text, request)?;
    let wanted = Wanted { at: Some(cursor.generation()), ..Wanted::default() };
    Ok((Some(cursor), wanted))
}
