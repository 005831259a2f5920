//! What is refused names its cause, and changes nothing that is stored.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{Server, files_under, keys_of};

fn schema(fields: &[Value]) -> Value {
    let first =
        [json!({"name": "title", "type": "text"}), json!({"name": "year", "type": "number"})];
    json!({"fields": ([&first, fields].concat())})
}

/// The namespace `n` has an applied schema, and `inferred` an inferred one.
fn server_with_a_document(settings: &[&str]) -> Server {
    let server = Server::start(&[&["serve"], settings].concat());
    server.apply_schema("n", &schema(&[])).succeeds();
    for namespace in ["n", "inferred"] {
        server.push(namespace, [json!({"id": "old", "title": "raft log", "year": 2020})]);
    }
    server
}

/// After a flush, so that anything that was spooled would show.
fn stored(server: &Server) -> Vec<(Vec<u8>, PathBuf)> {
    for namespace in ["n", "inferred"] {
        server.run(&["flush", namespace]).succeeds();
    }
    let files = files_under(&server.data().join("bucket")).into_iter();
    files.map(|path| (std::fs::read(&path).unwrap(), path)).collect()
}

#[test]
fn a_bad_document_refuses_its_batch() {
    let server = server_with_a_document(&[]);
    let before = stored(&server);
    let cases: [(&[u8], &[&str]); 8] = [
        (br#"{"id": 2, "title": "#, &["invalid JSON"]),
        (b"[1]", &["JSON object"]),
        (b"{\"id\": 2, \"title\": \"caf\xe9\"}", &["UTF-8"]),
        (br#"{"title": "a"}"#, &["\"id\"", "missing"]),
        (br#"{"id": 2, "year": "2020"}"#, &["\"year\"", "expected a number"]),
        (br#"{"id": 2, "title": ["a"]}"#, &["\"title\"", "repeated"]),
        (br#"{"id": 2, "titel": "a"}"#, &["\"titel\"", "\"title\""]),
        (br#"{"id": 2, "_version": -1}"#, &["_version"]),
    ];
    for (line, causes) in cases {
        server.write_file("bad.jsonl", [b"{\"id\": 1}\n", line].concat());
        let output = server.run(&["push", "n", "bad.jsonl"]);
        output.fails_with(causes).fails_with(&["bad.jsonl, line 2", "nothing was written"]);
    }
    for namespace in ["inferred", "new"] {
        let batch = "{\"id\": 1, \"more\": 1}\n{";
        server.pipe(&["push", namespace, "-"], batch).fails_with(&["line 2"]);
    }
    assert!(stored(&server) == before);
}

#[test]
fn each_limit_is_refused_by_name() {
    let server = server_with_a_document(&["--set", "limits.request_bytes=20MiB"]);
    let before = stored(&server);
    let many_fields = Value::from_iter((0..1025).map(|n| (format!("f{n}"), json!(1))));
    let deep = (0..64).fold(json!(1), |inner, _| json!([inner]));
    for (document, limit) in [
        (json!({"id": 1, "title": "x".repeat(16 << 20)}), "limits.document_bytes"),
        (json!({"id": "k".repeat(1025)}), "limits.key_bytes"),
        (json!({"id": 1, "_version": "v".repeat(257)}), "limits.version_bytes"),
        (json!({"id": 1, "many": many_fields}), "limits.fields"),
        (json!({"id": 1, "deep": deep}), "limits.nesting"),
    ] {
        server
            .pipe(&["push", "inferred", "-"], document.to_string())
            .fails_with(&[limit, "line 1"]);
    }
    let many_lines = format!("{}\n", json!({"id": 1, "title": "x".repeat(1 << 20)})).repeat(21);
    let in_one_batch = ["push", "n", "-", "--batch-size", "30MiB"];
    server.pipe(&in_one_batch, many_lines).fails_with(&["limits.request_bytes"]);
    server.run(&["delete", "n", &"k".repeat(1025)]).fails_with(&["limits.key_bytes"]);

    let values = vec![0; 1_000_001];
    for (request, limit) in [
        (json!({"query": "a ".repeat(4097)}), "limits.query_clauses"),
        (json!({"filter": {"in": {"field": "year", "values": values}}}), "limits.set_values"),
        (json!({"limit": 10_001}), "limits.hits"),
    ] {
        let (status, reply) = server.http("POST", "n/search", request);
        assert!(status / 100 == 4 && reply.to_string().contains(limit), "{limit}: {reply}");
    }
    let (status, reply) = server.http("POST", "Capital/documents", json!({"id": 1}));
    assert!(status == 400 && reply.to_string().contains("not a namespace name"), "{reply}");
    assert!(stored(&server) == before);
    #[cfg(target_os = "linux")]
    assert!(server.peak_megabytes() < 500);
}

/// Each file unpacks to 64 GiB, and the client may have 3 GB and a minute of CPU.
#[test]
#[cfg(target_os = "linux")]
fn packed_input_without_end_is_refused_under_a_cap() {
    let server = Server::serve();
    let pack = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    let endless = pack(&"x".repeat(16 << 20)).repeat(4096);
    for (name, start) in [
        ("a.jsonl.zst", r#"{"id": ""#),
        ("a.json.zst", r#"[{"id": ""#),
        ("a.csv.zst", "id,t\n1,\""),
    ] {
        server.write_file(name, [pack(start), endless.clone()].concat());
        let capped = ["/bin/sh", "-c", r#"ulimit -d 3000000 && ulimit -t 60 && exec "$@""#, "sh"];
        let mut push = crate::harness::wrapped(&capped.map(String::from));
        push.args(["push", "n", name, "--server", &server.address]).current_dir(server.folder());
        crate::harness::Output::of(&mut push, "").fails_with(&["limits."]);
    }
    let (status, reply) =
        server.http_with("POST", "n/documents", &[("Content-Encoding", "zstd")], "x");
    assert!(status == 400 && reply.to_string().contains("Content-Encoding"), "{reply}");
}

#[test]
fn a_refused_schema_change_shows_the_difference() {
    let server = server_with_a_document(&[]);
    let before = stored(&server);
    for (pointer, value, difference) in [
        ("/fields/1", json!({"name": "year", "type": "keyword"}), "type number -> keyword"),
        ("/fields/1", json!({"name": "date", "type": "number"}), "\"year\": removed"),
        (
            "/fields/1",
            json!({"name": "year", "type": "number", "stored": false}),
            "stored true -> false",
        ),
        ("/fields/1/type", json!("integer"), "no type \"integer\""),
    ] {
        let mut changed = schema(&[]);
        *changed.pointer_mut(pointer).unwrap() = value;
        server.apply_schema("n", &changed).fails_with(&[difference]);
    }
    assert!(stored(&server) == before);
}

#[test]
fn documents_from_before_and_after_a_new_field_rank_together() {
    let server = server_with_a_document(&[]);
    server.apply_schema("n", &schema(&[json!({"name": "lang", "type": "keyword"})])).succeeds();
    for namespace in ["n", "inferred"] {
        let titles = [("best", "raft"), ("same", "raft log"), ("worst", "raft log and more")];
        server.push(
            namespace,
            titles.map(|(id, title)| json!({"id": id, "title": title, "lang": "en"})),
        );
        let reply = server.search(namespace, json!({"query": "raft"}));
        assert_eq!(keys_of(&reply), ["best", "old", "same", "worst"]);
        let (old, same) = (&reply["hits"][1], &reply["hits"][2]);
        assert_eq!(old["score"], same["score"]);
        assert_eq!(old["unavailable"], json!(["lang"]));
        assert!(same["unavailable"].as_array().is_none_or(Vec::is_empty));
        assert_eq!(server.keys(namespace, &["--filter", "NOT lang:en"]), ["old"]);
    }
}
