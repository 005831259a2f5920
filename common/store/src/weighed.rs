//! A cache of shared values, bounded by a weight that its owner defines.

use std::sync::Arc;

use quick_cache::{OptionsBuilder, Weighter, sync::Cache};

/// Its values may be nearly as heavy as it is.
pub type WeighedCache<K, V> = Cache<K, Arc<V>, WeighedBy<V>>;

pub struct WeighedBy<V>(fn(&V) -> usize);

pub fn weighed_cache<K: Eq + std::hash::Hash, V>(
    capacity: u64,
    weight: fn(&V) -> usize,
) -> WeighedCache<K, V> {
    let mut options = OptionsBuilder::new();
    let options =
        options.shards(1).weight_capacity(capacity).estimated_items_capacity(1024).build();
    let options = options.expect("both capacities are set");
    Cache::with_options(options, WeighedBy(weight), <_>::default(), <_>::default())
}

impl<V> Clone for WeighedBy<V> {
    fn clone(&self) -> Self {
        Self(self.0)
    }
}

impl<K, V> Weighter<K, Arc<V>> for WeighedBy<V> {
    fn weight(&self, _: &K, value: &Arc<V>) -> u64 {
        self.0(value) as u64
    }
}
