//! Clocks.

use std::time::{Duration, Instant};

use anyhow::Result;
use cpu_time::ProcessTime;

const PASSES: usize = 3;

pub fn wall_time<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

/// Of all the process's threads.
pub fn cpu_time<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = ProcessTime::now();
    (work(), start.elapsed())
}

/// The answers of a first pass over some cases, and the mean µs of each case's best time.
pub fn best_of<T>(mut pass: impl FnMut() -> Result<Vec<(T, Duration)>>) -> Result<(Vec<T>, f64)> {
    let (answers, mut best): (Vec<_>, Vec<_>) = pass()?.into_iter().unzip();
    for _ in 1..PASSES {
        best.iter_mut().zip(pass()?).for_each(|(best, (_, time))| *best = time.min(*best));
    }
    Ok((answers, best.iter().sum::<Duration>().as_secs_f64() * 1e6 / best.len() as f64))
}
