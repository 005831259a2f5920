//! Compaction, garbage collection and snapshots over HTTP.

use axum::{
    Router,
    routing::{get, post, put},
};
use serde::Deserialize;
use tonic::Request;
use ysearch_proto::v1::{
    CompactRequest, CreateSnapshotRequest, RemoveSnapshotRequest, RestoreRequest,
    maintenance_server::Maintenance,
};

use super::{
    Answer, Api, NoParameters, about,
    extract::{Content, Named},
    json,
    requests::NumberOrText,
    under,
};
use crate::front::Front;

pub fn routes() -> Router<Front> {
    Router::new()
        .route(&under("/compact"), post(compact))
        .route(&under("/gc"), post(collect))
        .route(&under("/catalog/snapshots"), get(list))
        .route(&under("/catalog/snapshots/{name}"), put(create).delete(remove))
        .route(&under("/catalog/restore"), post(restore))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct CompactBody {
    full: bool,
    purge_deleted: bool,
}

async fn compact(
    api: Api,
    Named(namespace): Named<String>,
    _: NoParameters,
    body: Content,
) -> Answer {
    let CompactBody { full, purge_deleted } = body.json()?;
    json(api.compact(Request::new(CompactRequest { namespace, full, purge_deleted })).await)
}

async fn collect(api: Api, name: Named<String>, _: NoParameters) -> Answer {
    json(api.collect_garbage(about(name)).await)
}

async fn list(api: Api, name: Named<String>, _: NoParameters) -> Answer {
    json(api.list_snapshots(about(name)).await)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SnapshotBody {
    at: Option<u64>,
}

async fn create(
    api: Api,
    Named((namespace, name)): Named<(String, String)>,
    _: NoParameters,
    body: Content,
) -> Answer {
    let SnapshotBody { at } = body.json()?;
    json(api.create_snapshot(Request::new(CreateSnapshotRequest { namespace, name, at })).await)
}

async fn remove(
    api: Api,
    Named((namespace, name)): Named<(String, String)>,
    _: NoParameters,
) -> Answer {
    json(api.remove_snapshot(Request::new(RemoveSnapshotRequest { namespace, name })).await)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RestoreBody {
    at: NumberOrText,
}

async fn restore(
    api: Api,
    Named(namespace): Named<String>,
    _: NoParameters,
    body: Content,
) -> Answer {
    let at = body.json::<RestoreBody>()?.at.into();
    json(api.restore(Request::new(RestoreRequest { namespace, at })).await)
}
