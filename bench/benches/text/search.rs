//! Warm queries on one thread: the answers are compared, and then the times.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ysearch_bench::{corpus, setup, table::Table, timing::best_of};

use crate::{
    layout::Layout,
    lucene::Lucene,
    workload::{Answer, CLASSES, Contender, Workload, workloads},
};

/// A JVM takes this long to reach its speed, for each workload.
const WARM_UP: Duration = Duration::from_secs(20);

pub struct Row {
    name: String,
    workload: Workload,
    class: usize,
}

pub struct Contenders<'a> {
    pub ours: &'a mut dyn Contender,
    pub served: &'a mut dyn Contender,
    pub tantivy: &'a mut dyn Contender,
    pub lucene: Lucene,
}

/// Those that the command line asks for.
pub fn rows(layout: Layout) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for workload in workloads(layout)? {
        rows.extend(CLASSES.iter().enumerate().map(|(class, its_name)| {
            let name = format!("{} {}: {its_name}", layout.name(), workload.name);
            Row { name, workload: workload.clone(), class }
        }));
    }
    rows.retain(|row| corpus::is_selected(&row.name));
    Ok(rows)
}

pub fn run(rows: &[Row], contenders: Contenders<'_>) -> Result<()> {
    let Contenders { ours, served, tantivy, mut lucene } = contenders;
    let workloads =
        Vec::from_iter(rows.chunk_by(|one, next| one.workload.name == next.workload.name));
    warm(&mut lucene, rows, WARM_UP * workloads.len().max(3) as u32)?;
    let table = Table::beside("Mean µs a query", &["tantivy", "Lucene"]);
    let (mut compared, mut other_scores) = (0, [0, 0]);
    for rows in workloads {
        let mut ratios = Vec::new();
        for Row { name, workload, class } in rows {
            let queries = setup::queries(Some(CLASSES[*class]))?;
            let measure = |engine: &mut dyn Contender| best_of(|| engine.pass(&queries, workload));
            let ((answers, our_time), (replies, took)) = (measure(ours)?, measure(served)?);
            ensure!(answers == replies, "{name}: the server differs");
            let peers = [measure(tantivy)?, measure(&mut lucene)?];
            for ((theirs, _), other_scores) in peers.iter().zip(&mut other_scores) {
                for ((our, their), query) in answers.iter().zip(theirs).zip(&queries) {
                    let counts = [our, their].map(|answer| (answer.total, answer.scores.len()));
                    ensure!(
                        counts[0] == counts[1],
                        "{query}: we answer {our:?}, and a peer {their:?}"
                    );
                    *other_scores += usize::from(!have_equal_scores(our, their));
                }
            }
            compared += queries.len();
            let (theirs, target) = (peers.map(|(_, time)| time), workload.targets[*class]);
            ratios.push(table.least_cost(name, our_time, &theirs, target));
            if workload.name == "top-10" {
                let target = target.filter(|_| CLASSES[*class] != "term");
                table.least_cost(&format!("{name}, as took_ms"), took, &theirs, target);
            }
        }
        let mean = ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64);
        println!("| {:<44} | | | | {mean:>4.1}x | |", "geometric mean");
    }
    let [tantivy, lucene] = other_scores;
    println!(
        "\n{compared} answers have equal hit counts. A score differs from tantivy's in {tantivy}, and \
         from Lucene's in {lucene}."
    );
    Ok(())
}

fn warm(lucene: &mut Lucene, rows: &[Row], duration: Duration) -> Result<()> {
    let began = Instant::now();
    for Row { workload, class, .. } in
        rows.iter().cycle().take_while(|_| began.elapsed() < duration)
    {
        lucene.pass(&setup::queries(Some(CLASSES[*class]))?, workload)?;
    }
    Ok(())
}

/// tantivy counts documents without the field in its statistics, hence the tolerance.
fn have_equal_scores(one: &Answer, other: &Answer) -> bool {
    one.scores.iter().zip(&other.scores).all(|(one, other)| (one - other).abs() <= one * 2e-3)
}
