//! Snapshots and restores, as a caller names them.

use std::sync::Arc;

use ysearch_catalog::{CatalogError, Generation};
use ysearch_model::{GenerationNumber, NamespaceName};
use ysearch_service::{ServiceError, ServiceResult, builder::Proposal};

use super::Maintainer;
use crate::heads::head_of;

impl Maintainer {
    pub async fn snapshot(
        &self,
        namespace: &NamespaceName,
        name: &str,
        at: Option<GenerationNumber>,
    ) -> ServiceResult<GenerationNumber> {
        if name.parse::<NamespaceName>().is_err() || name.bytes().all(|byte| byte.is_ascii_digit())
        {
            return Err(ServiceError::invalid(
                "a snapshot's name is 1 to 128 of a-z 0-9 _ - . that start with a letter or a \
                 digit, and are not all digits",
            ));
        }
        let head = self.press.heads.existing(namespace).await?;
        let kept = self.archive.at(namespace, &head, at.unwrap_or(head.id.number)).await?;
        let proposal = Proposal::Snapshot { name: name.to_owned(), generation: head_of(&kept) };
        self.publisher.publish(namespace, proposal).await.map(|_| kept.id.number)
    }

    pub async fn remove_snapshot(
        &self,
        namespace: &NamespaceName,
        name: &str,
    ) -> ServiceResult<GenerationNumber> {
        if !self.head_even_if_dropped(namespace).await?.state.snapshots.contains_key(name) {
            let (namespace, name) = (namespace.clone(), name.chars().take(128).collect());
            return Err(CatalogError::NoSnapshot { namespace, name }.into());
        }
        Ok(self
            .publisher
            .publish(namespace, Proposal::RemoveSnapshot(name.to_owned()))
            .await?
            .id
            .number)
    }

    pub async fn restore(
        &self,
        namespace: &NamespaceName,
        at: &str,
    ) -> ServiceResult<GenerationNumber> {
        let head = self.head_even_if_dropped(namespace).await?;
        let from = self.archive.at(namespace, &head, head.number_of(namespace, at)?).await?;
        if from.state.is_dropped() {
            let number = from.id.number;
            return Err(ServiceError::invalid(format!(
                "generation {number} is the drop; restore an earlier one"
            )));
        }
        let proposal =
            Proposal::Restore { generation: head_of(&from), token: self.entropy.next_u64().max(1) };
        Ok(self.publisher.publish(namespace, proposal).await?.id.number)
    }

    async fn head_even_if_dropped(
        &self,
        namespace: &NamespaceName,
    ) -> ServiceResult<Arc<Generation>> {
        let head = self.press.heads.current(namespace).await?;
        head.ok_or_else(|| CatalogError::NotFound(namespace.clone()).into())
    }
}
