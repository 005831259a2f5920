//! How matching grows with campaigns and with pushes, and how soon a match reaches the feed.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::json;
use tempfile::TempDir;
use ysearch_bench::clients::{Http, Latencies, corpus_path};

use crate::{ARTICLES, articles, feed, push_and_match, serve, stored};

const PUSHES: usize = 1024;
const TIMED_PUSHES: usize = 200;

pub fn campaigns() -> Result<()> {
    println!(
        "\n| Campaigns | Push and load, CPU s | Matches of {ARTICLES} articles | Matcher, CPU s | Percolating one, µs | Peak MB |"
    );
    println!("|--:|--:|--:|--:|--:|--:|");
    for count in [100_000, 1_000_000] {
        let (data, articles) = (TempDir::new()?, articles()?);
        let (server, http) = serve(data.path(), &crate::campaigns(count)?)?;
        http.text("POST", &corpus_path("/percolate"), &articles[0])?;
        let loading = server.cpu_time()?.as_secs_f64();
        let matching = push_and_match(&server, data.path(), &articles)?.as_secs_f64();
        let before = server.cpu_time()?;
        articles[..1000]
            .iter()
            .try_for_each(|it| http.text("POST", &corpus_path("/percolate"), it).map(drop))?;
        let (each, peak) = ((server.cpu_time()? - before).as_millis(), server.peak_megabytes()?);
        println!(
            "| {count} | {loading:.1} | {} | {matching:.1} | {each} | {peak:.0} |",
            feed(&http)?.len()
        );
    }
    Ok(())
}

/// Each push waits for its cells, so that the matcher skips nothing.
pub fn cells() -> Result<()> {
    let (data, campaigns, articles) = (TempDir::new()?, crate::campaigns(100_000)?, articles()?);
    let (server, http) = serve(data.path(), &[])?;
    println!("\n| Pushes of a campaign and an article | Cells for each article |\n|--:|--:|");
    for (pushes, (campaign, article)) in (1..=PUSHES).zip(campaigns.iter().zip(articles.chunks(1)))
    {
        http.text("POST", &corpus_path("/campaigns"), &campaign.to_string())?;
        push_and_match(&server, data.path(), article)?;
        if [16, 64, 256, PUSHES].contains(&pushes) {
            println!(
                "| {pushes} | {:.1} |",
                stored(data.path(), "cells").len() as f64 / pushes as f64
            );
        }
    }
    Ok(())
}

pub fn latency() -> Result<()> {
    let (data, mut campaigns) = (TempDir::new()?, crate::campaigns(100_000)?);
    campaigns.push(json!({"id": "everything", "query": "*"}));
    let ((server, http), mut times) = (serve(data.path(), &campaigns)?, Vec::new());
    let (reader, mut page) =
        (Http::new(&server.address), http.json("GET", &corpus_path("/matches/feed"), "")?);
    for article in &articles()?[..TIMED_PUSHES] {
        let next = corpus_path(&format!(
            "/matches/feed?limit=10000&wait=30s&after={}",
            page["cursor"].as_str().unwrap_or_default()
        ));
        let (read, published) = thread::scope(|scope| {
            let read = scope.spawn(|| (reader.json("GET", &next, ""), Instant::now()));
            thread::sleep(Duration::from_millis(20));
            let published =
                http.text("POST", &corpus_path("/documents"), article).map(|_| Instant::now());
            (read.join().expect("a request does not panic"), published)
        });
        page = read.0?;
        ensure!(page["matches"][0].is_object(), "{page}");
        times.push(read.1.saturating_duration_since(published?));
    }
    times.sort();
    let [median, p99] = [0.5, 0.99].map(|quantile| Latencies(times.clone()).milliseconds(quantile));
    println!(
        "\nFrom `published` to a waiting reader of the feed: median {median:.1} ms, p99 {p99:.1} ms"
    );
    Ok(())
}
