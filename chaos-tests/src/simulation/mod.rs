//! The real control, builder, worker and coordinator code, on a simulated clock, network, disk and
//! bucket.
//!
//! - `world`: the processes, and what stands in for their surroundings.
//! - `nemesis`: what goes wrong.
//! - `planted`: faults that the checkers must catch.

mod nemesis;
mod planted;
mod run;
mod world;

use std::{
    io,
    path::PathBuf,
    process::{Command, ExitCode, Stdio},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use clap::Parser;

use self::planted::Planted;

/// Simulates a cluster under faults, and checks what its clients saw.
#[derive(Parser)]
struct Arguments {
    /// The first seed
    seed: u64,
    /// Run this many seeds and print only the failures. Without it, print one seed's history
    #[arg(long)]
    count: Option<u64>,
    /// Plant a fault, to see a checker catch it
    #[arg(long)]
    plant: Option<Planted>,
    /// Write one seed's timeline to this HTML file
    #[arg(long)]
    timeline: Option<PathBuf>,
}

/// Runs what the command line asks for.
pub fn simulate() -> io::Result<ExitCode> {
    let Arguments { seed, count, plant, timeline } = Arguments::parse();
    let has_passed = match count {
        Some(count) => run_many(seed, count)?,
        None => run::run(seed, plant, timeline.as_deref())?,
    };
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Each seed has a process of its own, since libraries keep random state in statics.
fn run_many(first: u64, count: u64) -> io::Result<bool> {
    let (taken, failed) = (AtomicU64::new(0), AtomicU64::new(0));
    let plant = Vec::from_iter(std::env::args().skip_while(|word| word != "--plant").take(2));
    let work = || -> io::Result<()> {
        while let Some(offset) = Some(taken.fetch_add(1, Relaxed)).filter(|next| *next < count) {
            let seed = first.wrapping_add(offset).to_string();
            let mut run = Command::new(std::env::current_exe()?);
            let run = run.arg(&seed).args(&plant).stdout(Stdio::null()).output()?;
            if !run.status.success() {
                failed.fetch_add(1, Relaxed);
                println!("seed {seed}: {}", String::from_utf8_lossy(&run.stderr).trim());
            }
        }
        Ok(())
    };
    let threads = std::thread::available_parallelism()?.get();
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("it only runs commands"))
    })?;
    let failed = failed.into_inner();
    println!("{} of {count} seeds passed", count - failed);
    Ok(failed == 0)
}
