//! Stored queries against new documents, beside OpenSearch's percolator, and how that grows.

#![expect(clippy::disallowed_methods, reason = "a benchmark reads the real clock")]

mod growth;
mod percolator;

use std::{
    fs,
    path::{Path, PathBuf},
    thread::sleep,
    time::Duration,
};

use anyhow::{Result, ensure};
use serde_json::Value;
use ysearch_bench::{
    clients::{Http, corpus_path},
    corpus::{self, Row, run_selected},
    processes::{Server, python},
    setup::{self, CORPUS},
};

/// The generator draws no campaign from these first documents.
const ARTICLES: usize = 20_000;

const ROWS: [Row; 4] = [
    ("percolator", percolator::run),
    ("million", growth::campaigns),
    ("cells", growth::cells),
    ("latency", growth::latency),
];

fn main() -> Result<()> {
    run_selected(&ROWS)
}

fn articles() -> Result<Vec<String>> {
    Ok(corpus::read("corpus.jsonl")?.lines().take(ARTICLES).map(str::to_owned).collect())
}

/// They look in `body`.
fn campaigns(count: usize) -> Result<Vec<Value>> {
    let file = corpus::path(&format!("campaigns-{count}.jsonl"))?;
    if !file.exists() {
        let mut generator = python("data/make_campaigns.py");
        let output = generator
            .arg(corpus::path("corpus.jsonl")?)
            .args([&count.to_string(), "1"])
            .output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        fs::write(&file, output.stdout)?;
    }
    let campaign = |line| {
        let mut campaign: Value = serde_json::from_str(line)?;
        campaign["search_fields"] = ["body"].into();
        Ok(campaign)
    };
    fs::read_to_string(file)?.lines().map(campaign).collect()
}

fn serve(data: &Path, campaigns: &[Value]) -> Result<(Server, Http)> {
    let eager = |command: &mut _| setup::set(command, &["matching.interval=50ms"]);
    let server = setup::start("serve", data, data.join("bucket"), eager)?;
    let http = Http::new(&server.address);
    http.text("PUT", &corpus_path("/schema"), &corpus::schema(true))?;
    http.text("POST", &corpus_path("/campaigns"), &serde_json::to_string(campaigns)?)?;
    Ok((server, http))
}

fn stored(data: &Path, folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(data.join(format!("bucket/ns/{CORPUS}/match/{folder}")));
    entries.into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// The server's CPU time from a push until its table is written, the push's own included.
fn push_and_match(server: &Server, data: &Path, articles: &[String]) -> Result<Duration> {
    let (before, tables) = (server.cpu_time()?, stored(data, "tables").len());
    Http::new(&server.address).text("POST", &corpus_path("/documents"), &articles.join("\n"))?;
    while stored(data, "tables").len() == tables {
        sleep(Duration::from_millis(5));
    }
    Ok(server.cpu_time()? - before)
}

/// Every entry of the feed.
fn feed(http: &Http) -> Result<Vec<Value>> {
    let (mut entries, mut after) = (Vec::new(), String::new());
    loop {
        let mut page =
            http.json("GET", &corpus_path(&format!("/matches/feed?limit=10000{after}")), "")?;
        after = format!("&after={}", page["cursor"].as_str().unwrap_or_default());
        match page["matches"].take() {
            Value::Array(found) if !found.is_empty() => entries.extend(found),
            _ => return Ok(entries),
        }
    }
}
