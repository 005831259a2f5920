//! The documents and queries that `bench/run` prepares.

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

/// As many documents as a default push puts in a segment.
pub const SEGMENT_DOCUMENTS: usize = 100_000;

#[derive(Deserialize)]
pub struct Article {
    pub id: String,
    pub title: String,
    pub body: String,
    pub source: String,
    pub words: i64,
}

#[derive(Deserialize)]
pub struct TaggedQuery {
    pub query: String,
    pub tags: [String; 1],
}

pub fn schema(matching: bool) -> String {
    let fields = serde_json::json!([
        {"name": "title", "type": "text"},
        {"name": "body", "type": "text"},
        {"name": "source", "type": "keyword"},
        {"name": "words", "type": "number"},
    ]);
    serde_json::json!({"key": "id", "matching": matching, "fields": fields}).to_string()
}

/// A file or folder among the benchmarks' data.
pub fn path(name: &str) -> Result<PathBuf> {
    let folder = env::var_os("BENCH_DATA").context("BENCH_DATA is not set; use bench/run")?;
    Ok(PathBuf::from(folder).join(name))
}

pub fn read(name: &str) -> Result<String> {
    let path = path(name)?;
    fs::read_to_string(&path).with_context(|| path.display().to_string())
}

pub fn queries() -> Result<Vec<TaggedQuery>> {
    Ok(read("queries.jsonl")?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

/// Whether the command line asks for a row: it does if it names none.
pub fn is_selected(row: &str) -> bool {
    let mut parts = env::args().skip(1).filter(|argument| !argument.starts_with('-')).peekable();
    parts.peek().is_none() || parts.any(|part| row.contains(&part))
}

pub type Row = (&'static str, fn() -> Result<()>);

pub fn run_selected(rows: &[Row]) -> Result<()> {
    rows.iter().filter(|(name, _)| is_selected(name)).try_for_each(|(_, run)| run())
}
