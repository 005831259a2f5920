//! `push` and its flags.

use std::collections::BTreeSet;

use serde_json::json;

use crate::harness::Server;

/// Three documents to a batch, for those of [`lines`].
const SMALL_BATCHES: [&str; 2] = ["--batch-size", "64B"];

fn lines(ids: std::ops::Range<u32>) -> String {
    ids.map(|id| format!("{{\"id\": {id}, \"n\": 10}}\n")).collect()
}

#[test]
fn a_later_line_wins_across_batches_and_files() {
    let server = Server::serve();
    server.write_file(
        "a.jsonl",
        String::from_iter((0..20).map(|n| format!("{{\"id\":1,\"n\":{n}}}\n"))),
    );
    server.write_file("b.json.zst", zstd::encode_all(&br#"[{"id": 1, "n": 20}]"#[..], 1).unwrap());
    let reply =
        server.json(&[&["push", "n", "a.jsonl", "b.json.zst"][..], &SMALL_BATCHES].concat());
    assert_eq!((&reply["state"], &reply["accepted"]), (&json!("published"), &json!(21)));
    assert_eq!(reply["superseded"], 20);
    assert_eq!(server.json(&["get", "n", "1"])["fields"]["n"], 20);
}

#[test]
fn a_failed_push_names_the_line_and_says_how_far_it_got() {
    let server = Server::serve();
    server.write_file("a.jsonl", lines(0..6) + "\n{\"id\": 6, \"n\": \"x\"}\n" + &lines(7..9));
    server.run(&[&["push", "n", "a.jsonl"][..], &SMALL_BATCHES].concat()).fails_with(&[
        "a.jsonl, line 8: field \"n\": expected a number",
        "published 6 documents",
        "up to a.jsonl, line 6",
    ]);
    assert_eq!(server.keys("n", &[]), ["0", "1", "2", "3", "4", "5"]);
}

#[test]
fn skipped_documents_are_kept_in_a_new_file() {
    let server = Server::serve();
    server.write_file("a.json", "[{\"id\": 1}, {\"id\": 2, \"n\": NaN},\n{\"n\": 3}, {\"id\": 4}]");
    for kept in ["n.refused.jsonl", "n.refused-2.jsonl"] {
        let output = server.run(&["push", "n", "a.json", "--skip-bad"]);
        assert_eq!(output.code, Some(3), "{output:?}");
        assert!(
            output.stderr.contains("a.json, line 2 (document 3)") && output.stderr.contains(kept)
        );
        assert_eq!(server.read_file(kept), "{\"id\": 2, \"n\": NaN}\n{\"n\": 3}\n");
    }
    assert_eq!(server.keys("n", &[]), ["1", "4"]);
}

#[test]
fn a_ragged_row_is_skipped_even_at_the_start_of_a_batch() {
    let server = Server::serve();
    server.write_file("a.csv", "id,zip\n1,2,3\n2,01234\n");
    let output = server.run(&["push", "n", "a.csv", "--skip-bad"]);
    assert!(output.stderr.contains("a.csv, line 2: the row has 3 cells"), "{output:?}");
    assert_eq!(server.keys("n", &["--filter", "zip:01234"]), ["2"]);
}

#[test]
fn a_dry_run_shows_the_schema_and_writes_nothing() {
    let server = Server::serve();
    let output =
        server.pipe(&["push", "n", "-", "--key", "sku", "--dry-run"], r#"{"sku": "a", "n": 1}"#);
    let output = output.succeeds();
    assert!(
        output.stderr.contains("key \"sku\"") && output.stderr.contains("number"),
        "{output:?}"
    );
    assert!(output.stdout.contains("checked 1 document"));
    assert_eq!(server.json(&["namespace", "list"])["namespaces"], json!([]));
}

#[test]
fn text_that_looks_like_a_number_or_a_date_is_pointed_out() {
    let server = Server::serve();
    let rows = [("1", "5", "01234"), ("2", "ca. 7", "12345"), ("3", "9", "23456")].map(|(id, stray, zip)| {
        let row = json!({"id": id, "quoted": id, "stray": stray, "zip": zip, "day": "31/01/2020", "unit": "2 kg", "plain": "2 words here"});
        format!("{row}\n")
    });
    let warnings = server.pipe(&["push", "n", "-"], rows.concat()).succeeds().stderr;
    let warned =
        warnings.lines().filter_map(|line| line.strip_prefix("warning: \"")?.split('"').next());
    assert_eq!(
        BTreeSet::from_iter(warned),
        ["day", "quoted", "stray", "unit"].into(),
        "{warnings}"
    );
    assert!(warnings.contains("\"ca. 7\" (standard input, line 2) is not a number"), "{warnings}");
}

#[test]
fn without_a_flush_documents_wait_in_the_spool() {
    let server = Server::start(&["serve", "--set", "ingest.seal_age=1h"]);
    assert_eq!(
        server.pipe(&["--json", "push", "n", "-", "--no-flush"], lines(0..2)).json()["state"],
        "spooled"
    );
    assert!(server.keys("n", &[]).is_empty());
    server.run(&["flush", "n"]).succeeds();
    assert_eq!(server.keys("n", &[]), ["0", "1"]);
}

#[test]
fn a_mistyped_file_stops_the_push_before_it_starts() {
    let server = Server::serve();
    server.write_file("a.jsonl", lines(0..1));
    server.run(&["push", "n", "a.jsonl", "b.jsonl"]).fails_with(&["b.jsonl"]);
    assert_eq!(server.json(&["namespace", "list"])["namespaces"], json!([]));
}
