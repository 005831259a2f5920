//! 100,000 campaigns in `serve` and in OpenSearch: the same matches, and the CPU that they cost.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use ysearch_bench::{
    clients::{Http, corpus_path},
    corpus, opensearch,
    processes::Server,
    table::Table,
};

use crate::{articles, campaigns, feed, push_and_match, serve};

const CAMPAIGNS: usize = 100_000;
const SINGLES: usize = 4000;
const BATCH: usize = 100;
const THEIR_WARM_UP: Duration = Duration::from_secs(90);

/// Pairs of a campaign and an article.
type Matches = BTreeSet<(String, String)>;

pub fn run() -> Result<()> {
    let (folders, campaigns) = ([TempDir::new()?, TempDir::new()?], campaigns(CAMPAIGNS)?);
    // Its analyzer lacks our NFKC.
    let all = Vec::from_iter(
        articles()?.into_iter().filter(|line| line.is_ascii() && !line.contains("\\u")),
    );
    let (warm_up, rest) = all.split_at(SINGLES);
    let (singles, batched) = rest.split_at(SINGLES);
    let (theirs, (ours, http)) =
        (load(folders[0].path(), &campaigns)?, serve(folders[1].path(), &campaigns)?);
    let (their_http, began) = (Http::new(&theirs.address), Instant::now());
    for lot in warm_up.chunks(BATCH).cycle().take_while(|_| began.elapsed() < THEIR_WARM_UP) {
        lot.chunks(1)
            .chain([lot])
            .try_for_each(|lot| percolate_theirs(&their_http, lot).map(drop))?;
    }
    // Our scores come from the statistics of stored articles, so there are some.
    push_and_match(&ours, folders[1].path(), warm_up)?;
    warm_up.chunks(1).try_for_each(|lot| percolate_ours(&http, lot).map(drop))?;

    let table = Table::start("Articles a CPU-second, 100,000 campaigns", "OpenSearch");
    let (mut their_best, mut expected) = (0.0_f64, Matches::new());
    for (name, articles, size, target) in
        [("one at a time", singles, 1, 3.0), ("in batches of 100", batched, BATCH, 10.0)]
    {
        let (their_rate, their_matches) =
            measure(&theirs, articles, size, |lot| percolate_theirs(&their_http, lot))?;
        let (our_rate, our_matches) =
            measure(&ours, articles, size, |lot| percolate_ours(&http, lot))?;
        ensure!(
            our_matches == their_matches,
            "{:?}",
            our_matches.symmetric_difference(&their_matches).next()
        );
        table.rate(name, our_rate, their_rate, Some(target));
        their_best = their_best.max(their_rate);
        expected.extend(their_matches);
    }
    let cpu = push_and_match(&ours, folders[1].path(), rest)?;
    table.rate(
        "the matcher, and OpenSearch at its best",
        rest.len() as f64 / cpu.as_secs_f64(),
        their_best,
        Some(10.0),
    );
    let (before, entries) = (ours.cpu_time()?, feed(&http)?);
    let reading = (ours.cpu_time()? - before) / entries.len() as u32;
    let fed = Matches::from_iter(
        entries.iter().map(|entry| (text(&entry["campaign"]), text(&entry["article"]))),
    );
    ensure!(fed.is_superset(&expected), "the feed lacks a match");
    let each = expected.len() as f64 / rest.len() as f64;
    println!(
        "\nAll {} matches agree, {each:.1} an article. A feed entry costs {reading:.1?} to read.",
        expected.len()
    );
    Ok(())
}

fn measure(
    server: &Server,
    articles: &[String],
    size: usize,
    percolate: impl Fn(&[String]) -> Result<Matches>,
) -> Result<(f64, Matches)> {
    let (before, mut matches) = (server.cpu_time()?, Matches::new());
    for lot in articles.chunks(size) {
        matches.extend(percolate(lot)?);
    }
    Ok((articles.len() as f64 / (server.cpu_time()? - before).as_secs_f64(), matches))
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn percolate_ours(http: &Http, lot: &[String]) -> Result<Matches> {
    let reply = http.json("POST", &corpus_path("/percolate"), &lot.join("\n"))?;
    let pairs = |result: &Value| {
        Vec::from_iter(
            items(&result["campaigns"]).map(|it| (text(&it["id"]), text(&result["key"]))),
        )
    };
    Ok(items(&reply["results"]).flat_map(pairs).collect())
}

/// Unscored and without sources, which costs it least.
fn percolate_theirs(http: &Http, lot: &[String]) -> Result<Matches> {
    let articles = lot
        .iter()
        .map(|line| serde_json::from_str(line))
        .collect::<Result<Vec<corpus::Article>, _>>()?;
    let documents = Value::from_iter(articles.iter().map(|article| json!({"body": article.body})));
    let filter = json!({"percolate": {"field": "query", "documents": documents}});
    let request =
        json!({"query": {"constant_score": {"filter": filter}}, "size": 10_000, "_source": false});
    let reply = http.json("POST", opensearch::SEARCH_PATH, &request.to_string())?;
    let mut matches = Matches::new();
    for hit in items(&reply["hits"]["hits"]) {
        let slots = items(&hit["fields"]["_percolator_document_slot"]).filter_map(Value::as_u64);
        matches.extend(slots.map(|slot| (text(&hit["_id"]), articles[slot as usize].id.clone())));
    }
    Ok(matches)
}

fn load(folder: &std::path::Path, campaigns: &[Value]) -> Result<Server> {
    let server = opensearch::launch(folder)?;
    let http = Http::new(&server.address);
    opensearch::create_index(&http, opensearch::OUR_TOKENS)?;
    http.text("PUT", "/corpus/_mapping", r#"{"properties": {"query": {"type": "percolator"}}}"#)?;
    for campaigns in campaigns.chunks(10_000) {
        let lines = campaigns.iter().map(|campaign| {
            let query =
                json!({"query_string": {"query": campaign["query"], "default_field": "body"}});
            format!("{}\n{}\n", json!({"index": {"_id": campaign["id"]}}), json!({"query": query}))
        });
        let reply =
            http.json("POST", "/corpus/_bulk?filter_path=errors", &String::from_iter(lines))?;
        ensure!(reply["errors"] == false, "OpenSearch refused a campaign");
    }
    for step in ["_refresh", "_forcemerge?max_num_segments=1", "_refresh"] {
        http.text("POST", &format!("/corpus/{step}"), "")?;
    }
    Ok(server)
}
