//! The `Namespaces` service. What it shows comes from the bucket, so it needs no control plane.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use tokio::time::timeout;
use tonic::Request;
use ysearch_catalog::{ActiveSegment, Catalog, Verified};
use ysearch_model::{FieldKind, NamespaceName};
use ysearch_proto::v1::{
    AnalyzeRequest, AnalyzeResponse, ApplySchemaRequest, Condition, CopyRequest, Description,
    DropResponse, ListRequest, ListResponse, ListedNamespace, LogEntry, LogRequest, LogResponse,
    NamespaceRequest, SchemaResponse, SegmentDescription, SegmentsResponse, Token, VerifyResponse,
    WriteResponse, namespaces_server::Namespaces,
};
use ysearch_segment::Segment;
use ysearch_service::{
    ServiceError, ServiceResult,
    access::{Right, caller},
    worker::Pinned,
};
use ysearch_store::{BlockCache, StoreError};

use crate::{
    Coordinator, Reply, namespace,
    pin::{Pin, Wanted},
};

/// After this the answer is made without the control plane.
const CONTROL_PATIENCE: Duration = Duration::from_secs(2);
const DEFAULT_LOG_LIMIT: usize = 100;
const NAMESPACES_AT_ONCE: usize = 64;
const SEGMENTS_VERIFIED_AT_ONCE: usize = 4;
/// A token takes many times the memory of its text.
const MAX_ANALYZED_BYTES: usize = 1 << 20;

#[async_trait]
impl Namespaces for Coordinator {
    async fn list(&self, _: Request<ListRequest>) -> Reply<ListResponse> {
        let (claims, names) = (caller(), self.names().await?.into_iter());
        let names = names
            .filter(|name| claims.as_ref().is_none_or(|it| it.allows(Right::Read, name.as_str())));
        let namespaces = names.map(|name| ListedNamespace { name: name.into() }).collect();
        Ok(ListResponse { namespaces }.into())
    }

    async fn describe(&self, request: Request<NamespaceRequest>) -> Reply<Description> {
        let Pin { pinned: Pinned { namespace, generation, .. }, stale } =
            self.newest(&request.get_ref().namespace).await?;
        let stale = stale.map(|cause| ("stale".to_owned(), cause));
        let conditions = self.conditions(&namespace).await.into_iter().chain(stale);
        let state = &generation.state;
        let description = Description {
            name: namespace.into(),
            generation: generation.id.number.0,
            fencing_epoch: generation.id.fencing_epoch.to_string(),
            documents: state.documents(),
            segments: state.segments.len() as u64,
            bytes: state.bytes(),
            reclaimable_bytes: state.reclaimable_bytes,
            schema_version: state.schema.version,
            statistics_epoch: state.statistics_epoch.0.0,
            conditions: conditions.map(|(name, message)| Condition { name, message }).collect(),
        };
        Ok(description.into())
    }

    async fn drop(&self, request: Request<NamespaceRequest>) -> Reply<DropResponse> {
        let namespace = namespace(&request.get_ref().namespace)?;
        let dropped = self.builder()?.drop_namespace(&namespace).await;
        Ok(DropResponse { generation: self.nudged(&namespace, dropped)?.0 }.into())
    }

    async fn copy(&self, request: Request<CopyRequest>) -> Reply<WriteResponse> {
        Ok(self.copy_records(request.into_inner()).await?.into())
    }

    async fn apply_schema(&self, request: Request<ApplySchemaRequest>) -> Reply<SchemaResponse> {
        let (request, builder) = (request.get_ref(), self.builder()?);
        let namespace = namespace(&request.namespace)?;
        let applied = builder.apply_schema(&namespace, &request.schema_json).await;
        Ok(SchemaResponse { schema_json: self.nudged(&namespace, applied)?.schema_json }.into())
    }

    async fn get_schema(&self, request: Request<NamespaceRequest>) -> Reply<SchemaResponse> {
        let pinned = self.newest(&request.get_ref().namespace).await?.pinned;
        Ok(SchemaResponse { schema_json: pinned.generation.schema.to_json() }.into())
    }

    async fn analyze(&self, request: Request<AnalyzeRequest>) -> Reply<AnalyzeResponse> {
        let AnalyzeRequest { namespace, field, text } = request.into_inner();
        if text.len() > MAX_ANALYZED_BYTES {
            let cause = format!("a text to analyze has at most {MAX_ANALYZED_BYTES} bytes");
            return Err(ServiceError::limit_exceeded(cause).into());
        }
        let generation = self.newest(&namespace).await?.pinned.generation;
        let field = generation.schema.field(&field).map_err(ServiceError::invalid)?;
        if field.kind != FieldKind::Text {
            let cause =
                format!("field {:?} is a {}, and only text is analyzed", field.name, field.kind);
            return Err(ServiceError::invalid(cause).into());
        }
        let mut tokens = Vec::new();
        field.analyzer.analyze(&text, |token| {
            tokens.push(Token { text: token.text.to_owned(), position: token.position });
        });
        Ok(AnalyzeResponse { analyzer: field.analyzer.name(), tokens }.into())
    }

    async fn log(&self, request: Request<LogRequest>) -> Reply<LogResponse> {
        let LogRequest { namespace, limit } = request.into_inner();
        let limit = limit.map_or(DEFAULT_LOG_LIMIT, |limit| limit as usize);
        self.0.settings.limits.check_hits(limit).map_err(ServiceError::from)?;
        let Pinned { namespace, generation, .. } = self.newest(&namespace).await?.pinned;
        let entries =
            self.catalog(namespace).log(&generation, limit).await.map_err(ServiceError::from)?;
        let generations = entries.into_iter().map(|entry| LogEntry {
            generation: entry.id.number.0,
            fencing_epoch: entry.id.fencing_epoch.to_string(),
            created: Timestamp::from_millisecond(entry.created_ms as i64)
                .unwrap_or_default()
                .to_string(),
            changes: entry.changes,
        });
        Ok(LogResponse { generations: generations.collect() }.into())
    }

    async fn segments(&self, request: Request<NamespaceRequest>) -> Reply<SegmentsResponse> {
        let generation = self.newest(&request.get_ref().namespace).await?.pinned.generation;
        let segments = generation.state.segments.iter().map(|active| SegmentDescription {
            id: active.id.to_string(),
            bytes: active.summary.bytes,
            live_documents: active.live_documents(),
            dead_documents: active.liveness.dead_documents,
            tombstones: active.summary.records - active.summary.documents,
            schema_version: active.summary.schema_version,
        });
        Ok(SegmentsResponse { generation: generation.id.number.0, segments: segments.collect() }
            .into())
    }

    async fn verify(&self, request: Request<NamespaceRequest>) -> Reply<VerifyResponse> {
        let Pin { pinned, stale } = self.newest(&request.get_ref().namespace).await?;
        let verified = self.verify_objects(&pinned, stale.is_some()).await;
        let Verified { objects, bytes } = verified.map_err(ServiceError::from)?;
        Ok(VerifyResponse { generation: pinned.generation.id.number.0, objects, bytes }.into())
    }
}

impl Coordinator {
    async fn newest(&self, name: &str) -> ServiceResult<Pin> {
        self.pin(&namespace(name)?, Wanted::REFRESHED).await
    }

    fn catalog(&self, namespace: NamespaceName) -> Catalog {
        Catalog::new(self.0.parts.bucket.clone(), namespace)
    }

    async fn names(&self) -> ServiceResult<Vec<NamespaceName>> {
        if let Some(fixed) = self.0.fixed.get() {
            return Ok(vec![fixed.namespace.clone()]);
        }
        if let Some(control) = &self.0.parts.control
            && let Ok(Ok(ownership)) = timeout(CONTROL_PATIENCE, control.ownership()).await
            && ownership.is_settled()
            && let Ok(Ok(directory)) = timeout(CONTROL_PATIENCE, control.directory()).await
        {
            return Ok(directory
                .into_iter()
                .filter(|entry| entry.exists)
                .map(|entry| entry.name)
                .collect());
        }
        let existing = |name: NamespaceName| async move {
            match self.catalog(name.clone()).latest(None).await {
                Ok(head) => Ok(head.filter(|head| !head.state.is_dropped()).map(|_| name)),
                Err(error @ StoreError::Unavailable { .. }) => Err(error),
                // A damaged namespace is still one, and says what is wrong when it is read.
                Err(_) => Ok(Some(name)),
            }
        };
        let folders = ysearch_catalog::namespaces(&self.0.parts.bucket).await?;
        let names = stream::iter(folders).map(existing).buffered(NAMESPACES_AT_ONCE);
        Ok(names.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    async fn conditions(&self, namespace: &NamespaceName) -> Vec<(String, String)> {
        let Some(control) = &self.0.parts.control else { return Vec::new() };
        let cause = match timeout(CONTROL_PATIENCE, control.status(namespace)).await {
            Ok(Ok(status)) => return status.conditions.into_iter().collect(),
            Ok(Err(error)) => error.message,
            Err(_) => "the control plane does not answer".to_owned(),
        };
        vec![("control_unavailable".to_owned(), cause)]
    }

    /// It reads the bucket itself, and trusts no cache.
    async fn verify_objects(
        &self,
        pinned: &Pinned,
        is_stale: bool,
    ) -> Result<Verified, StoreError> {
        let Pinned { namespace, generation, .. } = pinned;
        let (catalog, bucket) = (self.catalog(namespace.clone()), &self.0.parts.bucket);
        if is_stale {
            catalog.latest(Some(generation)).await?;
        }
        let Verified { mut objects, bytes } = catalog.verify(generation).await?;
        let uncached = &BlockCache::new(bucket.clone(), 0);
        let verify = |active: Arc<ActiveSegment>| async move {
            Segment::open(uncached, namespace, &active.summary).await?.verify(bucket).await
        };
        let segments = stream::iter(generation.state.segments.clone());
        let mut counts = segments.map(verify).buffered(SEGMENTS_VERIFIED_AT_ONCE);
        while let Some(count) = counts.try_next().await? {
            objects += count;
        }
        Ok(Verified { objects, bytes: bytes + generation.state.bytes() })
    }
}
