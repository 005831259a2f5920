//! What 10,000 namespaces cost a cluster on MinIO while nobody uses them.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy},
    net::{TcpListener, TcpStream},
    time::sleep,
};
use ysearch_bench::processes::{Minio, Server, free_addresses, start_members, ysearch};
use ysearch_proto::v1::{PushRequest, WriteState, ingest_client::IngestClient};
use ysearch_service::Channel;

use crate::median;

const NAMESPACES: usize = 10_000;
const CREATED_AT_ONCE: usize = 16;
/// Longer than it takes leases to be released and groups to close.
const SETTLING: Duration = Duration::from_secs(75);
const WATCHED: Duration = Duration::from_secs(30);
const FIRST_WRITES: usize = 100;

pub async fn run() -> Result<()> {
    let folder = TempDir::new()?;
    let minio = Minio::start(folder.path())?;
    let (proxy, sent_to_bucket) = counting_proxy(minio.0.address.clone()).await?;
    let servers = start(folder.path(), &proxy)?;
    let coordinator = &servers[servers.len() - 1].1.address;
    let ingest = IngestClient::new(ysearch_service::connect(coordinator)?);

    // MinIO listens before it is ready, and the first write makes the claim.
    sleep(Duration::from_secs(2)).await;
    push(ingest.clone(), 0, "a").await?;
    let started = Instant::now();
    let creations = stream::iter(1..NAMESPACES).map(|number| push(ingest.clone(), number, "a"));
    creations.buffer_unordered(CREATED_AT_ONCE).try_collect::<()>().await?;
    println!("\n{NAMESPACES} namespaces of one document were made in {:.0?}", started.elapsed());
    ensure!(sent_to_bucket.load(Relaxed) > 0, "the proxy saw nothing");
    sleep(SETTLING).await;

    let before = servers.iter().map(|(_, server)| server.cpu_time()).collect::<Result<Vec<_>>>()?;
    sent_to_bucket.store(0, Relaxed);
    sleep(WATCHED).await;
    println!("\n| Idle process | % of a core (under 2) | MB resident (under 500) |\n|---|--:|--:|");
    for ((role, server), before) in servers.iter().zip(before) {
        let share = (server.cpu_time()? - before).div_duration_f64(WATCHED) * 100.0;
        println!("| {role} | {share:.2} | {:.0} |", server.resident_megabytes()?);
    }
    println!("\nBytes sent to the bucket in {WATCHED:?}: {}", sent_to_bucket.load(Relaxed));

    let mut times = Vec::new();
    for number in (0..NAMESPACES).step_by(NAMESPACES / FIRST_WRITES) {
        let started = Instant::now();
        push(ingest.clone(), number, "b").await?;
        times.push(started.elapsed().as_secs_f64() * 1e3);
    }
    let slowest = times.iter().copied().fold(0.0, f64::max);
    println!("First write (under 250 ms): median {:.0} ms, slowest {slowest:.0} ms", median(times));
    Ok(())
}

fn start(folder: &Path, bucket: &str) -> Result<Vec<(&'static str, Server)>> {
    let members = start_members(folder, Some(bucket))?;
    let control = Vec::from_iter(members.iter().map(|member| member.address.as_str())).join(",");
    let [first, second, worker, coordinator] = free_addresses()?;
    let builders = format!("{first},{second}");
    let front_door = ["--control", &control, "--builders", &builders, "--workers", &worker];
    let mut servers: Vec<_> = members.into_iter().map(|member| ("control", member)).collect();
    for (role, address, arguments) in [
        ("builder", &first, &front_door[..2]),
        ("builder", &second, &front_door[..2]),
        ("worker", &worker, &[]),
        ("coordinator", &coordinator, &front_door),
    ] {
        let mut command = ysearch(role, address, &folder.join(address), Minio::STORE);
        command.args(arguments).envs(Minio::environment(bucket));
        servers.push((role, Server::start(command, address, folder)?));
    }
    Ok(servers)
}

async fn push(mut ingest: IngestClient<Channel>, namespace: usize, key: &str) -> Result<()> {
    let documents = format!(r#"{{"id": "{key}", "title": "a quiet namespace"}}"#).into();
    let request =
        PushRequest { namespace: format!("n{namespace}"), documents, ..Default::default() };
    let written = ingest.push(request).await?.into_inner();
    ensure!(written.state() == WriteState::Published, "{written:?}");
    Ok(())
}

/// Gives its address, and the count of the bytes that it has passed to `target`.
async fn counting_proxy(target: String) -> Result<(String, Arc<AtomicU64>)> {
    let (listener, count) = (TcpListener::bind("127.0.0.1:0").await?, Arc::<AtomicU64>::default());
    let (address, counted) = (listener.local_addr()?.to_string(), count.clone());
    tokio::spawn(async move {
        while let Ok((caller, _)) = listener.accept().await {
            tokio::spawn(relay(caller, target.clone(), counted.clone()));
        }
    });
    Ok((address, count))
}

async fn relay(mut caller: TcpStream, target: String, count: Arc<AtomicU64>) -> Result<()> {
    let mut target = TcpStream::connect(target).await?;
    caller.set_nodelay(true)?;
    target.set_nodelay(true)?;
    let ((mut requests, mut to_caller), (mut replies, mut to_target)) =
        (caller.split(), target.split());
    let forward = async {
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = requests.read(&mut buffer).await? {
            count.fetch_add(length as u64, Relaxed);
            to_target.write_all(&buffer[..length]).await?;
        }
        Ok(())
    };
    tokio::select! {
        forwarded = forward => forwarded,
        answered = copy(&mut replies, &mut to_caller) => Ok(answered.map(drop)?),
    }
}
