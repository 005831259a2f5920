//! Snapshots, `--at`, restores and `compact`, through the command line and HTTP.

use serde_json::json;

use crate::{
    cluster::Store,
    harness::{Server, keys_of},
};

#[test]
fn a_snapshot_is_read_by_name_and_restored() {
    let store = Store::folder();
    let server = store.start(&["serve", "--set", "catalog.retention=0s"]);
    let first = server.push("n", [json!({"id": "old"})])["generation"].clone();
    assert_eq!(
        server.http("PUT", "n/catalog/snapshots/before", ""),
        (200, json!({"name": "before", "generation": first}))
    );
    server.run(&["delete", "n", "old"]).succeeds();
    server.push("n", [json!({"id": "new"})]);

    assert_eq!(server.keys("n", &["--at", "before"]), ["old"]);
    assert!(server.run(&["export", "n", "--at", "before"]).succeeds().stdout.contains("\"old\""));
    assert_eq!(store.start(&["node", "n", "--at", "before"]).keys("n", &[]), ["old"]);
    assert_eq!(server.json(&["catalog", "snapshots", "n"])["snapshots"][0]["generation"], first);

    server.run(&["catalog", "restore", "n", "before"]).succeeds();
    assert_eq!(keys_of(&server.search("n", json!({}))), ["old"]);
    server.run(&["catalog", "snapshot", "n", "before", "--remove"]).succeeds();
    server.run(&["get", "n", "old", "--at", "before"]).fails_with(&["snapshot", "before"]);
}

#[test]
fn a_drop_says_how_it_is_undone() {
    let server = Server::serve();
    server.push("n", [json!({"id": 1})]);
    let hint = server.run(&["namespace", "drop", "n"]).succeeds().stderr;
    server.run(&Vec::from_iter(hint.split('`').nth(1).unwrap().split(' ').skip(1))).succeeds();
    assert_eq!(server.keys("n", &[]), ["1"]);
}

#[test]
fn compaction_merges_and_a_default_collection_deletes_nothing() {
    let server = Server::serve();
    (0..3).for_each(|id| drop(server.push("n", [json!({"id": id})])));
    let (status, merged) = server.http("POST", "n/compact", json!({"full": true}));
    assert_eq!(
        (status, &merged["segments_before"], &merged["segments_after"]),
        (200, &json!(3), &json!(1))
    );
    assert!(server.run(&["compact", "n"]).succeeds().stdout.starts_with("nothing to merge"));
    assert!(server.run(&["gc", "n"]).succeeds().stderr.contains("gc.sweep_enabled"));
    assert_eq!(server.http("POST", "n/gc", "").1["swept"], json!({"objects": 0, "bytes": 0}));
    assert_eq!(server.keys("n", &[]), ["0", "1", "2"]);
}
