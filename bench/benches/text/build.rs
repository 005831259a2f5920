//! Documents per CPU-second into segments in memory. Ours start as JSON text, and tantivy's as
//! documents that are already parsed.

use std::{collections::BTreeMap, path::Path, time::Duration};

use anyhow::{Result, ensure};
use tantivy::{Index, directory::RamDirectory};
use ysearch_bench::{
    corpus::{self, Article, SEGMENT_DOCUMENTS},
    setup::usage,
    table::Table,
    tantivy_corpus,
    timing::cpu_time,
};
use ysearch_model::{CommitStamp, NodeId, Record, Schema, SeededEntropy, SegmentId, Version};
use ysearch_segment::build;

/// About what `push` sends at a time. A batch has one stamp and one minted version.
const BATCH_DOCUMENTS: usize = 10_000;

#[derive(Default)]
struct Spent {
    time: Duration,
    bytes: u64,
}

pub fn run(lucene_index: &Path) -> Result<()> {
    let corpus = corpus::read("corpus.jsonl")?;
    let lines: Vec<_> = corpus.lines().collect();
    let (mut theirs, mut ours) = (Spent::default(), [Spent::default(), Spent::default()]);
    for lines in lines.chunks(SEGMENT_DOCUMENTS) {
        let articles = lines.iter().map(|line| serde_json::from_str(line));
        let articles: Vec<Article> = articles.collect::<Result<_, _>>()?;
        build_theirs(&articles, &mut theirs)?;
        for (matching, spent) in [false, true].into_iter().zip(&mut ours) {
            build_ours(lines, &articles, matching, spent)?;
        }
    }
    let table = Table::start("Segment build", "tantivy");
    let rate = |spent: &Spent| lines.len() as f64 / spent.time.as_secs_f64();
    for (ours, (matching, target)) in ours.iter().zip([("off", Some(2.0)), ("on", None)]) {
        let name = format!("documents per CPU-second, matching {matching}");
        table.rate(&name, rate(ours), rate(&theirs), target);
    }
    let table = Table::beside("MB", &["tantivy", "Lucene"]);
    let theirs = [theirs.bytes, usage(lucene_index).1].map(|bytes| bytes as f64 / 1e6);
    for (ours, (name, target)) in ours.iter().zip([("matching off", 1.0), ("matching on", 0.8)]) {
        table.least_cost(name, ours.bytes as f64 / 1e6, &theirs, Some(target));
    }
    Ok(())
}

fn build_ours(
    lines: &[&str],
    articles: &[Article],
    matching: bool,
    spent: &mut Spent,
) -> Result<()> {
    let (schema, entropy) = (Schema::from_json(&corpus::schema(matching))?, SeededEntropy::new(1));
    let mut records = Vec::new();
    for (lines, articles) in lines.chunks(BATCH_DOCUMENTS).zip(articles.chunks(BATCH_DOCUMENTS)) {
        let stamp = CommitStamp((1 << 40) + records.len() as u64);
        let version = Version::mint(stamp, NodeId(1), &entropy);
        records.extend(lines.iter().zip(articles).map(|(line, article)| Record {
            key: &article.id,
            version: version.clone(),
            stamp,
            source: Some(line),
        }));
    }
    let mut files = BTreeMap::new();
    let (built, time) = cpu_time(|| build(SegmentId(1), &schema, &records, &mut files));
    let summary = built?.summary;
    ensure!(summary.documents as usize == lines.len(), "a document is missing");
    spent.time += time;
    spent.bytes += summary.bytes;
    Ok(())
}

/// With its own tokenizer, which is faster for it than ours behind its interface.
fn build_theirs(articles: &[Article], spent: &mut Spent) -> Result<()> {
    let (schema, fields) = tantivy_corpus::schema();
    let documents: Vec<_> = articles.iter().map(|article| fields.document(article)).collect();
    let directory = RamDirectory::create();
    let (outcome, time) = cpu_time(|| {
        let mut writer = Index::builder()
            .schema(schema)
            .single_segment_index_writer(directory.clone(), 1 << 30)?;
        documents.into_iter().try_for_each(|document| writer.add_document(document))?;
        writer.finalize()
    });
    outcome?;
    spent.time += time;
    spent.bytes += directory.total_mem_usage() as u64;
    Ok(())
}
