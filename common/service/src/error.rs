//! The one error that crosses a role's boundary, and its forms in gRPC and HTTP.

use std::{error::Error, fmt::Display};

use axum::{
    Json,
    http::{
        StatusCode,
        header::{RETRY_AFTER, WWW_AUTHENTICATE},
    },
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use tonic::{Code, Status};
use ysearch_catalog::CatalogError;
use ysearch_model::{DocumentError, InvalidNamespaceName, LimitExceeded, Malformed, SchemaError};
use ysearch_search::ReadError;
use ysearch_store::StoreError;

/// A gRPC message travels in a header, escaped to as much as three times its size, and a peer
/// drops the connection at 16 KiB of headers.
const MAX_MESSAGE_BYTES: usize = 4096;

pub type ServiceResult<T> = Result<T, ServiceError>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct ServiceError {
    pub code: ErrorCode,
    /// What happened and what to do about it, for a person to read.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ErrorCode {
    /// The caller must change the request.
    Invalid,
    LimitExceeded,
    NotFound,
    /// The request is well formed, but what is stored rules it out.
    Conflict,
    Forbidden,
    /// A queue or a disk is full.
    Overloaded,
    /// A peer, a quorum or the bucket does not answer.
    Unavailable,
    /// The outcome is unknown.
    Timeout,
    /// Stored bytes are missing or wrong. The message names the object.
    Damaged,
    Internal,
    /// The call has no sound token or certificate.
    Unauthenticated,
}

/// Each code with its name in JSON and its statuses, in the order of [`ErrorCode`].
const FORMS: [(ErrorCode, &str, Code, StatusCode); 11] = [
    (ErrorCode::Invalid, "invalid", Code::InvalidArgument, StatusCode::BAD_REQUEST),
    (ErrorCode::LimitExceeded, "limit_exceeded", Code::OutOfRange, StatusCode::PAYLOAD_TOO_LARGE),
    (ErrorCode::NotFound, "not_found", Code::NotFound, StatusCode::NOT_FOUND),
    (ErrorCode::Conflict, "conflict", Code::FailedPrecondition, StatusCode::CONFLICT),
    (ErrorCode::Forbidden, "forbidden", Code::PermissionDenied, StatusCode::FORBIDDEN),
    (ErrorCode::Overloaded, "overloaded", Code::ResourceExhausted, StatusCode::TOO_MANY_REQUESTS),
    (ErrorCode::Unavailable, "unavailable", Code::Unavailable, StatusCode::SERVICE_UNAVAILABLE),
    (ErrorCode::Timeout, "timeout", Code::DeadlineExceeded, StatusCode::SERVICE_UNAVAILABLE),
    (ErrorCode::Damaged, "damaged", Code::DataLoss, StatusCode::INTERNAL_SERVER_ERROR),
    (ErrorCode::Internal, "internal", Code::Internal, StatusCode::INTERNAL_SERVER_ERROR),
    (
        ErrorCode::Unauthenticated,
        "unauthenticated",
        Code::Unauthenticated,
        StatusCode::UNAUTHORIZED,
    ),
];

impl ErrorCode {
    pub fn name(self) -> &'static str {
        FORMS[self as usize].1
    }

    pub fn of_grpc(code: Code) -> Self {
        let other = if code == Code::Cancelled { Self::Unavailable } else { Self::Internal };
        FORMS.iter().find(|form| form.2 == code).map_or(other, |form| form.0)
    }

    pub fn grpc_code(self) -> Code {
        FORMS[self as usize].2
    }

    pub fn http_status(self) -> StatusCode {
        FORMS[self as usize].3
    }

    /// Whether the same request may succeed later.
    pub fn is_retryable(self) -> bool {
        matches!(self, Self::Overloaded | Self::Unavailable | Self::Timeout)
    }
}

macro_rules! constructors {
    ($($name:ident => $code:ident),*) => {$(
        pub fn $name(message: impl Display) -> Self {
            Self::new(ErrorCode::$code, message)
        }
    )*};
}

impl ServiceError {
    pub fn new(code: ErrorCode, message: impl Display) -> Self {
        Self { code, message: message.to_string() }
    }

    constructors! {
        invalid => Invalid, limit_exceeded => LimitExceeded, not_found => NotFound,
        conflict => Conflict, forbidden => Forbidden, overloaded => Overloaded,
        unavailable => Unavailable, timeout => Timeout, damaged => Damaged, internal => Internal,
        unauthenticated => Unauthenticated
    }

    pub fn is_retryable(&self) -> bool {
        self.code.is_retryable()
    }

    /// As the HTTP API gives it.
    pub fn to_json(&self) -> serde_json::Value {
        serde_json::json!({"error": {"code": self.code.name(), "message": self.message}})
    }

    /// Puts what was being done in front of the message.
    pub fn context(self, context: impl Display) -> Self {
        Self { code: self.code, message: format!("{context}: {}", self.message) }
    }
}

impl IntoResponse for ServiceError {
    fn into_response(self) -> Response {
        let retry = self.is_retryable().then_some([(RETRY_AFTER, "1")]);
        let challenge =
            (self.code == ErrorCode::Unauthenticated).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        (self.code.http_status(), retry, challenge, Json(self.to_json())).into_response()
    }
}

impl From<ServiceError> for Status {
    fn from(ServiceError { code, mut message }: ServiceError) -> Self {
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            message.push('…');
        }
        Status::new(code.grpc_code(), message)
    }
}

impl From<Status> for ServiceError {
    fn from(status: Status) -> Self {
        // Only a status that was made on this side, from a broken connection, has a source.
        if let Some(cause) = std::iter::successors(status.source(), |&cause| cause.source()).last()
        {
            return Self::unavailable(cause);
        }
        match status.code() {
            Code::Unimplemented => {
                Self::not_found("the server at this address does not run that role")
            }
            code => Self::new(ErrorCode::of_grpc(code), status.message()),
        }
    }
}

impl From<InvalidNamespaceName> for ServiceError {
    fn from(error: InvalidNamespaceName) -> Self {
        Self::invalid(error)
    }
}

/// For bytes from a peer. Those from the bucket are `damaged`, with the object's name.
impl From<Malformed> for ServiceError {
    fn from(error: Malformed) -> Self {
        Self::invalid(error)
    }
}

impl From<LimitExceeded> for ServiceError {
    fn from(error: LimitExceeded) -> Self {
        Self::limit_exceeded(error)
    }
}

impl From<DocumentError> for ServiceError {
    fn from(error: DocumentError) -> Self {
        match error {
            DocumentError::Limit(_) => Self::limit_exceeded(error),
            _ => Self::invalid(error),
        }
    }
}

impl From<ReadError> for ServiceError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Store(error) => error.into(),
            ReadError::Limit(error) => error.into(),
        }
    }
}

impl From<SchemaError> for ServiceError {
    fn from(error: SchemaError) -> Self {
        match error {
            SchemaError::Invalid(_) => Self::invalid(error),
            SchemaError::Limit(_) => Self::limit_exceeded(error),
            SchemaError::Incompatible { .. } => Self::conflict(error),
        }
    }
}

impl From<StoreError> for ServiceError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable { .. } => Self::unavailable(error),
            _ => Self::damaged(error),
        }
    }
}

impl From<CatalogError> for ServiceError {
    fn from(error: CatalogError) -> Self {
        match error {
            CatalogError::NotFound(_)
            | CatalogError::NoSnapshot { .. }
            | CatalogError::Gone { .. } => Self::not_found(error),
            CatalogError::Behind { .. } | CatalogError::TooStale { .. } => Self::unavailable(error),
            CatalogError::Store(error) => error.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_survives_grpc() {
        for (code, ..) in FORMS {
            let error = ServiceError::new(code, "why");
            assert_eq!(ServiceError::from(Status::from(error.clone())), error);
        }
    }

    #[test]
    fn a_broken_connection_is_retryable() {
        let broken = std::io::Error::from(std::io::ErrorKind::ConnectionReset);
        assert!(ServiceError::from(Status::from_error(broken.into())).is_retryable());
    }

    #[test]
    fn a_long_message_is_cut_to_fit_a_header() {
        let status = Status::from(ServiceError::invalid("é".repeat(100_000)));
        assert!(status.message().len() <= MAX_MESSAGE_BYTES + '…'.len_utf8());
    }
}
