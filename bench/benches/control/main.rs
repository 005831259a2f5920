//! The control plane beside etcd, as three processes each, and a cluster of idle namespaces.
//!
//! Arguments choose among `writes`, `failover`, `busy`, `log` and `idle`; without any, all run.

#![expect(clippy::disallowed_methods, reason = "a benchmark reads the real clock")]

mod etcd;
mod idle;
mod ours;
mod raft;

use anyhow::Result;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_chosen = |name: &str| chosen.is_empty() || chosen.iter().any(|word| word == name);
    if is_chosen("writes") {
        raft::writes().await?;
    }
    if is_chosen("failover") {
        raft::failover().await?;
    }
    if is_chosen("busy") {
        raft::busy().await?;
    }
    if is_chosen("log") {
        ours::log_size().await?;
    }
    if is_chosen("idle") {
        idle::run().await?;
    }
    Ok(())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
