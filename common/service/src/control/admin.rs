//! The operator's calls on the control plane. Each is safe to repeat, and a change of members
//! that was cut short is finished by making it again.

use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{
    Claim, Control, ControlClient,
    protocol::{GroupCall, GroupName, MemberId, NamespaceCall, Request, RootCall},
};
use crate::{ServiceResult, answer};

/// A new member must copy a group's whole state before it may vote.
const CATCH_UP_PATIENCE: Duration = Duration::from_secs(600);
const GROUPS_AT_ONCE: usize = 16;

#[async_trait]
pub trait ControlAdmin: Send + Sync + 'static {
    async fn cluster_status(&self) -> ServiceResult<ClusterStatus>;

    /// Returns once the member, which must be running, votes in every group.
    async fn add_member(&self, id: MemberId, address: &str) -> ServiceResult<()>;

    /// Returns once no group counts on the member.
    async fn remove_member(&self, id: MemberId) -> ServiceResult<()>;

    async fn leader(&self, group: GroupName) -> ServiceResult<MemberId>;

    /// Returns once `to` leads the group.
    async fn transfer_leader(&self, group: GroupName, to: MemberId) -> ServiceResult<()>;
}

/// As the root group's leader sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterStatus {
    pub leader: MemberId,
    pub claim: Option<Claim>,
    pub members: Vec<MemberStatus>,
    pub namespaces: u64,
    pub unfinished_namespaces: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberStatus {
    pub id: MemberId,
    pub address: String,
    /// False while it catches up.
    pub voter: bool,
    /// Why it cannot be reached, if it cannot.
    pub problem: Option<String>,
    pub open_groups: u64,
    /// How many of the open groups it leads.
    pub led_groups: u64,
    /// Since its process started, pre-votes included. Opening a group takes one.
    pub elections_started: u64,
}

impl ControlClient {
    /// A namespace that is enrolled after the root group changed starts with the new voters, so
    /// one walk of the directory reaches every group that needs it.
    async fn change_members(&self, change: RootCall) -> ServiceResult<()> {
        // With no control plane at all, say so without the long wait.
        self.cluster_status().await?;
        let patient = &self.with_patience(CATCH_UP_PATIENCE);
        patient.call(Request::Root(change)).await?;
        stream::iter(self.directory().await?)
            .map(Ok)
            .try_for_each_concurrent(GROUPS_AT_ONCE, |entry| async move {
                patient.ask(&entry.name, NamespaceCall::FollowRoot).await.map(drop)
            })
            .await
    }
}

#[async_trait]
impl ControlAdmin for ControlClient {
    async fn cluster_status(&self) -> ServiceResult<ClusterStatus> {
        answer!(Cluster, self.call(Request::Root(RootCall::Cluster)).await?)
    }

    async fn add_member(&self, id: MemberId, address: &str) -> ServiceResult<()> {
        self.change_members(RootCall::AddMember { id, address: address.to_owned() }).await
    }

    async fn remove_member(&self, id: MemberId) -> ServiceResult<()> {
        self.change_members(RootCall::RemoveMember { id }).await
    }

    async fn leader(&self, group: GroupName) -> ServiceResult<MemberId> {
        answer!(Leader, self.call(Request::Group(group, GroupCall::Leader)).await?)
    }

    async fn transfer_leader(&self, group: GroupName, to: MemberId) -> ServiceResult<()> {
        self.call(Request::Group(group, GroupCall::Transfer { to })).await.map(drop)
    }
}
