//! The metrics and the span of a request to the bucket.

use object_store::{Error, path::Path};
use tokio::time::Instant;
use tracing::Instrument;

pub async fn observed<T>(
    operation: &'static str,
    object: &Path,
    request: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let (began, span) = (
        Instant::now(),
        tracing::debug_span!(target: "ysearch::trace", "bucket", operation, %object),
    );
    let reply = request.instrument(span).await;
    let outcome = match &reply {
        // The store has answered, and the caller expects these answers.
        Ok(_)
        | Err(
            Error::NotFound { .. }
            | Error::AlreadyExists { .. }
            | Error::Precondition { .. }
            | Error::NotImplemented { .. },
        ) => "ok",
        Err(_) => "failed",
    };
    metrics::counter!("ysearch_bucket_requests_total", "operation" => operation, "outcome" => outcome).increment(1);
    metrics::histogram!("ysearch_bucket_request_seconds", "operation" => operation)
        .record(began.elapsed());
    reply
}

pub fn count_bytes(operation: &'static str, bytes: u64) {
    metrics::counter!("ysearch_bucket_bytes_total", "operation" => operation).increment(bytes);
}
