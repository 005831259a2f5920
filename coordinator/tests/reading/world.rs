//! A bucket with a builder that writes to it, a clock that moves only when told, and readers.

use std::{
    net::SocketAddr,
    ops::Range,
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};

use axum::Router;
use futures::TryStreamExt;
use serde_json::json;
use tokio::{sync::oneshot, task::JoinHandle};
use tonic::Request;
use ysearch_builder::{LocalBuilder, claim_bucket};
use ysearch_catalog::Follower;
use ysearch_control::{Member, MemoryDatabase, Tuning};
use ysearch_coordinator::{Coordinator, Parts, Workers};
use ysearch_model::{Entropy, ManualClock, NamespaceName, SeededEntropy};
use ysearch_proto::v1::{
    Hit, Query, SearchRequest, SearchResponse, StreamResponse, query::Form, search_server::Search,
};
use ysearch_service::{
    Listener, ServiceResult, Settings,
    builder::{Builder, Delete, NoPeers, Push, WriteState},
    control::ControlClient,
};
use ysearch_store::{BlockCache, Bucket, Interposer, MemoryDisk};
use ysearch_worker::LocalWorker;

use crate::spy::{CountedControl, SpiedWorker};

/// Spreads any namespace over every worker.
pub const SPREAD: &str = "search.shard_bytes=1";

pub struct World {
    pub bucket: Bucket,
    pub clock: Arc<ManualClock>,
    pub builder: Arc<LocalBuilder>,
    pub control_calls: Arc<AtomicUsize>,
    entropy: Arc<SeededEntropy>,
    member: Member,
}

/// A coordinator and its workers, each with a follower and a cache of its own.
pub struct Reader {
    pub api: Coordinator,
    pub workers: Vec<Arc<SpiedWorker>>,
    /// Between all of them and the bucket.
    pub store: Interposer,
}

pub struct Server {
    pub address: SocketAddr,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

pub fn ns() -> NamespaceName {
    "docs".parse().unwrap()
}

pub fn settings(assignments: &[&str]) -> Settings {
    Settings::load(None, [], &Vec::from_iter(assignments.iter().map(|text| text.to_string())))
        .unwrap()
}

pub fn language(text: &str) -> Option<Query> {
    Some(Query { form: Some(Form::Language(text.to_owned())) })
}

pub fn query(text: &str) -> SearchRequest {
    SearchRequest { namespace: ns().into(), query: language(text), count: true, ..<_>::default() }
}

pub fn keys(hits: &[Hit]) -> Vec<&str> {
    hits.iter().map(|hit| &*hit.key).collect()
}

/// Documents with the keys `d<n>`, the number `n`, and words from `w0`, which is common, to `w199`.
pub fn documents(numbers: Range<u64>, seed: u64) -> String {
    let random = SeededEntropy::new(seed ^ numbers.start << 32);
    let document = |n: u64| {
        let word = |_| format!("w{}", random.next_u64() % (1 + random.next_u64() % 200));
        let body: Vec<_> = (0..3 + random.next_u64() % 12).map(word).collect();
        json!({"id": format!("d{n}"), "n": n, "body": body.join(" ")}).to_string() + "\n"
    };
    numbers.map(document).collect()
}

/// Adds a payload that does not compress, so that the segment is too large to be one object.
pub fn ballast(key: u64) -> String {
    let mut bytes = vec![0; 1 << 20];
    let mut state = key + 1;
    for chunk in bytes.as_chunks_mut().0 {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        *chunk = ((state >> 32) as u32).to_le_bytes();
    }
    let payload = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes);
    format!("{{\"id\":\"ballast{key}\",\"_payload\":\"{payload}\"}}\n")
}

impl World {
    pub async fn new() -> Self {
        let (bucket, clock) = (Bucket::in_memory(), Arc::new(ManualClock::default()));
        clock.advance(Duration::from_hours(500_000));
        let entropy = Arc::new(SeededEntropy::new(1));
        let database = Arc::new(MemoryDatabase::default());
        let member = Member::alone(database, clock.clone(), entropy.clone(), Tuning::default());
        let member = member.await.unwrap();
        claim_bucket(&member.client(), &bucket).await.unwrap();
        let parts = ysearch_builder::Parts {
            control: Arc::new(member.client()),
            bucket: bucket.clone(),
            spool: Arc::new(MemoryDisk::default()),
            scratch: Arc::new(MemoryDisk::default()),
            peers: Arc::new(NoPeers),
            address: "builder".to_owned(),
            clock: clock.clone(),
            entropy: entropy.clone(),
            settings: settings(&["compaction.fold_bytes=0"]),
        };
        let builder = Arc::new(LocalBuilder::open(parts).await.unwrap());
        Self { bucket, clock, builder, control_calls: Arc::default(), entropy, member }
    }

    /// With a segment for each `size` documents.
    pub async fn with_segments(segments: u64, size: u64) -> Self {
        let world = Self::new().await;
        for segment in 0..segments {
            world.push(documents(segment * size..(segment + 1) * size, 0)).await;
        }
        world
    }

    /// No reader is told. Gives the generation.
    pub async fn push(&self, documents: String) -> u64 {
        self.push_to(&ns(), documents).await
    }

    pub async fn push_to(&self, namespace: &NamespaceName, documents: String) -> u64 {
        // Segments then sort in the order of their writing.
        self.clock.advance(Duration::from_millis(1));
        let push = Push { documents: documents.into(), ..Push::default() };
        match self.builder.push(namespace, push).await.unwrap().state {
            WriteState::Published(generation) => generation.0,
            state => panic!("{state:?}"),
        }
    }

    pub async fn delete(&self, numbers: impl IntoIterator<Item = u64>) {
        let keys = numbers.into_iter().map(|n| format!("d{n}")).collect();
        self.builder.delete(&ns(), Delete { keys, ..Delete::default() }).await.unwrap();
    }

    pub fn pass(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
    }

    fn follower(&self, bucket: &Bucket, settings: &Settings) -> Arc<Follower> {
        Arc::new(Follower::new(bucket.clone(), self.clock.clone(), settings.following()))
    }

    pub fn worker(&self, cache: BlockCache, settings: &Settings) -> Arc<LocalWorker> {
        let follower = self.follower(cache.bucket(), settings);
        LocalWorker::start(cache, follower, self.clock.clone(), settings)
    }

    pub fn coordinator(
        &self,
        bucket: Bucket,
        workers: Workers,
        settings: &Settings,
    ) -> Coordinator {
        let counted = CountedControl(self.member.client(), self.control_calls.clone());
        let parts = Parts {
            matcher: None,
            follower: self.follower(&bucket, settings),
            bucket,
            workers,
            builder: Some(self.builder.clone()),
            control: Some(Arc::new(ControlClient::new(Arc::new(counted), ["member".to_owned()]))),
            clock: self.clock.clone(),
            entropy: self.entropy.clone(),
        };
        Coordinator::start(parts, settings)
    }

    pub fn reader(&self, workers: usize, assignments: &[&str]) -> Reader {
        let (settings, store) = (settings(assignments), Interposer::default());
        let bucket = self.bucket.behind(&store);
        let cache = || BlockCache::new(bucket.clone(), settings.cache.memory_bytes.as_u64());
        let workers: Vec<_> =
            (0..workers).map(|_| SpiedWorker::new(self.worker(cache(), &settings))).collect();
        let named =
            workers.iter().zip(0..).map(|(worker, at)| (format!("{at}"), worker.clone() as _));
        Reader { api: self.coordinator(bucket, Workers::named(named), &settings), workers, store }
    }

    /// A coordinator that reaches its workers over gRPC.
    pub async fn remote_reader(&self, workers: usize) -> (Reader, Vec<Server>) {
        let (settings, mut servers) = (settings(&[SPREAD]), Vec::new());
        for _ in 0..workers {
            let worker = self.worker(BlockCache::new(self.bucket.clone(), 1 << 24), &settings);
            servers.push(Server::start(worker.routes(), &settings).await);
        }
        let names = servers.iter().map(|server| format!("localhost:{}", server.address.port()));
        let api = self.coordinator(
            self.bucket.clone(),
            Workers::connect(names.collect()).unwrap(),
            &settings,
        );
        (Reader { api, workers: Vec::new(), store: Interposer::default() }, servers)
    }
}

impl Reader {
    pub async fn search(&self, request: &SearchRequest) -> ServiceResult<SearchResponse> {
        Ok(self.api.search(Request::new(request.clone())).await?.into_inner())
    }

    pub async fn generation(&self) -> u64 {
        self.search(&query("w0")).await.unwrap().generation
    }

    pub async fn stream(&self, request: &SearchRequest) -> <Coordinator as Search>::StreamStream {
        self.api.stream(Request::new(request.clone())).await.unwrap().into_inner()
    }

    pub async fn streamed(&self, request: &SearchRequest) -> Vec<Hit> {
        let batches: Vec<StreamResponse> = self.stream(request).await.try_collect().await.unwrap();
        batches.into_iter().flat_map(|batch| batch.hits).collect()
    }

    /// The generations that the first worker has open, once it has closed what it may.
    pub fn open_generations(&self) -> Vec<u64> {
        self.workers[0].inner.sweep();
        self.workers[0].inner.open_generations(&ns()).iter().map(|number| number.0).collect()
    }
}

impl Server {
    pub async fn start(routes: Router, settings: &Settings) -> Self {
        let listener = Listener::bind("127.0.0.1:0", false, settings).await.unwrap();
        let (address, (stop, stopped)) = (listener.address(), oneshot::channel());
        let task = tokio::spawn(listener.serve(routes, async { drop(stopped.await) }));
        Self { address, stop, task }
    }

    pub async fn drain(self) {
        self.stop.send(()).unwrap();
        self.task.await.unwrap();
    }

    /// Breaks its connections without a word.
    pub async fn kill(self) {
        self.task.abort();
        self.task.await.unwrap_err();
    }
}
