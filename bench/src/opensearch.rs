//! OpenSearch with the corpus: one shard, our tokens, and no result caches.

use std::{
    fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
    thread::sleep,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    clients::{Http, in_threads},
    corpus,
    processes::{Server, free_addresses},
    setup,
};

pub const SEARCH_PATH: &str = "/corpus/_search";
/// An analyzer that splits text as ours does.
pub const OUR_TOKENS: &str = "words";
const BULK_CLIENTS: usize = 2;
const BULK_DOCUMENTS: usize = 10_000;
/// It refuses to run as root.
const NOBODY: u32 = 65534;

pub fn start() -> Result<Server> {
    let server = launch(&setup::kept("opensearch", |folder| fill(&launch(folder)?))?)?;
    wait_until_ready(&Http::new(&server.address), "/corpus")?;
    Ok(server)
}

/// The conda environment that holds it, with Lucene and a JDK.
pub fn prefix() -> Result<PathBuf> {
    let prefix = std::env::var_os("OPENSEARCH_PREFIX");
    Ok(prefix.context("OPENSEARCH_PREFIX is not set; use bench/run")?.into())
}

pub fn launch(folder: &Path) -> Result<Server> {
    let prefix = prefix()?;
    let (home, config) = (prefix.join("libexec/opensearch"), folder.join("config"));
    fs::create_dir_all(home.join("plugins"))?;
    fs::create_dir_all(config.join("jvm.options.d"))?;
    for file in ["jvm.options", "log4j2.properties", "opensearch.yml"] {
        let text = fs::read_to_string(home.join("config").join(file))?;
        let kept: Vec<_> = text.lines().filter(|line| !line.contains("logs/")).collect();
        fs::write(config.join(file), kept.join("\n"))?;
    }
    let [http, transport] = free_addresses()?;
    let port = |address: &str| address.rsplit(':').next().unwrap_or_default().to_owned();
    let mut command = Command::new(home.join("bin/opensearch"));
    command.args([
        "-Ediscovery.type=single-node".to_owned(),
        "-Enetwork.host=127.0.0.1".to_owned(),
        "-Ecluster.routing.allocation.disk.threshold_enabled=false".to_owned(),
        format!("-Ehttp.port={}", port(&http)),
        format!("-Etransport.port={}", port(&transport)),
        format!("-Epath.data={}", folder.join("data").display()),
        format!("-Epath.logs={}", folder.join("logs").display()),
    ]);
    command.env("OPENSEARCH_JAVA_HOME", prefix.join("lib/jvm")).env("OPENSEARCH_PATH_CONF", config);
    command.env("OPENSEARCH_JAVA_OPTS", "-Xms4g -Xmx4g").current_dir(folder);
    if rustix::process::geteuid().is_root() {
        ensure!(
            Command::new("chown").args(["-R", &NOBODY.to_string()]).arg(folder).status()?.success()
        );
        command.uid(NOBODY).gid(NOBODY);
    }
    Server::start(command, &http, folder)
}

fn wait_until_ready(http: &Http, index: &str) -> Result<()> {
    let health = || http.text("GET", &format!("/_cluster/health{index}?wait_for_status=green"), "");
    for _ in 0..60 {
        if health().is_ok() {
            return Ok(());
        }
        sleep(Duration::from_secs(1));
    }
    health().map(drop)
}

pub fn create_index(http: &Http, analyzer: &str) -> Result<()> {
    wait_until_ready(http, "")?;
    let text = json!({"type": "text", "analyzer": analyzer});
    let index = json!({
        "settings": {
            "number_of_shards": 1, "number_of_replicas": 0, "refresh_interval": -1,
            "requests.cache.enable": false, "queries.cache.enabled": false,
            "analysis": {"analyzer": {OUR_TOKENS: {"type": "pattern", "pattern": r"[^\p{L}\p{M}\p{N}]+"}}},
        },
        "mappings": {"dynamic": false, "properties": {
            "title": text, "body": text, "source": {"type": "keyword"}, "words": {"type": "long"},
        }},
    });
    http.text("PUT", "/corpus", &index.to_string()).map(drop)
}

/// Two clients send bulk requests, and then all is made searchable.
pub fn load(server: &Server, lines: &[&str]) -> Result<()> {
    let send = |client| {
        let http = Http::new(&server.address);
        for lines in lines.chunks(BULK_DOCUMENTS).skip(client).step_by(BULK_CLIENTS) {
            let bulk = lines.iter().flat_map(|line| ["{\"index\":{}}\n", line, "\n"]);
            let reply =
                http.json("POST", "/corpus/_bulk?filter_path=errors", &String::from_iter(bulk))?;
            ensure!(reply["errors"] == false, "OpenSearch refused a document");
        }
        Ok(())
    };
    in_threads(BULK_CLIENTS, send)?;
    Http::new(&server.address).text("POST", "/corpus/_refresh", "").map(drop)
}

fn fill(server: &Server) -> Result<()> {
    let http = Http::new(&server.address);
    create_index(&http, OUR_TOKENS)?;
    load(server, &Vec::from_iter(corpus::read("corpus.jsonl")?.lines()))?;
    // As many segments as a default push leaves us, at most.
    for step in ["_forcemerge?max_num_segments=13", "_refresh", "_flush"] {
        http.text("POST", &format!("/corpus/{step}"), "")?;
    }
    Ok(())
}

/// The same top-10 with its sources, in the form that costs OpenSearch least to read.
pub fn search_body(query: &str) -> Value {
    let query = match query.as_bytes()[0] {
        b'"' => json!({"match_phrase": {"body": query}}),
        b'+' => json!({"match": {"body": {"query": query, "operator": "and"}}}),
        _ => json!({"match": {"body": query}}),
    };
    json!({"query": query, "track_total_hits": false})
}
