//! An hour of searches, streams, updates, deletes and campaigns on data that keeps its size.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::json;
use ysearch_bench::{
    clients::{Http, corpus_path, search_body},
    corpus::{self, Article},
    setup::{self, CORPUS, usage},
};

use crate::{describe, write};

const DOCUMENTS: usize = 20_000;
const BATCH_DOCUMENTS: usize = 25;
const CAMPAIGNS: usize = 100;
const TICK: Duration = Duration::from_millis(200);
const TICKS_PER_MINUTE: usize = 300;
/// `serve` merges only while nothing is written, so each minute ends with reads alone.
const WRITING_TICKS: usize = 250;
/// A minute stands for days. The cache is small, so that it is full from early on.
const SETTINGS: [&str; 10] = [
    "cache.memory_bytes=32MiB",
    "compaction.enabled=true",
    "compaction.interval=2s",
    "catalog.retention=20s",
    "follower.generation_overlap=10s",
    "gc.sweep_enabled=true",
    "gc.quarantine_age=10s",
    "gc.max_stream_lifetime=20s",
    "gc.grace=5s",
    "gc.min_upload_age=20s",
];

pub fn run() -> Result<()> {
    let (folder, text) = (setup::scratch()?, corpus::read("corpus.jsonl")?);
    let (data, lines) = (folder.path(), Vec::from_iter(text.lines().take(DOCUMENTS)));
    let server = setup::start("serve", data, data.join("bucket"), |it| setup::set(it, &SETTINGS))?;
    let (http, queries) = (Http::new(&server.address), setup::queries(None)?);
    http.text("PUT", &corpus_path("/schema"), &corpus::schema(true))?;
    write(&http, &lines.join("\n"))?;
    println!(
        "\n| Minute | MB resident | Open files | Segments | Objects | Bucket, MB | Other disk, MB |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|");
    let (began, mut batches) = (Instant::now(), lines.chunks(BATCH_DOCUMENTS).cycle());
    let mut queries = queries.iter().cycle();
    for tick in 1..=60 * TICKS_PER_MINUTE {
        for query in queries.by_ref().take(10) {
            http.search(CORPUS, &search_body(query))?;
        }
        if tick % TICKS_PER_MINUTE < WRITING_TICKS
            && let Some((batch, query)) = batches.next().zip(queries.next())
        {
            if tick % 10 == 0 {
                let keys = json!({"keys": [serde_json::from_str::<Article>(batch[0])?.id]});
                http.text("POST", &corpus_path("/delete"), &keys.to_string())?;
                let campaign = json!({"id": format!("c{}", tick / 10 % CAMPAIGNS), "query": query});
                http.text("POST", &corpus_path("/campaigns"), &campaign.to_string())?;
            }
            write(&http, &batch.join("\n"))?;
        }
        if tick % 100 == 0 {
            let stream = http.text("POST", &corpus_path("/search/stream"), r#"{"fields": []}"#)?;
            ensure!(stream.lines().count() == DOCUMENTS + 1, "a stream is not whole");
        }
        if tick % (5 * TICKS_PER_MINUTE) == 0 {
            let ((objects, bucket), (_, all)) = (usage(&data.join("bucket")), usage(data));
            println!(
                "| {} | {:.0} | {} | {} | {objects} | {} | {} |",
                tick / TICKS_PER_MINUTE,
                server.resident_megabytes()?,
                server.open_files()?,
                describe(&http, "segments")?,
                bucket / 1_000_000,
                all.saturating_sub(bucket) / 1_000_000,
            );
        }
        sleep((TICK * tick as u32).saturating_sub(began.elapsed()));
    }
    Ok(())
}
