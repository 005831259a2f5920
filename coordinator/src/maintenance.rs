//! The `Maintenance` service, which hands its work to a builder.

use async_trait::async_trait;
use tonic::Request;
use ysearch_model::{GenerationNumber, NamespaceName};
use ysearch_proto::v1::{
    self, CollectResponse, CompactRequest, CompactResponse, CreateSnapshotRequest,
    GenerationResponse, NamespaceRequest, RemoveSnapshotRequest, RestoreRequest, Snapshot,
    SnapshotsResponse, maintenance_server::Maintenance,
};
use ysearch_service::{
    ServiceResult,
    builder::{Amount, Collected, Compaction},
};

use crate::{Coordinator, Reply, namespace, pin::Wanted};

#[async_trait]
impl Maintenance for Coordinator {
    async fn compact(&self, request: Request<CompactRequest>) -> Reply<CompactResponse> {
        let CompactRequest { namespace: name, full, purge_deleted } = request.into_inner();
        let (namespace, how) = (namespace(&name)?, Compaction { full, purge_deleted });
        let done = self.nudged(&namespace, self.builder()?.compact(&namespace, how).await)?;
        let reply = CompactResponse {
            generation: done.generation.0,
            merges: done.merges,
            segments_before: done.segments_before,
            segments_after: done.segments_after,
            bytes_before: done.bytes_before,
            bytes_after: done.bytes_after,
        };
        Ok(reply.into())
    }

    async fn collect_garbage(&self, request: Request<NamespaceRequest>) -> Reply<CollectResponse> {
        let namespace = namespace(&request.get_ref().namespace)?;
        let Collected { sweep_enabled, swept, proposed, waiting } =
            self.nudged(&namespace, self.builder()?.collect(&namespace).await)?;
        let [swept, proposed, waiting] = [swept, proposed, waiting]
            .map(|Amount { objects, bytes }| Some(v1::Amount { objects, bytes }));
        Ok(CollectResponse { sweep_enabled, swept, proposed, waiting }.into())
    }

    async fn create_snapshot(&self, request: Request<CreateSnapshotRequest>) -> Reply<Snapshot> {
        let CreateSnapshotRequest { namespace: given, name, at } = request.into_inner();
        let (namespace, at) = (namespace(&given)?, at.map(GenerationNumber));
        let kept =
            self.nudged(&namespace, self.builder()?.snapshot(&namespace, &name, at).await)?;
        Ok(Snapshot { name, generation: kept.0 }.into())
    }

    async fn list_snapshots(&self, request: Request<NamespaceRequest>) -> Reply<SnapshotsResponse> {
        let pin = self.pin(&namespace(&request.get_ref().namespace)?, Wanted::REFRESHED).await?;
        let snapshots = pin.pinned.generation.state.snapshots.iter();
        let snapshots = snapshots
            .map(|(name, link)| Snapshot { name: name.clone(), generation: link.id.number.0 });
        Ok(SnapshotsResponse { snapshots: snapshots.collect() }.into())
    }

    async fn remove_snapshot(
        &self,
        request: Request<RemoveSnapshotRequest>,
    ) -> Reply<GenerationResponse> {
        let (namespace, name) = (namespace(&request.get_ref().namespace)?, &request.get_ref().name);
        let published = self.builder()?.remove_snapshot(&namespace, name).await;
        Ok(GenerationResponse { generation: self.nudged(&namespace, published)?.0 }.into())
    }

    async fn restore(&self, request: Request<RestoreRequest>) -> Reply<GenerationResponse> {
        let (namespace, at) = (namespace(&request.get_ref().namespace)?, &request.get_ref().at);
        let published = self.builder()?.restore(&namespace, at).await;
        Ok(GenerationResponse { generation: self.nudged(&namespace, published)?.0 }.into())
    }
}

impl Coordinator {
    /// Reads on this server see what the call published, even if it then failed.
    pub(crate) fn nudged<T>(
        &self,
        namespace: &NamespaceName,
        outcome: ServiceResult<T>,
    ) -> ServiceResult<T> {
        self.0.parts.follower.nudge(namespace);
        outcome
    }
}
