//! What the first query of a new coordinator and a new worker asks of MinIO, counted by a proxy
//! that holds requests back until no more are coming. Those that it lets go together are a round.

use std::{
    collections::HashSet,
    fs,
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    path::Path,
    sync::{Arc, Condvar, Mutex},
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use ysearch_bench::{corpus, processes::Minio};

use crate::{
    clients::{Http, search_body},
    setup::{self, Readers},
};

const SILENCE: Duration = Duration::from_millis(150);
const SMALL_DOCUMENTS: usize = 800;
/// Three of each class.
const QUERY_STRIDE: usize = 100;
/// Each namespace, the documents that it has in a segment, and its target in rounds.
const NAMESPACES: [(&str, usize, u32); 4] = [
    ("small", SMALL_DOCUMENTS, 3),
    ("one", usize::MAX >> 1, 5),
    ("default", 100_000, 5),
    ("hundred", 12_700, 5),
];

#[derive(Clone, Copy, Default)]
struct Tally {
    rounds: u32,
    requests: u32,
    repeats: u32,
    polls: u32,
    bytes: u64,
}

impl Tally {
    fn since(self, Self { rounds, requests, repeats, polls, bytes }: Self) -> Self {
        Self {
            rounds: self.rounds - rounds,
            requests: self.requests - requests,
            repeats: self.repeats - repeats,
            polls: self.polls - polls,
            bytes: self.bytes - bytes,
        }
    }
}

#[derive(Clone, Default)]
struct Proxy {
    tally: Arc<Mutex<Tally>>,
    released: Arc<Condvar>,
    /// The objects and ranges that were asked for.
    seen: Arc<Mutex<HashSet<String>>>,
}

impl Proxy {
    fn start(&self, upstream: String) -> Result<String> {
        let (listener, proxy) = (TcpListener::bind("127.0.0.1:0")?, self.clone());
        let address = listener.local_addr()?.to_string();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (proxy, upstream) = (proxy.clone(), upstream.clone());
                thread::spawn(move || proxy.relay(&client, &TcpStream::connect(upstream)?));
            }
        });
        Ok(address)
    }

    fn tally(&self) -> std::sync::MutexGuard<'_, Tally> {
        self.tally.lock().expect("nothing panics with it held")
    }

    /// The last request of a round lets them all go. A hedge is sent beside its first attempt,
    /// so it is no round of its own, and passes at once.
    fn hold(&self, request: &str) {
        let is_poll = request.contains("/latest HTTP");
        let target =
            request.lines().filter(|line| line.starts_with("GET") || line.starts_with("range"));
        let is_new =
            self.seen.lock().expect("nothing panics with it held").insert(target.collect());
        let mut tally = self.tally();
        if !is_new && !is_poll {
            tally.repeats += 1;
            return;
        }
        tally.requests += 1;
        tally.polls += u32::from(is_poll);
        let (round, number) = (tally.rounds, tally.requests);
        drop(tally);
        thread::sleep(SILENCE);
        let mut tally = self.tally();
        if tally.requests == number {
            tally.rounds += 1;
            self.released.notify_all();
        }
        drop(self.released.wait_while(tally, |tally| tally.rounds == round));
    }

    /// Readers send only `GET`s, one at a time on a connection, and each fits in a packet.
    fn relay(&self, mut client: &TcpStream, mut server: &TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        thread::scope(|scope| {
            scope.spawn(move || {
                let mut reply = vec![0; 64 << 10];
                while let Ok(length @ 1..) = server.read(&mut reply) {
                    self.tally().bytes += length as u64;
                    drop(client.write_all(&reply[..length]));
                }
            });
            let mut request = [0; 4096];
            while let Ok(length @ 1..) = client.read(&mut request) {
                self.hold(&String::from_utf8_lossy(&request[..length]));
                drop(server.write_all(&request[..length]));
            }
            server.shutdown(Shutdown::Both)
        })
    }
}

fn fill(folder: &Path) -> Result<()> {
    let (minio, small) = (Minio::start(folder)?, folder.join("small.jsonl"));
    fs::write(
        &small,
        String::from_iter(
            corpus::read("corpus.jsonl")?.split_inclusive('\n').take(SMALL_DOCUMENTS),
        ),
    )?;
    for (namespace, size, _) in NAMESPACES {
        let server = setup::start("serve", &folder.join("serve"), Minio::STORE, |command| {
            let documents = format!("ingest.seal_documents={size}");
            let rest = ["ingest.seal_bytes=1GiB", "ingest.seal_age=1h", "compaction.fold_bytes=0"];
            setup::set(
                command.envs(Minio::environment(&minio.0.address)),
                &[&[&*documents], &rest[..]].concat(),
            );
        })?;
        let http = Http::new(&server.address);
        let path = |rest: &str| format!("/v1/namespaces/{namespace}/{rest}");
        http.text("PUT", &path("schema"), &corpus::schema(true))?;
        let file = if namespace == "small" { small.clone() } else { corpus::path("corpus.jsonl")? };
        // A seal ends with a batch, so the batches divide every size.
        for lines in Vec::from_iter(fs::read_to_string(file)?.lines()).chunks(size.min(50_000)) {
            http.text("POST", &path("documents?flush=false"), &lines.join("\n"))?;
        }
        http.text("POST", &path("flush"), "")?;
    }
    Ok(())
}

pub fn run() -> Result<()> {
    let (minio, proxy) = (Minio::start(&setup::kept("minio", fill)?)?, Proxy::default());
    let environment = Minio::environment(&proxy.start(minio.0.address.clone())?);
    let readers =
        || Readers::start(1, Minio::STORE, |command| _ = command.envs(environment.clone()));
    let corpus_bytes = fs::metadata(corpus::path("corpus.jsonl")?)?.len() as f64;
    println!(
        "\n| Segments | MB in the bucket | Rounds | Target | Most requests | Mean MB read | Most MB read | Of the corpus |"
    );
    println!("|--:|--:|--:|---|--:|--:|--:|--:|");
    for (namespace, _, target) in NAMESPACES {
        let described =
            readers()?.http().json("GET", &format!("/v1/namespaces/{namespace}"), "")?;
        let mut tallies = Vec::new();
        for query in setup::queries(None)?.iter().step_by(QUERY_STRIDE) {
            let readers = readers()?;
            proxy.seen.lock().expect("nothing panics with it held").clear();
            let ask = || {
                let before = *proxy.tally();
                readers.http().search(namespace, &search_body(query))?;
                anyhow::Ok(proxy.tally().since(before))
            };
            tallies.push(ask()?);
            let warm = ask()?;
            ensure!(
                warm.requests + warm.repeats == warm.polls,
                "{query}: a warm query read more than `latest`"
            );
        }
        let most = |of: fn(&Tally) -> u64| tallies.iter().map(of).max().unwrap_or(0);
        let (rounds, requests) = (
            most(|tally| tally.rounds.into()),
            most(|tally| (tally.requests + tally.repeats).into()),
        );
        let mean = tallies.iter().map(|tally| tally.bytes as f64).sum::<f64>()
            / tallies.len() as f64
            / 1e6;
        let bytes = most(|tally| tally.bytes) as f64;
        println!(
            "| {} | {:.1} | {rounds} | {target} {} | {requests} | {mean:.2} | {:.2} | {:.2}% |",
            described["segments"],
            described["bytes"].as_f64().unwrap_or(0.0) / 1e6,
            if rounds <= target.into() { "met" } else { "MISSED" },
            bytes / 1e6,
            100.0 * bytes / corpus_bytes,
        );
    }
    Ok(())
}
