//! The HTTP API. Each handler makes a gRPC request, calls the gRPC implementation, and gives its
//! reply as JSON.

pub mod admin;
mod console;
mod extract;
mod maintenance;
mod matching;
mod openapi;
mod requests;
mod transfer;

use std::convert::Infallible;

use axum::{
    Router,
    body::Body,
    extract::State,
    http::{HeaderMap, HeaderValue, header::CONTENT_TYPE},
    response::Response,
    routing::{get, post},
};
use futures::StreamExt;
use serde::Serialize;
use tonic::{Request, Status};
use ysearch_proto::v1::{
    AnalyzeRequest, ApplySchemaRequest, DeleteRequest, FlushRequest, GetDocumentRequest,
    ListRequest, LogRequest, NamespaceRequest, PushRequest, StreamResponse, ingest_server::Ingest,
    namespaces_server::Namespaces, search_server::Search,
};
use ysearch_service::{ServiceError, ServiceResult};

use self::{
    extract::{Content, Named, Nothing, Parameters},
    requests::{
        AnalyzeBody, DeleteBody, DeleteParameters, FlushBody, GetParameters, LogParameters,
        OnError, PushParameters, SearchBody,
    },
};
use crate::{Reply, front::Front};

type Api = State<Front>;
type Answer = ServiceResult<Response>;
type NoParameters = Parameters<Nothing>;

/// Most replies fit, and so are never copied to grow.
const REPLY_BYTES: usize = 2048;

pub fn routes() -> Router<Front> {
    transfer::routes()
        .merge(maintenance::routes())
        .merge(matching::routes())
        .merge(admin::routes())
        .route("/", get(console::page))
        .route(
            "/openapi.json",
            get(|| async { response("application/json", openapi::DOCUMENT.as_str().into()) }),
        )
        .route("/v1/namespaces", get(list))
        .route(&under(""), get(describe).delete(drop_namespace))
        .route(&under("/schema"), get(get_schema).put(apply_schema))
        .route(&under("/documents"), post(push))
        .route(&under("/documents/{*key}"), get(get_document).delete(delete_one))
        .route(&under("/delete"), post(delete_many))
        .route(&under("/flush"), post(flush))
        .route(&under("/search"), post(search))
        .route(&under("/search/stream"), post(stream))
        .route(&under("/analyze"), post(analyze))
        .route(&under("/catalog/log"), get(log))
        .route(&under("/catalog/segments"), get(segments))
        .route(&under("/catalog/verify"), post(verify))
}

fn under(path: &str) -> String {
    format!("/v1/namespaces/{{namespace}}{path}")
}

fn json<T: Serialize>(reply: Reply<T>) -> Answer {
    let mut body = Vec::with_capacity(REPLY_BYTES);
    write_line(&mut body, reply?.get_ref())?;
    Ok(response("application/json", body.into()))
}

fn write_line(body: &mut Vec<u8>, value: &impl Serialize) -> ServiceResult<()> {
    serde_json::to_writer(&mut *body, value).map_err(ServiceError::internal)?;
    body.push(b'\n');
    Ok(())
}

fn response(content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn idempotency_key(headers: &HeaderMap) -> ServiceResult<Option<String>> {
    let key = headers.get("idempotency-key").map(|key| str::from_utf8(key.as_bytes())).transpose();
    let key = key.map_err(|_| ServiceError::invalid("Idempotency-Key is not UTF-8"))?;
    Ok(key.map(str::to_owned))
}

fn about(Named(namespace): Named<String>) -> Request<NamespaceRequest> {
    Request::new(NamespaceRequest { namespace })
}

async fn list(api: Api, _: NoParameters) -> Answer {
    json(api.list(Request::new(ListRequest {})).await)
}

async fn describe(api: Api, name: Named<String>, _: NoParameters) -> Answer {
    json(api.describe(about(name)).await)
}

async fn drop_namespace(State(api): Api, name: Named<String>, _: NoParameters) -> Answer {
    json(Namespaces::drop(&api, about(name)).await)
}

async fn get_schema(api: Api, name: Named<String>, _: NoParameters) -> Answer {
    json(api.get_schema(about(name)).await)
}

async fn segments(api: Api, name: Named<String>, _: NoParameters) -> Answer {
    json(api.segments(about(name)).await)
}

async fn verify(api: Api, name: Named<String>, _: NoParameters) -> Answer {
    json(api.verify(about(name)).await)
}

async fn apply_schema(
    api: Api,
    Named(namespace): Named<String>,
    _: NoParameters,
    body: Content,
) -> Answer {
    let request = ApplySchemaRequest { namespace, schema_json: body.text()?.to_owned() };
    json(api.apply_schema(Request::new(request)).await)
}

async fn analyze(
    api: Api,
    Named(namespace): Named<String>,
    _: NoParameters,
    body: Content,
) -> Answer {
    let AnalyzeBody { field, text } = body.json()?;
    json(api.analyze(Request::new(AnalyzeRequest { namespace, field, text })).await)
}

async fn log(
    api: Api,
    Named(namespace): Named<String>,
    Parameters(LogParameters { limit }): Parameters<LogParameters>,
) -> Answer {
    json(api.log(Request::new(LogRequest { namespace, limit })).await)
}

async fn push(
    api: Api,
    Named(namespace): Named<String>,
    Parameters(given): Parameters<PushParameters>,
    headers: HeaderMap,
    Content(documents): Content,
) -> Answer {
    let request = PushRequest {
        namespace,
        documents,
        lines_before: given.lines_before,
        key_field: given.key,
        skip_bad: given.on_error == OnError::Skip,
        dry_run: given.dry_run,
        flush: given.flush as i32,
        idempotency_key: idempotency_key(&headers)?,
    };
    json(api.push(Request::new(request)).await)
}

async fn delete_one(
    api: Api,
    Named((namespace, key)): Named<(String, String)>,
    Parameters(given): Parameters<DeleteParameters>,
    headers: HeaderMap,
) -> Answer {
    delete(api, namespace, vec![key], given, headers).await
}

async fn delete_many(
    api: Api,
    Named(namespace): Named<String>,
    Parameters(given): Parameters<DeleteParameters>,
    headers: HeaderMap,
    body: Content,
) -> Answer {
    let keys = body.json::<DeleteBody>()?.keys.into_iter().map(Into::into).collect();
    delete(api, namespace, keys, given, headers).await
}

async fn delete(
    api: Api,
    namespace: String,
    keys: Vec<String>,
    DeleteParameters { flush, version }: DeleteParameters,
    headers: HeaderMap,
) -> Answer {
    let (flush, idempotency_key) = (flush as i32, idempotency_key(&headers)?);
    json(
        api.delete(Request::new(DeleteRequest {
            namespace,
            keys,
            version,
            flush,
            idempotency_key,
        }))
        .await,
    )
}

async fn flush(
    api: Api,
    Named(namespace): Named<String>,
    _: NoParameters,
    body: Content,
) -> Answer {
    let FlushBody { receipts } = body.json()?;
    json(api.flush(Request::new(FlushRequest { namespace, receipts })).await)
}

async fn get_document(
    api: Api,
    Named((namespace, key)): Named<(String, String)>,
    Parameters(GetParameters { min_generation, consistency, at }): Parameters<GetParameters>,
) -> Answer {
    let request =
        GetDocumentRequest { namespace, key, min_generation, consistency: consistency as i32, at };
    json(api.get_document(Request::new(request)).await)
}

async fn search(
    api: Api,
    Named(namespace): Named<String>,
    _: NoParameters,
    body: Content,
) -> Answer {
    let request = body.json::<SearchBody<'_>>()?.into_request(namespace)?;
    json(api.search(Request::new(request)).await)
}

/// The status is sent by the time of a later failure, so that becomes the last line.
async fn stream(
    api: Api,
    Named(namespace): Named<String>,
    _: NoParameters,
    body: Content,
) -> Answer {
    let request = body.json::<SearchBody<'_>>()?.into_request(namespace)?;
    let batches = api.stream(Request::new(request)).await?.into_inner();
    let lines = |batch: Result<StreamResponse, Status>| {
        let (StreamResponse { hits, end }, mut lines) = (batch?, Vec::new());
        hits.iter().try_for_each(|hit| write_line(&mut lines, hit))?;
        end.iter().try_for_each(|end| write_line(&mut lines, end))?;
        ServiceResult::Ok(lines)
    };
    let chunks = batches.map(lines).scan(false, |has_failed, lines| {
        let chunk = (!std::mem::replace(has_failed, lines.is_err())).then(|| {
            Ok::<_, Infallible>(
                lines.unwrap_or_else(|error| format!("{}\n", error.to_json()).into()),
            )
        });
        std::future::ready(chunk)
    });
    Ok(response("application/x-ndjson", Body::from_stream(chunks)))
}
