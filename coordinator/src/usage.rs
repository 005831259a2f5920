//! What each namespace uses. Metrics name only so many, and the log has them all.

use std::{collections::HashMap, time::Duration};

use metrics::Counter;
use parking_lot::Mutex;
use ysearch_service::{access::Right, settings::TelemetrySettings};

const RIGHTS: [Right; 3] = [Right::Read, Right::Write, Right::Admin];
/// No namespace has this name.
const THE_REST: &str = "_other";

pub struct Usage {
    settings: TelemetrySettings,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    labelled: HashMap<String, [Counter; 3]>,
    /// Calls by right, and the time that they took.
    unreported: HashMap<String, ([u64; 3], Duration)>,
    reported_at: Duration,
}

impl Usage {
    pub fn new(settings: &TelemetrySettings) -> Self {
        Self { settings: settings.clone(), books: Mutex::default() }
    }

    pub fn count(&self, namespace: &str, right: Right, took: Duration) {
        let Books { labelled, unreported, .. } = &mut *self.books.lock();
        let has_label =
            labelled.len() < self.settings.labelled_namespaces || labelled.contains_key(namespace);
        let label = if has_label { namespace } else { THE_REST };
        if !labelled.contains_key(label) {
            let counter = |right: Right| metrics::counter!("ysearch_namespace_requests_total", "namespace" => label.to_owned(), "right" => right.to_string());
            labelled.insert(label.to_owned(), RIGHTS.map(counter));
        }
        labelled[label][right as usize].increment(1);
        if !self.settings.usage_interval.is_zero() {
            let (calls, time) = unreported.entry(namespace.to_owned()).or_default();
            (calls[right as usize], *time) = (calls[right as usize] + 1, *time + took);
        }
    }

    pub fn report_if_due(&self, now: Duration) {
        let mut books = self.books.lock();
        if now < books.reported_at + self.settings.usage_interval {
            return;
        }
        books.reported_at = now;
        let unreported = std::mem::take(&mut books.unreported);
        drop(books);
        for (namespace, ([reads, writes, admin], time)) in unreported {
            let seconds = time.as_secs_f64();
            tracing::info!(target: "ysearch::usage", namespace, reads, writes, admin, seconds, "usage");
        }
    }
}

#[test]
fn ten_thousand_namespaces_make_a_bounded_number_of_series() {
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    let usage = Usage::new(&TelemetrySettings::default());
    metrics::with_local_recorder(&recorder, || {
        (0..10_000)
            .for_each(|number| usage.count(&number.to_string(), Right::Read, Duration::ZERO));
    });
    let page = recorder.handle().render();
    assert_eq!(page.lines().filter(|line| line.starts_with("ysearch_")).count(), 303);
    assert!(page.contains(r#"{namespace="_other",right="read"} 9900"#), "{page}");
}
