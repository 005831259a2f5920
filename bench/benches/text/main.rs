//! Full-text search and segment builds, beside tantivy. Arguments pick rows by a part of their name.

mod build;
mod ours;
mod peer;
mod search;

use anyhow::Result;
use ysearch_bench::corpus;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    if corpus::is_selected("build") {
        build::run()?;
    }
    search::run()
}
