//! Which engines are open, and for how long. Closing one only drops this table's reference: a
//! ranking or a fetch that holds another goes on undisturbed.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use foldhash::HashMap;
use parking_lot::Mutex;
use ysearch_catalog::{Follower, Generation};
use ysearch_model::{Clock, Digest, NamespaceName};
use ysearch_service::{
    settings::FollowerSettings,
    worker::{Pinned, WorkerError, WorkerResult},
};
use ysearch_store::BlockCache;

use crate::engine::{Engine, Source};

/// A namespace that publishes many times a second would otherwise keep thousands.
const MAX_ENGINES: usize = 16;

pub struct Engines {
    cache: BlockCache,
    follower: Arc<Follower>,
    clock: Arc<dyn Clock>,
    settings: FollowerSettings,
    open_bytes: Arc<AtomicU64>,
    /// Each namespace's, in the order of their opening.
    namespaces: Mutex<HashMap<NamespaceName, Vec<Entry>>>,
}

struct Entry {
    engine: Arc<Engine>,
    standing: Standing,
    last_used: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    /// The last one that `latest` was seen to name.
    Current,
    Retired,
    /// Only a coordinator has named it.
    Visiting {
        until: Duration,
    },
}

impl Entry {
    fn is_held(&self) -> bool {
        Arc::strong_count(&self.engine) > 1
    }
}

impl Engines {
    pub fn new(
        cache: BlockCache,
        follower: Arc<Follower>,
        clock: Arc<dyn Clock>,
        settings: FollowerSettings,
    ) -> Self {
        let (open_bytes, namespaces) = Default::default();
        Self { cache, follower, clock, settings, open_bytes, namespaces }
    }

    pub fn open_bytes(&self) -> u64 {
        self.open_bytes.load(Ordering::Relaxed)
    }

    pub fn generations(&self, namespace: &NamespaceName) -> Vec<Arc<Generation>> {
        let namespaces = self.namespaces.lock();
        let entries = namespaces.get(namespace).into_iter().flatten();
        entries.map(|entry| entry.engine.generation.clone()).collect()
    }

    pub fn familiar(&self, namespace: &NamespaceName, digest: Digest) -> Option<Arc<Generation>> {
        let namespaces = self.namespaces.lock();
        let mut generations =
            namespaces.get(namespace)?.iter().map(|entry| &entry.engine.generation);
        generations.rfind(|generation| generation.digest() == digest).cloned()
    }

    /// Runs `open` on the generation's engine. Where `latest` has a say in whether the generation
    /// may be read, it is checked in the same round.
    pub async fn with<T, F: Future<Output = WorkerResult<T>>>(
        &self,
        pinned: &Pinned,
        open: impl FnOnce(Arc<Engine>) -> F,
    ) -> WorkerResult<(Arc<Engine>, T)> {
        let (engine, is_admitted) = self.enter(pinned);
        let opening = open(engine.clone());
        let opened = match is_admitted {
            true => opening.await?,
            false => Box::pin(futures::future::try_join(self.admit(pinned), opening)).await?.1,
        };
        if self.open_bytes() > self.settings.open_bytes.as_u64() {
            self.make_room(&pinned.namespace);
        }
        Ok((engine, opened))
    }

    fn enter(&self, pinned: &Pinned) -> (Arc<Engine>, bool) {
        let Pinned { namespace, generation, retained } = pinned;
        let now = self.clock.monotonic();
        let mut namespaces = self.namespaces.lock();
        let entries = namespaces.entry(namespace.clone()).or_default();
        let is_named = |entry: &Entry| entry.engine.generation.digest() == generation.digest();
        let at = entries.iter().rposition(is_named).unwrap_or_else(|| {
            let engine = self.open(pinned, entries);
            let spare = |entry: &Entry| entry.standing != Standing::Current && !entry.is_held();
            let oldest = (0..entries.len()).filter(|&at| spare(&entries[at]));
            let oldest = oldest.min_by_key(|&at| entries[at].last_used);
            if let Some(at) = oldest.filter(|_| entries.len() >= MAX_ENGINES) {
                entries.remove(at);
            }
            let stay =
                if *retained { self.settings.generation_overlap } else { self.youth(pinned) };
            let standing = Standing::Visiting { until: now.saturating_add(stay) };
            entries.push(Entry { engine, standing, last_used: now });
            entries.len() - 1
        });
        let entry = &mut entries[at];
        entry.last_used = now;
        (entry.engine.clone(), *retained || !matches!(entry.standing, Standing::Visiting { .. }))
    }

    fn open(&self, pinned: &Pinned, entries: &[Entry]) -> Arc<Engine> {
        let (cache, open_bytes) = (self.cache.clone(), self.open_bytes.clone());
        let source = Source { namespace: pinned.namespace.clone(), cache, open_bytes };
        let mut others: Vec<_> = entries.iter().map(|entry| &*entry.engine).collect();
        let distance =
            |other: &Generation| other.id.number.0.abs_diff(pinned.generation.id.number.0);
        others.sort_by_key(|other| distance(&other.generation));
        Arc::new(Engine::new(source, pinned.generation.clone(), &others))
    }

    /// What is left of the generation's overlap window.
    fn youth(&self, pinned: &Pinned) -> Duration {
        let age = self.clock.wall_ms().saturating_sub(pinned.generation.created_ms);
        self.settings.generation_overlap.saturating_sub(Duration::from_millis(age))
    }

    /// Makes a generation current if `latest` names it, and otherwise lets it visit while young.
    pub async fn admit(&self, pinned: &Pinned) -> WorkerResult<()> {
        let id = pinned.generation.id;
        match self.follower.at_least(&pinned.namespace, id.number).await {
            Ok(seen) if seen.generation.digest() == pinned.generation.digest() => {
                self.promote(pinned)
            }
            Ok(seen) if !seen.generation.descends_from(id) => return Err(WorkerError::Declined),
            _ if self.youth(pinned).is_zero() => return Err(WorkerError::Declined),
            _ => {}
        }
        Ok(())
    }

    fn promote(&self, Pinned { namespace, generation, .. }: &Pinned) {
        let mut namespaces = self.namespaces.lock();
        let Some(entries) = namespaces.get_mut(namespace) else { return };
        let is_overtaken = entries.iter().any(|entry| {
            entry.standing == Standing::Current && entry.engine.generation.id > generation.id
        });
        for entry in entries {
            if entry.engine.generation.id == generation.id {
                entry.standing = if is_overtaken { Standing::Retired } else { Standing::Current };
            } else if entry.standing == Standing::Current && !is_overtaken {
                (entry.standing, entry.last_used) = (Standing::Retired, self.clock.monotonic());
            }
        }
    }

    /// Closes the engines whose time is over.
    pub fn sweep(&self) {
        let now = self.clock.monotonic();
        let FollowerSettings { idle_close, retired_generation_grace, .. } = self.settings;
        let is_over = |entry: &mut Entry| {
            if entry.is_held() {
                entry.last_used = now;
                return false;
            }
            let unused = now.saturating_sub(entry.last_used);
            match entry.standing {
                Standing::Current => unused >= idle_close,
                Standing::Retired => unused >= retired_generation_grace,
                Standing::Visiting { until } => now >= until,
            }
        };
        // They are freed once the lock is released.
        let mut closed = Vec::new();
        self.namespaces.lock().retain(|_, entries| {
            closed.extend(entries.extract_if(.., is_over));
            !entries.is_empty()
        });
        self.follower.close_idle(idle_close);
    }

    /// Closes the namespaces that were used longest ago, and enough of them that it is rare.
    fn make_room(&self, in_use: &NamespaceName) {
        let target = self.settings.open_bytes.as_u64() / 8 * 7;
        let last_used = |entries: &[Entry]| entries.iter().map(|entry| entry.last_used).max();
        let mut oldest_first: Vec<_> = (self.namespaces.lock().iter())
            .filter(|(name, entries)| *name != in_use && !entries.iter().any(Entry::is_held))
            .map(|(name, entries)| (last_used(entries), name.clone()))
            .collect();
        oldest_first.sort_unstable();
        for (_, name) in oldest_first.iter().take_while(|_| self.open_bytes() > target) {
            let _closed = self.namespaces.lock().remove(name);
            self.follower.close(name);
        }
    }
}
