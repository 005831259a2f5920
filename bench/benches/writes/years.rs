//! What very many writes leave behind.

use std::{thread, time::Duration};

use anyhow::{Result, ensure};
use tempfile::TempDir;
use ysearch_bench::{
    clients::{Http, corpus_path},
    corpus,
    setup::{self, usage},
};

use crate::{describe, write};

const WRITES: usize = 100_000;
const TIMED_WRITES: usize = 1000;
const REWRITES: usize = 10;
/// Every horizon is short, so that a few seconds stand for days.
const EAGER: [&str; 9] = [
    "compaction.enabled=true",
    "compaction.interval=250ms",
    "compaction.min_age=0s",
    "catalog.retention=1s",
    "gc.sweep_enabled=true",
    "gc.quarantine_age=500ms",
    "gc.max_stream_lifetime=0s",
    "gc.grace=0s",
    "gc.min_upload_age=1s",
];
const SETTLING: Duration = Duration::from_secs(5);

pub fn trickle() -> Result<()> {
    let folder = TempDir::new()?;
    let server = setup::serve(folder.path())?;
    let (http, mut times, mut most) = (Http::new(&server.address), Vec::new(), 0);
    println!(
        "\n| Writes | Segments | Most so far | Mean of the last {TIMED_WRITES}, ms | Server CPU per write, ms |\n|--:|--:|--:|--:|--:|"
    );
    let mean = |times: &[Duration]| {
        times.iter().sum::<Duration>().as_secs_f64() * 1e3 / times.len() as f64
    };
    for lines in
        Vec::from_iter(corpus::read("corpus.jsonl")?.lines().take(WRITES)).chunks(TIMED_WRITES)
    {
        let before = server.cpu_time()?;
        for line in lines {
            times.push(write(&http, line)?);
        }
        let cpu = (server.cpu_time()? - before).as_secs_f64() * 1e3 / TIMED_WRITES as f64;
        let segments = describe(&http, "segments")?;
        most = most.max(segments);
        if [1000, 3000, 10_000, 30_000, WRITES].contains(&times.len()) {
            let last = mean(&times[times.len() - TIMED_WRITES..]);
            println!("| {} | {segments} | {most} | {last:.2} | {cpu:.2} |", times.len());
        }
    }
    ensure!(describe(&http, "documents")? == WRITES as u64, "a write was lost");
    let slowdown = mean(&times[WRITES - TIMED_WRITES..]) / mean(&times[..TIMED_WRITES]);
    let (objects, bytes) = usage(&folder.path().join("bucket"));
    let (objects, kibibytes) =
        (objects as f64 / WRITES as f64, bytes as f64 / 1024.0 / WRITES as f64);
    println!(
        "\nLast over first (1.5x): {slowdown:.2}x. Each write (3, 10): {objects:.2} objects, {kibibytes:.2} KiB"
    );
    Ok(())
}

pub fn rewrites() -> Result<()> {
    let folder = TempDir::new()?;
    let bucket = folder.path().join("bucket");
    let server =
        setup::start("serve", folder.path(), &bucket, |command| setup::set(command, &EAGER))?;
    let (http, corpus) = (Http::new(&server.address), corpus::read("corpus.jsonl")?);
    let lines = Vec::from_iter(corpus.lines().take(corpus::SEGMENT_DOCUMENTS));
    http.text("PUT", &corpus_path("/schema"), &corpus::schema(true))?;
    write(&http, &lines.join("\n"))?;
    let fresh = usage(&bucket).1 as f64;
    println!(
        "\n| Rewrites of {:.1} MB | Bucket over a fresh load (2x) | Control, MB |\n|--:|--:|--:|",
        fresh / 1e6
    );
    for rewrite in 1..=REWRITES {
        // Each time in other slices, so that segments die bit by bit.
        let slices = 10 + rewrite;
        for slice in 0..slices {
            write(
                &http,
                &Vec::from_iter(lines.iter().copied().skip(slice).step_by(slices)).join("\n"),
            )?;
        }
        thread::sleep(SETTLING);
        let (ratio, control) =
            (usage(&bucket).1 as f64 / fresh, usage(&folder.path().join("control")).1);
        println!("| {rewrite} | {ratio:.2}x | {:.1} |", control as f64 / 1e6);
    }
    ensure!(describe(&http, "documents")? == lines.len() as u64, "a document was lost");
    Ok(())
}
