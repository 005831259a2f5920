//! Vector and hybrid search, from a push to a merge.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::harness::{Server, keys_of};

fn serve(dimensions: usize) -> Server {
    let server = Server::serve();
    let fields = json!([
        {"name": "v", "type": "vector", "dimensions": dimensions},
        {"name": "body", "type": "text"},
        {"name": "n", "type": "number"},
    ]);
    server.apply_schema("n", &json!({"fields": fields})).succeeds();
    server
}

fn near(values: &[f64]) -> Value {
    json!({"field": "v", "values": values})
}

fn cosine(one: &[f64], other: &[f64]) -> f64 {
    let product =
        |one: &[f64], other: &[f64]| one.iter().zip(other).map(|(a, b)| a * b).sum::<f64>();
    product(one, other) / (product(one, one) * product(other, other)).sqrt()
}

#[test]
fn exact_search_equals_brute_force_through_filters_deletes_pages_and_a_merge() {
    let (server, mut random) = (serve(70), StdRng::seed_from_u64(7));
    // Whole numbers are exact in fp16. Each vector is near one of five others, so cells matter.
    let mut vector = |n: usize| {
        let mut component = |at: usize| {
            f64::from(random.random_range(-99..99)) + if at % 5 == n % 5 { 400.0 } else { 0.0 }
        };
        Vec::from_iter((0..70).map(&mut component))
    };
    let vectors = Vec::from_iter((0..1500).map(&mut vector));
    let has_vector = |n: usize| !n.is_multiple_of(11);
    for numbers in [0..900, 900..1490, 1490..1500] {
        server.push(
            "n",
            numbers.map(|n| json!({"id": n, "n": n, "v": has_vector(n).then(|| &vectors[n])})),
        );
    }
    server.push("n", (0..1500).step_by(7).map(|n| json!({"id": n, "_deleted": true})));

    for is_merged in [false, true] {
        if is_merged {
            server.run(&["compact", "n", "--full"]).succeeds();
        }
        for (turn, below) in [1500, 1500, 700, 40, 3].into_iter().enumerate() {
            let query = vector(turn);
            let mut expected = Vec::from_iter((0..below).filter(|&n| has_vector(n) && n % 7 != 0));
            expected.sort_by(|&one, &other| {
                cosine(&vectors[other], &query).total_cmp(&cosine(&vectors[one], &query))
            });
            let mut request =
                json!({"vector": near(&query), "filter": format!("n:<{below}"), "count": true});
            let first = server.search("n", request.clone());
            assert_eq!((&first["total"], &first["exact"]), (&json!(expected.len()), &json!(true)));
            let best = cosine(&vectors[expected[0]], &query);
            assert!((first["hits"][0]["score"].as_f64().unwrap() - best).abs() < 1e-6);
            let mut found = keys_of(&first);
            if first["cursor"].is_string() {
                request["cursor"] = first["cursor"].clone();
                found.extend(keys_of(&server.search("n", request)));
            }
            assert_eq!(found, Vec::from_iter(expected.iter().take(20).map(usize::to_string)));
        }
    }
    let probed =
        json!({"vector": {"field": "v", "values": vectors[1], "probes": 2}, "count": true});
    let reply = server.search("n", probed);
    assert_eq!((&keys_of(&reply)[0][..], &reply["exact"]), ("1", &json!(false)));
    assert!(reply["total"].as_u64().unwrap() < 500, "{}", reply["total"]);
}

#[test]
fn zeros_and_wrong_lengths_are_refused_and_a_huge_vector_is_found() {
    let server = serve(3);
    for (vector, cause) in [
        ("[0,0,0]", "zeros"),
        ("[1,2]", "of 3 numbers"),
        ("[NaN,1,1]", "JSON"),
        ("[1e39,1,1]", "\"v\""),
    ] {
        server
            .pipe(&["push", "n", "-"], format!(r#"{{"id": 1, "v": {vector}}}"#))
            .fails_with(&[cause]);
    }
    server.push("n", [json!({"id": 1, "v": [100_000, 0, 0]}), json!({"id": 2, "v": [-0.5, 2, 0]})]);
    assert_eq!(server.keys("n", &["--vector", "v=[1,0,0]"]), ["1", "2"]);
    server.run(&["search", "n", "--vector", "v=[1,0]"]).fails_with(&["\"v\"", "of 3 numbers"]);
    server.run(&["search", "n", "--vector", "n=[1]"]).fails_with(&["\"n\"", "type vector"]);

    let fields = |request| server.search("n", request)["hits"][0]["fields"].clone();
    assert_eq!(fields(json!({"filter": "id:2"})), json!({"id": 2}));
    assert_eq!(fields(json!({"filter": "id:2", "fields": ["v"]})), json!({"v": [-0.5, 2.0, 0.0]}));
    assert_eq!(server.json(&["get", "n", "1"])["fields"]["v"], json!([99_968.0, 0.0, 0.0]));
}

#[test]
fn words_and_a_vector_are_fused_by_reciprocal_rank() {
    let server = serve(2);
    server.push(
        "n",
        [
            json!({"id": "words", "body": "raft raft", "n": 1}),
            json!({"id": "both", "body": "raft log", "v": [1, 1], "n": 1}),
            json!({"id": "vector", "body": "paxos", "v": [1, 0], "n": 1}),
            json!({"id": "far", "body": "paxos", "v": [-1, 0], "n": 1}),
            json!({"id": "hidden", "body": "raft", "v": [1, 0], "n": 2}),
        ],
    );
    let mut request =
        json!({"query": "raft", "vector": near(&[1.0, 0.0]), "filter": "n:1", "limit": 3});
    let reply = server.search("n", request.clone());
    assert_eq!(keys_of(&reply)[0], "both");
    let scores = [0, 1, 2].map(|at| reply["hits"][at]["score"].as_f64().unwrap() as f32);
    assert_eq!(scores, [2.0 / 62.0, 1.0 / 61.0, 1.0 / 61.0]);
    request["cursor"] = reply["cursor"].clone();
    assert_eq!(keys_of(&server.search("n", request)), ["far"]);
}
