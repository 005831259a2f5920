//! Writes through real processes: what one costs on S3, how soon it is searchable, what a dead
//! publisher or a merge does to it, and what years of them leave behind.

#![expect(clippy::disallowed_methods, reason = "a benchmark reads the real clock")]

mod growth;
mod hour;
mod latency;
mod load;
mod s3;
mod years;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ysearch_bench::{
    clients::{Http, Latencies, corpus_path},
    corpus::{Row, run_selected},
};

const ROWS: [Row; 10] = [
    ("load", load::run),
    ("round-trips", s3::round_trips),
    ("bytes", s3::bytes_per_update),
    ("takeover", latency::takeover),
    ("searchable", latency::searchable),
    ("merging", latency::during_a_merge),
    ("compact", growth::merge_beside_tantivy),
    ("ten-times", growth::ten_times),
    ("trickle", years::trickle),
    ("rewrites", years::rewrites),
];

fn main() -> Result<()> {
    // It takes as long as all the other benchmarks together, so it runs only when it is named.
    if std::env::args().any(|argument| argument == "hour") {
        hour::run()?;
    }
    run_selected(&ROWS)
}

/// How long it takes until the documents are published.
fn write(http: &Http, documents: &str) -> Result<Duration> {
    let started = Instant::now();
    let reply = http.json("POST", &corpus_path("/documents"), documents)?;
    ensure!(reply["state"] == "published" && reply["superseded"] == 0, "{reply}");
    Ok(started.elapsed())
}

fn sorted(times: &[Duration]) -> Latencies {
    let mut times = times.to_vec();
    times.sort();
    Latencies(times)
}

/// One figure of `namespace describe`.
fn describe(http: &Http, name: &str) -> Result<u64> {
    Ok(http.json("GET", &corpus_path(""), "")?[name].as_u64().unwrap_or_default())
}
