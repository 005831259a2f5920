//! Who is calling. What they may do to a namespace is for the API to say, which knows the request.

use std::sync::Arc;

use axum::http::{Request, header::AUTHORIZATION};
use ysearch_model::{Clock, SystemClock};

use crate::{
    ServiceError, ServiceResult,
    access::{Claims, EVERY_NAMESPACE, Keys, Reloaded, Right},
};

pub struct Gate {
    pub keys: Option<Arc<Reloaded<Keys>>>,
    pub requires_certificate: bool,
    pub clock: SystemClock,
}

impl Gate {
    pub fn admit<B>(
        &self,
        request: &Request<B>,
        has_certificate: bool,
    ) -> ServiceResult<Option<Arc<Claims>>> {
        let path = request.uri().path();
        if matches!(path, "/healthz" | "/readyz") || path.starts_with("/grpc.health.v1.Health/") {
            return Ok(None);
        }
        if self.requires_certificate && !has_certificate {
            return Err(ServiceError::unauthenticated("this server needs a client certificate"));
        }
        let Some(keys) = &self.keys else { return Ok(None) };
        let header = request
            .headers()
            .get(AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let (_, token) = header
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| {
                ServiceError::unauthenticated(
                    "this server needs `Authorization: Bearer TOKEN`, or --token",
                )
            })?;
        let claims = keys.get().verify(token.trim(), self.clock.wall_ms())?;
        if path == "/metrics" {
            claims.require(Right::Read, EVERY_NAMESPACE)?;
        }
        if path.starts_with("/ysearch.") && !path.starts_with("/ysearch.v1.") && !claims.cluster {
            return Err(ServiceError::forbidden(
                "only the cluster's own servers may make this call",
            ));
        }
        Ok(Some(Arc::new(claims)))
    }
}
