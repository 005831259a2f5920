//! Full-text search and segment builds, beside tantivy. Arguments pick rows by a part of their name.

mod build;
mod features;
mod ours;
mod peer;
mod relevance;
mod search;
mod served;

use anyhow::Result;
use ysearch_bench::corpus;

use self::{ours::Engine, peer::Peer, served::Served};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    if corpus::is_selected("build") {
        build::run()?;
    }
    if corpus::is_selected("relevance") {
        relevance::run()?;
    }
    if !search::is_selected() && !features::is_selected() {
        return Ok(());
    }
    let served = Served::start("corpus-data")?;
    let time = served.push(&corpus::path("corpus.jsonl")?)?.as_secs_f64();
    let (cpu, peak) = (served.server.cpu_time()?.as_secs_f64(), served.server.peak_megabytes()?);
    let ours = Engine::open(&served.bucket)?;
    let sizes = ours.segment_sizes();
    let documents: u32 = sizes.iter().sum();
    println!(
        "\npush: {documents} documents in {time:.1} s; serve took {cpu:.1} s of CPU and {peak:.0} MB."
    );
    let peer = Peer::open(&sizes)?;
    if search::is_selected() {
        search::run(&served, &ours, &peer)?;
    }
    if features::is_selected() {
        features::run(&served, &peer.0)?;
    }
    Ok(())
}
