//! What writes ask of MinIO, counted on the wire by a proxy.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::Arc,
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use serde_json::Value;
use tempfile::TempDir;
use ysearch_bench::{
    clients::{Http, corpus_path},
    corpus,
    processes::{Minio, Server},
    setup,
};
use ysearch_model::{Entropy, SeededEntropy};

use crate::{describe, write};

const BATCH_DOCUMENTS: usize = 200;
const BATCHES: usize = 200;

#[derive(Clone, Copy, Default)]
struct Tally {
    /// A reader's poll may be answered in a later tally, whose rounds it is no part of.
    number: u32,
    /// A request's round is one more than the highest that had been answered when it was sent.
    rounds: u32,
    puts: u32,
    sent_bytes: u64,
    latency: Duration,
}

struct Setup {
    http: Http,
    tally: Arc<Mutex<Tally>>,
    _running: (Server, Minio, TempDir),
}

impl Setup {
    fn start(settings: &[&str]) -> Result<Self> {
        let folder = TempDir::new()?;
        let (minio, listener) = (Minio::start(folder.path())?, TcpListener::bind("127.0.0.1:0")?);
        let (proxy, tally) = (listener.local_addr()?.to_string(), Arc::<Mutex<Tally>>::default());
        let (upstream, counted) = (minio.0.address.clone(), tally.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (upstream, tally) = (upstream.clone(), counted.clone());
                thread::spawn(move || relay(&client, &TcpStream::connect(upstream)?, &tally));
            }
        });
        // MinIO listens before it is ready.
        thread::sleep(Duration::from_secs(2));
        let server =
            setup::start("serve", &folder.path().join("serve"), Minio::STORE, |command| {
                setup::set(command.envs(Minio::environment(&proxy)), settings);
            })?;
        let http = Http::new(&server.address);
        http.text("PUT", &corpus_path("/schema"), &corpus::schema(true))?;
        Ok(Self { http, tally, _running: (server, minio, folder) })
    }

    fn take_tally(&self, latency: Duration) -> Tally {
        let mut tally = self.tally.lock();
        let next = Tally { number: tally.number + 1, latency, ..Tally::default() };
        std::mem::replace(&mut tally, next)
    }
}

/// A connection has one request at a time, so the first bytes after a reply start the next.
fn relay(mut client: &TcpStream, mut server: &TcpStream, tally: &Mutex<Tally>) -> io::Result<()> {
    let unanswered_round = &Mutex::new(None);
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut reply = vec![0; 64 << 10];
            while let Ok(length @ 1..) = server.read(&mut reply) {
                let (number, round) = unanswered_round.lock().take().unwrap_or_default();
                let mut tally = tally.lock();
                if number == tally.number {
                    tally.rounds = tally.rounds.max(round);
                }
                drop(tally);
                drop(client.write_all(&reply[..length]));
            }
            client.shutdown(Shutdown::Both)
        });
        let mut request = vec![0; 64 << 10];
        while let Ok(length @ 1..) = client.read(&mut request) {
            let (mut round, mut tally) = (unanswered_round.lock(), tally.lock());
            let wait = if round.is_none() { tally.latency } else { Duration::ZERO };
            tally.puts += u32::from(round.is_none() && request.starts_with(b"PUT "));
            tally.sent_bytes += length as u64;
            round.get_or_insert((tally.number, tally.rounds + 1));
            drop((round, tally));
            thread::sleep(wait);
            drop(server.write_all(&request[..length]));
        }
        server.shutdown(Shutdown::Both)
    })
}

/// Folding is off: it is background work, which the proxy could not tell from the write's.
pub fn round_trips() -> Result<()> {
    const LATENCY: Duration = Duration::from_millis(20);
    println!("\n| One write on MinIO | Round trips (4) | Puts (3) |\n|---|--:|--:|");
    let corpus = corpus::read("corpus.jsonl")?;
    for conditional in [true, false] {
        let conditional_writes = format!("store.conditional_writes={conditional}");
        let setup = Setup::start(&[&conditional_writes, "compaction.fold_bytes=0"])?;
        let (mut rounds, mut puts) = (0, 0);
        // Half are new and half are updates, and a checkpoint falls among them.
        for line in corpus.lines().take(25).chain(corpus.lines().take(25)) {
            setup.take_tally(LATENCY);
            write(&setup.http, line)?;
            let tally = setup.take_tally(LATENCY);
            (rounds, puts) = (rounds.max(tally.rounds), puts.max(tally.puts));
        }
        println!("| Most of 50, with {conditional_writes} | {rounds} | {puts} |");
    }
    Ok(())
}

/// The namespace is filled with bare keys, which is quick and leaves as many segments and
/// locators as real documents would. The updates are real documents.
pub fn bytes_per_update() -> Result<()> {
    println!("\n| Documents | Segments | Bytes sent per update |\n|--:|--:|--:|");
    let (corpus, mut figures) = (corpus::read("corpus.jsonl")?, Vec::new());
    for documents in [100_000, 10_000_000] {
        // Segments of bare keys would be folded, where those of real documents are too large.
        let setup = Setup::start(&["compaction.fold_bytes=1MiB"])?;
        for start in (0..documents).step_by(corpus::SEGMENT_DOCUMENTS) {
            let ids = start..start + corpus::SEGMENT_DOCUMENTS as u64;
            write(&setup.http, &String::from_iter(ids.map(|id| format!("{{\"id\":{id}}}\n"))))?;
        }
        let (segments, random) = (describe(&setup.http, "segments")?, SeededEntropy::new(1));
        setup.take_tally(Duration::ZERO);
        for lines in
            Vec::from_iter(corpus.lines().take(BATCHES * BATCH_DOCUMENTS)).chunks(BATCH_DOCUMENTS)
        {
            let (mut batch, stride) = (String::new(), documents / BATCH_DOCUMENTS as u64);
            for (place, line) in (0..).zip(lines) {
                let mut document: Value = serde_json::from_str(line)?;
                document["id"] = (place * stride + random.next_u64() % stride).into();
                batch += &format!("{document}\n");
            }
            write(&setup.http, &batch)?;
        }
        let sent =
            setup.take_tally(Duration::ZERO).sent_bytes as f64 / (BATCHES * BATCH_DOCUMENTS) as f64;
        ensure!(describe(&setup.http, "documents")? == documents, "an update added a document");
        println!("| {documents} | {segments} | {sent:.0} |");
        figures.push(sent);
    }
    println!("\nRatio (within 3x): {:.2}x", figures[1] / figures[0]);
    Ok(())
}
