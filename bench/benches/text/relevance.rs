//! nDCG@10, with binary gains, on a judged collection in `judged/`: `docs.jsonl` with an `id` and
//! a `body`, `queries.jsonl` with an `id` and a `text`, and `qrels.tsv` (query, document, grade).

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;
use ysearch_bench::{
    corpus,
    processes::python,
    setup::{self, CORPUS},
};
use ysearch_proto::v1::{SearchRequest, VectorQuery};

use crate::served::Served;

#[derive(Deserialize)]
struct Topic {
    id: String,
    text: String,
    embedding: Vec<f32>,
}

pub fn run() -> Result<()> {
    if !corpus::path("judged")?.exists() {
        println!("\nRelevance was not measured: the data folder has no judged/.");
        return Ok(());
    }
    let (judgements, mut relevant) =
        (corpus::read("judged/qrels.tsv")?, HashMap::<_, HashSet<_>>::new());
    for line in judgements.lines() {
        if let [topic, document, grade] = line.split('\t').collect::<Vec<_>>()[..]
            && grade.parse::<i32>()? > 0
        {
            relevant.entry(topic).or_default().insert(document);
        }
    }
    for (file, field) in [("docs", "body"), ("queries", "text")] {
        let embedded = corpus::path(&format!("judged-{file}.jsonl"))?;
        if !embedded.exists() {
            let plain = File::open(corpus::path(&format!("judged/{file}.jsonl"))?)?;
            let output = python("data/embed.py").arg(field).stdin(plain).output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            fs::write(embedded, output.stdout)?;
        }
    }
    println!("\n| nDCG@10 | Text | Vector | Hybrid |\n|---|--:|--:|--:|");
    for analyzer in ["unicode-simple-v1", "english-v1"] {
        let served = load(analyzer)?;
        let [text, vector, hybrid] = [[true, false], [false, true], [true, true]]
            .map(|rankings| ndcg(&served, rankings, &relevant));
        println!("| {analyzer} | {:.4} | {:.4} | {:.4} |", text?, vector?, hybrid?);
    }
    Ok(())
}

fn load(analyzer: &str) -> Result<Served> {
    let served = Served::start()?;
    let fields = json!([
        {"name": "body", "type": "text", "analyzer": analyzer},
        {"name": "embedding", "type": "vector", "dimensions": 384},
    ]);
    let schema = json!({"unknown_fields": "ignore", "fields": fields}).to_string();
    setup::push_as(&served.server, CORPUS, &schema, &corpus::path("judged-docs.jsonl")?)?;
    Ok(served)
}

fn ndcg(
    served: &Served,
    [by_text, by_vector]: [bool; 2],
    relevant: &HashMap<&str, HashSet<&str>>,
) -> Result<f64> {
    let (grpc, mut sum, mut topics) = (served.connect()?, 0.0, 0);
    for line in corpus::read("judged-queries.jsonl")?.lines() {
        let Topic { id, text, embedding: values } = serde_json::from_str(line)?;
        let Some(relevant) = relevant.get(&*id) else { continue };
        let vector = VectorQuery { field: "embedding".into(), values, ..VectorQuery::default() };
        let reply = grpc.search(SearchRequest {
            namespace: CORPUS.into(),
            text: by_text.then_some(text),
            vector: by_vector.then_some(vector),
            ..SearchRequest::default()
        })?;
        let gain = |rank: usize| 1.0 / (rank as f64 + 2.0).log2();
        let found = reply.hits.iter().enumerate().filter(|(_, hit)| relevant.contains(&*hit.key));
        let ideal: f64 = (0..relevant.len().min(10)).map(gain).sum();
        sum += found.map(|(rank, _)| gain(rank)).sum::<f64>() / ideal;
        topics += 1;
    }
    Ok(sum / f64::from(topics))
}
