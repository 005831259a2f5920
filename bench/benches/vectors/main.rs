//! Cosine top-10 on real vectors, beside faiss: exact, with `probes`, and cold.

#![expect(clippy::disallowed_methods, reason = "a benchmark reads the real clock")]

use std::{process::Command, time::Instant};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use ysearch_bench::{
    clients::Http,
    corpus,
    processes::{Minio, python},
    rounds::Proxy,
    setup::{self, Readers},
    table::Table,
};

const NAMESPACE: &str = "vectors";
const QUERIES: usize = 100;
const RECALL: f64 = 0.95;
/// We store vectors at fp16, so a cosine may differ from faiss's by this much.
const TOLERANCE: f64 = 2e-4;

#[derive(Deserialize)]
struct Faiss {
    queries: Vec<Vec<f32>>,
    truth: Vec<Vec<u64>>,
    scores: Vec<Vec<f64>>,
    flat_ms: f64,
    inverted: Inverted,
}

#[derive(Deserialize)]
struct Inverted {
    cells: u32,
    probes: u32,
    ms: f64,
    build_s: f64,
}

fn main() -> Result<()> {
    let file = corpus::path("vectors.parquet")?;
    if !file.exists() {
        output(python("data/make_vectors.py").arg(&file))?;
    }
    let arguments = [QUERIES.to_string(), RECALL.to_string()];
    let faiss: Faiss =
        serde_json::from_slice(&output(python("peers/faiss_peer.py").arg(&file).args(arguments))?)?;
    let Inverted { cells, probes, build_s, .. } = faiss.inverted;
    println!(
        "\nfaiss does best with {probes} probes of {cells} cells, built in {build_s:.0} CPU-seconds."
    );

    let folder = setup::scratch()?;
    let minio = Minio::start(folder.path())?;
    let server = setup::start("serve", &folder.path().join("serve"), Minio::STORE, |command| {
        command.envs(Minio::environment(&minio.0.address));
    })?;
    let fields =
        json!([{"name": "embedding", "type": "vector", "dimensions": faiss.queries[0].len()}]);
    let (http, path) = (Http::new(&server.address), format!("/v1/namespaces/{NAMESPACE}"));
    let mut enough = 0;
    for step in ["push", "compact --full"] {
        let (began, cpu) = (Instant::now(), server.cpu_time()?);
        match step {
            "push" => {
                setup::push_as(&server, NAMESPACE, &json!({"fields": fields}).to_string(), &file)?
            }
            _ => drop(http.text("POST", &format!("{path}/compact"), r#"{"full": true}"#)?),
        }
        let (time, cpu) = (began.elapsed(), server.cpu_time()? - cpu);
        let segments = &http.json("GET", &path, "")?["segments"];
        println!(
            "\n`{step}` took {time:.1?}, and {cpu:.1?} of the server's CPU. Segments: {segments}."
        );
        enough = compare(&http, &faiss)?;
    }
    cold(&minio, &faiss.queries[0], enough)
}

/// Gives the fewest probes that reach the recall.
fn compare(http: &Http, faiss: &Faiss) -> Result<u32> {
    let ask = |probes| -> Result<Vec<Value>> {
        faiss.queries.iter().map(|query| http.search(NAMESPACE, &request(query, probes))).collect()
    };
    let timed = |probes| {
        let pass =
            || anyhow::Ok(ask(probes)?.iter().filter_map(|it| it["took_ms"].as_f64()).sum::<f64>());
        anyhow::Ok(pass()?.min(pass()?) / QUERIES as f64)
    };
    for (reply, scores) in ask(None)?.iter().zip(&faiss.scores) {
        let is_close = |(rank, score): (usize, &f64)| {
            reply["hits"][rank]["score"]
                .as_f64()
                .is_some_and(|ours| (ours - score).abs() < TOLERANCE)
        };
        ensure!(scores.iter().enumerate().all(is_close), "{reply}, and faiss has {scores:?}");
    }
    let (mut too_few, mut enough) = (0, u32::MAX);
    while enough - too_few > 1 {
        let probes = u32::midpoint(too_few, enough).min(2 * too_few + 1);
        *(if recall(&ask(Some(probes))?, faiss) >= RECALL { &mut enough } else { &mut too_few }) =
            probes;
    }
    let table = Table::start("Top-10, ms on one thread", "faiss");
    table.cost("exact, and IndexFlatIP", timed(None)?, faiss.flat_ms, Some(3.5));
    let name = format!("{enough} probes, and IndexIVFFlat");
    table.cost(&name, timed(Some(enough))?, faiss.inverted.ms, Some(2.0));
    Ok(enough)
}

fn cold(minio: &Minio, query: &[f32], enough: u32) -> Result<()> {
    println!("\n| Cold | Rounds | Requests | MB |\n|---|--:|--:|--:|");
    for (name, probes) in [("exact", None), ("probes", Some(enough))] {
        let proxy = Proxy::default();
        let environment = Minio::environment(&proxy.start(minio.0.address.clone())?);
        let readers =
            Readers::start(1, Minio::STORE, |command| _ = command.envs(environment.clone()))?;
        let tally = proxy.count(|| readers.http().search(NAMESPACE, &request(query, probes)))?;
        println!(
            "| {name} | {} | {} | {:.1} |",
            tally.rounds,
            tally.requests,
            tally.bytes as f64 / 1e6
        );
    }
    Ok(())
}

fn request(query: &[f32], probes: Option<u32>) -> Value {
    json!({"vector": {"field": "embedding", "values": query, "probes": probes}, "fields": []})
}

fn recall(replies: &[Value], faiss: &Faiss) -> f64 {
    let found = |(reply, truth): (&Value, &Vec<u64>)| {
        let keys = reply["hits"].as_array().into_iter().flatten();
        keys.filter_map(|hit| hit["key"].as_str()?.parse().ok())
            .filter(|id| truth.contains(id))
            .count()
    };
    replies.iter().zip(&faiss.truth).map(found).sum::<usize>() as f64 / (10 * QUERIES) as f64
}

fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}
