//! Full-text search and segment builds, beside tantivy and Lucene. Arguments pick rows by a part of
//! their name.

#![expect(clippy::disallowed_methods, reason = "a benchmark reads the real clock")]

mod build;
mod features;
mod layout;
mod lucene;
mod ours;
mod relevance;
mod search;
mod served;
mod tantivy_peer;
mod workload;

use std::thread;

use anyhow::Result;
use ysearch_bench::corpus;

use self::{
    layout::Layout, lucene::Lucene, ours::Engine, search::Contenders, served::Served,
    tantivy_peer::Tantivy,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    if corpus::is_selected("relevance") {
        relevance::run()?;
    }
    let (mut served, mut sizes) = (Served::start()?, Vec::new());
    let rows = Layout::ALL.into_iter().map(search::rows).collect::<Result<Vec<_>>>()?;
    for layout in Layout::ALL {
        let is_pushed = layout == Layout::Pushed;
        let [builds, has_features] =
            [corpus::is_selected("build"), features::is_selected()].map(|is| is && is_pushed);
        if !builds && !has_features && rows[layout as usize..].iter().all(Vec::is_empty) {
            break;
        }
        served.change_to(layout)?;
        let mut ours = Engine::open(&served.bucket())?;
        if is_pushed {
            sizes = ours.segment_sizes();
            println!("\nA push leaves {} segments.", sizes.len());
        }
        let (tantivy, lucene_index) = thread::scope(|scope| {
            let tantivy = scope.spawn(|| Tantivy::open(layout, &sizes));
            let lucene_index = lucene::index(layout, &sizes);
            (tantivy.join().expect("it gives its errors"), lucene_index)
        });
        let (mut tantivy, lucene_index) = (tantivy?, lucene_index?);
        if builds {
            build::run(&lucene_index)?;
        }
        if has_features {
            features::run(&served, &tantivy.0)?;
        }
        if let rows @ [_, ..] = &rows[layout as usize][..] {
            let (ours, served, tantivy) = (&mut ours, &mut served, &mut tantivy);
            let lucene = Lucene::open(&lucene_index)?;
            search::run(rows, Contenders { ours, served, tantivy, lucene })?;
        }
    }
    Ok(())
}
