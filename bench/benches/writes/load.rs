//! The whole corpus until it is searchable: in `serve`, in a cluster on MinIO, and in OpenSearch.

use anyhow::{Result, ensure};
use ysearch_bench::{
    clients::Http,
    corpus, opensearch,
    processes::{Minio, Server},
    setup::{self, CORPUS, Cluster},
    table::Table,
    timing::wall_time,
};

use crate::describe;

pub fn run() -> Result<()> {
    let (folder, text) = (setup::scratch()?, corpus::read("corpus.jsonl")?);
    let lines = Vec::from_iter(text.lines());
    let push = |server: &Server| {
        let file = corpus::path("corpus.jsonl")?;
        let (pushed, time) = wall_time(|| setup::push(server, CORPUS, &file));
        pushed?;
        ensure!(describe(&Http::new(&server.address), "documents")? == lines.len() as u64);
        Ok(lines.len() as f64 / time.as_secs_f64())
    };
    let alone = {
        let server = setup::serve(&folder.path().join("serve"))?;
        let (idle, rate) = (server.resident_megabytes()?, push(&server)?);
        let peak = server.peak_megabytes()?;
        println!(
            "\nserve has {idle:.0} MB resident when idle (50), and peaks at {peak:.0} (1,000)."
        );
        rate
    };
    let together = {
        let minio = Minio::start(folder.path())?;
        push(&Cluster::start(folder.path(), Some(&minio.0.address))?.coordinator)?
    };
    let folder = setup::scratch()?;
    let server = opensearch::launch(folder.path())?;
    let http = Http::new(&server.address);
    // The first load warms the JVM. Its own analyzer is faster than the one that imitates ours.
    let load = |lines| {
        opensearch::create_index(&http, "standard")?;
        let (loaded, time) = wall_time(|| opensearch::load(&server, lines));
        loaded?;
        http.text("DELETE", "/corpus", "")?;
        anyhow::Ok(lines.len() as f64 / time.as_secs_f64())
    };
    let theirs = load(&lines[..lines.len() / 2]).and_then(|_| load(&lines))?;
    let table = Table::start("Documents a second", "OpenSearch");
    table.rate("serve", alone, theirs, Some(3.0));
    table.rate("three control members, on MinIO", together, theirs, Some(2.0));
    Ok(())
}
