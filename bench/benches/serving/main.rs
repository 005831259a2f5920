//! Reads through real processes: beside OpenSearch, cold on MinIO, over several workers, among
//! many tenants, and as streams.

#![expect(clippy::disallowed_methods, reason = "a benchmark reads the real clock")]

mod cold;
mod fan_out;
mod interfaces;
mod streams;
mod tenants;
mod throughput;

use anyhow::Result;
use ysearch_bench::corpus::{Row, run_selected};

const ROWS: [Row; 7] = [
    ("throughput", throughput::run),
    ("interfaces", interfaces::run),
    ("fan-out", fan_out::run),
    ("cold", cold::run),
    ("namespaces", tenants::in_turn),
    ("flood", tenants::flood),
    ("streams", streams::run),
];

fn main() -> Result<()> {
    run_selected(&ROWS)
}
