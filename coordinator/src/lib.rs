//! The front door: the public API, over gRPC and HTTP. It reads through workers and writes through
//! builders, and keeps nothing. It depends on `common/` and `proto/`, and on no other role.

mod admin;
mod front;
mod http;
mod ingest;
mod maintenance;
mod matching;
mod namespaces;
mod node;
mod pin;
mod search;
mod streaming;
mod transfer;
mod usage;
mod workers;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::Router;
use tonic::{
    Response, Status,
    service::{LayerExt, Routes},
};
use tower::util::MapResponseLayer;
use ysearch_catalog::{Archive, Follower};
use ysearch_model::{Clock, Entropy, Limits, NamespaceName};
use ysearch_proto::v1::{
    admin_server::AdminServer, ingest_server::IngestServer, maintenance_server::MaintenanceServer,
    matching_server::MatchingServer, namespaces_server::NamespacesServer,
    search_server::SearchServer,
};
use ysearch_service::{
    ServiceError, ServiceResult, Settings, builder::Builder, control::Control,
    layers::AdmissionLayer, matcher::Matcher, worker::Pinned,
};
use ysearch_store::Bucket;

use self::{front::Front, usage::Usage};
pub use admin::Recover;
pub use workers::Workers;

const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);
/// Room for what a gRPC request holds besides its documents.
const ENVELOPE_BYTES: usize = 64 << 10;

type GrpcReply = axum::http::Response<tonic::body::Body>;
type Reply<T> = Result<Response<T>, Status>;

/// What a coordinator is wired to.
pub struct Parts {
    pub bucket: Bucket,
    pub follower: Arc<Follower>,
    pub workers: Workers,
    /// Without one, writes are refused.
    pub builder: Option<Arc<dyn Builder>>,
    /// Without one, campaigns can be written but not read.
    pub matcher: Option<Arc<dyn Matcher>>,
    /// Without one, strong reads are refused.
    pub control: Option<Arc<dyn Control>>,
    pub clock: Arc<dyn Clock>,
    pub entropy: Arc<dyn Entropy>,
}

/// It implements the services of `ysearch.v1`. Clones share it.
#[derive(Clone)]
pub struct Coordinator(Arc<Shared>);

struct Shared {
    parts: Parts,
    settings: Settings,
    archive: Archive,
    admission: AdmissionLayer,
    usage: Usage,
    /// The one generation that a `node` serves.
    fixed: OnceLock<Pinned>,
    recover: OnceLock<Recover>,
}

impl Coordinator {
    /// Its upkeep ends when the last clone is dropped.
    pub fn start(parts: Parts, settings: &Settings) -> Self {
        let retention = settings.catalog.retention;
        let shared = Arc::new(Shared {
            archive: Archive::new(parts.bucket.clone(), parts.clock.clone(), retention),
            admission: AdmissionLayer::new(&settings.search),
            usage: Usage::new(&settings.telemetry),
            settings: settings.clone(),
            fixed: OnceLock::new(),
            recover: OnceLock::new(),
            parts,
        });
        let upkept = Arc::downgrade(&shared);
        tokio::spawn(async move {
            while let Some(shared) = upkept.upgrade() {
                shared.parts.follower.close_idle(shared.settings.follower.idle_close);
                shared.usage.report_if_due(shared.parts.clock.monotonic());
                shared.parts.workers.look_after().await;
                drop(shared);
                tokio::time::sleep(UPKEEP_INTERVAL).await;
            }
        });
        Self(shared)
    }

    /// The whole API, in both protocols.
    pub fn routes(&self) -> Router {
        let most = self.0.settings.limits.request_bytes.saturating_add(ENVELOPE_BYTES);
        let limits = self.0.settings.limits;
        let naming = MapResponseLayer::new(move |reply| name_request_limit(reply, &limits));
        Routes::from(http::routes().with_state(Front(self.clone())))
            .add_service(naming.named_layer(
                IngestServer::new(Front(self.clone())).max_decoding_message_size(most),
            ))
            .add_service(naming.named_layer(
                MatchingServer::new(Front(self.clone())).max_decoding_message_size(most),
            ))
            .add_service(AdminServer::new(Front(self.clone())))
            .add_service(SearchServer::new(Front(self.clone())).max_decoding_message_size(most))
            .add_service(NamespacesServer::new(Front(self.clone())).max_decoding_message_size(most))
            .add_service(MaintenanceServer::new(Front(self.clone())))
            .into_axum_router()
    }

    /// The part of the API that a control member answers.
    pub fn admin_routes(&self) -> Routes {
        let http = http::admin::routes().with_state(Front(self.clone()));
        Routes::from(http).add_service(AdminServer::new(Front(self.clone())))
    }
}

/// tonic refuses an oversized message before any handler sees it, in words of its own.
fn name_request_limit(reply: GrpcReply, limits: &Limits) -> GrpcReply {
    let message = reply.headers().get("grpc-message").and_then(|message| message.to_str().ok());
    let is_oversized =
        message.is_some_and(|message| message.starts_with("Error,%20decoded%20message%20length"));
    match limits.check_request_bytes(usize::MAX) {
        Err(exceeded) if is_oversized => Status::from(ServiceError::from(exceeded)).into_http(),
        _ => reply,
    }
}

fn namespace(name: &str) -> ServiceResult<NamespaceName> {
    Ok(name.parse()?)
}
