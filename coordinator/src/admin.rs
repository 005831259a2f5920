//! The `Admin` service: the operator's calls on the control plane.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use tonic::Request;
use ysearch_model::{DocumentId, Locator};
use ysearch_proto::v1::{
    AddMemberRequest, ClusterMember, ClusterRequest, ClusterResponse, LocateRequest,
    LocateResponse, RecoverResponse, RemoveMemberRequest, TransferRequest, TransferResponse,
    admin_server::Admin,
};
use ysearch_service::{
    ErrorCode, ServiceError, ServiceResult,
    control::{Control, MemberStatus, protocol::GroupName},
};

use crate::{Coordinator, Reply, namespace, pin::Wanted};

/// Rebuilds the control plane from the bucket. That takes a publisher's code, so it is handed in.
pub type Recover =
    Arc<dyn Fn() -> BoxFuture<'static, ServiceResult<RecoverResponse>> + Send + Sync>;

#[async_trait]
impl Admin for Coordinator {
    async fn status(&self, _: Request<ClusterRequest>) -> Reply<ClusterResponse> {
        Ok(self.cluster().await?.into())
    }

    async fn add_member(&self, request: Request<AddMemberRequest>) -> Reply<ClusterResponse> {
        let AddMemberRequest { id, address } = request.into_inner();
        ysearch_service::connect(&address)?;
        self.control_plane()?.add_member(id, &address).await?;
        Ok(self.cluster().await?.into())
    }

    async fn remove_member(&self, request: Request<RemoveMemberRequest>) -> Reply<ClusterResponse> {
        self.control_plane()?.remove_member(request.get_ref().id).await?;
        Ok(self.cluster().await?.into())
    }

    async fn transfer(&self, request: Request<TransferRequest>) -> Reply<TransferResponse> {
        let TransferRequest { to, namespace: name } = request.into_inner();
        let name = name.as_deref().map(namespace).transpose()?;
        let group = name.map_or(GroupName::Root, GroupName::Namespace);
        self.control_plane()?.transfer_leader(group, to).await?;
        Ok(TransferResponse { leader: to }.into())
    }

    async fn recover(&self, _: Request<ClusterRequest>) -> Reply<RecoverResponse> {
        let recover = self.0.recover.get().ok_or_else(no_control_plane)?;
        // In a task: a recovery that stopped with its caller would leave every write refused.
        Ok(tokio::spawn(recover()).await.map_err(ServiceError::internal)??.into())
    }

    async fn locate(&self, request: Request<LocateRequest>) -> Reply<LocateResponse> {
        let LocateRequest { namespace: name, key } = request.into_inner();
        let (name, id) = (namespace(&name)?, DocumentId::of_key(&key));
        let mut located = self.control_plane()?.locate(&name, &[id]).await?;
        let (Some(generation), Some(Locator { segment, entry })) =
            (located.generation, located.locators.pop())
        else {
            let cause = format!("namespace {name} has published no copy of key {key:?}");
            return Err(ServiceError::not_found(cause).into());
        };
        let served = match self.pin(&name, Wanted::REFRESHED).await {
            Ok(pin) => {
                let served = &pin.pinned.generation;
                served.id >= generation || served.state.segments.iter().any(|it| it.id == segment)
            }
            Err(error) if error.code == ErrorCode::NotFound => false,
            Err(error) => return Err(error.into()),
        };
        let located = LocateResponse {
            key,
            id: id.to_string(),
            version: entry.version.to_string(),
            stamp: entry.stamp.0,
            tombstone: entry.tombstone,
            segment: segment.to_string(),
            ordinal: entry.ordinal,
            generation: generation.number.0,
            served,
        };
        Ok(located.into())
    }
}

impl Coordinator {
    /// Lets it answer `Recover`. Only the first call counts.
    pub fn recover_with(&self, recover: Recover) {
        self.0.recover.get_or_init(|| recover);
    }

    fn control_plane(&self) -> ServiceResult<&dyn Control> {
        self.0.parts.control.as_deref().ok_or_else(no_control_plane)
    }

    async fn cluster(&self) -> ServiceResult<ClusterResponse> {
        let status = self.control_plane()?.cluster_status().await?;
        Ok(ClusterResponse {
            leader: status.leader,
            claim: status.claim.map(|claim| claim.number),
            recovering: status.claim.is_some_and(|claim| claim.recovering),
            members: status.members.into_iter().map(member).collect(),
            namespaces: status.namespaces,
            unfinished_namespaces: status.unfinished_namespaces,
        })
    }
}

fn member(status: MemberStatus) -> ClusterMember {
    let MemberStatus { id, address, voter, problem, open_groups, led_groups, elections_started } =
        status;
    ClusterMember { id, address, voter, problem, open_groups, led_groups, elections_started }
}

fn no_control_plane() -> ServiceError {
    ServiceError::conflict(
        "this server has no control plane; ask a control member, or a coordinator with --control",
    )
}
