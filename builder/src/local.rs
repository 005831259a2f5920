//! The builder that runs in this process.

use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::DropGuard;
use ysearch_catalog::CatalogError;
use ysearch_model::{Clock, Entropy, GenerationNumber, NamespaceName, NodeId, SchemaDraft};
use ysearch_service::{
    ServiceResult, Settings,
    builder::{
        AppliedSchema, Builder, Delete, Peer, Peers, Proposal, Push, Receipt, Verdict, Written,
    },
    control::{Control, Head, Holder},
};
use ysearch_store::{Bucket, Disk};

use crate::{
    actors::{Tasks, disk_error},
    heads::life_of,
    ingest::{Ingest, node_id},
    publish::{Press, Publisher},
    upload::ScratchFiles,
};

/// All that a builder touches.
#[derive(Clone)]
pub struct Parts {
    pub control: Arc<dyn Control>,
    pub bucket: Bucket,
    /// Holds acknowledged writes until they are published, and the builder's identity.
    pub spool: Arc<dyn Disk>,
    /// Holds segments while they are built. It is emptied at the start.
    pub scratch: Arc<dyn Disk>,
    pub peers: Arc<dyn Peers>,
    /// Where other builders reach this one.
    pub address: String,
    pub clock: Arc<dyn Clock>,
    pub entropy: Arc<dyn Entropy>,
    pub settings: Settings,
}

/// Dropping it stops all its work at once, as a crash would.
pub struct LocalBuilder {
    node: NodeId,
    ingest: Arc<Ingest>,
    publisher: Arc<Publisher>,
    _running: DropGuard,
}

impl LocalBuilder {
    /// Starts to publish whatever the spool holds. It needs neither control nor the bucket yet.
    pub async fn open(parts: Parts) -> ServiceResult<Self> {
        ScratchFiles::clear(&*parts.scratch).map_err(disk_error)?;
        let node = node_id(&*parts.spool, &*parts.entropy).map_err(disk_error)?;
        let Parts { control, bucket, clock, peers, address, settings, .. } = parts.clone();
        let press = Arc::new(Press::new(control, bucket, clock, settings.limits));
        let (tasks, us) = (Tasks::default(), Holder { node, address });
        let publisher = Publisher::new(press, peers, us, settings.ingest.idle_close, tasks.clone());
        let ingest = Ingest::new(parts, node, publisher.clone(), tasks.clone());
        let builder = Self { node, ingest, publisher, _running: tasks.0.drop_guard() };
        builder.ingest.resume()?;
        Ok(builder)
    }

    pub fn node(&self) -> NodeId {
        self.node
    }

    /// Returns once every namespace's spool is published, such as what a restart found there.
    pub async fn flush_all(&self) -> ServiceResult<()> {
        self.ingest.drain_all().await
    }

    /// Publishes the spool and frees the leases. What it cannot publish waits for the next start.
    pub async fn shutdown(&self) -> ServiceResult<()> {
        let flushed = self.flush_all().await;
        self.publisher.release_all().await;
        flushed
    }

    async fn publish(&self, namespace: &NamespaceName, proposal: Proposal) -> ServiceResult<Head> {
        let published = self.publisher.propose(namespace, proposal).await?;
        Ok(published.ok_or_else(|| CatalogError::NotFound(namespace.clone()))?.head)
    }
}

#[async_trait]
impl Builder for LocalBuilder {
    async fn push(&self, namespace: &NamespaceName, push: Push) -> ServiceResult<Written> {
        self.ingest.push(namespace, push).await
    }

    async fn delete(&self, namespace: &NamespaceName, delete: Delete) -> ServiceResult<Written> {
        self.ingest.delete(namespace, delete).await
    }

    async fn flush(
        &self,
        namespace: &NamespaceName,
        receipts: &[Receipt],
    ) -> ServiceResult<Written> {
        self.ingest.flush(namespace, receipts).await
    }

    async fn apply_schema(
        &self,
        namespace: &NamespaceName,
        schema_json: &str,
    ) -> ServiceResult<AppliedSchema> {
        // A schema that is refused here takes no lease, and so leaves no group behind.
        let Press { heads, limits, .. } = &*self.publisher.press;
        let current = heads.current(namespace).await?.filter(|head| !head.state.is_dropped());
        SchemaDraft::from_json(schema_json)?
            .apply(current.as_ref().map(|head| &*head.schema), limits)?;

        let proposal = Proposal::ApplySchema { schema_json: schema_json.to_owned() };
        let head = heads.at_least(namespace, self.publish(namespace, proposal).await?).await?;
        Ok(AppliedSchema { generation: head.id.number, schema_json: head.schema.to_json() })
    }

    async fn drop_namespace(&self, namespace: &NamespaceName) -> ServiceResult<GenerationNumber> {
        let head = self.publisher.press.heads.existing(namespace).await?;
        Ok(self.publish(namespace, Proposal::Drop(life_of(&head.state))).await?.id.number)
    }
}

#[async_trait]
impl Peer for LocalBuilder {
    async fn propose(
        &self,
        namespace: &NamespaceName,
        proposal: Proposal,
    ) -> ServiceResult<Verdict> {
        self.publisher.propose_here(namespace, proposal).await
    }

    async fn flush_spool(&self, namespace: &NamespaceName) -> ServiceResult<()> {
        self.ingest.drain(namespace).await
    }
}
