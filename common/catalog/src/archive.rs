//! Earlier generations of a lineage, for as long as they are retained.

use std::{sync::Arc, time::Duration};

use quick_cache::{Weighter, sync::Cache};
use ysearch_model::{Clock, GenerationId, GenerationNumber, NamespaceName};
use ysearch_store::Bucket;

use crate::{Catalog, CatalogError, Generation};

/// About 16 MB.
const CACHED_SEGMENTS: u64 = 32 << 10;
const CACHED_GENERATIONS: usize = 64;

pub struct Archive {
    bucket: Bucket,
    clock: Arc<dyn Clock>,
    retention: Duration,
    loaded: Cache<(NamespaceName, GenerationId), Superseded, BySegments>,
}

#[derive(Clone)]
struct Superseded {
    generation: Arc<Generation>,
    at_ms: u64,
}

#[derive(Clone)]
struct BySegments;

impl<K> Weighter<K, Superseded> for BySegments {
    fn weight(&self, _: &K, entry: &Superseded) -> u64 {
        let Generation { state, schema, .. } = &*entry.generation;
        (8 + state.segments.len() + schema.fields.len()) as u64
    }
}

impl Archive {
    pub fn new(bucket: Bucket, clock: Arc<dyn Clock>, retention: Duration) -> Self {
        let loaded = Cache::with_weighter(CACHED_GENERATIONS, CACHED_SEGMENTS, BySegments);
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
        let id = head.ancestor(number).ok_or_else(|| gone("it was never published"))?;
        let child = head.ancestor(number.next()).ok_or_else(|| gone("it was never published"))?;
        if head.state.incarnation.is_none_or(|created| number < created.0) {
            return Err(gone("the namespace was dropped since"));
        }
        let load = async {
            let catalog = Catalog::new(self.bucket.clone(), namespace.clone());
            let loaded = futures::try_join!(catalog.load(id, None), catalog.entry(child));
            loaded.map(|(generation, child)| Superseded {
                generation: Arc::new(generation),
                at_ms: child.created_ms,
            })
        };
        let found = self.loaded.get_or_insert_async(&(namespace.clone(), id), load).await?;
        if Duration::from_millis(self.clock.wall_ms().saturating_sub(found.at_ms)) > self.retention
        {
            return Err(gone("it was superseded over catalog.retention ago"));
        }
        Ok(found.generation)
    }
}
