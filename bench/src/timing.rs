//! Clocks.

use std::time::{Duration, Instant};

use cpu_time::ProcessTime;

pub fn wall_time<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

/// Of all the process's threads.
pub fn cpu_time<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = ProcessTime::now();
    (work(), start.elapsed())
}
