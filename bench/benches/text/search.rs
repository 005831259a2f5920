//! Warm queries on one thread: the answers are compared, and then the times.

use std::time::Duration;

use anyhow::{Result, ensure};
use ysearch_bench::{
    corpus::{self, TaggedQuery},
    table::Table,
    timing::wall_time,
};

use ysearch_proto::v1::SearchRequest;

use crate::{
    ours::Engine,
    peer::Peer,
    served::{Served, request},
};

const CLASSES: [&str; 5] = ["term", "union", "long_union", "intersection", "phrase"];
/// A query's time is its best of these. A whole class runs between two turns of one query.
const ROUNDS: usize = 5;

pub struct Workload {
    name: &'static str,
    pub limit: usize,
    pub count: bool,
    pub fields: &'static [&'static str],
    pub filter: Option<&'static str>,
    /// For each of [`CLASSES`].
    targets: [Option<f64>; 5],
}

const TOP_10: Workload = Workload {
    name: "top-10",
    limit: 10,
    count: false,
    fields: &["body"],
    filter: None,
    targets: [Some(2.0); 5],
};

const fn for_unions_and_intersections(target: f64) -> [Option<f64>; 5] {
    [None, Some(target), None, Some(target), None]
}

static WORKLOADS: [Workload; 7] = [
    TOP_10,
    Workload {
        name: "count",
        limit: 0,
        count: true,
        targets: for_unions_and_intersections(5.0),
        ..TOP_10
    },
    Workload { name: "counted", count: true, targets: for_unions_and_intersections(2.0), ..TOP_10 },
    Workload { name: "top-100", limit: 100, ..TOP_10 },
    Workload { name: "keyword filter", filter: Some("source:gcide"), ..TOP_10 },
    Workload { name: "range filter", filter: Some("words:[40 TO 120]"), ..TOP_10 },
    Workload { name: "two fields", fields: &["title", "body"], targets: [None; 5], ..TOP_10 },
];

#[derive(Debug, PartialEq)]
pub struct Answer {
    pub scores: Vec<f32>,
    pub total: Option<u64>,
}

impl Answer {
    /// tantivy counts documents without the field in its statistics, hence the tolerance.
    fn has_the_scores_of(&self, other: &Self) -> bool {
        self.scores.iter().zip(&other.scores).all(|(one, other)| (one - other).abs() <= one * 2e-3)
    }
}

fn rows() -> impl Iterator<Item = (String, &'static Workload, usize)> {
    let all =
        WORKLOADS.iter().flat_map(|workload| (0..CLASSES.len()).map(move |at| (workload, at)));
    all.map(|(workload, class)| (format!("{}: {}", workload.name, CLASSES[class]), workload, class))
        .filter(|(name, ..)| corpus::is_selected(name))
}

pub fn is_selected() -> bool {
    rows().next().is_some()
}

pub fn run(served: &Served, ours: &Engine, peer: &Peer) -> Result<()> {
    let (queries, segments) = (corpus::queries()?, ours.segment_sizes().len());
    let table = Table::start(&format!("Mean µs a query, {segments} segments"), "tantivy");
    let (mut compared, mut other_scores) = (0, 0);
    for (name, workload, class) in rows() {
        let (mut questions, mut requests, mut their_queries) = (Vec::new(), Vec::new(), Vec::new());
        for TaggedQuery { query: text, .. } in
            queries.iter().filter(|query| query.tags == [CLASSES[class]])
        {
            let (question, query) = (ours.parse(text, workload)?, peer.parse(text, workload)?);
            let (our, their) = (ours.search(&question, workload)?, peer.search(&*query, workload)?);
            let reply = served.search(request(text, workload))?;
            let scores = reply.hits.iter().map(|hit| hit.score).collect();
            ensure!(our == Answer { scores, total: reply.total }, "{text}: the server differs");
            ensure!(
                (our.total, our.scores.len()) == (their.total, their.scores.len()),
                "{text}: we answer {our:?}, and tantivy {their:?}"
            );
            compared += 1;
            other_scores += usize::from(!our.has_the_scores_of(&their));
            questions.push(question);
            requests.push(request(text, workload));
            their_queries.push(query);
        }
        let timed = |(answer, time): (Result<Answer>, Duration)| answer.map(|_| time);
        let our_time = mean_microseconds(&questions, |query| {
            timed(wall_time(|| ours.search(query, workload)))
        })?;
        let their_time = mean_microseconds(&their_queries, |query| {
            timed(wall_time(|| peer.search(&**query, workload)))
        })?;
        table.cost(&name, our_time, their_time, workload.targets[class]);
        if workload.name == TOP_10.name {
            let took = |request: &SearchRequest| Ok(served.search(request.clone())?.took_ms / 1e3);
            let took =
                mean_microseconds(&requests, |request| took(request).map(Duration::from_secs_f64))?;
            let target = workload.targets[class].filter(|_| CLASSES[class] != "term");
            table.cost(&format!("{name}, the server's took_ms"), took, their_time, target);
        }
    }
    println!("\n{compared} answers have equal hit counts; {other_scores} differ in a score.");
    Ok(())
}

pub fn mean_microseconds<Q>(queries: &[Q], time: impl Fn(&Q) -> Result<Duration>) -> Result<f64> {
    let mut best = vec![Duration::MAX; queries.len()];
    for _ in 0..ROUNDS {
        for (query, best) in queries.iter().zip(&mut best) {
            *best = time(query)?.min(*best);
        }
    }
    Ok(best.iter().sum::<Duration>().as_secs_f64() * 1e6 / queries.len() as f64)
}
