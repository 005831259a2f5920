//! Random writes, deletes, merges, sweeps, snapshots, restores and restarts, against a plain map.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::time::sleep;
use ysearch_builder::recover;
use ysearch_catalog::{Change, Generation};
use ysearch_model::{Entropy, GenerationNumber, SeededEntropy};
use ysearch_proto::storage::SegmentSummary;
use ysearch_segment::Segment;
use ysearch_service::builder::{Builder, Compaction};
use ysearch_store::BlockCache;

use crate::{
    reading,
    world::{EAGER_GC, Node, World, document, ns, versioned},
};

const WORDS: [&str; 4] = ["ash", "elm", "fir", "oak"];

/// Each key's rank, and its text unless it is deleted. A version counts double, and a successor
/// adds one. Keys that start with `m` have minted versions, and so no rank.
type Map = BTreeMap<String, (u64, Option<String>)>;
/// For each word: in how many documents, and how often.
type Statistics = [(i64, i64); WORDS.len()];

struct Run {
    world: World,
    node: Node,
    random: SeededEntropy,
    map: Map,
    history: BTreeMap<GenerationNumber, Map>,
    snapshots: BTreeMap<String, Map>,
    /// Reached from generation to generation by new segments' statistics and merges' diffs.
    statistics: Statistics,
    followed: Arc<Generation>,
}

impl Run {
    fn pick(&self, count: usize) -> usize {
        self.random.next_u64() as usize % count
    }

    fn key(&self) -> String {
        format!("{}{}", ["m", "v"][self.pick(2)], self.pick(8))
    }

    fn offer(&mut self, key: &str, rank: u64, text: Option<String>) {
        if self.map.get(key).is_none_or(|(held, _)| rank >= *held) {
            self.map.insert(key.to_owned(), (rank, text));
        }
    }

    async fn write(&mut self) {
        let mut batch = String::new();
        for _ in 0..=self.pick(4) {
            let (key, version) = (self.key(), self.pick(12) as u64);
            let text = [(); 3].map(|()| WORDS[self.pick(WORDS.len())]).join(" ");
            let is_minted = key.starts_with('m');
            batch +=
                &if is_minted { document(&key, &text) } else { versioned(&key, &text, version) };
            self.offer(&key, if is_minted { 0 } else { 2 * version }, Some(text));
        }
        if self.pick(6) == 0 {
            self.node.spool(&batch).await;
            self.restart().await;
            self.node.flush(&[]).await.unwrap();
        } else {
            self.node.push(&batch).await.unwrap();
        }
    }

    async fn delete(&mut self) {
        let key = self.key();
        let version = (key.starts_with('v') && self.pick(2) == 0).then(|| self.pick(12) as u64);
        self.node.delete(&key, version).await.unwrap();
        match (version, self.map.get(&key)) {
            (Some(version), _) => self.offer(&key, 2 * version, None),
            (None, Some((rank, _))) if key.starts_with('v') => self.offer(&key, rank | 1, None),
            (None, Some(&(rank, _))) => self.offer(&key, rank, None),
            (None, None) => {}
        }
    }

    /// Every other start has horizons that let a sweep take all history.
    async fn restart(&mut self) {
        let is_eager = self.pick(2) == 0;
        self.world.set(&EAGER_GC[..if is_eager { EAGER_GC.len() } else { 3 }]);
        let disk = self.node.disk.after_power_loss();
        self.node.line.freeze();
        self.node = self.world.node_on(disk).await;
    }

    async fn lose_every_disk(&mut self) {
        self.node.line.freeze();
        self.world = World::on(self.world.bucket.clone(), Arc::default()).await;
        recover(self.world.control(), self.world.bucket.clone(), self.world.clock.clone())
            .await
            .unwrap();
        self.node = self.world.node().await;
    }

    async fn toggle_snapshot(&mut self) {
        let (name, builder) = (format!("s{}", self.pick(3)), &self.node.builder);
        if self.snapshots.remove(&name).is_some() {
            builder.remove_snapshot(&ns(), &name).await.unwrap();
        } else {
            builder.snapshot(&ns(), &name, None).await.unwrap();
            self.snapshots.insert(name, self.map.clone());
        }
    }

    async fn restore(&mut self) {
        let named = self.snapshots.iter().map(|(name, map)| (name.clone(), map, true));
        let is_retained = !self.world.settings.catalog.retention.is_zero();
        let numbered =
            self.history.iter().map(|(number, map)| (number.to_string(), map, is_retained));
        let choices: Vec<_> = named.chain(numbered).filter(|choice| choice.2).collect();
        if let Some((at, map, _)) = choices.get(self.pick(choices.len().max(1))) {
            self.node.builder.restore(&ns(), at).await.unwrap();
            self.map = (*map).clone();
        }
    }

    async fn step(&mut self) {
        match self.pick(20) {
            0..8 => self.write().await,
            8..11 => self.delete().await,
            11 | 12 => {
                let how = Compaction { full: self.pick(3) == 0, purge_deleted: self.pick(2) == 0 };
                self.node.builder.compact(&ns(), how).await.unwrap();
            }
            13..16 => drop(self.node.collect().await),
            16 => self.toggle_snapshot().await,
            17 => self.restore().await,
            _ if self.pick(4) == 0 => self.lose_every_disk().await,
            _ => self.restart().await,
        }
        // Lets a fold finish.
        sleep(Duration::from_millis(10)).await;
    }

    async fn follow(&mut self) {
        let (head, catalog) = (self.world.latest().await, self.world.catalog());
        let cache = BlockCache::new(self.world.bucket.clone(), 1 << 20);
        for id in catalog.lineage(&head, self.followed.id.number.next()).await.unwrap() {
            let generation = Arc::new(catalog.load(id, None).await.unwrap());
            for change in catalog.changes(id).await.unwrap().unwrap() {
                match change {
                    Change::Add(added) => {
                        add(&mut self.statistics, fold(&cache, [&added.summary]).await, 1)
                    }
                    Change::Replace { output: Some((_, summary)), .. } => {
                        add(&mut self.statistics, removed_by(&cache, &summary).await, -1);
                    }
                    Change::Replace { inputs, output: None } => {
                        let summary = |input| &self.followed.state.segment(input).unwrap().summary;
                        add(
                            &mut self.statistics,
                            fold(&cache, inputs.into_iter().map(summary)).await,
                            -1,
                        );
                    }
                    Change::Restore { .. } => self.statistics = fold_all(&cache, &generation).await,
                    _ => {}
                }
            }
            self.followed = generation;
        }
        assert_eq!(self.statistics, fold_all(&cache, &head).await);
        self.history.insert(head.id.number, self.map.clone());
        self.history.retain(|number, _| head.state.keeps(*number));
    }

    async fn check(&self, number: GenerationNumber, map: &Map) {
        let generation =
            self.world.catalog().load(self.followed.ancestor(number).unwrap(), None).await;
        let live =
            map.iter().filter_map(|(key, (_, text))| Some(format!("{key}={}", text.as_ref()?)));
        let found = reading::texts(&self.world.bucket, &generation.unwrap()).await;
        assert_eq!(found, Vec::from_iter(live), "generation {number}");
    }

    async fn check_all(&self) {
        for (number, map) in &self.history {
            self.check(*number, map).await;
        }
        for (name, map) in &self.snapshots {
            self.check(self.followed.state.snapshots[name].id.number, map).await;
        }
    }
}

fn add(sum: &mut Statistics, part: Statistics, sign: i64) {
    for (sum, part) in sum.iter_mut().zip(part) {
        *sum = (sum.0 + sign * part.0, sum.1 + sign * part.1);
    }
}

async fn fold_all(cache: &BlockCache, generation: &Generation) -> Statistics {
    fold(cache, generation.state.segments.iter().map(|segment| &segment.summary)).await
}

async fn fold(
    cache: &BlockCache,
    summaries: impl IntoIterator<Item = &SegmentSummary>,
) -> Statistics {
    let mut sum = Statistics::default();
    for summary in summaries {
        let segment = Segment::open(cache, &ns(), summary).await.unwrap();
        let Some(field) = segment.text_field(ysearch_model::FieldId(1)) else { continue };
        for (word, sum) in WORDS.iter().zip(&mut sum) {
            let found = cache.read(|blocks| field.statistics(blocks, word));
            let found = found.await.unwrap();
            *sum = (sum.0 + i64::from(found.documents), sum.1 + i64::from(found.occurrences));
        }
    }
    sum
}

async fn removed_by(cache: &BlockCache, output: &SegmentSummary) -> Statistics {
    let diff =
        Segment::open(cache, &ns(), output).await.unwrap().statistics_diff(cache).await.unwrap();
    WORDS.map(|word| {
        let removed = diff.iter().find(|removed| removed.term.as_deref() == Some(word.as_bytes()));
        removed.map_or((0, 0), |removed| (removed.documents as i64, removed.occurrences as i64))
    })
}

/// `MODEL_SEEDS` asks for more runs than the default.
#[tokio::test(start_paused = true)]
async fn every_retained_generation_answers_as_a_plain_map_does() {
    let seeds = std::env::var("MODEL_SEEDS").map_or(4, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let world = World::with(&EAGER_GC).await;
        let node = world.node().await;
        node.builder
            .apply_schema(&ns(), r#"{"fields": [{"name": "text", "type": "text"}]}"#)
            .await
            .unwrap();
        let (random, followed) = (SeededEntropy::new(seed), world.latest().await);
        let (map, history, snapshots, statistics) = Default::default();
        let mut run = Run { world, node, random, map, history, snapshots, statistics, followed };
        for step in 1..=120 {
            let floor = run.followed.state.floor;
            run.step().await;
            run.follow().await;
            run.check(run.followed.id.number, &run.map).await;
            if run.followed.state.floor != floor || step == 120 {
                run.check_all().await;
            }
        }
    }
}
