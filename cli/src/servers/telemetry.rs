//! Where a server's log and its traces go.

use std::io;

use anyhow::{Context, Result};
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::{
    Resource,
    propagation::TraceContextPropagator,
    trace::{Sampler, SdkTracerProvider},
};
use tracing::Level;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};
use ysearch_service::settings::{LogFormat, TelemetrySettings};

/// openraft reports each lost connection as an error, and the control plane says what matters.
const DEFAULT_LOG: &str = "warn,openraft=off";

/// Dropping it sends the last spans.
pub struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    pub fn start(role: &str, settings: &TelemetrySettings) -> Result<Self> {
        let targets = std::env::var("YSEARCH_LOG").unwrap_or_else(|_| DEFAULT_LOG.to_owned());
        let targets = targets
            .parse::<Targets>()
            .context("YSEARCH_LOG")?
            .with_target("ysearch::usage", Level::INFO);
        let log = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(false);
        let log = match settings.log_format {
            LogFormat::Text => log.boxed(),
            LogFormat::Json => log.json().flatten_event(true).boxed(),
        };
        let provider = settings
            .otlp_endpoint
            .as_deref()
            .map(|endpoint| provider(role, endpoint, settings.trace_ratio));
        let provider = provider.transpose().context("telemetry.otlp_endpoint")?;
        let traces = provider.as_ref().map(|provider| {
            let ours = Targets::new().with_target("ysearch::trace", Level::DEBUG);
            tracing_opentelemetry::layer()
                .with_tracer(provider.tracer("ysearch"))
                .with_location(false)
                .with_threads(false)
                .with_filter(ours)
        });
        tracing_subscriber::registry().with(log.with_filter(targets)).with(traces).init();
        Ok(Self(provider))
    }
}

fn provider(role: &str, endpoint: &str, ratio: f64) -> Result<SdkTracerProvider> {
    opentelemetry::global::set_text_map_propagator(TraceContextPropagator::new());
    Ok(SdkTracerProvider::builder()
        .with_batch_exporter(SpanExporter::builder().with_tonic().with_endpoint(endpoint).build()?)
        .with_sampler(Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(ratio))))
        .with_resource(Resource::builder().with_service_name(format!("ysearch-{role}")).build())
        .build())
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        // A receiver that is down must not fail the shutdown.
        drop(self.0.take().map(|provider| provider.shutdown()));
    }
}
