//! The compactor role, killed at each step of a merge and of a sweep.

use std::fs;

use serde_json::json;

use crate::{
    cluster::{Cluster, Store, addresses},
    crashes::all_keys,
    harness::{eventually, files_under},
};

const EAGER: [&str; 9] = [
    "compaction.fold_bytes=0",
    "compaction.interval=100ms",
    "compaction.min_age=0s",
    "catalog.retention=0s",
    "gc.sweep_enabled=true",
    "gc.quarantine_age=0s",
    "gc.max_stream_lifetime=0s",
    "gc.grace=0s",
    "gc.min_upload_age=0s",
];

#[test]
fn a_compactor_killed_at_any_step_loses_nothing_and_two_more_finish_the_job() {
    let options: Vec<_> = EAGER.into_iter().flat_map(|setting| ["--set", setting]).collect();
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
    cluster.coordinator.keys("n", &["--strong"]);
    assert_eq!(all_keys(&cluster.coordinator, "n").len(), 40);
    assert!(files_under(&pair[0].data().join("scratch")).is_empty());
    cluster.coordinator.run(&["catalog", "verify", "n"]).succeeds();
}
