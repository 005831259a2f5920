//! The committed generations that this process has seen last, so that a write reads no bucket.

use std::sync::Arc;

use quick_cache::sync::Cache;
use ysearch_catalog::{Catalog, CatalogError, Generation, State};
use ysearch_model::NamespaceName;
use ysearch_service::{
    ServiceError, ServiceResult,
    builder::Life,
    control::{Control, Head},
};
use ysearch_store::Bucket;

const REMEMBERED_NAMESPACES: usize = 1024;

pub struct Heads {
    control: Arc<dyn Control>,
    bucket: Bucket,
    known: Cache<NamespaceName, Arc<Generation>>,
}

impl Heads {
    pub fn new(control: Arc<dyn Control>, bucket: Bucket) -> Self {
        Self { control, bucket, known: Cache::new(REMEMBERED_NAMESPACES) }
    }

    /// A committed generation of any age.
    pub fn known(&self, namespace: &NamespaceName) -> Option<Arc<Generation>> {
        self.known.get(namespace)
    }

    pub fn remember(&self, namespace: &NamespaceName, generation: Arc<Generation>) {
        if self.known(namespace).is_none_or(|known| known.id < generation.id) {
            self.known.insert(namespace.clone(), generation);
        }
    }

    /// The head as of now, if there ever was one.
    pub async fn current(
        &self,
        namespace: &NamespaceName,
    ) -> ServiceResult<Option<Arc<Generation>>> {
        match self.control.status(namespace).await?.head {
            Some(head) => self.at_least(namespace, head).await.map(Some),
            None => Ok(None),
        }
    }

    /// The head as of now, of a namespace that must exist.
    pub async fn existing(&self, namespace: &NamespaceName) -> ServiceResult<Arc<Generation>> {
        let head = self.current(namespace).await?.filter(|head| !head.state.is_dropped());
        head.ok_or_else(|| CatalogError::NotFound(namespace.clone()).into())
    }

    /// A head that control has named, or a later one.
    pub async fn at_least(
        &self,
        namespace: &NamespaceName,
        head: Head,
    ) -> ServiceResult<Arc<Generation>> {
        let known = self.known(namespace);
        if let Some(known) = known.as_ref().filter(|known| known.descends_from(head.id)) {
            return Ok(known.clone());
        }
        let catalog = Catalog::new(self.bucket.clone(), namespace.clone());
        let loaded = catalog.load_after(known.as_deref(), head.id, Some(head.digest)).await?;
        let loaded = Arc::new(loaded);
        self.remember(namespace, loaded.clone());
        Ok(loaded)
    }
}

pub fn head_of(generation: &Generation) -> Head {
    Head { id: generation.id, digest: generation.digest(), dropped: generation.state.is_dropped() }
}

/// The life that a state is in or, after a drop, the one that would come next.
pub fn life_of(state: &State) -> Life {
    Life { after: state.drop_stamp }
}

pub fn dropped(namespace: &NamespaceName) -> ServiceError {
    ServiceError::conflict(format!("namespace {namespace} was dropped after this write began"))
}
