//! A cache of shared values, bounded by a weight that its owner defines. Most of what such a cache
//! holds is soon replaced and never asked for again, so it also lets go of what lies unused.

use std::{
    hash::Hash,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use quick_cache::{OptionsBuilder, Weighter, sync::Cache};
use tokio::time::Instant;

/// Its values may be nearly as heavy as it is.
pub struct WeighedCache<K, V> {
    entries: Cache<K, Arc<Entry<V>>, ByWeight>,
    weight: fn(&V) -> usize,
    idle: Duration,
    swept: Mutex<Instant>,
}

struct Entry<V> {
    value: Arc<V>,
    weight: u64,
    /// Since the last sweep.
    is_used: AtomicBool,
}

#[derive(Clone)]
struct ByWeight;

impl<K: Clone + Eq + Hash, V> WeighedCache<K, V> {
    /// While values are added, one that nobody asks for goes after one to two times `idle`.
    pub fn new(capacity: u64, idle: Duration, weight: fn(&V) -> usize) -> Self {
        let mut options = OptionsBuilder::new();
        let options =
            options.shards(1).weight_capacity(capacity).estimated_items_capacity(1024).build();
        let options = options.expect("both capacities are set");
        let entries = Cache::with_options(options, ByWeight, <_>::default(), <_>::default());
        Self { entries, weight, idle, swept: Mutex::new(Instant::now()) }
    }

    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        self.entries.get(key).map(|entry| entry.used())
    }

    pub fn insert(&self, key: K, value: Arc<V>) {
        self.entries.insert(key, self.admit(value));
    }

    pub fn remove(&self, key: &K) {
        self.entries.remove(key);
    }

    /// One that is missing is loaded once for all who ask.
    pub async fn get_or_load<E>(
        &self,
        key: &K,
        load: impl Future<Output = Result<Arc<V>, E>>,
    ) -> Result<Arc<V>, E> {
        let load = async { Ok(self.admit(load.await?)) };
        Ok(self.entries.get_or_insert_async(key, load).await?.used())
    }

    fn admit(&self, value: Arc<V>) -> Arc<Entry<V>> {
        let mut swept = self.swept.lock();
        if swept.elapsed() >= self.idle {
            self.entries.retain(|_, entry| entry.is_used.swap(false, Ordering::Relaxed));
            *swept = Instant::now();
        }
        Arc::new(Entry { weight: (self.weight)(&value) as u64, value, is_used: true.into() })
    }
}

impl<V> Entry<V> {
    fn used(&self) -> Arc<V> {
        self.is_used.store(true, Ordering::Relaxed);
        self.value.clone()
    }
}

impl<K, V> Weighter<K, Arc<Entry<V>>> for ByWeight {
    fn weight(&self, _: &K, entry: &Arc<Entry<V>>) -> u64 {
        entry.weight
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn what_lies_unused_goes_though_there_is_room_and_what_is_used_stays() {
        let (idle, unused) = (Duration::from_secs(30), Arc::new(()));
        let cache = WeighedCache::new(1000, idle, |()| 1);
        cache.insert(0, unused.clone());
        cache.insert(1, Arc::new(()));
        for (key, holders) in [(2, 2), (3, 1), (4, 1)] {
            tokio::time::sleep(idle).await;
            cache.insert(key, Arc::new(()));
            assert!(cache.get(&1).is_some());
            assert_eq!(Arc::strong_count(&unused), holders);
        }
    }
}
