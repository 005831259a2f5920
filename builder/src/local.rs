//! The builder that runs in this process.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::mpsc::unbounded_channel;
use tokio_util::sync::DropGuard;
use ysearch_model::{Clock, Entropy, GenerationNumber, NamespaceName, SchemaDraft};
use ysearch_service::{
    ServiceResult, Settings,
    builder::{
        AppliedSchema, Builder, CampaignWrite, Collected, Compacted, Compaction, Delete, Peer,
        Peers, Proposal, Push, Receipt, Verdict, Written,
    },
    control::{Control, Holder},
};
use ysearch_store::{Bucket, Disk};

use crate::{
    heads::life_of,
    ingest::{Ingest, node_id},
    maintain::{Maintainer, Schedule},
    publish::{Press, Publisher},
    reserve::disk_error,
    tasks::Tasks,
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
    ingest: Arc<Ingest>,
    publisher: Arc<Publisher>,
    maintainer: Arc<Maintainer>,
    _running: DropGuard,
}

impl LocalBuilder {
    /// Starts to publish whatever the spool holds. It needs neither control nor the bucket yet.
    pub async fn open(parts: Parts) -> ServiceResult<Self> {
        ScratchFiles::clear(&*parts.scratch).map_err(disk_error)?;
        let node = node_id(&*parts.spool, &*parts.entropy).map_err(disk_error)?;
        let Parts { control, bucket, clock, peers, address, settings, .. } = parts.clone();
        let press = Arc::new(Press::new(control, bucket, clock, &settings));
        let (tasks, us) = (Tasks::default(), Holder { node, address });
        let ((published, publications), idle_close) =
            (unbounded_channel(), settings.ingest.idle_close);
        let publisher = Publisher::new(press, peers, us, idle_close, tasks.clone(), published);
        let maintainer = Maintainer::start(&parts, publisher.clone(), publications, &tasks);
        let ingest = Ingest::new(parts, node, publisher.clone(), tasks.clone());
        let builder = Self { ingest, publisher, maintainer, _running: tasks.0.drop_guard() };
        builder.ingest.resume()?;
        Ok(builder)
    }

    /// Returns once every namespace's spool is published, such as what a restart found there.
    pub async fn flush_all(&self) -> ServiceResult<()> {
        self.ingest.drain_all().await
    }

    /// Publishes the spool and frees the leases. What it cannot publish waits for the next start.
    pub async fn shutdown(&self) -> ServiceResult<()> {
        self.maintainer.stop();
        let flushed = self.flush_all().await;
        self.publisher.release_all().await;
        flushed
    }

    /// Starts to look after every namespace in the background: mending, compaction and, if
    /// sweeping is on, garbage collection. Folding needs no such call.
    pub fn maintain(&self, schedule: Schedule) {
        let ingest = self.ingest.clone();
        self.maintainer.schedule(schedule, move || ingest.idle_mark());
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

    async fn write_campaigns(
        &self,
        namespace: &NamespaceName,
        write: CampaignWrite,
    ) -> ServiceResult<Written> {
        self.ingest.write_campaigns(namespace, write).await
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
        let head =
            heads.at_least(namespace, self.publisher.publish(namespace, proposal).await?).await?;
        Ok(AppliedSchema { generation: head.id.number, schema_json: head.schema.to_json() })
    }

    async fn drop_namespace(&self, namespace: &NamespaceName) -> ServiceResult<GenerationNumber> {
        let head = self.publisher.press.heads.existing(namespace).await?;
        let proposal = Proposal::Drop(life_of(&head.state));
        Ok(self.publisher.publish(namespace, proposal).await?.id.number)
    }

    async fn compact(
        &self,
        namespace: &NamespaceName,
        how: Compaction,
    ) -> ServiceResult<Compacted> {
        self.maintainer.compact_now(namespace, how).await
    }

    async fn collect(&self, namespace: &NamespaceName) -> ServiceResult<Collected> {
        Ok(self.maintainer.collect(namespace, 0).await?.collected)
    }

    async fn snapshot(
        &self,
        namespace: &NamespaceName,
        name: &str,
        at: Option<GenerationNumber>,
    ) -> ServiceResult<GenerationNumber> {
        self.maintainer.snapshot(namespace, name, at).await
    }

    async fn remove_snapshot(
        &self,
        namespace: &NamespaceName,
        name: &str,
    ) -> ServiceResult<GenerationNumber> {
        self.maintainer.remove_snapshot(namespace, name).await
    }

    async fn restore(
        &self,
        namespace: &NamespaceName,
        at: &str,
    ) -> ServiceResult<GenerationNumber> {
        self.maintainer.restore(namespace, at).await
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
