//! How each worker's work falls as the corpus is spread over more of them.

use std::time::Duration;

use anyhow::{Result, ensure};

use ysearch_bench::{
    clients::{CLIENTS, drive, over_http, search_body, search_path},
    setup::{self, CORPUS, Readers},
};

const MEASURED: Duration = Duration::from_secs(5);

pub fn run() -> Result<()> {
    let (bucket, all) = (setup::loaded()?.join("bucket"), setup::queries(None)?);
    println!(
        "\n| Workers | Queries | Mean worker, µs | Busiest worker, µs | Coordinator, µs | Largest worker, MB |"
    );
    println!("|--:|---|--:|--:|--:|--:|");
    let mut first_answers = None;
    for workers in [1, 2, 4] {
        let readers = Readers::start(workers, &bucket, |_| ())?;
        let http = readers.http();
        let answers =
            all.iter().map(|query| Ok(http.search(CORPUS, &search_body(query))?["hits"].take()));
        let answers: Vec<_> = answers.collect::<Result<_>>()?;
        ensure!(
            answers == *first_answers.get_or_insert_with(|| answers.clone()),
            "{workers} workers differ"
        );

        for class in [None, Some("long_union")] {
            let cpu = || readers.all().map(|server| server.cpu_time()).collect::<Result<Vec<_>>>();
            let client =
                || over_http(&readers.coordinator.address, &search_path(CORPUS), search_body);
            let before = cpu()?;
            let sent = drive(CLIENTS, &setup::queries(class)?, MEASURED, client)?.0.len() as f64;
            let each =
                |(after, before): (Duration, Duration)| (after - before).as_micros() as f64 / sent;
            let used: Vec<_> = cpu()?.into_iter().zip(before).map(each).collect();
            let (coordinator, mean) = (used[0], used[1..].iter().sum::<f64>() / workers as f64);
            let busiest = used[1..].iter().copied().fold(0.0, f64::max);
            let memory = readers.workers.iter().map(|worker| worker.resident_megabytes());
            let memory = memory.collect::<Result<Vec<_>>>()?.into_iter().fold(0.0, f64::max);
            let class = class.unwrap_or("all");
            println!(
                "| {workers} | {class} | {mean:.0} | {busiest:.0} | {coordinator:.0} | {memory:.0} |"
            );
        }
    }
    Ok(())
}
