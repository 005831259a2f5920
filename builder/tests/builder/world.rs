//! A cluster in one process, whose builders can be killed, frozen and restarted.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use ysearch_builder::{LocalBuilder, Parts, claim_bucket};
use ysearch_catalog::{Catalog, Generation};
use ysearch_control::{Member, MemoryDatabase, Tuning};
use ysearch_model::{Clock, NamespaceName, SeededEntropy, SystemClock, Version};
use ysearch_service::{
    ServiceError, ServiceResult, Settings,
    builder::{
        Builder, Collected, Compacted, Compaction, Delete, Flush, Peer, Peers, Proposal, Push,
        Receipt, Verdict, WriteOptions, WriteState, Written,
    },
    control::{Control, ControlClient},
};
use ysearch_store::{Bucket, Interposer, MemoryDisk};

use crate::{points::Line, reading};

/// Leases go by the test's virtual time. The wall is the real one, like the bucket's timestamps.
#[derive(Debug)]
pub struct TestClock(Instant, SystemClock);

impl Clock for TestClock {
    fn wall_ms(&self) -> u64 {
        self.1.wall_ms()
    }

    fn monotonic(&self) -> Duration {
        self.0.elapsed()
    }
}

pub struct World {
    pub bucket: Bucket,
    pub member: Member,
    pub database: Arc<MemoryDatabase>,
    pub clock: Arc<TestClock>,
    pub settings: Settings,
    directory: Arc<Directory>,
}

pub struct Node {
    pub builder: Arc<LocalBuilder>,
    pub address: String,
    pub disk: Arc<MemoryDisk>,
    /// Between it and the bucket.
    pub store: Interposer,
    /// Between it and control.
    pub line: Arc<Line>,
}

#[derive(Default)]
struct Directory(Mutex<BTreeMap<String, Remote>>);

#[derive(Clone)]
struct Remote(Weak<LocalBuilder>, Arc<Line>);

/// Garbage collection that waits for nothing.
pub const EAGER_GC: [&str; 6] = [
    "gc.sweep_enabled=true",
    "gc.quarantine_age=0s",
    "gc.min_upload_age=0s",
    "gc.max_stream_lifetime=0s",
    "gc.grace=0s",
    "catalog.retention=0s",
];

pub fn ns() -> NamespaceName {
    "shop".parse().unwrap()
}

fn entropy() -> Arc<SeededEntropy> {
    static SEEDS: AtomicU64 = AtomicU64::new(0);
    Arc::new(SeededEntropy::new(SEEDS.fetch_add(1, Ordering::Relaxed)))
}

impl World {
    pub async fn new() -> Self {
        Self::on(Bucket::in_memory(), Arc::default()).await
    }

    pub async fn with(assignments: &[&str]) -> Self {
        let mut world = Self::new().await;
        world.set(assignments);
        world
    }

    pub async fn on(bucket: Bucket, database: Arc<MemoryDatabase>) -> Self {
        let clock = Arc::new(TestClock(Instant::now(), SystemClock::default()));
        let member = Member::alone(database.clone(), clock.clone(), entropy(), Tuning::default());
        let member = member.await.unwrap();
        claim_bucket(&member.client(), &bucket).await.unwrap();
        let (settings, directory) = Default::default();
        Self { bucket, member, database, clock, settings, directory }
    }

    /// For the builders that start from now on.
    pub fn set(&mut self, assignments: &[&str]) {
        let assignments: Vec<_> = assignments.iter().map(|text| text.to_string()).collect();
        self.settings = Settings::load(None, [], &assignments).unwrap();
    }

    pub fn control(&self) -> Arc<dyn Control> {
        Arc::new(self.member.client())
    }

    pub fn catalog(&self) -> Catalog {
        Catalog::new(self.bucket.clone(), ns())
    }

    pub async fn node(&self) -> Node {
        self.node_on(MemoryDisk::default()).await
    }

    pub async fn node_on(&self, disk: MemoryDisk) -> Node {
        let (disk, store) = (Arc::new(disk), Interposer::default());
        let line = Arc::new(Line::to(self.member.client()));
        let address = format!("builder-{}", self.directory.0.lock().len());
        let parts = Parts {
            control: Arc::new(ControlClient::new(line.clone(), ["control".to_owned()])),
            bucket: self.bucket.behind(&store),
            spool: disk.clone(),
            scratch: Arc::new(MemoryDisk::default()),
            peers: self.directory.clone(),
            address: address.clone(),
            clock: self.clock.clone(),
            entropy: entropy(),
            settings: self.settings.clone(),
        };
        let builder = Arc::new(LocalBuilder::open(parts).await.unwrap());
        let remote = Remote(Arc::downgrade(&builder), line.clone());
        self.directory.0.lock().insert(address.clone(), remote);
        Node { builder, address, disk, store, line }
    }

    /// What a reader that starts now would pin.
    pub async fn latest(&self) -> Arc<Generation> {
        self.catalog().latest(None).await.unwrap().unwrap()
    }

    /// The segments that have any object in the bucket.
    pub async fn stored_segments(&self) -> usize {
        self.bucket.list_folders(&"ns/shop/segments".into()).await.unwrap().len()
    }

    /// Each live document as `key=text`.
    pub async fn texts(&self) -> Vec<String> {
        reading::texts(&self.bucket, &*self.latest().await).await
    }
}

impl Node {
    /// Gives what is left of its disk after a loss of power.
    pub fn kill(self) -> MemoryDisk {
        self.line.freeze();
        self.store.set_down(true);
        self.disk.after_power_loss()
    }

    pub async fn push(&self, documents: &str) -> ServiceResult<Written> {
        self.push_with(documents, WriteOptions::default()).await
    }

    pub async fn push_with(
        &self,
        documents: &str,
        options: WriteOptions,
    ) -> ServiceResult<Written> {
        self.builder.push(&ns(), Push { options, ..push_of(documents) }).await
    }

    pub async fn put(&self, key: &str, text: &str) -> Written {
        self.push(&document(key, text)).await.unwrap()
    }

    pub async fn spool(&self, documents: &str) -> Receipt {
        let options = WriteOptions { flush: Flush::No, ..WriteOptions::default() };
        match self.push_with(documents, options).await.unwrap().state {
            WriteState::Spooled(receipt) => receipt,
            state => panic!("{state:?}"),
        }
    }

    pub async fn delete(&self, key: &str, version: Option<u64>) -> ServiceResult<Written> {
        let (keys, version) = (vec![key.to_owned()], version.map(Version::integer));
        self.builder.delete(&ns(), Delete { keys, version, ..Delete::default() }).await
    }

    pub async fn compact(&self) -> Compacted {
        let how = Compaction { full: true, purge_deleted: true };
        self.builder.compact(&ns(), how).await.unwrap()
    }

    pub async fn collect(&self) -> Collected {
        // The bucket's timestamps are real, and an ID may be a millisecond ahead of them.
        std::thread::sleep(Duration::from_millis(2));
        self.builder.collect(&ns()).await.unwrap()
    }

    /// Proposes, and sweeps what it proposed.
    pub async fn sweep(&self) -> Collected {
        self.collect().await;
        self.collect().await
    }

    pub async fn flush(&self, receipts: &[Receipt]) -> ServiceResult<Written> {
        self.builder.flush(&ns(), receipts).await
    }
}

pub fn push_of(documents: &str) -> Push {
    Push { documents: documents.to_owned().into(), ..Push::default() }
}

pub fn document(key: &str, text: &str) -> String {
    format!("{{\"id\":\"{key}\",\"text\":\"{text}\"}}\n")
}

pub fn versioned(key: &str, text: &str, version: u64) -> String {
    format!("{{\"id\":\"{key}\",\"text\":\"{text}\",\"_version\":{version}}}\n")
}

/// The keys `0..count`, all with one text.
pub fn many(count: usize, text: &str) -> String {
    (0..count).map(|key| document(&key.to_string(), text)).collect()
}

pub fn keyed(key: &str) -> WriteOptions {
    WriteOptions { idempotency_key: Some(key.to_owned()), ..WriteOptions::default() }
}

/// Waits, in virtual time, for something that happens in the background.
pub async fn eventually(mut has_happened: impl AsyncFnMut() -> bool) {
    for _ in 0..2000 {
        if has_happened().await {
            return;
        }
        sleep(Duration::from_millis(50)).await;
    }
    panic!("it never happened");
}

impl Peers for Directory {
    fn at(&self, address: &str) -> ServiceResult<Arc<dyn Peer>> {
        let remote = self.0.lock().get(address).cloned();
        Ok(Arc::new(remote.ok_or_else(|| ServiceError::unavailable("no such builder"))?))
    }
}

impl Remote {
    async fn reach(&self) -> ServiceResult<Arc<LocalBuilder>> {
        if self.0.strong_count() > 0 {
            self.1.thawed().await;
        }
        self.0.upgrade().ok_or_else(|| ServiceError::unavailable("connection refused"))
    }
}

#[async_trait]
impl Peer for Remote {
    async fn propose(
        &self,
        namespace: &NamespaceName,
        proposal: Proposal,
    ) -> ServiceResult<Verdict> {
        self.reach().await?.propose(namespace, proposal).await
    }

    async fn flush_spool(&self, namespace: &NamespaceName) -> ServiceResult<()> {
        self.reach().await?.flush_spool(namespace).await
    }
}
