//! Writes through real processes: what one costs on S3, how soon it is searchable, what a dead
//! publisher or a merge does to it, and what years of them leave behind.

#![expect(clippy::disallowed_methods, reason = "a benchmark reads the real clock")]

mod latency;
mod merge;
mod s3;
mod years;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ysearch_bench::{
    clients::{Http, Latencies},
    corpus::is_selected,
    setup,
};

type Row = (&'static str, fn() -> Result<()>);

const ROWS: [Row; 9] = [
    ("round-trips", s3::round_trips),
    ("bytes", s3::bytes_per_update),
    ("takeover", latency::takeover),
    ("searchable", latency::searchable),
    ("merging", latency::during_a_merge),
    ("compact", merge::beside_tantivy),
    ("ten-times", merge::ten_times),
    ("trickle", years::trickle),
    ("rewrites", years::rewrites),
];

fn main() -> Result<()> {
    ROWS.iter().filter(|(name, _)| is_selected(name)).try_for_each(|(_, run)| run())
}

fn path(rest: &str) -> String {
    format!("/v1/namespaces/{}{rest}", setup::CORPUS)
}

/// How long it takes until the documents are published.
fn write(http: &Http, documents: &str) -> Result<Duration> {
    let started = Instant::now();
    let reply = http.json("POST", &path("/documents"), documents)?;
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
    Ok(http.json("GET", &path(""), "")?[name].as_u64().unwrap_or_default())
}
