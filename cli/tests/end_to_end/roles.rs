//! A cluster answers as `serve` does, and outlives its processes.

use std::{
    path::Path,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    thread,
};

use serde_json::json;

use crate::{
    cluster::{Cluster, Store, addresses},
    harness::{Output, eventually, example, objects_under, ysearch},
};

fn answers_as_serve_does(store: Store) {
    let options = ["--set", "ingest.seal_documents=4", "--set", "search.shard_bytes=1"];
    let cluster = Cluster::start(store, &options);
    let front = &cluster.coordinator;
    front.run(&["push", "n", &example("articles.jsonl"), "--batch-size", "1KiB"]).succeeds();
    front.push("n", [json!({"id": "paxos", "title": "Paxos, rewritten", "year": 2026})]);
    front.run(&["delete", "n", "quorums"]).succeeds();
    let described = front.json(&["namespace", "describe", "n"]);
    assert_eq!(described["documents"], 19);

    let serve = cluster.store.start(&["serve"]);
    for query in
        ["*", "raft paxos", "+a +the -leader", "\"leader election\"", "東京", "year:>2022 cache"]
    {
        let request = json!({"query": query, "count": true, "limit": 7, "min_generation": described["generation"]});
        let (spread, alone) = (front.search("n", request.clone()), serve.search("n", request));
        assert!(spread["total"].as_u64() > Some(0), "{query}");
        assert_eq!(
            (&spread["hits"], &spread["total"]),
            (&alone["hits"], &alone["total"]),
            "{query}"
        );
    }
}

#[test]
fn a_cluster_on_a_folder_answers_as_serve_does() {
    answers_as_serve_does(Store::folder());
}

#[test]
#[ignore = "needs MinIO"]
fn a_cluster_on_minio_answers_as_serve_does() {
    answers_as_serve_does(Store::minio());
}

/// Stops the writers also when the test fails.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

fn survives_each_kill(store: Store) {
    let mut cluster = Cluster::start(store, &[]);
    let address = cluster.coordinator.address.clone();
    let (stop, acknowledged) = (AtomicBool::new(false), AtomicU64::new(0));
    let await_writes = || {
        let goal = acknowledged.load(SeqCst) + 4;
        eventually("writes go on", || (acknowledged.load(SeqCst) >= goal).then_some(()));
    };
    // Each write adds a key and raises the writer's counter, which a replay must not lower.
    let write = |writer: u32| {
        let mut written = Vec::new();
        for round in (0..).take_while(|_| !stop.load(SeqCst)) {
            let lines = [format!("{writer}-{round}"), format!("{writer}")];
            let lines = lines.map(|id| json!({"id": id, "round": round}).to_string()).join("\n");
            let output =
                Output::of(ysearch().args(["push", "n", "-", "--server", &address]), lines);
            if !output.stderr.contains("no server at") {
                output.succeeds();
                written.push(round);
                acknowledged.fetch_add(1, SeqCst);
            }
        }
        written
    };
    let written = thread::scope(|scope| {
        let stopper = StopOnDrop(&stop);
        let writers = [0, 1].map(|writer| scope.spawn(move || write(writer)));
        for process in cluster.processes() {
            await_writes();
            process.kill();
            if process.address != address {
                await_writes();
            }
            process.restart();
        }
        await_writes();
        drop(stopper);
        writers.map(|writer| writer.join().unwrap())
    });

    let mut expected = Vec::new();
    for (writer, rounds) in written.iter().enumerate() {
        expected.extend(
            rounds.iter().map(|round| format!("{writer}-{round}")).chain([writer.to_string()]),
        );
        let counter = cluster.coordinator.json(&["get", "n", &writer.to_string(), "--strong"]);
        assert_eq!(counter["fields"]["round"], json!(rounds.last()));
    }
    expected.sort();
    assert_eq!(cluster.coordinator.keys("n", &["--strong"]), expected);
}

#[test]
fn killing_any_one_process_under_load_loses_no_write() {
    survives_each_kill(Store::folder());
}

#[test]
#[ignore = "needs MinIO"]
fn killing_any_one_process_on_minio_loses_no_write() {
    survives_each_kill(Store::minio());
}

#[test]
fn a_cluster_has_its_bucket_before_its_first_write() {
    let cluster = Cluster::start(Store::folder(), &[]);
    let claims = Path::new(&cluster.store.url).join("cluster/claims");
    eventually("the bucket is claimed", || objects_under(&claims).pop());
    assert!(cluster.store.start(&["serve"]).log().contains("only reads"));
    assert_eq!(cluster.coordinator.push("n", [json!({"id": 1})])["state"], "published");
}

#[test]
fn reads_need_neither_control_nor_builders() {
    let mut cluster = Cluster::start(Store::folder(), &[]);
    cluster.coordinator.push("n", [json!({"id": 1, "text": "kept"})]);
    cluster.processes().for_each(|process| process.kill());

    let worker = cluster.store.start(&["worker"]);
    let (control, builders) = (addresses(&cluster.control), addresses(&cluster.builders));
    let front = cluster.store.start(&[
        "coordinator",
        "--workers",
        &worker.address,
        "--builders",
        &builders,
        "--control",
        &control,
    ]);
    assert_eq!(front.keys("n", &["kept"]), ["1"]);
    assert_eq!(front.json(&["namespace", "describe", "n"])["documents"], 1);
    let (status, reply) = front.http("POST", "n/documents", json!({"id": 2}));
    assert!(
        status == 503 && reply["error"]["message"].as_str().unwrap().contains("builder"),
        "{reply}"
    );
}
