//! A small namespace, written by the real roles, whose bytes the fuzzer starts from.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use bytes::Bytes;
use serde_json::json;
use ysearch_builder::LocalBuilder;
use ysearch_catalog::{Follower, Generation};
use ysearch_control::{Member, MemoryDatabase};
use ysearch_coordinator::{Coordinator, Workers};
use ysearch_model::{ManualClock, NamespaceName, SeededEntropy};
use ysearch_service::{
    Settings,
    builder::{Builder, Flush, NoPeers, Push, WriteOptions},
};
use ysearch_store::{BlockCache, Bucket, Disk, MemoryDisk};
use ysearch_worker::LocalWorker;

const WORDS: [&str; 7] = ["raft", "leader", "election", "log", "paxos", "東京", "lease"];

pub struct Sample {
    pub namespace: NamespaceName,
    pub bucket: Bucket,
    pub head: Arc<Generation>,
    pub coordinator: Coordinator,
    pub spool_file: Bytes,
}

impl Sample {
    pub async fn write() -> Result<Self> {
        let (namespace, bucket): (NamespaceName, _) = ("sample".parse()?, Bucket::in_memory());
        let (clock, entropy) = (Arc::new(ManualClock::default()), Arc::new(SeededEntropy::new(1)));
        clock.advance(Duration::from_secs(1 << 30));
        let (mut settings, spool) = (Settings::default(), Arc::new(MemoryDisk::default()));
        settings.limits.set_values = 10_000;
        let (database, tuning) = (Arc::new(MemoryDatabase::default()), settings.control.clone());
        let member = Member::alone(database, clock.clone(), entropy.clone(), tuning).await?;
        let parts = ysearch_builder::Parts {
            control: Arc::new(member.client()),
            bucket: bucket.clone(),
            spool: spool.clone(),
            scratch: Arc::new(MemoryDisk::default()),
            peers: Arc::new(NoPeers),
            address: "builder".into(),
            clock: clock.clone(),
            entropy: entropy.clone(),
            settings: settings.clone(),
        };
        let builder = LocalBuilder::open(parts).await?;
        builder.apply_schema(&namespace, &schema()).await?;
        for (numbers, flush) in [(0..150, Flush::Now), (140..160, Flush::Now), (0..9, Flush::No)] {
            let documents = String::from_iter(numbers.map(line)).into();
            let options = WriteOptions { flush, ..WriteOptions::default() };
            builder.push(&namespace, Push { documents, options, ..Push::default() }).await?;
        }
        let files = spool.list()?.into_iter().filter(|file| file.ends_with(".spool"));
        let spool_file = spool.read(&files.max().context("no spool")?)?.unwrap_or_default().into();
        drop(builder);
        member.shutdown().await;

        let follower = Arc::new(Follower::new(bucket.clone(), clock.clone(), settings.following()));
        let head = follower.refresh(&namespace).await?.generation;
        let cache = BlockCache::new(bucket.clone(), 16 << 20);
        let worker = LocalWorker::start(cache, follower.clone(), clock.clone(), &settings);
        let (workers, builder, control) = (Workers::local(worker), None, None);
        let parts = ysearch_coordinator::Parts {
            bucket: bucket.clone(),
            follower,
            matcher: None,
            workers,
            builder,
            control,
            clock,
            entropy,
        };
        let coordinator = Coordinator::start(parts, &settings);
        Ok(Self { namespace, bucket, head, coordinator, spool_file })
    }
}

fn schema() -> String {
    let fields = json!([
        {"name": "body", "type": "text"},
        {"name": "tag", "type": "keyword", "repeated": true},
        {"name": "n", "type": "number"},
        {"name": "at", "type": "timestamp"},
        {"name": "v", "type": "vector", "dimensions": 2},
    ]);
    json!({"fields": fields}).to_string()
}

fn line(number: usize) -> String {
    let word = |step: usize| WORDS[number * step / 3 % WORDS.len()];
    let body = Vec::from_iter((0..number % 5 + 1).map(word)).join(" ");
    let document = match number % 50 {
        7 => json!({"id": number, "_deleted": true}),
        _ => json!({"id": number, "body": body, "tag": [word(1), word(2)], "n": number % 9,
            "at": "2020-02-02", "v": [1, number], "_payload": "AAEC"}),
    };
    format!("{document}\n")
}
