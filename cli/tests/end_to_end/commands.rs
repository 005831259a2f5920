//! Each client command, on the sample.

use serde_json::json;

use crate::harness::{Output, Server, example, keys_of, ysearch};

fn library() -> Server {
    let server = Server::serve();
    server.run(&["schema", "apply", "library", &example("articles.schema.toml")]).succeeds();
    server.run(&["push", "library", &example("articles.jsonl")]).succeeds();
    server
}

#[test]
fn search_prints_a_table_or_the_http_reply() {
    let server = library();
    let query = "+raft \"leader election\" -paxos";
    let arguments = ["search", "library", query, "--filter", "year:>=2020 lang:en", "--count"];
    let table = server.run(&arguments).succeeds().stdout;
    let rows = Vec::from_iter(table.lines());
    assert!(rows[0].starts_with("score") && rows[1].contains("Leader election in Raft"), "{table}");
    assert_eq!(rows.last(), Some(&"total: 2"));

    let request = json!({"query": query, "filter": "year:>=2020 lang:en", "count": true});
    let (printed, served) = (server.json(&arguments), server.search("library", request));
    assert_eq!(keys_of(&printed), ["raft-elections", "raft-log"]);
    assert_eq!((&printed["hits"], &printed["total"]), (&served["hits"], &served["total"]));
}

#[test]
fn search_options_reach_the_server() {
    let server = library();
    assert_eq!(server.keys("library", &["--text", "raft paxos", "--operator", "and"]), ["paxos"]);
    assert_eq!(
        server.keys("library", &["paxos token", "--search-fields", "title"]),
        ["fencing", "paxos"]
    );
    let tree = r#"{"in": {"field": "lang", "values": ["fr", "de"]}}"#;
    assert_eq!(server.keys("library", &["--filter", tree]), ["cache-fr", "suche-de"]);
    let reply = server.json(&["search", "library", "bm25", "--fields", "year", "--strong"]);
    assert_eq!(reply["hits"][0]["fields"], json!({"year": 2020}));
    assert_eq!(server.run(&["search", "library", "--cuont"]).code, Some(2));
}

#[test]
fn a_deleted_document_is_gone_until_a_greater_version() {
    let server = Server::serve();
    let write =
        |version: u64| server.push("n", [json!({"id": 42, "_version": version, "n": version})]);
    write(1);
    assert_eq!(server.json(&["get", "n", "42"])["fields"]["n"], 1);
    server.run(&["delete", "n", "42", "unknown", "--version", "5"]).succeeds();
    assert_eq!(write(3)["superseded_keys"], json!(["42"]));
    server.run(&["get", "n", "42"]).fails_with(&["42"]);
    write(6);
    assert_eq!(server.keys("n", &[]), ["42"]);
    server.run(&["delete", "n", "42"]).succeeds();
    assert!(server.keys("n", &[]).is_empty());
}

#[test]
fn a_shown_schema_applies_as_no_change() {
    let server = library();
    let shown = server.run(&["schema", "show", "library"]).succeeds().stdout;
    let applied = server.pipe(&["--json", "schema", "apply", "library", "-"], &shown).json();
    assert_eq!((&applied["version"], &applied["fields"][0]["weight"]), (&json!(1), &json!(2.0)));
    let tokens = server.run(&["analyze", "library", "body", "Straße, 東京"]).succeeds().stdout;
    assert_eq!(
        Vec::from_iter(tokens.split_whitespace().skip(2)),
        ["0", "strasse", "1", "東", "2", "京"]
    );
}

#[test]
fn a_namespace_is_listed_described_and_dropped() {
    let server = library();
    assert_eq!(server.run(&["namespace", "list"]).succeeds().stdout, "library\n");
    assert_eq!(server.json(&["namespace", "describe", "library"])["documents"], 20);
    let log = server.json(&["catalog", "log", "library"]);
    assert_eq!(log["generations"].as_array().unwrap().len(), 2);
    assert!(server.run(&["catalog", "verify", "library"]).succeeds().stdout.contains("is sound"));

    server.run(&["namespace", "drop", "library"]).succeeds();
    assert_eq!(server.run(&["namespace", "list"]).succeeds().stdout, "");
    server.run(&["search", "library"]).fails_with(&["library"]);
    server.push("library", [json!({"id": "new", "year": "now text"})]);
    assert_eq!(server.keys("library", &[]), ["new"]);
}

#[test]
fn shown_settings_load_as_they_are() {
    let show =
        |arguments: &[&str]| Output::of(ysearch().args(["config", "show"]).args(arguments), "");
    let shown = show(&["--set", "ingest.seal_age=90s", "--set", "ingest.seal_bytes=1234567"]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, shown.succeeds().stdout).unwrap();
    let again = show(&["--json", "--config", file.path().to_str().unwrap()]).json();
    assert_eq!(again["ingest"]["seal_age"], "1m 30s");
    assert_eq!(again["ingest"]["seal_bytes"], 1234567);
    show(&["--set", "ingest.seal_agee=1s"]).fails_with(&["seal_agee"]);
}

#[test]
fn a_server_that_is_not_running_is_named() {
    let mut server = Server::serve();
    server.kill();
    server.run(&["namespace", "list"]).fails_with(&["no server at", &server.address]);
}

#[test]
fn escape_codes_in_documents_reach_the_terminal_as_text() {
    let (server, codes) = (Server::serve(), "\u{1b}[2J\u{1b}]0;x\u{7}\u{9b}31m\r");
    server.push("n", [json!({"id": codes, "title": format!("zebra {codes}")})]);
    let campaign = json!({"id": codes, "query": "zebra"}).to_string();
    server.pipe(&["campaign", "push", "n", "-"], campaign).succeeds();
    for command in [
        &["search", "n", "zebra", "--facet", "title"][..],
        &["get", "n", codes],
        &["campaign", "list", "n"],
        &["matches", "n", "--article", codes],
    ] {
        let shown = server.run(command).succeeds().stdout;
        let is_live = |it: char| it.is_control() && it != '\n';
        assert!(shown.contains("[2J") && !shown.contains(is_live), "{command:?}: {shown:?}");
    }
}
