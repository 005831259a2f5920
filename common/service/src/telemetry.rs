//! The process's metrics, and the trace context that crosses from one process to the next.

use std::{collections::HashMap, sync::LazyLock};

use axum::http::Request;
use metrics::{counter, describe_counter, describe_gauge, describe_histogram, gauge};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use opentelemetry::global::get_text_map_propagator;
use tonic::metadata::MetadataMap;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

const TRACE_HEADERS: [&str; 2] = ["traceparent", "tracestate"];
const SECONDS: [f64; 14] =
    [0.0002, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0];

/// These have no labels and start at zero, so that an alert sees their first rise.
const COUNTERS: [(&str, &str); 10] = [
    ("ysearch_cells_made_total", "Cells of matches that were computed"),
    ("ysearch_generations_published_total", "Generations that this builder committed"),
    ("ysearch_maintenance_failures_total", "Background merges and collections that failed"),
    ("ysearch_matching_failures_total", "Passes of a matcher over a namespace that failed"),
    ("ysearch_publications_failed_total", "Publications that failed and ended their epoch"),
    ("ysearch_records_spooled_total", "Documents and tombstones that were synced to the spool"),
    ("ysearch_reload_failures_total", "Changed keys or certificates that could not be used"),
    ("ysearch_segments_built_total", "Segments that were built from the spool"),
    ("ysearch_swept_bytes_total", "Bytes that garbage collection deleted"),
    ("ysearch_writes_pushed_back_total", "Writes that were refused for a full queue"),
];
const GAUGES: [(&str, &str); 4] = [
    ("ysearch_cache_bytes", "What a worker's memory cache holds"),
    ("ysearch_control_led_groups", "Raft groups that this member leads"),
    ("ysearch_control_members_down", "Members that this one cannot reach"),
    ("ysearch_open_bytes", "What a worker's open namespaces hold outside the cache"),
];

pub(crate) static METRICS: LazyLock<PrometheusHandle> = LazyLock::new(|| {
    let recorder = PrometheusBuilder::new()
        .set_buckets(&SECONDS)
        .and_then(PrometheusBuilder::install_recorder);
    let handle = recorder.expect("there are buckets, and no other recorder");
    for (name, about) in COUNTERS {
        describe_counter!(name, about);
        counter!(name).increment(0);
    }
    for (name, about) in GAUGES {
        describe_gauge!(name, about);
        gauge!(name).increment(0.0);
    }
    describe_counter!("ysearch_requests_total", "Calls of the API, by RPC and outcome");
    describe_histogram!("ysearch_request_seconds", "From a decoded call to its answer, by RPC");
    describe_counter!(
        "ysearch_bucket_requests_total",
        "Requests to the bucket, by operation and outcome"
    );
    describe_histogram!("ysearch_bucket_request_seconds", "To the start of the bucket's reply");
    describe_counter!(
        "ysearch_bucket_bytes_total",
        "Bytes that were read from or put in the bucket"
    );
    describe_counter!("ysearch_merges_total", "Merges, by whether they were published");
    describe_counter!(
        "ysearch_namespace_requests_total",
        "Calls that succeeded, by namespace and right"
    );
    handle
});

/// It costs next to nothing unless traces are exported.
pub(crate) fn span_of<B>(request: &Request<B>) -> Span {
    let (path, method) = (request.uri().path(), request.method());
    // These calls last as long as their connections, or come from probes.
    if path.starts_with("/ysearch.control.")
        || !(path.starts_with("/ysearch.") || path.starts_with("/v1/"))
    {
        return Span::none();
    }
    // An HTTP path can hold a document's key, so the RPC's own span names the call.
    let name = if path.starts_with("/v1/") { method.as_str() } else { &path[1..] };
    let span = tracing::debug_span!(target: "ysearch::trace", "request", otel.name = name, otel.kind = "server");
    if !span.is_disabled() {
        let header = |name: &str| {
            Some((name.to_owned(), request.headers().get(name)?.to_str().ok()?.to_owned()))
        };
        let given: HashMap<_, _> = TRACE_HEADERS.into_iter().filter_map(header).collect();
        // It fails only where the span is not exported.
        let _ = span.set_parent(get_text_map_propagator(|propagator| propagator.extract(&given)));
    }
    span
}

pub(crate) fn pass_trace_on(metadata: &mut MetadataMap) {
    let (span, mut headers) = (Span::current(), HashMap::<String, String>::new());
    if span.is_disabled() {
        return;
    }
    get_text_map_propagator(|propagator| propagator.inject_context(&span.context(), &mut headers));
    for name in TRACE_HEADERS {
        if let Some(value) = headers.get(name).and_then(|value| value.parse().ok()) {
            metadata.insert(name, value);
        }
    }
}
