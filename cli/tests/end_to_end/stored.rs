//! A data folder that the first release wrote, which every later one must open whole.
//!
//! The folder is never written again. A new format gets another beside it, from
//! `cargo test --test end_to_end -- --ignored write_a_folder`.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::harness::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/format-8");
/// Enough for a segment with files of its own, a stored dictionary and several cells.
const DOCUMENTS: u32 = 6000;
const COLOURS: [&str; 3] = ["red", "green", "blue"];

fn document(number: u32) -> Value {
    let colour = COLOURS[number as usize % 3];
    let angle = f64::from(number) / f64::from(DOCUMENTS);
    let noise = String::from_iter((1..8_u64).map(|turn| {
        format!(
            "{:x}",
            (turn << 32 | u64::from(number)).wrapping_pow(9).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        )
    }));
    json!({
        "id": number,
        "_version": 1,
        "body": format!("painted {colour} boats, item{number} {noise}{}", ".".repeat(700)),
        "tags": [colour, "all"],
        "size": number,
        "is_even": number.is_multiple_of(2),
        "seen": format!("{}-01-01T00:00:00Z", 2000 + number % 10),
        "direction": [angle.cos(), angle.sin()],
    })
}

fn copy(from: &Path, to: &Path) {
    for file in files_under(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
}

#[test]
#[ignore = "it writes into the source tree"]
fn write_a_folder() {
    assert!(!Path::new(FOLDER).exists(), "{FOLDER} holds what a release wrote");
    let mut server = Server::start(&["serve", "--set", "matching.interval=50ms"]);
    let fields = json!([
        {"name": "body", "type": "text", "analyzer": "english-v1"},
        {"name": "tags", "type": "keyword", "repeated": true},
        {"name": "size", "type": "number"},
        {"name": "is_even", "type": "bool"},
        {"name": "seen", "type": "timestamp"},
        {"name": "direction", "type": "vector", "dimensions": 2},
    ]);
    server.apply_schema("n", &json!({"fields": fields})).succeeds();
    server.push("n", (0..DOCUMENTS).map(document));
    server.run(&["delete", "n", "7", "--version", "5"]).succeeds();
    server.run(&["compact", "n", "--full"]).succeeds();
    server.run(&["catalog", "snapshot", "n", "early"]).succeeds();
    let campaign = r#"{"id": "watch", "query": "item42 repainted"}"#;
    server.pipe(&["campaign", "push", "n", "-"], campaign).succeeds();
    server.push("n", [json!({"id": 8, "_version": 2, "body": "repainted", "_payload": "AAEC"})]);
    server.run(&["gc", "n"]).succeeds();
    let tables = server.data().join("bucket/ns/n/match/tables");
    eventually("the matcher has written", || (objects_under(&tables).len() >= 2).then_some(()));
    let unsealed = r#"{"id": "unsealed", "_version": 1, "body": "spooled"}"#;
    server.pipe(&["push", "n", "-", "--no-flush"], unsealed).succeeds();
    server.kill();
    assert!(files_under(&server.data()).iter().any(|file| file.ends_with("stats-diff.bin")));
    copy(&server.data(), Path::new(FOLDER));
}

#[test]
fn a_folder_of_the_first_release_opens_whole() {
    let mut server = Server::stopped(&["serve"]);
    copy(Path::new(FOLDER), &server.data());
    server.restart();
    let total = |request: Value| server.search("n", request)["total"].clone();
    let count = |query: &str| total(json!({"query": query, "count": true}));
    let claims = objects_under(&server.data().join("bucket/cluster/claims"));
    assert_eq!(claims.len(), 1, "the control state was rebuilt instead of read");

    server.run(&["flush", "n"]).succeeds();
    assert_eq!(server.keys("n", &["spooled"]), ["unsealed"]);
    server.run(&["catalog", "verify", "n"]).succeeds();
    assert_eq!(count("*"), DOCUMENTS);
    assert_eq!(count(r#""paint red boat""#), DOCUMENTS / 3);
    assert_eq!(count("+tags:green +size:<100"), 32);
    assert_eq!(count("+is_even:true +seen:>=2008-01-01"), DOCUMENTS / 10 - 1);
    let largest = server.search("n", json!({"sort": ["-size"], "limit": 1}));
    assert_eq!(largest["hits"][0]["fields"]["body"], document(DOCUMENTS - 1)["body"]);
    let vector = json!({"field": "direction", "values": [1, -1]});
    assert_eq!(keys_of(&server.search("n", json!({"vector": vector, "limit": 1}))), ["0"]);
    assert_eq!(server.json(&["get", "n", "8"])["payload"], "AAEC");
    assert_eq!(server.keys("n", &["item7 item8", "--at", "early"]), ["8"]);

    let matches = server.json(&["matches", "n", "--campaign", "watch"]);
    let articles = matches["matches"].as_array().unwrap().iter().map(|it| it["article"].as_str());
    let mut articles = Vec::from_iter(articles.flatten());
    articles.sort_unstable();
    assert_eq!(articles, ["42", "8"]);

    assert_eq!(server.push("n", [document(7), document(8)])["superseded"], 2);
    server.run(&["compact", "n", "--full"]).succeeds();
    assert_eq!(count("*"), DOCUMENTS);
}
