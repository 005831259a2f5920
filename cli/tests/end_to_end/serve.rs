//! `serve`: its first run, its data folder and its end.

use std::fs;

use serde_json::json;

use crate::harness::{Output, Server, example, files_under, ysearch};

#[test]
fn the_first_run_loads_the_sample_once_and_suggests_a_search_that_finds_it() {
    let mut server = Server::start(&["serve", "--load", &example("articles.jsonl")]);
    let suggestion = crate::harness::eventually("a search is suggested", || {
        server.log().lines().find(|line| line.contains(" search articles ")).map(str::to_owned)
    });
    let words = shlex::split(&suggestion).unwrap();
    let found = Output::of(ysearch().args(&words[1..]).arg("--json"), "").json();
    assert!(found["hits"][0]["score"].as_f64().unwrap() > 0.0, "{suggestion}");

    server.run(&["delete", "articles", "paxos"]).succeeds();
    server.restart();
    assert_eq!(server.json(&["namespace", "describe", "articles"])["documents"], 19);
}

#[test]
fn a_file_that_cannot_be_loaded_ends_the_server() {
    let server = Server::stopped(&[]);
    server.write_file("bad.jsonl", "{\"id\": 1}\n{");
    let arguments = ["serve", "--listen", "127.0.0.1:0", "--load", "bad.jsonl"];
    server.run(&arguments).fails_with(&["bad.jsonl, line 2"]);
}

#[test]
fn a_data_folder_has_one_server() {
    let server = Server::serve();
    server.run(&["serve", "--listen", "127.0.0.1:0"]).fails_with(&["another server is using"]);
}

#[test]
fn sigterm_publishes_the_spool() {
    let mut server = Server::start(&["serve", "--set", "ingest.seal_age=1h"]);
    server.pipe(&["push", "n", "-", "--no-flush"], r#"{"id": 1}"#).succeeds();
    assert!(server.terminate().success());
    fs::remove_dir_all(server.data().join("spool")).unwrap();
    server.restart();
    assert_eq!(server.keys("n", &[]), ["1"]);
}

#[test]
fn lost_or_damaged_control_state_is_recovered_from_the_bucket() {
    let mut server = Server::serve();
    server
        .push("n", [json!({"id": "deleted", "_version": 1}), json!({"id": "kept", "_version": 9})]);
    server.run(&["delete", "n", "deleted", "--version", "5"]).succeeds();
    let control = server.data().join("control");
    let overwrite = |name: &str| {
        let path = control.join(name);
        fs::write(&path, vec![0xa5; fs::metadata(&path).unwrap().len() as usize]).unwrap();
    };
    let harms: [&dyn Fn(); 4] = [
        &|| fs::remove_dir_all(&control).unwrap(),
        &|| overwrite("conf"),
        &|| overwrite("db"),
        &|| files_under(&control).iter().for_each(|file| fs::write(file, "").unwrap()),
    ];
    for (round, harm) in harms.into_iter().enumerate() {
        server.kill();
        harm();
        server.restart();
        let late = ["deleted", "kept"].map(|id| json!({"id": id, "_version": 3}));
        assert_eq!(server.push("n", late)["superseded"], 2, "round {round}");
        server.push("n", [json!({"id": round})]);
        assert_eq!(server.keys("n", &[]).len(), round + 2);
    }
}

#[test]
fn on_a_bucket_that_another_has_claimed_it_only_reads() {
    let owner = Server::serve();
    owner.push("n", [json!({"id": 1})]);
    let reader =
        Server::start(&["serve", "--store", owner.data().join("bucket").to_str().unwrap()]);
    assert_eq!(reader.keys("n", &[]), ["1"]);
    reader.pipe(&["push", "n", "-", "--retry-for", "0s"], r#"{"id": 2}"#).fails_with(&["read"]);
    assert_eq!(owner.push("n", [json!({"id": 3})])["state"], "published");
}
