//! The same workloads on either system.

use std::{
    path::Path,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::future::try_join_all;
use tempfile::TempDir;
use tokio::time::{sleep, timeout};
use ysearch_bench::{processes::Server, table::Table};
use ysearch_model::{Entropy, SystemEntropy};

use crate::{etcd::Etcd, median, ours::Ours};

const CLIENTS: usize = 64;
const VALUE_BYTES: usize = 256;
const WARM_UP: Duration = Duration::from_secs(1);
const MEASURED: Duration = Duration::from_secs(3);
const ROUNDS: usize = 3;
const FAILOVERS: usize = 7;
/// etcd leaves a write that it sent to a dead leader waiting for 7 s, so neither is waited for.
const ATTEMPT: Duration = Duration::from_millis(150);

/// Three members with their default settings.
pub trait System: Sized {
    type Client: Clone;

    async fn start(folder: &Path) -> Result<Self>;
    fn members(&mut self) -> &mut [Server];
    /// A place in [`Self::members`].
    async fn leader(&self) -> Result<usize>;
    /// It rises with each election.
    async fn elections(&self) -> Result<u64>;
    /// A client with a connection of its own, which talks to this member first.
    fn connect(&self, member: usize) -> Result<Self::Client>;
    async fn write(client: &Self::Client, key: String, value: Bytes) -> Result<()>;
    async fn read(client: &Self::Client, key: String) -> Result<Option<Bytes>>;
}

fn fresh_pair() -> (String, Bytes) {
    let words = std::iter::repeat_with(|| SystemEntropy.next_u64().to_le_bytes());
    let value: Vec<u8> = words.take(VALUE_BYTES / 8).flatten().collect();
    (format!("{:032x}", SystemEntropy.next_u128()), value.into())
}

pub async fn writes() -> Result<()> {
    let table = Table::start("Synced writes a second, 64 clients", "etcd");
    for (name, connections) in [("a connection each", CLIENTS), ("one shared connection", 1)] {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            ours.push(write_rate::<Ours>(connections).await?);
            theirs.push(write_rate::<Etcd>(connections).await?);
        }
        table.rate(name, median(ours), median(theirs), Some(2.0));
    }
    Ok(())
}

async fn write_rate<S: System>(connections: usize) -> Result<f64> {
    let folder = TempDir::new()?;
    let system = S::start(folder.path()).await?;
    let leader = system.leader().await?;
    let clients = (0..connections).map(|_| system.connect(leader)).collect::<Result<Vec<_>>>()?;
    let clients: Vec<_> = clients.into_iter().cycle().take(CLIENTS).collect();
    write_for::<S>(&clients, WARM_UP).await?;
    write_for::<S>(&clients, MEASURED).await
}

/// Gives the rate, after each client has read back the last thing that it wrote.
async fn write_for<S: System>(clients: &[S::Client], time: Duration) -> Result<f64> {
    let (started, written) = (Instant::now(), AtomicU64::new(0));
    let keep_writing = async |client| loop {
        let (key, value) = fresh_pair();
        S::write(client, key.clone(), value.clone()).await?;
        written.fetch_add(1, Relaxed);
        if started.elapsed() > time {
            return anyhow::Ok((key, value));
        }
    };
    let last = try_join_all(clients.iter().map(keep_writing)).await?;
    let rate = written.into_inner() as f64 / started.elapsed().as_secs_f64();
    for (key, value) in last {
        ensure!(S::read(&clients[0], key).await? == Some(value), "a write was lost");
    }
    Ok(rate)
}

pub async fn failover() -> Result<()> {
    let table = Table::start("To the next write, median ms", "etcd");
    for (name, is_silent, target) in [("leader killed", false, 2.0), ("leader frozen", true, 1.0)] {
        let ours = failover_ms::<Ours>(is_silent).await?;
        table.cost(name, ours, failover_ms::<Etcd>(is_silent).await?, Some(target));
    }
    Ok(())
}

async fn failover_ms<S: System>(is_silent: bool) -> Result<f64> {
    let folder = TempDir::new()?;
    let mut system = S::start(folder.path()).await?;
    let mut times = Vec::new();
    for _ in 0..FAILOVERS {
        let leader = system.leader().await?;
        let client = system.connect((leader + 1) % 3)?;
        // The leader fails straight after a write, at any phase of its heartbeats.
        let lead_in = Duration::from_millis(100 + SystemEntropy.next_u64() % 100);
        write_for::<S>(std::slice::from_ref(&client), lead_in).await?;
        let (key, value) = fresh_pair();
        S::write(&client, key.clone(), value.clone()).await?;

        let failed_at = Instant::now();
        match is_silent {
            true => system.members()[leader].freeze()?,
            false => system.members()[leader].kill(),
        }
        write_somehow::<S>(&client).await?;
        times.push(failed_at.elapsed().as_secs_f64() * 1e3);

        ensure!(S::read(&client, key).await? == Some(value), "a write was lost");
        system.members()[leader].restart()?;
        sleep(Duration::from_millis(700)).await;
    }
    Ok(median(times))
}

/// Starts a new attempt every few milliseconds, so that no timeout adds to the figure.
async fn write_somehow<S: System>(client: &S::Client) -> Result<()> {
    let attempts = (0..2000).map(|number| {
        Box::pin(async move {
            sleep(Duration::from_millis(10) * number).await;
            let (key, value) = fresh_pair();
            timeout(ATTEMPT, S::write(client, key, value)).await?
        })
    });
    futures::future::select_ok(attempts).await.map(drop)
}

pub async fn busy() -> Result<()> {
    let (ours, theirs) =
        (elections_while_busy::<Ours>().await?, elections_while_busy::<Etcd>().await?);
    println!("\nElections in 20 s of writes with every core busy: ysearch {ours}, etcd {theirs}");
    Ok(())
}

async fn elections_while_busy<S: System>() -> Result<u64> {
    static IS_BUSY: AtomicBool = AtomicBool::new(false);
    let folder = TempDir::new()?;
    let system = S::start(folder.path()).await?;
    let clients = vec![system.connect(system.leader().await?)?; CLIENTS];
    // Members report their counts with their pings, and the founding election must be in by now.
    write_for::<S>(&clients, WARM_UP).await?;
    let before = system.elections().await?;
    IS_BUSY.store(true, Relaxed);
    for _ in 0..2 * std::thread::available_parallelism()?.get() {
        std::thread::spawn(|| while std::hint::black_box(&IS_BUSY).load(Relaxed) {});
    }
    let written = write_for::<S>(&clients, Duration::from_secs(20)).await;
    IS_BUSY.store(false, Relaxed);
    written?;
    sleep(WARM_UP).await;
    Ok(system.elections().await? - before)
}
