//! The control plane's members, as an operator changes them.

use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
};

use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Store, reserve_address},
    harness::{Output, Server, eventually, ysearch},
};

fn voters(status: &Value) -> Vec<u64> {
    let members = status["members"].as_array().unwrap().iter();
    members.filter(|member| member["voter"] == true).map(|it| it["id"].as_u64().unwrap()).collect()
}

/// Runs `work` while keys are being pushed, and gives those that were acknowledged.
fn under_load(front: &Server, work: impl FnOnce() + Send) -> Vec<String> {
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let work = scope.spawn(work);
        let mut keys = Vec::new();
        while !is_over.swap(work.is_finished(), SeqCst) {
            keys.push(format!("{:05}", keys.len()));
            front.push("n", [json!({"id": keys.last()})]);
        }
        keys
    })
}

#[test]
fn a_member_is_added_and_one_that_lost_its_disk_is_replaced_under_load() {
    let Cluster { coordinator: front, mut control, store, workers: _workers, builders: _builders } =
        Cluster::start(Store::folder(), &["--set", "control.kept_log_entries=4"]);
    front.push("idle", [json!({"id": "kept"})]);
    let (peers, mut joined) = (format!("1={}", control[0].address), Vec::new());
    let mut add = |id: &str| {
        let address = reserve_address();
        joined.push(store.start(&["control", "--id", id, "--peers", &peers, "--listen", &address]));
        voters(&front.json(&["cluster", "add", id, &address]))
    };
    let keys = under_load(&front, || {
        assert_eq!(add("4"), [1, 2, 3, 4]);

        control[1].kill();
        std::fs::remove_dir_all(control[1].data()).unwrap();
        let mut forgetful = ysearch();
        forgetful.args(&control[1].arguments).current_dir(control[1].folder());
        Output::of(&mut forgetful, "").fails_with(&["member 2 has lost", "under a new ID"]);
        assert_eq!(add("5"), [1, 2, 3, 4, 5]);
        assert_eq!(voters(&front.json(&["cluster", "remove", "2"])), [1, 3, 4, 5]);

        assert_eq!(voters(&front.json(&["cluster", "remove", "1"])), [3, 4, 5]);
        assert!(control[0].terminate().success());
        front.run(&["cluster", "transfer", "5", "--namespace", "n"]).succeeds();
    });
    assert_eq!(front.keys("n", &["--strong"]), keys);

    // Only members that joined later are left.
    control[2].kill();
    let member = &joined[0];
    assert_eq!(member.json(&["locate", "idle", "kept"])["served"], true);
    eventually("the loss shows", || member.run(&["cluster", "status"]).stdout.find("down: "));
}

#[test]
fn locate_shows_the_winning_copy_or_tombstone() {
    let server = Server::serve();
    server.push("n", [json!({"id": "a/b", "_version": 7})]);
    server.push("n", [json!({"id": "a/b", "_version": 3})]);
    let (status, found) = server.http("GET", "n/locate/a/b", "");
    assert_eq!((status, &found["version"], &found["served"]), (200, &json!("7"), &json!(true)));
    server.run(&["delete", "n", "a/b", "--version", "8"]).succeeds();
    assert_eq!(server.json(&["locate", "n", "a/b"])["tombstone"], true);
    server.run(&["locate", "n", "other"]).fails_with(&["no copy of key \"other\""]);
    server.run(&["cluster", "add", "2", "127.0.0.1:1"]).fails_with(&["has one member"]);
    server.run(&["cluster", "remove", "1"]).fails_with(&["quorum"]);
}

#[test]
fn a_serve_that_only_reads_takes_the_bucket_over_when_it_is_told_to() {
    let store = Store::folder();
    let old = store.start(&["serve"]);
    old.push("n", [json!({"id": "before"})]);
    let new = store.start(&["serve", "--listen", &reserve_address()]);
    assert_eq!(new.json(&["cluster", "recover"])["namespaces"][0]["name"], "n");
    eventually("it serves again", || (new.log().matches("is ready").count() == 2).then_some(()));
    new.push("n", [json!({"id": "after"})]);
    assert_eq!(new.keys("n", &[]), ["after", "before"]);
}
