//! Campaigns and their matches over HTTP.

use axum::{
    Router,
    http::HeaderMap,
    routing::{delete, get, post},
};
use serde::Deserialize;
use tonic::Request;
use ysearch_proto::v1::{
    DeleteCampaignsRequest, FeedRequest, ListCampaignsRequest, MatchesRequest, PercolateRequest,
    PushCampaignsRequest, matching_server::Matching,
};

use super::{
    Answer, Api, NoParameters,
    extract::{Content, Named, Parameters},
    idempotency_key, json,
    requests::Consistency,
    under,
};
use crate::front::Front;

pub fn routes() -> Router<Front> {
    Router::new()
        .route(&under("/campaigns"), get(list).post(push))
        .route(&under("/campaigns/{*id}"), delete(delete_one))
        .route(&under("/percolate"), post(percolate))
        .route(&under("/matches"), get(matches))
        .route(&under("/matches/feed"), get(feed))
}

async fn push(
    api: Api,
    Named(namespace): Named<String>,
    _: NoParameters,
    headers: HeaderMap,
    Content(campaigns): Content,
) -> Answer {
    let request =
        PushCampaignsRequest { namespace, campaigns, idempotency_key: idempotency_key(&headers)? };
    json(api.push_campaigns(Request::new(request)).await)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DeleteParameters {
    version: Option<String>,
}

async fn delete_one(
    api: Api,
    Named((namespace, id)): Named<(String, String)>,
    Parameters(DeleteParameters { version }): Parameters<DeleteParameters>,
    headers: HeaderMap,
) -> Answer {
    let (ids, idempotency_key) = (vec![id], idempotency_key(&headers)?);
    json(
        api.delete_campaigns(Request::new(DeleteCampaignsRequest {
            namespace,
            ids,
            version,
            idempotency_key,
        }))
        .await,
    )
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListParameters {
    limit: Option<u64>,
    cursor: Option<String>,
    min_generation: Option<u64>,
}

async fn list(
    api: Api,
    Named(namespace): Named<String>,
    Parameters(given): Parameters<ListParameters>,
) -> Answer {
    let ListParameters { limit, cursor, min_generation } = given;
    json(
        api.list_campaigns(Request::new(ListCampaignsRequest {
            namespace,
            limit,
            cursor,
            min_generation,
        }))
        .await,
    )
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PercolateParameters {
    min_generation: Option<u64>,
}

async fn percolate(
    api: Api,
    Named(namespace): Named<String>,
    Parameters(PercolateParameters { min_generation }): Parameters<PercolateParameters>,
    Content(documents): Content,
) -> Answer {
    json(
        api.percolate(Request::new(PercolateRequest { namespace, documents, min_generation }))
            .await,
    )
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MatchesParameters {
    campaign: Option<String>,
    article: Option<String>,
    limit: Option<u64>,
    cursor: Option<String>,
    min_generation: Option<u64>,
    #[serde(default)]
    consistency: Consistency,
}

async fn matches(
    api: Api,
    Named(namespace): Named<String>,
    Parameters(given): Parameters<MatchesParameters>,
) -> Answer {
    let MatchesParameters { campaign, article, limit, cursor, min_generation, consistency } = given;
    let consistency = consistency as i32;
    let request =
        MatchesRequest { namespace, campaign, article, limit, cursor, min_generation, consistency };
    json(api.matches(Request::new(request)).await)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FeedParameters {
    after: Option<String>,
    wait: Option<String>,
    limit: Option<u64>,
    min_generation: Option<u64>,
}

async fn feed(
    api: Api,
    Named(namespace): Named<String>,
    Parameters(given): Parameters<FeedParameters>,
) -> Answer {
    let FeedParameters { after, wait, limit, min_generation } = given;
    json(
        api.feed(Request::new(FeedRequest { namespace, after, wait, limit, min_generation })).await,
    )
}
