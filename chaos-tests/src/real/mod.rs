//! Runs the binary on MinIO under one nemesis after another, each round on a new cluster.

mod clients;
mod hosts;
mod nemesis;
mod processes;

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use futures::future::join_all;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use self::{
    clients::Clients,
    hosts::Hosts,
    nemesis::{Nemesis, Round},
    processes::Processes,
};
use crate::{
    check,
    dice::Dice,
    history::{History, Outcome, Space},
    timeline,
    workload::{Client, insist},
};

const CLIENTS: usize = 10;
/// Long enough for what is still spooled to be published.
const CALM: Duration = Duration::from_secs(3);

/// Runs real processes under faults, and checks what their clients saw. It needs `minio` on the
/// PATH, and for partitions root, iproute2 and nftables.
#[derive(Parser)]
struct Arguments {
    /// The binary to test
    binary: PathBuf,
    /// The nemeses to run [default: all that can run here]
    #[arg(long, value_delimiter = ',')]
    nemesis: Vec<Nemesis>,
    /// How many rounds each nemesis gets
    #[arg(long, default_value_t = 3)]
    rounds: u64,
    /// How long faults keep coming in a round
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Use loopback, as without root: no partitions
    #[arg(long)]
    loopback: bool,
    /// Where each round leaves its history, its timeline and its logs
    #[arg(long, default_value = "target/soak")]
    out: PathBuf,
}

#[derive(Default)]
struct Report {
    broken: Vec<String>,
    heals: usize,
    slowest_heal: Duration,
}

/// Runs what the command line asks for.
pub fn soak() -> Result<()> {
    let mut arguments = Arguments::parse();
    let hosts = Hosts::enter(arguments.loopback)?;
    if arguments.nemesis.is_empty() {
        arguments.nemesis.extend(Nemesis::value_variants());
        arguments.nemesis.retain(|nemesis| nemesis.can_run_on(hosts));
    }
    ensure!(arguments.nemesis.iter().all(|it| it.can_run_on(hosts)), "partitions need root");
    let (runtime, mut failed) = (tokio::runtime::Runtime::new()?, 0);
    println!("| Nemesis | Seed | Operations | Unknown | Heals | Slowest heal | Verdict |");
    println!("|---|--:|--:|--:|--:|--:|---|");
    let nemeses = (0..arguments.rounds).flat_map(|_| &arguments.nemesis);
    for (seed, &nemesis) in (arguments.seed..).zip(nemeses) {
        failed += usize::from(!runtime.block_on(round(&arguments, hosts, nemesis, seed))?);
    }
    ensure!(failed == 0, "{failed} rounds failed; see {}", arguments.out.display());
    Ok(())
}

async fn round(arguments: &Arguments, hosts: Hosts, nemesis: Nemesis, seed: u64) -> Result<bool> {
    let (data, out) = (tempfile::tempdir()?, arguments.out.join(format!("{nemesis:?}-{seed}")));
    drop(fs::remove_dir_all(&out));
    fs::create_dir_all(&out)?;
    let mut round = start(hosts, &arguments.binary, data.path(), &out, seed).await?;
    let client = Client(round.clients.clone());
    let stop = CancellationToken::new();
    let following =
        Space::ALL.map(|space| tokio::spawn(client.clone().follow(space, stop.clone())));
    let Report { mut broken, heals, slowest_heal } =
        trouble(&mut round, nemesis, Duration::from_secs(arguments.seconds)).await;

    sleep(CALM).await;
    stop.cancel();
    broken.extend(join_all(following).await.into_iter().flatten().filter_map(Result::err));
    for space in Space::ALL {
        broken.extend(client.audit(space).await.err());
    }
    broken.extend(round.processes.crashed());
    let (history, title) = (&round.clients.history, format!("{nemesis:?}, seed {seed}"));
    let operations = history.operations();
    broken.extend(check::history(&operations));
    fs::write(out.join("timeline.html"), timeline::page(&title, history, &broken))?;
    let unknown = operations.iter().filter(|it| matches!(it.outcome, Outcome::Unknown(_))).count();
    let (operations, verdict) = (operations.len(), broken.first().map_or("passed", String::as_str));
    println!(
        "| {nemesis:?} | {seed} | {operations} | {unknown} | {heals} | {slowest_heal:.1?} | {verdict} |"
    );
    Ok(broken.is_empty())
}

async fn start(hosts: Hosts, binary: &Path, data: &Path, out: &Path, seed: u64) -> Result<Round> {
    let processes = Processes::start(hosts, binary.into(), data.into(), out.into()).await?;
    let history = History::new(File::create(out.join("history.txt"))?);
    let clients = Arc::new(Clients::new(Dice::new(seed), history));
    for name in processes.names("coordinator") {
        clients.connect(&name, &processes.host(&name).address)?;
    }
    for space in Space::ALL {
        insist(|| clients.load_ballast(space)).await?;
        Client(clients.clone()).subscribe(space).await?;
    }
    Ok(Round { processes, clients })
}

async fn trouble(round: &mut Round, nemesis: Nemesis, duration: Duration) -> Report {
    let (clients, until) = (round.clients.clone(), Instant::now() + duration);
    let work = |_| tokio::spawn(Client(clients.clone()).work(until));
    let (working, mut report) = (Vec::from_iter((0..CLIENTS).map(work)), Report::default());
    while Instant::now() < until && report.broken.is_empty() {
        clients.dice.pause(1000..3000).await;
        report.broken.extend(round.strike(nemesis).await.err().map(|error| format!("{error:#}")));
        clients.history.heal();
        match Client(clients.clone()).progress().await {
            Ok(took) => report.slowest_heal = report.slowest_heal.max(took),
            Err(stuck) => report.broken.push(stuck),
        }
        report.heals += 1;
    }
    join_all(working).await;
    report
}
