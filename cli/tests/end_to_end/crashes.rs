//! `serve` is killed at each step of a write, and at random under load.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    thread,
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Server, eventually};

pub const PUBLICATION: [&str; 5] = [
    "liveness written",
    "generation written",
    "head committed",
    "latest raised",
    "locators committed",
];

/// Fails the test if a key is found twice, or if the count disagrees.
pub fn all_keys(server: &Server, namespace: &str) -> BTreeSet<String> {
    let lines = server.run(&["export", namespace]).succeeds().stdout;
    let documents = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let keys: Vec<_> =
        documents.map(|document| document["id"].as_str().unwrap().to_owned()).collect();
    let distinct = BTreeSet::from_iter(keys.clone());
    assert_eq!(distinct.len(), keys.len(), "a key is live twice");
    assert_eq!(server.search(namespace, json!({"count": true, "limit": 1}))["total"], keys.len());
    distinct
}

#[test]
fn a_kill_at_any_step_from_spool_to_reply_loses_and_doubles_nothing() {
    let mut server = Server::start(&["serve", "--set", "compaction.fold_bytes=0"]);
    let building = ["sealed", "built", "files uploaded", "marker uploaded"];
    let steps = [&["stamped", "spooled"][..], &building, &PUBLICATION, &["announced"]].concat();
    let mut expected = BTreeSet::from(["last".to_owned()]);
    for step in steps {
        let batch = |id: &str| json!([{"id": id, "step": step}, {"id": "last", "step": step}]);
        let (acknowledged, cut_off) = (format!("before {step}"), format!("at {step}"));
        let (status, spooled) =
            server.http("POST", "n/documents?flush=false", batch(&acknowledged));
        assert_eq!((status, &spooled["state"]), (200, &json!("spooled")));
        let key = [("idempotency-key", step)];
        let write =
            |server: &Server| server.http_with("POST", "n/documents", &key, batch(&cut_off)).0;
        server.kill_at(step, |server| assert_eq!(write(server), 0, "{step}"));

        server.restart();
        expected.insert(acknowledged);
        assert!(all_keys(&server, "n").is_superset(&expected), "{step}");
        assert_eq!(write(&server), 200, "{step}");
        expected.insert(cut_off.clone());
        assert_eq!(all_keys(&server, "n"), expected, "{step}");
        assert_eq!(server.json(&["get", "n", "last"])["fields"]["step"], step);
    }
    server.run(&["catalog", "verify", "n"]).succeeds();
}

/// `KILLS` asks for more than the default.
#[test]
fn kills_at_random_under_load_lose_and_double_nothing() {
    let kills = std::env::var("KILLS").map_or(6, |kills| kills.parse().unwrap());
    let mut server = Server::start(&["serve", "--set", "ingest.seal_documents=20"]);
    let (mut random, next) = (StdRng::seed_from_u64(1), AtomicU64::new(0));
    let mut acknowledged = BTreeSet::new();
    for _ in 0..kills {
        // Each write adds a key, and raises its writer's counter.
        let write_until_killed = |writer: usize| {
            let path = ["n/documents", "n/documents?flush=false"][writer % 2];
            let attempts =
                std::iter::repeat_with(|| next.fetch_add(1, SeqCst)).map_while(|number| {
                    let ids = [number.to_string(), format!("writer {writer}")];
                    let batch = json!(ids.map(|id| json!({"id": id, "number": number})));
                    let (status, reply) = server.http("POST", path, batch);
                    assert!(matches!(status, 0 | 200), "{reply}");
                    (status == 200).then_some(number)
                });
            attempts.collect::<Vec<_>>()
        };
        let written = thread::scope(|scope| {
            let writers =
                [0, 1, 2, 3].map(|writer| scope.spawn(move || write_until_killed(writer)));
            let goal = next.load(SeqCst) + random.random_range(5..60);
            eventually("the writers write", || (next.load(SeqCst) >= goal).then_some(()));
            thread::sleep(Duration::from_micros(random.random_range(0..20_000)));
            server.signal(Signal::KILL);
            writers.map(|writer| writer.join().unwrap())
        });

        server.restart();
        acknowledged.extend(written.iter().flatten().map(u64::to_string));
        let found = all_keys(&server, "n");
        assert_eq!(acknowledged.difference(&found).next(), None, "it was acknowledged");
        for (writer, last) in
            written.iter().enumerate().filter_map(|(at, all)| Some((at, all.last()?)))
        {
            let counter = server.json(&["get", "n", &format!("writer {writer}")]);
            assert!(
                counter["fields"]["number"].as_u64() >= Some(*last),
                "{counter} is before {last}"
            );
        }
    }
    println!("{} acknowledged writes outlived {kills} kills", acknowledged.len());
    server.run(&["catalog", "verify", "n"]).succeeds();
}

/// A kill cannot show a missing sync, since the kernel still has the bytes.
#[test]
#[ignore = "needs strace"]
fn strace_shows_a_sync_before_each_acknowledgement() {
    let mut server = Server::stopped(&["serve", "--set", "compaction.fold_bytes=0"]);
    let calls = "trace=fsync,fdatasync,write,writev,sendto";
    server.wrapper = ["strace", "-Dfyz", "-e", calls, "-o", "trace"].map(String::from).into();
    server.environment.push(("PATH".into(), std::env::var("PATH").unwrap()));
    server.restart();
    let paths = ["n/documents?flush=false", "n/documents"].repeat(10);
    for (id, path) in paths.iter().enumerate() {
        assert_eq!(server.http("POST", path, json!({"id": id})).0, 200);
    }
    let trace = eventually("the trace is written", || {
        Some(server.read_file("trace"))
            .filter(|trace| trace.matches("HTTP/1.1 200").count() == paths.len())
    });

    // Files and then the folders that name them, in order.
    let spooled = ["/control/", ".spool>", "/spool>"];
    let segment = ["/control/", ".spool>", "/segments>", "segment.commit"];
    let published =
        [&segment[..], &["/gen/", "/gen>", "/control/", "/latest", "/catalog>"]].concat();
    for (path, before_reply) in paths.iter().zip(trace.split("HTTP/1.1 200")) {
        let mut syncs = before_reply.lines().filter(|line| line.contains("sync("));
        for file in if path.contains("flush=false") { &spooled } else { &published[..] } {
            assert!(syncs.any(|line| line.contains(file)), "no sync of {file} in:\n{before_reply}");
        }
    }
}
