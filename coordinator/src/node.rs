//! The `node` role: a coordinator that serves one generation of one namespace.

use std::time::Duration;

use ysearch_catalog::{CatalogError, Seen};
use ysearch_model::{GenerationNumber, NamespaceName};
use ysearch_service::{ServiceError, ServiceResult, worker::Pinned};

use crate::{Coordinator, pin::Wanted};

const LEAST_CHECK_INTERVAL: Duration = Duration::from_millis(100);

impl Coordinator {
    /// Opens a generation, by default the current one, and serves nothing else from then on.
    pub async fn fix(
        &self,
        namespace: &NamespaceName,
        at: Option<&str>,
    ) -> ServiceResult<GenerationNumber> {
        let pinned = self.pin(namespace, Wanted::read(None, 0, at)?).await?.pinned.retained();
        self.warm(pinned.clone()).await?;
        Ok(self.0.fixed.get_or_init(|| pinned).generation.id.number)
    }

    /// Ends, with the reason, once the generation given to [`Self::fix`] is no longer retained.
    pub async fn retention_ended(&self) -> String {
        loop {
            if let Some(Pinned { namespace, generation, .. }) = self.0.fixed.get() {
                let retained = async {
                    let head = self.0.parts.follower.current(namespace).await?.generation;
                    self.0.archive.at(namespace, &head, generation.id.number).await
                };
                if let Err(end @ (CatalogError::Gone { .. } | CatalogError::NotFound(_))) =
                    retained.await
                {
                    return end.to_string();
                }
            }
            tokio::time::sleep(self.0.settings.follower.poll_interval.max(LEAST_CHECK_INTERVAL))
                .await;
        }
    }
}

/// To a node, its generation is the newest that there is.
pub fn head(fixed: &Pinned, namespace: &NamespaceName, wanted: Wanted) -> ServiceResult<Seen> {
    let number = fixed.generation.id.number;
    let only =
        || format!("this node serves only generation {number} of namespace {}", fixed.namespace);
    if *namespace != fixed.namespace {
        return Err(ServiceError::not_found(only()));
    }
    if wanted.is_strong || wanted.at_least.max(wanted.at) > Some(number) {
        return Err(ServiceError::conflict(only()));
    }
    Ok(Seen { generation: fixed.generation.clone(), stale: None })
}
