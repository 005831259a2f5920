//! Traces, metrics and logs.

use std::{collections::BTreeSet, fs, sync::Arc};

use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
    trace_service_server::{TraceService, TraceServiceServer},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tonic::{Request, Response, Status, transport::server::TcpIncoming};

use crate::{
    cluster::{Cluster, Store},
    harness::{Server, eventually},
};

#[derive(Clone, Default)]
struct Receiver(Arc<Mutex<Vec<ExportTraceServiceRequest>>>);

#[tonic::async_trait]
impl TraceService for Receiver {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.0.lock().push(request.into_inner());
        Ok(ExportTraceServiceResponse::default().into())
    }
}

#[test]
fn one_trace_spans_the_coordinator_its_workers_and_their_reads() {
    let (runtime, receiver) = (tokio::runtime::Runtime::new().unwrap(), Receiver::default());
    let incoming =
        runtime.block_on(async { TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap() });
    let endpoint =
        format!("--set=telemetry.otlp_endpoint=http://{}", incoming.local_addr().unwrap());
    runtime.spawn(
        tonic::transport::Server::builder()
            .serve_with_incoming(TraceServiceServer::new(receiver.clone()), incoming),
    );
    let mut cluster = Cluster::start(Store::folder(), &[&endpoint, "--set=search.shard_bytes=1"]);
    (0..2).for_each(|id| drop(cluster.coordinator.push("n", [json!({"id": id, "t": "raft"})])));
    let parent = format!("00-{}-00000000000000ab-01", "07".repeat(16));
    assert_eq!(
        cluster
            .coordinator
            .http_with("POST", "n/search", &[("traceparent", &parent)], r#"{"query": "raft"}"#)
            .0,
        200
    );
    cluster
        .workers
        .iter_mut()
        .chain([&mut cluster.coordinator])
        .for_each(|it| assert!(it.terminate().success()));

    let (mut names, mut ids, mut parents) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for batch in receiver.0.lock().iter().flat_map(|request| &request.resource_spans) {
        let role = ["coordinator", "worker"]
            .into_iter()
            .find(|role| format!("{:?}", batch.resource).contains(&format!("ysearch-{role}")));
        for span in batch
            .scope_spans
            .iter()
            .flat_map(|scope| &scope.spans)
            .filter(|span| span.trace_id == [7; 16])
        {
            names.insert(format!("{} {}", role.unwrap(), span.name));
            ids.insert(span.span_id.clone());
            parents.insert(span.parent_span_id.clone());
        }
    }
    for name in ["coordinator Search.search", "worker ysearch.worker.Worker/Rank", "worker bucket"]
    {
        assert!(names.contains(name), "{name} is not in {names:?}");
    }
    assert_eq!(Vec::from_iter(parents.difference(&ids)), [&0xab_u64.to_be_bytes()]);
}

#[test]
fn every_metric_of_the_dashboard_and_the_alerts_exists_and_each_alert_has_its_step() {
    let server = Server::serve();
    (0..2).for_each(|id| drop(server.push("n", [json!({"id": id})])));
    server.run(&["compact", "n", "--full"]).succeeds();
    let page = server.http("GET", "/metrics", "").1;
    let read = |file: &str| {
        fs::read_to_string(format!("{}/../{file}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    let (alerts, manual) = (read("deploy/alerts.yml"), read("docs/alerts.md"));
    let text = alerts.clone() + &read("deploy/dashboard.json");
    let words = text.split(|it: char| !it.is_alphanumeric() && it != '_');
    let named = BTreeSet::from_iter(words.filter(|word| word.starts_with("ysearch_")));
    assert!(named.len() > 15);
    for name in named {
        let is_series = |line: &str| line.split([' ', '{']).next() == Some(name);
        assert!(page.as_str().unwrap().lines().any(is_series), "{name}");
    }
    for alert in alerts.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(
            alerts.contains(&format!("alerts.md#{}", alert.to_lowercase()))
                && manual.contains(&format!("## {alert}\n"))
        );
    }
}

#[test]
fn slow_searches_and_usage_are_logged_as_json() {
    let settings =
        ["telemetry.log_format=json", "telemetry.usage_interval=1ms", "search.slow_query=0s"];
    let server =
        Server::start(&[&["serve"][..], &settings.map(|it| ["--set", it]).concat()].concat());
    server.push("n", [json!({"id": 1, "t": "raft"})]);
    server.search("n", json!({"text": "raft\n\u{1b}[2J"}));
    let logged = |target: &str, member: &str, value: Value| {
        let log = server.log();
        let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.find(|line| {
            line["target"] == target && line["namespace"] == "n" && line[member] == value
        })
    };
    eventually("the search is logged", || {
        logged("ysearch::slow_query", "text", "raft\n\u{1b}[2J".into())
    });
    eventually("the write is counted", || logged("ysearch::usage", "writes", 1.into()));
}

#[test]
fn the_settings_page_has_every_setting_with_its_default() {
    let page = include_str!("../../../docs/settings.md");
    let (mut section, mut assignments, mut listed) = ("", Vec::new(), BTreeSet::new());
    for line in page.lines() {
        section = line.strip_prefix("## ").unwrap_or(section);
        let cells = Vec::from_iter(line.split('|').map(|cell| cell.trim().trim_matches('`')));
        if line.starts_with("| `")
            && section.chars().all(|it| it.is_ascii_lowercase())
            && !section.is_empty()
        {
            listed.insert(format!("{section}.{}", cells[1]));
            assignments.extend(
                (cells[2] != "none").then(|| format!("--set={section}.{}={}", cells[1], cells[2])),
            );
        }
    }
    let show = |assignments: &[String]| {
        crate::harness::Output::of(
            crate::harness::ysearch().args(["--json", "config", "show"]).args(assignments),
            "",
        )
        .json()
    };
    let defaults = show(&[]);
    assert_eq!(show(&assignments), defaults);
    let sections = defaults.as_object().unwrap().iter();
    let names = sections.flat_map(|(section, it)| {
        it.as_object().unwrap().keys().map(move |name| format!("{section}.{name}"))
    });
    assert_eq!(BTreeSet::from_iter(names), listed);
}
