//! `export`, `namespace copy` and `delete --filter`.

use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Store, addresses},
    harness::Server,
};

/// Every kind of version, live and deleted, under an inferred schema whose key is nested.
fn varied() -> Server {
    let server = Server::serve();
    let document =
        |key: &str, version: Value| json!({"meta": {"sku": key}, "_version": version, "n": 1});
    let first =
        json!({"meta": {"sku": "minted"}, "_payload": "AP8=", "n": 1678358612977389569_u64});
    assert_eq!(server.http("POST", "n/documents?key=meta.sku", format!("{first:#}")).0, 200);
    server.push("n", [document("minted-gone", Value::Null), json!({"meta.sku": 7, "n": ["2", 3]})]);
    server.push("n", [document("integer", json!(100)), document("integer-gone", json!(100))]);
    server.push("n", [document("string", json!("12")), document("string-gone", json!("12"))]);
    server.run(&["delete", "n", "minted-gone", "integer-gone", "string-gone"]).succeeds();
    server
}

fn export(server: &Server, namespace: &str) -> Vec<String> {
    let lines = server.run(&["export", namespace]).succeeds().stdout;
    let mut lines = Vec::from_iter(lines.lines().map(str::to_owned));
    lines.sort();
    lines
}

#[test]
fn an_export_that_is_pushed_reproduces_versions_and_tombstones() {
    let server = varied();
    let exported = export(&server, "n");
    assert_eq!(exported.len(), 7);
    server.pipe(&["push", "again", "-", "--key", "meta.sku"], exported.join("\n")).succeeds();
    assert_eq!(export(&server, "again"), exported);
    let [before, after] =
        ["n", "again"].map(|namespace| server.json(&["get", namespace, "minted"]));
    assert_eq!((&after["payload"], &after["version"]), (&json!("AP8="), &before["version"]));

    let write = |version: u64| {
        server.push("again", [json!({"meta.sku": "integer-gone", "_version": version})])
    };
    assert_eq!((&write(100)["superseded"], &write(101)["superseded"]), (&json!(1), &json!(0)));
    assert_eq!(server.push("again", [json!({"meta.sku": "minted-gone"})])["superseded"], 0);
}

#[test]
fn a_copy_catches_up_when_it_is_run_again() {
    let server = varied();
    assert_eq!(server.json(&["namespace", "copy", "n", "copy"])["accepted"], 7);
    server.push("n", [json!({"meta.sku": "later", "more": true})]);
    server.run(&["delete", "n", "minted"]).succeeds();
    let (status, reply) = server.http("POST", "n/copy", json!({"destination": "copy"}));
    assert_eq!(
        (status, &reply["accepted"]),
        (200, &json!(6)),
        "two minted records are there already"
    );
    assert_eq!(export(&server, "copy"), export(&server, "n"));
}

#[test]
fn a_copy_changes_a_type_or_names_the_document_that_does_not_fit() {
    let server = Server::serve();
    server.push("n", [json!({"id": "a", "tag": "New York"}), json!({"id": "b", "tag": "York"})]);
    let copy = |to: &str, kind: &str| {
        let schema = json!({"fields": [{"name": "tag", "type": kind}]});
        server.pipe(&["namespace", "copy", "n", to, "--schema", "-"], schema.to_string())
    };
    copy("keywords", "keyword").succeeds();
    assert_eq!(server.keys("keywords", &["tag:York"]), ["b"]);
    copy("numbers", "number").fails_with(&["refuses the document \"", "expected a number"]);
}

#[test]
fn a_copy_converts_values_to_their_new_types() {
    let server = Server::serve();
    server.push("n", [json!({"id": 1, "zip": 12345, "at": {"year": "2020"}, "tag": ["a"], "ok": "True", "day": ""})]);
    let kinds = [
        ("zip", "keyword"),
        ("at.year", "number"),
        ("tag", "keyword"),
        ("ok", "bool"),
        ("day", "timestamp"),
    ];
    let schema = json!({"fields": kinds.map(|(name, kind)| json!({"name": name, "type": kind}))});
    server
        .pipe(&["namespace", "copy", "n", "typed", "--schema", "-"], schema.to_string())
        .succeeds();
    let converted =
        json!({"id": 1, "zip": "12345", "at": {"year": 2020}, "tag": "a", "ok": true, "day": null});
    assert_eq!(server.json(&["get", "typed", "1"])["fields"], converted);
}

#[test]
fn values_that_were_not_stored_are_lost_only_on_request() {
    let server = Server::serve();
    let schema = |stored| json!({"fields": [{"name": "body", "type": "text", "stored": stored}]});
    server.apply_schema("n", &schema(false)).succeeds();
    server.push("n", [json!({"id": "old", "body": "lost", "_version": 1})]);
    server.run(&["export", "n"]).fails_with(&["\"body\"", "--lossy"]);
    server.apply_schema("n", &schema(true)).succeeds();
    server.run(&["namespace", "copy", "n", "copy"]).fails_with(&["\"old\"", "--lossy"]);
    assert_eq!(
        server.http("GET", "n/export?lossy=true", ""),
        (200, json!({"id": "old", "_version": 1}))
    );
}

#[test]
fn a_delete_by_filter_beats_a_replay_and_loses_to_a_newer_write() {
    let server = Server::serve();
    let document =
        |id: u32, version: u32| json!({"id": id, "_version": version, "odd": id % 2 == 1});
    server.push("n", (0..4).map(|id| document(id, 100)));
    assert_eq!(server.json(&["delete", "n", "--filter", "odd:true", "--dry-run"])["accepted"], 2);
    server.run(&["delete", "n", "--filter", " "]).fails_with(&["filter is empty"]);
    assert_eq!(server.keys("n", &[]).len(), 4);

    assert_eq!(server.json(&["delete", "n", "--filter", "odd:true"])["accepted"], 2);
    assert_eq!(server.keys("n", &[]), ["0", "2"]);
    server.push("n", [document(1, 100), document(3, 101)]);
    assert_eq!(server.keys("n", &[]), ["0", "2", "3"]);
}

#[test]
fn a_retried_delete_by_filter_spares_what_was_written_since() {
    let server = Server::serve();
    let delete = |filter: &str| {
        let headers = [("idempotency-key", "once")];
        server.http_with("POST", "n/delete_by_filter", &headers, json!({"filter": filter})).0
    };
    server.push("n", [json!({"id": "a", "n": 1})]);
    assert_eq!(delete("n:1"), 200);
    assert!(server.keys("n", &[]).is_empty());
    server.push("n", ["a", "b"].map(|id| json!({"id": id, "n": 1})));
    assert_eq!((delete("n:1"), delete("n:*")), (200, 409));
    assert_eq!(server.keys("n", &[]), ["a", "b"]);
}

#[test]
fn a_delete_by_filter_sees_a_write_that_its_coordinator_has_not_heard_of() {
    let cluster = Cluster::start(Store::folder(), &["--set", "follower.poll_interval=1h"]);
    let [control, builders, workers] =
        [&cluster.control, &cluster.builders, &cluster.workers].map(|it| addresses(it));
    let other = cluster.store.start(&[
        "coordinator",
        "--control",
        &control,
        "--builders",
        &builders,
        "--workers",
        &workers,
    ]);
    other.push("n", [json!({"id": "seen", "n": 1})]);
    assert_eq!(cluster.coordinator.keys("n", &[]), ["seen"]);
    other.push("n", [json!({"id": "unseen", "n": 1})]);
    assert_eq!(cluster.coordinator.json(&["delete", "n", "--filter", "n:1"])["accepted"], 2);
}

#[test]
fn a_copy_that_brings_a_new_field_leaves_the_other_values_as_they_are() {
    let server = Server::serve();
    server.push("n", [json!({"id": 1, "tag": "a", "title": "x"})]);
    server.run(&["namespace", "copy", "n", "copy"]).succeeds();
    let document = json!({"id": 2, "tag": ["a"], "title": 42, "new": true, "none": [], "by": {}});
    server.push("n", [document.clone()]);
    server.run(&["namespace", "copy", "n", "copy"]).succeeds();
    assert_eq!(server.json(&["get", "copy", "2"])["fields"], document);
}
