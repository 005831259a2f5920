//! What each engine is asked, and what it gives back.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use ysearch_bench::corpus::{self, Article};

use crate::layout::Layout;

pub const CLASSES: [&str; 5] = ["term", "union", "long_union", "intersection", "phrase"];

#[derive(Clone)]
pub struct Workload {
    pub name: &'static str,
    pub limit: usize,
    pub count: bool,
    pub fields: &'static [&'static str],
    pub filter: Option<String>,
    /// For each of [`CLASSES`].
    pub targets: [Option<f64>; 5],
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct Answer {
    pub scores: Vec<f32>,
    pub total: Option<u64>,
}

pub type Timed = (Answer, Duration);

pub trait Contender {
    /// Asks each query once, on one thread.
    fn pass(&mut self, queries: &[String], workload: &Workload) -> Result<Vec<Timed>>;
}

/// The plain top-10 comes first.
pub fn workloads(layout: Layout) -> Result<Vec<Workload>> {
    let (name, fields, targets) = ("top-10", &["body"], [Some(2.0); 5]);
    let top_10 = Workload { name, limit: 10, count: false, fields, filter: None, targets };
    if layout != Layout::Merged {
        return Ok(vec![top_10]);
    }
    let counting = |name, limit, target| {
        let targets = [None, Some(target), None, Some(target), None];
        Workload { name, limit, count: true, targets, ..top_10.clone() }
    };
    let filtered = |name, filter| Workload { name, filter: Some(filter), ..top_10.clone() };
    Ok(vec![
        Workload { targets: [2.0, 2.0, 2.0, 2.0, 4.0].map(Some), ..top_10.clone() },
        counting("count", 0, 5.0),
        counting("counted", 10, 2.0),
        Workload { name: "top-100", limit: 100, ..top_10.clone() },
        filtered("keyword filter", format!("source:{}", second_commonest_source()?)),
        filtered("range filter", "words:[40 TO 120]".into()),
        Workload {
            name: "two fields",
            fields: &["title", "body"],
            targets: [None; 5],
            ..top_10.clone()
        },
    ])
}

fn second_commonest_source() -> Result<String> {
    let source = |line| Ok(serde_json::from_str::<Article>(line)?.source);
    let corpus = corpus::read("corpus.jsonl")?;
    let mut sources = corpus.lines().take(10_000).map(source).collect::<Result<Vec<_>>>()?;
    sources.sort();
    let mut alike = Vec::from_iter(sources.chunk_by(|one, next| one == next));
    alike.sort_by_key(|alike| std::cmp::Reverse(alike.len()));
    Ok(alike.get(1).context("the corpus has one source")?[0].clone())
}
