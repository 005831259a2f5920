//! Many namespaces on one worker, and one that floods a server beside one that does not.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use serde_json::json;
use ysearch_bench::{
    clients::{Client, Http, Latencies, drive, in_threads, search_body, search_path},
    corpus,
    setup::{self, CORPUS, Readers},
};

const NAMESPACES: usize = 10_000;
const DOCUMENTS_EACH: usize = 100;
const WRITERS: usize = 16;
const LIMITS: [&str; 2] = ["cache.memory_bytes=64MiB", "follower.open_bytes=64MiB"];

const FLOODING_CLIENTS: usize = 200;
const MEASURED: Duration = Duration::from_secs(8);
const QUIET_PAUSE: Duration = Duration::from_millis(2);

pub fn in_turn() -> Result<()> {
    let data = setup::kept("tenants", |data| {
        let (server, text) = (setup::serve(data)?, corpus::read("corpus.jsonl")?);
        let lines = Vec::from_iter(text.lines());
        let write = |writer| {
            let http = Http::new(&server.address);
            for (number, lines) in lines
                .chunks(DOCUMENTS_EACH)
                .take(NAMESPACES)
                .enumerate()
                .skip(writer)
                .step_by(WRITERS)
            {
                http.text(
                    "POST",
                    &format!("/v1/namespaces/{number}/documents"),
                    &lines.join("\n"),
                )?;
            }
            Ok(())
        };
        in_threads(WRITERS, write).map(drop)
    })?;
    let readers = Readers::start(1, data.join("bucket"), |command| setup::set(command, &LIMITS))?;
    let (http, request) = (readers.http(), json!({"query": "* the protocol", "count": true}));
    println!(
        "\n| {NAMESPACES} namespaces in turn | ms a query | Worker's peak, MB | Coordinator, MB |\n|---|--:|--:|--:|"
    );
    for pass in 1..=3 {
        let (began, mut peak) = (Instant::now(), 0.0);
        for number in 0..NAMESPACES {
            ensure!(http.search(&number.to_string(), &request)?["total"] == DOCUMENTS_EACH);
            peak = readers.workers[0].resident_megabytes()?.max(peak);
        }
        let each = began.elapsed().as_secs_f64() * 1e3 / NAMESPACES as f64;
        println!(
            "| pass {pass} | {each:.2} | {peak:.0} | {:.0} |",
            readers.coordinator.resident_megabytes()?
        );
    }
    Ok(())
}

pub fn flood() -> Result<()> {
    let (server, queries) = (setup::serve(&setup::loaded()?)?, setup::queries(None)?);
    let (address, http) = (&server.address, Http::new(&server.address));
    if http.text("GET", "/v1/namespaces/quiet", "").is_err() {
        let text = corpus::read("corpus.jsonl")?;
        let documents =
            String::from_iter(text.split_inclusive('\n').take(corpus::SEGMENT_DOCUMENTS));
        http.text("POST", "/v1/namespaces/quiet/documents", &documents)?;
    }
    for (query, namespace) in queries.iter().flat_map(|query| [(query, CORPUS), (query, "quiet")]) {
        http.search(namespace, &search_body(query))?;
    }
    let quiet = || {
        let (began, mut latencies) = (Instant::now(), Vec::new());
        for query in queries.iter().cycle().step_by(7).take_while(|_| began.elapsed() < MEASURED) {
            thread::sleep(QUIET_PAUSE);
            let sent = Instant::now();
            http.text("POST", &search_path("quiet"), &search_body(query).to_string())?;
            latencies.push(sent.elapsed());
        }
        latencies.sort_unstable();
        anyhow::Ok(Latencies(latencies))
    };
    static REFUSED: AtomicU64 = AtomicU64::new(0);
    // It ignores Retry-After, and asks again at once.
    let flooder = || {
        let http = Http::new(address);
        Ok(Box::new(move |query: &str| {
            let (status, reply) =
                http.send("POST", &search_path(CORPUS), &search_body(query).to_string())?;
            let reply = std::io::read_to_string(reply)?;
            ensure!(matches!(status, 200 | 429), "{reply}");
            REFUSED.fetch_add((status == 429).into(), Ordering::Relaxed);
            Ok(())
        }) as Client)
    };

    let alone = quiet()?;
    let (beside, flood) = thread::scope(|scope| {
        let flood = scope.spawn(|| {
            drive(FLOODING_CLIENTS, &queries, MEASURED + Duration::from_secs(1), flooder)
        });
        thread::sleep(Duration::from_millis(500));
        anyhow::Ok((quiet()?, flood.join().map_err(|_| anyhow!("a client panicked"))??))
    })?;
    let refused = REFUSED.load(Ordering::Relaxed);
    println!("\n| The quiet namespace | p50, ms | p99, ms |\n|---|--:|--:|");
    for (name, latencies) in [("alone", &alone), ("beside the flood", &beside)] {
        println!(
            "| {name} | {:.2} | {:.2} |",
            latencies.milliseconds(0.5),
            latencies.milliseconds(0.99)
        );
    }
    println!(
        "\nIts p99 rose {:.1}x (target: 3x). Of the flood's requests {} were answered and {refused} got 429.",
        beside.milliseconds(0.99) / alone.milliseconds(0.99),
        flood.0.len() as u64 - refused,
    );
    Ok(())
}
