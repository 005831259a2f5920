//! Earlier generations of a lineage, for as long as they are retained.

use std::{sync::Arc, time::Duration};

use futures::TryFutureExt;
use ysearch_model::{Clock, GenerationId, GenerationNumber, NamespaceName};
use ysearch_store::{Bucket, WeighedCache};

use crate::{Catalog, CatalogError, Generation};

/// About 16 MB.
const CACHED_SEGMENTS: u64 = 32 << 10;
const IDLE: Duration = Duration::from_mins(1);

pub struct Archive {
    bucket: Bucket,
    clock: Arc<dyn Clock>,
    retention: Duration,
    /// The flag says that it was loaded as a snapshot.
    loaded: WeighedCache<(NamespaceName, GenerationId, bool), Superseded>,
}

struct Superseded {
    generation: Arc<Generation>,
    at_ms: Option<u64>,
}

impl Superseded {
    /// In segments, each of which takes about as much as a field or twenty turns.
    fn weight(&self) -> usize {
        let Generation { state, schema, .. } = &*self.generation;
        8 + state.segments.len() + schema.fields.len() + state.turns.len() / 20
    }
}

impl Archive {
    pub fn new(bucket: Bucket, clock: Arc<dyn Clock>, retention: Duration) -> Self {
        let loaded = WeighedCache::new(CACHED_SEGMENTS, IDLE, Superseded::weight);
        Self { bucket, clock, retention, loaded }
    }

    /// The generation of `head`'s lineage that has the number. It is loaded once for all who ask.
    pub async fn at(
        &self,
        namespace: &NamespaceName,
        head: &Arc<Generation>,
        number: GenerationNumber,
    ) -> Result<Arc<Generation>, CatalogError> {
        if number == head.id.number {
            return Ok(head.clone());
        }
        let gone = |cause| CatalogError::Gone { namespace: namespace.clone(), number, cause };
        let expired = || gone("it was superseded over catalog.retention ago");
        if number > head.id.number || number.0 == 0 {
            return Err(gone("it was never published"));
        }
        if number < head.state.last_incarnation.0 {
            return Err(gone("the namespace was dropped since"));
        }
        let catalog = Catalog::new(self.bucket.clone(), namespace.clone());
        if let Some(link) = head.state.snapshots.values().find(|link| link.id.number == number) {
            // Its child, which says when it was superseded, may be collected by now.
            let load = catalog.load(link.id, Some(link.digest));
            let load = load
                .map_ok(|found| Arc::new(Superseded { generation: Arc::new(found), at_ms: None }));
            let key = (namespace.clone(), link.id, true);
            return Ok(self.loaded.get_or_load(&key, load).await?.generation.clone());
        }
        let kept = |number| head.ancestor(number).filter(|_| head.state.keeps(number));
        let (id, child) = kept(number).zip(kept(number.next())).ok_or_else(expired)?;
        let load = async {
            let loaded = futures::try_join!(catalog.load(id, None), catalog.entry(child));
            loaded.map(|(generation, child)| {
                Arc::new(Superseded {
                    generation: Arc::new(generation),
                    at_ms: Some(child.created_ms),
                })
            })
        };
        let found = self.loaded.get_or_load(&(namespace.clone(), id, false), load).await?;
        let age = |at_ms| Duration::from_millis(self.clock.wall_ms().saturating_sub(at_ms));
        if found.at_ms.is_some_and(|at_ms| age(at_ms) > self.retention) {
            return Err(expired());
        }
        if found.generation.state.is_dropped() {
            return Err(gone("the namespace was dropped at the time"));
        }
        Ok(found.generation.clone())
    }
}
