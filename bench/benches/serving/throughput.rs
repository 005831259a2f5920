//! Eight clients on `serve` and on OpenSearch: queries for each second of the server's CPU, and p99.

use std::time::Duration;

use anyhow::{Result, ensure};
use ysearch_bench::{
    clients::{CLIENTS, Client, Http, drive, over_grpc, over_http, search_body, search_path},
    opensearch,
    processes::Server,
    setup::{self, CORPUS},
    table::Table,
};

/// A JVM takes minutes to reach its speed.
const THEIR_WARM_UP: Duration = Duration::from_secs(150);
const OUR_WARM_UP: Duration = Duration::from_secs(5);
const MEASURED: Duration = Duration::from_secs(8);

pub fn run() -> Result<()> {
    let (theirs, ours, all) =
        (opensearch::start()?, setup::serve(&setup::loaded()?)?, setup::queries(None)?);
    compare_totals(&ours, &theirs, &all)?;
    let their_client =
        || over_http(&theirs.address, opensearch::SEARCH_PATH, opensearch::search_body);
    let http_client = || over_http(&ours.address, &search_path(CORPUS), search_body);
    let warming = drive(CLIENTS, &all, THEIR_WARM_UP, their_client)?.0.len();
    drive(CLIENTS, &all, OUR_WARM_UP, http_client)?;
    println!("OpenSearch was warmed with {warming} queries.");

    let table = Table::start("Top-10 with stored fields, 8 clients", "OpenSearch");
    for (name, queries) in [("all classes", all), ("single terms", setup::queries(Some("term"))?)] {
        let (their_rate, their_p99) = measure(&theirs, &queries, their_client)?;
        let by_http = measure(&ours, &queries, http_client)?;
        let by_grpc = measure(&ours, &queries, || over_grpc(&ours.address))?;
        for (protocol, (rate, p99)) in [("HTTP", by_http), ("gRPC", by_grpc)] {
            table.rate(
                &format!("{name}, {protocol}: queries a CPU-second"),
                rate,
                their_rate,
                Some(3.0),
            );
            table.cost(&format!("{name}, {protocol}: p99 in ms"), p99, their_p99, Some(1.0));
        }
    }
    Ok(())
}

fn measure(
    server: &Server,
    queries: &[String],
    connect: impl Fn() -> Result<Client> + Sync,
) -> Result<(f64, f64)> {
    let before = server.cpu_time()?;
    let latencies = drive(CLIENTS, queries, MEASURED, connect)?;
    let cpu = server.cpu_time()? - before;
    Ok((latencies.0.len() as f64 / cpu.as_secs_f64(), latencies.milliseconds(0.99)))
}

/// Its analyzer lacks our NFKC and our splitting of scripts without spaces, so a few totals differ.
fn compare_totals(ours: &Server, theirs: &Server, queries: &[String]) -> Result<()> {
    let (ours, theirs, mut equal) = (Http::new(&ours.address), Http::new(&theirs.address), 0);
    for query in queries {
        let (mut our, mut their) = (search_body(query), opensearch::search_body(query));
        (our["count"], their["track_total_hits"]) = (true.into(), true.into());
        let our = ours.search(CORPUS, &our)?["total"].as_u64().unwrap_or(0);
        let their = theirs.json("POST", opensearch::SEARCH_PATH, &their.to_string())?;
        let their = their["hits"]["total"]["value"].as_u64().unwrap_or(u64::MAX);
        ensure!(
            our.abs_diff(their) <= 2 + our / 100,
            "{query}: we find {our}, and OpenSearch {their}"
        );
        equal += usize::from(our == their);
    }
    println!(
        "\n{equal} of {} totals equal OpenSearch's, and the rest are within 1%.",
        queries.len()
    );
    Ok(())
}
