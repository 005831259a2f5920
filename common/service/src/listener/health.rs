//! What every role answers: `/healthz`, `/readyz`, and gRPC's health and reflection services.

use std::sync::{Arc, OnceLock};

use axum::{Json, Router, routing::get};
use serde_json::json;
use tonic::service::Routes;
use tonic_health::{
    ServingStatus,
    pb::health_server::HealthServer,
    server::{HealthReporter, HealthService},
};
use tonic_reflection::server::Builder;

use crate::ServiceError;

/// Clones share it.
#[derive(Clone, Default)]
pub struct Readiness {
    reporter: HealthReporter,
    withdrawn: Arc<OnceLock<String>>,
}

impl Readiness {
    /// Reports the server as not ready, for good.
    pub async fn withdraw(&self, reason: impl Into<String>) {
        let _ = self.withdrawn.set(reason.into());
        self.reporter.set_service_status("", ServingStatus::NotServing).await;
    }

    pub(super) fn add_routes(&self, routes: Router) -> Router {
        let withdrawn = self.withdrawn.clone();
        let ready = move || async move {
            match withdrawn.get() {
                Some(reason) => Err(ServiceError::unavailable(reason)),
                None => Ok(Json(json!({"status": "ready"}))),
            }
        };
        let routes = routes
            .route("/healthz", get(|| async { Json(json!({"status": "ok"})) }))
            .route("/readyz", get(ready));
        let reflection = || {
            Builder::configure()
                .register_encoded_file_descriptor_set(ysearch_proto::v1::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let compiled_in = "the descriptors were compiled in";
        Routes::from(routes)
            .add_service(HealthServer::new(HealthService::from_health_reporter(
                self.reporter.clone(),
            )))
            .add_service(reflection().build_v1().expect(compiled_in))
            .add_service(reflection().build_v1alpha().expect(compiled_in))
            .into_axum_router()
    }
}
