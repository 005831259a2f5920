//! The routes of the `Admin` service.

use axum::{
    Router,
    routing::{get, post, put},
};
use serde::Deserialize;
use tonic::Request;
use ysearch_proto::v1::{
    AddMemberRequest, ClusterRequest, LocateRequest, RemoveMemberRequest, TransferRequest,
    admin_server::Admin,
};

use super::{Answer, Api, Content, Named, NoParameters, json};
use crate::front::Front;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MemberBody {
    address: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TransferBody {
    to: u64,
    namespace: Option<String>,
}

pub fn routes() -> Router<Front> {
    Router::new()
        .route("/v1/cluster", get(status))
        .route("/v1/cluster/members/{id}", put(add).delete(remove))
        .route("/v1/cluster/transfer", post(transfer))
        .route("/v1/cluster/recover", post(recover))
        .route("/v1/namespaces/{namespace}/locate/{*key}", get(locate))
}

async fn status(api: Api, _: NoParameters) -> Answer {
    json(api.status(Request::new(ClusterRequest {})).await)
}

async fn add(api: Api, Named(id): Named<u64>, _: NoParameters, body: Content) -> Answer {
    let MemberBody { address } = body.json()?;
    json(api.add_member(Request::new(AddMemberRequest { id, address })).await)
}

async fn remove(api: Api, Named(id): Named<u64>, _: NoParameters) -> Answer {
    json(api.remove_member(Request::new(RemoveMemberRequest { id })).await)
}

async fn transfer(api: Api, _: NoParameters, body: Content) -> Answer {
    let TransferBody { to, namespace } = body.json()?;
    json(api.transfer(Request::new(TransferRequest { to, namespace })).await)
}

async fn recover(api: Api, _: NoParameters) -> Answer {
    json(api.recover(Request::new(ClusterRequest {})).await)
}

async fn locate(
    api: Api,
    Named((namespace, key)): Named<(String, String)>,
    _: NoParameters,
) -> Answer {
    json(api.locate(Request::new(LocateRequest { namespace, key })).await)
}
