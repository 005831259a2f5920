//! Warm queries on one thread: the answers are compared, and then the times.

use std::time::Duration;

use anyhow::{Result, ensure};
use ysearch_bench::{corpus, table::Table, timing::wall_time};

use crate::{ours::Engine, peer::Peer};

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

const WORKLOADS: [Workload; 7] = [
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

#[derive(Debug)]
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

pub fn run() -> Result<()> {
    let name = |workload: &Workload, class| format!("{}: {class}", workload.name);
    let mut rows = (WORKLOADS.iter())
        .flat_map(|workload| CLASSES.iter().zip(workload.targets).map(move |row| (workload, row)))
        .filter(|(workload, (class, _))| corpus::is_selected(&name(workload, *class)))
        .peekable();
    if rows.peek().is_none() {
        return Ok(());
    }
    let (ours, queries) = (Engine::open()?, corpus::queries()?);
    let sizes = ours.segment_sizes();
    let peer = Peer::open(&sizes)?;
    let table = Table::start(&format!("Mean µs a query, {} segments", sizes.len()), "tantivy");
    let (mut compared, mut other_scores) = (0, 0);
    for (workload, (class, target)) in rows {
        let (mut our_queries, mut their_queries) = (Vec::new(), Vec::new());
        for text in queries.iter().filter(|query| query.tags == [*class]).map(|query| &query.query)
        {
            let (question, query) = (ours.parse(text, workload)?, peer.parse(text, workload)?);
            let (our, their) = (ours.search(&question, workload)?, peer.search(&*query, workload)?);
            ensure!(
                (our.total, our.scores.len()) == (their.total, their.scores.len()),
                "{text}: we answer {our:?}, and tantivy {their:?}"
            );
            compared += 1;
            other_scores += usize::from(!our.has_the_scores_of(&their));
            our_queries.push(question);
            their_queries.push(query);
        }
        let our_time = mean_microseconds(&our_queries, |query| ours.search(query, workload))?;
        let their_time =
            mean_microseconds(&their_queries, |query| peer.search(&**query, workload))?;
        table.cost(&name(workload, class), our_time, their_time, target);
    }
    println!("\n{compared} answers have equal hit counts; {other_scores} differ in a score.");
    Ok(())
}

fn mean_microseconds<Q>(queries: &[Q], search: impl Fn(&Q) -> Result<Answer>) -> Result<f64> {
    let mut best = vec![Duration::MAX; queries.len()];
    for _ in 0..ROUNDS {
        for (query, best) in queries.iter().zip(&mut best) {
            let (answer, time) = wall_time(|| search(query));
            answer?;
            *best = time.min(*best);
        }
    }
    Ok(best.iter().sum::<Duration>().as_secs_f64() * 1e6 / queries.len() as f64)
}
