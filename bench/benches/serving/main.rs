//! Reads through real processes: beside OpenSearch, cold on MinIO, over several workers, among
//! many tenants, and as streams.

#![expect(clippy::disallowed_methods, reason = "a benchmark reads the real clock")]

mod cold;
mod fan_out;
mod streams;
mod tenants;
mod throughput;

use anyhow::Result;
use ysearch_bench::corpus::is_selected;

type Row = (&'static str, fn() -> Result<()>);

const ROWS: [Row; 6] = [
    ("throughput", throughput::run),
    ("fan-out", fan_out::run),
    ("cold", cold::run),
    ("namespaces", tenants::in_turn),
    ("flood", tenants::flood),
    ("streams", streams::run),
];

fn main() -> Result<()> {
    ROWS.iter().filter(|(name, _)| is_selected(name)).try_for_each(|(_, run)| run())
}
