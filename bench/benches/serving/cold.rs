//! What the first query of a new coordinator and a new worker asks of MinIO.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use ysearch_bench::{
    clients::{Http, search_body},
    corpus,
    processes::Minio,
    rounds::{Proxy, Tally},
    setup::{self, Readers},
};

const SMALL_DOCUMENTS: usize = 800;
/// Three of each class.
const QUERY_STRIDE: usize = 100;
/// Each namespace, the documents that it has in a segment, and its target in rounds.
const NAMESPACES: [(&str, usize, u32); 4] = [
    ("small", SMALL_DOCUMENTS, 3),
    ("one", usize::MAX >> 1, 5),
    ("default", 100_000, 5),
    ("hundred", 12_700, 5),
];

fn fill(folder: &Path) -> Result<()> {
    let (minio, small) = (Minio::start(folder)?, folder.join("small.jsonl"));
    fs::write(
        &small,
        String::from_iter(
            corpus::read("corpus.jsonl")?.split_inclusive('\n').take(SMALL_DOCUMENTS),
        ),
    )?;
    for (namespace, size, _) in NAMESPACES {
        let server = setup::start("serve", &folder.join("serve"), Minio::STORE, |command| {
            let documents = format!("ingest.seal_documents={size}");
            let rest = ["ingest.seal_bytes=1GiB", "ingest.seal_age=1h", "compaction.fold_bytes=0"];
            setup::set(
                command.envs(Minio::environment(&minio.0.address)),
                &[&[&*documents], &rest[..]].concat(),
            );
        })?;
        let http = Http::new(&server.address);
        let path = |rest: &str| format!("/v1/namespaces/{namespace}/{rest}");
        http.text("PUT", &path("schema"), &corpus::schema(true))?;
        let file = if namespace == "small" { small.clone() } else { corpus::path("corpus.jsonl")? };
        // A seal ends with a batch, so the batches divide every size.
        for lines in Vec::from_iter(fs::read_to_string(file)?.lines()).chunks(size.min(50_000)) {
            http.text("POST", &path("documents?flush=false"), &lines.join("\n"))?;
        }
        http.text("POST", &path("flush"), "")?;
    }
    Ok(())
}

pub fn run() -> Result<()> {
    let (minio, proxy) = (Minio::start(&setup::kept("minio", fill)?)?, Proxy::default());
    let environment = Minio::environment(&proxy.start(minio.0.address.clone())?);
    let readers =
        || Readers::start(1, Minio::STORE, |command| _ = command.envs(environment.clone()));
    let corpus_bytes = fs::metadata(corpus::path("corpus.jsonl")?)?.len() as f64;
    println!(
        "\n| Segments | MB in the bucket | Rounds | Target | Most requests | Mean MB read | Most MB read | Of the corpus |"
    );
    println!("|--:|--:|--:|---|--:|--:|--:|--:|");
    for (namespace, _, target) in NAMESPACES {
        let described =
            readers()?.http().json("GET", &format!("/v1/namespaces/{namespace}"), "")?;
        let mut tallies = Vec::new();
        for query in setup::queries(None)?.iter().step_by(QUERY_STRIDE) {
            let readers = readers()?;
            let ask = || proxy.count(|| readers.http().search(namespace, &search_body(query)));
            tallies.push(ask()?);
            let warm = ask()?;
            ensure!(
                warm.requests + warm.repeats == warm.polls,
                "{query}: a warm query read more than `latest`"
            );
        }
        let most = |of: fn(&Tally) -> u64| tallies.iter().map(of).max().unwrap_or(0);
        let (rounds, requests) = (
            most(|tally| tally.rounds.into()),
            most(|tally| (tally.requests + tally.repeats).into()),
        );
        let mean = tallies.iter().map(|tally| tally.bytes as f64).sum::<f64>()
            / tallies.len() as f64
            / 1e6;
        let bytes = most(|tally| tally.bytes) as f64;
        println!(
            "| {} | {:.1} | {rounds} | {target} {} | {requests} | {mean:.2} | {:.2} | {:.2}% |",
            described["segments"],
            described["bytes"].as_f64().unwrap_or(0.0) / 1e6,
            if rounds <= target.into() { "met" } else { "MISSED" },
            bytes / 1e6,
            100.0 * bytes / corpus_bytes,
        );
    }
    Ok(())
}
