//! Export, copy and delete-by-filter over HTTP.

use axum::{
    Router,
    body::Body,
    http::HeaderMap,
    routing::{get, post},
};
use futures::TryStreamExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tonic::Request;
use ysearch_proto::v1::{
    CopyRequest, DeleteByFilterRequest, ExportRequest, ingest_server::Ingest,
    namespaces_server::Namespaces, search_server::Search,
};

use super::{
    Answer, Api, NoParameters,
    extract::{Content, Named, Parameters},
    idempotency_key, json, response, under,
};
use crate::front::Front;

pub fn routes() -> Router<Front> {
    Router::new()
        .route(&under("/export"), get(export))
        .route(&under("/copy"), post(copy))
        .route(&under("/delete_by_filter"), post(delete_by_filter))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ExportParameters {
    at: Option<String>,
    lossy: bool,
}

/// A failure after the first line breaks the connection, so that no cut export looks whole.
async fn export(
    api: Api,
    Named(namespace): Named<String>,
    Parameters(ExportParameters { at, lossy }): Parameters<ExportParameters>,
) -> Answer {
    let batches = api.export(Request::new(ExportRequest { namespace, at, lossy })).await?;
    let lines = batches.into_inner().map_ok(|batch| batch.lines);
    Ok(response("application/x-ndjson", Body::from_stream(lines)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CopyBody {
    destination: String,
    schema: Option<Box<RawValue>>,
    #[serde(default)]
    lossy: bool,
}

async fn copy(api: Api, Named(namespace): Named<String>, _: NoParameters, body: Content) -> Answer {
    let CopyBody { destination, schema, lossy } = body.json()?;
    let schema_json = schema.map(|schema| schema.get().to_owned());
    json(api.copy(Request::new(CopyRequest { namespace, destination, schema_json, lossy })).await)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DeleteByFilterBody {
    filter: Box<RawValue>,
    #[serde(default)]
    dry_run: bool,
}

async fn delete_by_filter(
    api: Api,
    Named(namespace): Named<String>,
    _: NoParameters,
    headers: HeaderMap,
    body: Content,
) -> Answer {
    let DeleteByFilterBody { filter, dry_run } = body.json()?;
    let (filter, idempotency_key) =
        (Some(ysearch_service::query_of(&filter)?), idempotency_key(&headers)?);
    let request = DeleteByFilterRequest { namespace, filter, dry_run, idempotency_key };
    json(api.delete_by_filter(Request::new(request)).await)
}
