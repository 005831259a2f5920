//! Merges and sweeps: beside a slow reader, and with the compactor killed at each step.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::json;

use crate::{
    cluster::{Cluster, Store, addresses},
    harness::{SWEEP_AT_ONCE, Server, eventually, files_under},
};

const EAGER: [&str; 3] =
    ["compaction.fold_bytes=0", "compaction.interval=100ms", "compaction.min_age=0s"];

#[test]
fn a_compactor_killed_at_any_step_loses_nothing_and_two_more_finish_the_job() {
    let options: Vec<_> =
        EAGER.into_iter().chain(SWEEP_AT_ONCE).flat_map(|setting| ["--set", setting]).collect();
    let cluster = Cluster::start(Store::folder(), &options);
    let control = addresses(&cluster.control);
    let compactor =
        || cluster.store.server(&[&["compactor", "--control", &control], &options[..]].concat());
    let rewrite = |round: &str| {
        for part in 0..4 {
            let documents = (0..10).map(|id| json!({"id": format!("{part}-{id}"), "round": round}));
            cluster.coordinator.push("n", documents);
        }
    };
    for step in
        ["merged", "merge uploaded", "proposed", "floor raised", "intent written", "deleted"]
    {
        rewrite(step);
        let mut dying = compactor();
        dying.pause_at(step);
        dying.restart();
        eventually(step, || dying.is_paused_at(step).then_some(()));
        dying.kill();
        let filter = format!("round:\"{step}\"");
        assert_eq!(
            cluster.coordinator.keys("n", &["*", "--strong", "--filter", &filter]).len(),
            40,
            "{step}"
        );
    }

    let mut pair = [compactor(), compactor()];
    pair.iter_mut().for_each(|compactor| compactor.restart());
    rewrite("last");
    let segments = format!("{}/ns/n/segments", cluster.store.url);
    eventually("only active segments are left", || {
        let active =
            cluster.coordinator.json(&["namespace", "describe", "n"])["segments"].as_u64()?;
        (active < 4 && fs::read_dir(&segments).ok()?.count() as u64 == active).then_some(())
    });
    pair.iter_mut().for_each(|compactor| assert!(compactor.terminate().success()));
    assert_eq!(cluster.coordinator.keys("n", &["--strong"]).len(), 40);
    assert!(files_under(&pair[0].data().join("scratch")).is_empty());
    cluster.coordinator.run(&["catalog", "verify", "n"]).succeeds();
}

#[test]
fn a_slow_stream_that_began_before_a_merge_and_a_sweep_ends_whole() {
    let settings = EAGER
        .into_iter()
        .chain(SWEEP_AT_ONCE)
        .chain(["gc.max_stream_lifetime=1h", "cache.memory_bytes=0"]);
    let options = settings.flat_map(|setting| ["--set", setting]);
    let server = Server::start(&Vec::from_iter(["serve"].into_iter().chain(options)));
    // Far more than the buffers between the server and the reader hold.
    let payload = "A".repeat(100_000);
    for part in 0..4 {
        server.push("n", (0..100).map(|id| json!({"id": part * 100 + id, "_payload": payload})));
    }
    let mut export = server.client(&["export", "n"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(export.stdout.take().unwrap()).lines();
    lines.next().unwrap().unwrap();

    server.push("n", (0..400).map(|id| json!({"id": id})));
    assert_eq!(server.json(&["compact", "n", "--full"])["segments_after"], 1);
    let orphan = server.data().join("bucket/ns/n/segments/00000000000000000000000001");
    fs::create_dir(&orphan).and_then(|()| fs::write(orphan.join("terms"), "")).unwrap();
    eventually("a sweep has run", || {
        server.run(&["gc", "n"]).succeeds();
        (!orphan.join("terms").exists()).then_some(())
    });
    assert_eq!(lines.filter(|line| line.as_ref().unwrap().contains(&payload)).count(), 399);
    assert!(export.wait().unwrap().success());
}
