//! Reading the parts of an HTTP request, with every refusal in the API's own form.

use axum::{
    body::HttpBody,
    extract::{FromRequest, FromRequestParts, Path, Query, Request},
    http::{header::CONTENT_ENCODING, request::Parts},
};
use bytes::{Bytes, BytesMut};
use futures::TryStreamExt;
use serde::{Deserialize, de::DeserializeOwned};
use ysearch_service::{ServiceError, ServiceResult};

use crate::front::Front;

/// The variable parts of the path.
pub struct Named<T>(pub T);

pub struct Parameters<T>(pub T);

/// The whole body, within `limits.request_bytes`.
pub struct Content(pub Bytes);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

impl<T: DeserializeOwned + Send> FromRequestParts<Front> for Named<T> {
    type Rejection = ServiceError;

    async fn from_request_parts(parts: &mut Parts, state: &Front) -> ServiceResult<Self> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(named)| Self(named))
            .map_err(|error| ServiceError::invalid(error.body_text()))
    }
}

impl<T: DeserializeOwned> FromRequestParts<Front> for Parameters<T> {
    type Rejection = ServiceError;

    async fn from_request_parts(parts: &mut Parts, _: &Front) -> ServiceResult<Self> {
        let query = Query::try_from_uri(&parts.uri);
        query
            .map(|Query(given)| Self(given))
            .map_err(|error| ServiceError::invalid(error.body_text()))
    }
}

impl FromRequest<Front> for Content {
    type Rejection = ServiceError;

    async fn from_request(request: Request, coordinator: &Front) -> ServiceResult<Self> {
        if request.headers().get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            return Err(ServiceError::invalid(
                "Content-Encoding is not supported; send the body as it is",
            ));
        }
        let (limits, body) = (&coordinator.0.0.settings.limits, request.into_body());
        let announced = body.size_hint().lower() as usize;
        limits.check_request_bytes(announced)?;
        let (mut chunks, mut content) = (body.into_data_stream(), BytesMut::new());
        let cut =
            |error| ServiceError::invalid(format!("the request's body was cut short: {error}"));
        while let Some(chunk) = chunks.try_next().await.map_err(cut)? {
            if content.is_empty() && chunk.len() == announced && announced > 0 {
                return Ok(Self(chunk));
            }
            limits.check_request_bytes(content.len() + chunk.len())?;
            content.reserve(announced.saturating_sub(content.len()));
            content.extend_from_slice(&chunk);
        }
        Ok(Self(content.freeze()))
    }
}

impl Content {
    /// A JSON object, whatever the content type says. No body is an empty one.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> ServiceResult<T> {
        let json = match self.text()?.trim_ascii_end() {
            "" => "{}",
            json if json.trim_ascii_start().starts_with('{') => json,
            _ => return Err(ServiceError::invalid("the request's body must be a JSON object")),
        };
        serde_json::from_str(json).map_err(|error| {
            // Tracking the path costs time, so only a second reading does it.
            let reader = &mut serde_json::Deserializer::from_str(json);
            let with_path = serde_path_to_error::deserialize::<_, T>(reader).err();
            let cause = with_path.map_or(error.to_string(), |error| error.to_string());
            ServiceError::invalid(cause).context("invalid request")
        })
    }

    pub fn text(&self) -> ServiceResult<&str> {
        let text = str::from_utf8(&self.0).map(|text| text.trim_start_matches('\u{feff}'));
        text.map_err(|error| {
            ServiceError::invalid(format!("the request's body is not UTF-8: {error}"))
        })
    }
}
