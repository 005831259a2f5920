//! Merging everything into one segment: beside tantivy, and at ten times the corpus.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tantivy::{Index, IndexWriter, indexer::NoMergePolicy};
use tempfile::TempDir;
use ysearch_bench::{
    clients::Http,
    corpus::{self, SEGMENT_DOCUMENTS},
    setup,
    table::Table,
    tantivy_corpus,
    timing::cpu_time,
};

use crate::{describe, path};

const BATCH_DOCUMENTS: usize = 10_000;

struct Merged {
    time: Duration,
    cpu: Duration,
    peak_megabytes: f64,
}

pub fn beside_tantivy() -> Result<()> {
    let (ours, folder) = (merge_copies(1)?, TempDir::new_in(corpus::path("")?)?);
    let index = Index::create_in_dir(folder.path(), tantivy_corpus::schema().0)?;
    let documents = corpus::read("corpus.jsonl")?.lines().count();
    let sizes = vec![SEGMENT_DOCUMENTS as u32; documents.div_ceil(SEGMENT_DOCUMENTS)];
    tantivy_corpus::fill(&index, &sizes)?;
    let mut writer: IndexWriter = index.writer_with_num_threads(1, 1 << 30)?;
    writer.set_merge_policy(Box::new(NoMergePolicy));
    let (segments, started) = (index.searchable_segment_ids()?, Instant::now());
    let (merged, cpu) = cpu_time(|| writer.merge(&segments).wait());
    let time = started.elapsed();
    ensure!(merged?.is_some_and(|merged| merged.num_docs() as usize == documents));

    let table = Table::start(&format!("Merging {} segments", segments.len()), "tantivy");
    table.cost("seconds", ours.time.as_secs_f64(), time.as_secs_f64(), Some(1.0));
    table.cost("CPU-seconds", ours.cpu.as_secs_f64(), cpu.as_secs_f64(), None);
    println!("\nserve peaked at {:.0} MB resident.", ours.peak_megabytes);
    Ok(())
}

pub fn ten_times() -> Result<()> {
    let Merged { time, cpu, peak_megabytes } = merge_copies(10)?;
    println!("\nTen copies merged in {time:.1?}, with {cpu:.1?} of CPU.");
    println!("serve peaked at {peak_megabytes:.0} MB resident (target: 500 MB of heap).");
    Ok(())
}

/// The server that merges is a new one, so its peak is the merge's.
fn merge_copies(copies: usize) -> Result<Merged> {
    let (data, text) = (TempDir::new_in(corpus::path("")?)?, corpus::read("corpus.jsonl")?);
    let bucket = data.path().join("bucket");
    let start = || {
        let cap = ["compaction.max_segment_bytes=10GiB"];
        setup::start("serve", data.path(), &bucket, |command| setup::set(command, &cap))
    };
    let (loader, lines) = (start()?, Vec::from_iter(text.lines()));
    let http = Http::new(&loader.address);
    http.text("PUT", &path("/schema"), &corpus::schema(true))?;
    for (copy, lines) in
        (0..copies).flat_map(|it| lines.chunks(BATCH_DOCUMENTS).map(move |lines| (it, lines)))
    {
        let keyed = lines.join("\n").replace(r#"{"id":""#, &format!(r#"{{"id":"{copy}"#));
        http.text("POST", &path("/documents?flush=false"), &keyed)?;
    }
    http.text("POST", &path("/flush"), "")?;
    println!(
        "\nLoading {copies} times the corpus peaked at {:.0} MB resident.",
        loader.peak_megabytes()?
    );
    drop(loader);

    let server = start()?;
    let (http, started) = (Http::new(&server.address), Instant::now());
    http.text("POST", &path("/compact"), r#"{"full": true}"#)?;
    let (time, cpu, peak_megabytes) =
        (started.elapsed(), server.cpu_time()?, server.peak_megabytes()?);
    ensure!(describe(&http, "segments")? == 1);
    ensure!(describe(&http, "documents")? == (copies * lines.len()) as u64);
    Ok(Merged { time, cpu, peak_megabytes })
}
