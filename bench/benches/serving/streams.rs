//! The whole corpus as a stream and as a cursor walk, while it is written to and workers die.

use std::{
    collections::HashSet,
    io::BufRead,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;
use ysearch_bench::{
    clients::{Http, search_path},
    setup::{self, CORPUS, Readers},
};

/// Every document, with scores that differ.
const QUERY: &str = "* the protocol";
const PAGE_HITS: usize = 10_000;
const WRITE_EVERY_HITS: usize = 50_000;
const KILL_AT_HIT: usize = 400_000;
const STALL: Duration = Duration::from_secs(4);

#[derive(Deserialize, PartialEq)]
struct Hit {
    key: String,
    version: String,
    score: f32,
}

#[derive(Deserialize)]
struct Page {
    hits: Vec<Hit>,
    cursor: Option<String>,
}

/// Gives each hit to `each`, and checks the closing line.
fn stream(http: &Http, mut each: impl FnMut(usize, Hit) -> Result<()>) -> Result<usize> {
    let request = json!({"query": QUERY, "fields": []}).to_string();
    let (_, lines) = http.send("POST", &(search_path(CORPUS) + "/stream"), &request)?;
    for (number, line) in lines.lines().enumerate() {
        let line = line?;
        let Ok(hit) = serde_json::from_str(&line) else {
            ensure!(line.starts_with(&format!("{{\"count\":{number},")), "{line}");
            return Ok(number);
        };
        each(number, hit)?;
    }
    anyhow::bail!("the stream has no closing line")
}

fn walk(http: &Http, mut each: impl FnMut(usize, Hit) -> Result<()>) -> Result<usize> {
    let (mut request, mut number) = (json!({"query": QUERY, "fields": [], "limit": PAGE_HITS}), 0);
    loop {
        let page: Page = serde_json::from_str(&http.text(
            "POST",
            &search_path(CORPUS),
            &request.to_string(),
        )?)?;
        for hit in page.hits {
            each(number, hit)?;
            number += 1;
        }
        let Some(cursor) = page.cursor else { return Ok(number) };
        request["cursor"] = cursor.into();
    }
}

pub fn run() -> Result<()> {
    // Objects never change, so links make a copy that can be written to. `serve` recovers from it.
    let data = setup::scratch()?;
    ensure!(
        Command::new("cp")
            .arg("-al")
            .arg(setup::loaded()?.join("bucket"))
            .arg(data.path())
            .status()?
            .success()
    );
    let server = setup::serve(data.path())?;
    let (writer, path) = (Http::new(&server.address), format!("/v1/namespaces/{CORPUS}"));

    println!(
        "\n| While writes go on and a worker of three is killed | Hits | Generations since | Seconds |\n|---|--:|--:|--:|"
    );
    for name in ["stream", "cursor walk"] {
        let (described, mut expected) = (writer.json("GET", &path, "")?, Vec::new());
        stream(&writer, |_, hit| {
            expected.push(hit);
            Ok(())
        })?;
        let distinct = HashSet::<_>::from_iter(expected.iter().map(|hit| &hit.key)).len();
        ensure!(described["documents"] == distinct && distinct == expected.len());

        let mut readers = Readers::start(3, data.path().join("bucket"), |_| ())?;
        let (http, began) = (readers.http(), Instant::now());
        let each = |number: usize, hit: Hit| {
            ensure!(
                expected.get(number) == Some(&hit),
                "hit {number} is not that of the generation"
            );
            if let Some(ahead) = expected
                .get(number + 9000..number + 9003)
                .filter(|_| number.is_multiple_of(WRITE_EVERY_HITS))
            {
                let lines = json!([{"id": ahead[0].key, "body": "protocol"}, {"id": ahead[1].key, "_deleted": true}]);
                writer.text("POST", &format!("{path}/documents"), &lines.to_string())?;
            }
            if number == KILL_AT_HIT {
                readers.workers[0].kill();
            }
            Ok(())
        };
        let hits = if name == "stream" { stream(&http, each) } else { walk(&http, each) }?;
        ensure!(hits == expected.len(), "{hits} hits of {}", expected.len());
        let generation = |described: serde_json::Value| {
            described["generation"].as_u64().context("no generation")
        };
        let since = generation(writer.json("GET", &path, "")?)? - generation(described)?;
        println!("| {name} | {hits} | {since} | {:.1} |", began.elapsed().as_secs_f64());
    }
    slow_reader(&Readers::start(1, data.path().join("bucket"), |command| {
        setup::set(command, &["cache.memory_bytes=32MiB"])
    })?)
}

fn slow_reader(readers: &Readers) -> Result<()> {
    println!(
        "\n| A stream with stored fields | Coordinator, MB | Worker, MB | CPU of both, ms |\n|---|--:|--:|--:|"
    );
    let cpu = || readers.all().map(|server| server.cpu_time()).sum::<Result<Duration>>();
    let observe = |moment: &str| {
        sleep(STALL / 2);
        let before = cpu()?;
        sleep(STALL / 2);
        let [coordinator, worker] =
            [&readers.coordinator, &readers.workers[0]].map(|server| server.resident_megabytes());
        println!(
            "| {moment} | {:.0} | {:.0} | {} |",
            coordinator?,
            worker?,
            (cpu()? - before).as_millis()
        );
        anyhow::Ok(())
    };
    let request = json!({"query": QUERY}).to_string();
    let mut lines =
        readers.http().send("POST", &(search_path(CORPUS) + "/stream"), &request)?.1.lines();
    for read in 1..=3 {
        lines.nth(100_000 - 1).context("the stream ended")??;
        observe(&format!("the reader stalls after {read}00,000 hits"))?;
    }
    lines.nth(20_000).context("the stream ended")??;
    drop(lines);
    observe("the reader has gone")
}
