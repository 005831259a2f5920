//! How long a write takes: alone, after its publisher was killed, and beside a merge.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use ysearch_bench::{
    clients::{Http, corpus_path},
    corpus, opensearch,
    setup::{self, Cluster},
    table::Table,
};
use ysearch_service::control::{Control, ControlClient};

use crate::{describe, sorted, write};

const KILLS: usize = 10;
/// The JVM gets this many writes before any is timed, and so do we.
const WARM_UP_WRITES: usize = 2000;
const TIMED_WRITES: usize = 1000;

pub fn takeover() -> Result<()> {
    let folder = TempDir::new()?;
    let mut cluster = Cluster::start(folder.path(), None)?;
    let control = Vec::from_iter(cluster.members.iter().map(|member| member.address.clone()));
    let Cluster { coordinator, builders, .. } = &mut cluster;
    let (http, runtime) = (Http::new(&coordinator.address), tokio::runtime::Runtime::new()?);
    let (client, mut times) =
        (runtime.block_on(async { ControlClient::connect(control) })?, Vec::new());
    for kill in 0..KILLS {
        write(&http, &json!({"id": format!("before {kill}")}).to_string())?;
        // Kills fall at different moments between two renewals of the lease.
        thread::sleep(Duration::from_millis(53 * kill as u64));
        let holder = runtime.block_on(client.status(&setup::CORPUS.parse()?))?.holder;
        let holder = holder.context("nobody holds the lease")?.address;
        let holder =
            builders.iter_mut().find(|builder| builder.address == holder).context(holder)?;
        let killed = Instant::now();
        holder.kill();
        write(&http, &json!({"id": format!("after {kill}")}).to_string())?;
        times.push(killed.elapsed());
        holder.restart()?;
    }
    let found = http.search(setup::CORPUS, &json!({"count": true, "consistency": "strong"}))?;
    ensure!(found["total"] == 2 * KILLS, "a write was lost: {found}");
    let (median, slowest) = (sorted(&times).milliseconds(0.5), sorted(&times).milliseconds(1.0));
    println!(
        "\nPublisher killed, to the next write (under 3,000 ms): median {median:.0} ms, slowest {slowest:.0} ms"
    );
    Ok(())
}

/// Times each write until its answer, and then checks that a search finds it.
fn time_writes(
    put: impl Fn(&str) -> Result<()>,
    count: impl Fn(&str) -> Result<Value>,
) -> Result<[Vec<Duration>; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for (number, line) in
        corpus::read("corpus.jsonl")?.lines().take(WARM_UP_WRITES + TIMED_WRITES).enumerate()
    {
        let (mut document, word): (Value, _) = (serde_json::from_str(line)?, format!("w{number}"));
        document["title"] = word.as_str().into();
        let started = Instant::now();
        put(&document.to_string())?;
        times[0].push(started.elapsed());
        ensure!(count(&word)? == 1, "write {number} was answered, and is not searchable");
        times[1].push(started.elapsed());
    }
    Ok(times.map(|mut times| times.split_off(WARM_UP_WRITES)))
}

pub fn searchable() -> Result<()> {
    let folder = TempDir::new()?;
    let ours = {
        let data = TempDir::new()?;
        let server = setup::serve(data.path())?;
        let http = Http::new(&server.address);
        http.text("PUT", &corpus_path("/schema"), &corpus::schema(true))?;
        let count = |word: &str| {
            let request = json!({"query": format!("title:{word}"), "count": true});
            Ok(http.search(setup::CORPUS, &request)?["total"].take())
        };
        time_writes(|document| write(&http, document).map(drop), count)?
    };
    let theirs = {
        let server = opensearch::launch(folder.path())?;
        let http = Http::new(&server.address);
        opensearch::create_index(&http, opensearch::OUR_TOKENS)?;
        let put = |document: &str| {
            let bulk = format!("{{\"index\":{{}}}}\n{document}\n");
            let reply =
                http.json("POST", "/corpus/_bulk?refresh=true&filter_path=errors", &bulk)?;
            ensure!(reply["errors"] == false, "OpenSearch refused a document");
            Ok(())
        };
        let count = |word: &str| {
            let request = json!({"query": {"match": {"title": word}}}).to_string();
            Ok(http.json("POST", opensearch::SEARCH_PATH, &request)?["hits"]["total"]["value"]
                .take())
        };
        time_writes(put, count)?
    };
    let table = Table::start("One write, in ms", "OpenSearch");
    for (name, at, quantile, target) in [
        ("To searchable, median", 0, 0.5, Some(1.0)),
        ("To searchable, p99", 0, 0.99, None),
        ("With the search that finds it, median", 1, 0.5, None),
    ] {
        let [ours, theirs] =
            [&ours, &theirs].map(|times| sorted(&times[at]).milliseconds(quantile));
        table.cost(name, ours, theirs, target);
    }
    Ok(())
}

pub fn during_a_merge() -> Result<()> {
    let folder = TempDir::new()?;
    let server = setup::serve(folder.path())?;
    setup::push(&server, setup::CORPUS, &corpus::path("corpus.jsonl")?)?;
    let (http, corpus) = (Http::new(&server.address), corpus::read("corpus.jsonl")?);
    // Updates, from all over the corpus, so that the merge has deaths to carry over.
    let mut updates = corpus.lines().step_by(97).cycle().map(|line| write(&http, line));
    let alone = updates.by_ref().take(TIMED_WRITES).collect::<Result<Vec<_>>>()?;

    let started = Instant::now();
    let (beside, merged) = thread::scope(|scope| {
        let merge = scope.spawn(|| {
            Http::new(&server.address).json("POST", &corpus_path("/compact"), r#"{"full": true}"#)
        });
        let beside = updates.take_while(|_| !merge.is_finished()).collect::<Result<Vec<_>>>();
        (beside, merge.join().expect("a request does not panic"))
    });
    let (beside, merged, took) = (beside?, merged?, started.elapsed());
    ensure!(describe(&http, "documents")? == corpus.lines().count() as u64, "{merged}");
    println!(
        "\n| One write | Writes | Median, ms | p99, ms | Slowest, ms |\n|---|--:|--:|--:|--:|"
    );
    for (name, times) in
        [("Alone".to_owned(), &alone), (format!("Beside a merge of {took:.1?}"), &beside)]
    {
        let [median, p99, slowest] =
            [0.5, 0.99, 1.0].map(|quantile| sorted(times).milliseconds(quantile));
        println!("| {name} | {} | {median:.1} | {p99:.1} | {slowest:.1} |", times.len());
    }
    let ratio = sorted(&beside).milliseconds(0.99) / sorted(&alone).milliseconds(0.99);
    println!("\nRatio of the p99s (within 3x): {ratio:.2}x");
    Ok(())
}
