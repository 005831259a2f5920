//! Our control plane. A write is a stamp with an idempotency key, whose memo is the value: it is
//! synced on a quorum, and kept in the group's state under its key.

use std::path::Path;

use anyhow::Result;
use bytes::Bytes;
use ysearch_bench::processes::{Server, start_members};
use ysearch_model::NamespaceName;
use ysearch_service::control::{
    Batch, Claim, Control, ControlAdmin, ControlClient, Stamped, protocol::GroupName,
};

use crate::raft::System;

pub struct Ours {
    members: Vec<Server>,
    admin: ControlClient,
}

fn namespace() -> Result<NamespaceName> {
    Ok("bench".parse()?)
}

async fn stamp(client: &ControlClient, key: String, memo: Bytes) -> Result<Stamped> {
    let batch = Batch { idempotency_key: Some(key), memo, ..Batch::default() };
    Ok(client.stamp(&namespace()?, batch).await?)
}

impl System for Ours {
    type Client = ControlClient;

    async fn start(folder: &Path) -> Result<Self> {
        let members = start_members(folder)?;
        let admin =
            ControlClient::connect(members.iter().map(|member| member.address.clone()).collect())?;
        admin.record_claim(Claim { number: 1, recovering: false }).await?;
        stamp(&admin, "first".into(), Bytes::new()).await?;
        Ok(Self { members, admin })
    }

    fn members(&mut self) -> &mut [Server] {
        &mut self.members
    }

    /// The root group's leader is put with the namespace's, so that a failure takes both.
    async fn leader(&self) -> Result<usize> {
        let leader = self.admin.leader(GroupName::Namespace(namespace()?)).await?;
        self.admin.transfer_leader(GroupName::Root, leader).await?;
        Ok(leader as usize - 1)
    }

    async fn elections(&self) -> Result<u64> {
        let members = self.admin.cluster_status().await?.members;
        Ok(members.iter().map(|member| member.elections_started).sum())
    }

    fn connect(&self, member: usize) -> Result<ControlClient> {
        Ok(ControlClient::connect(vec![self.members[member].address.clone()])?)
    }

    async fn write(client: &ControlClient, key: String, value: Bytes) -> Result<()> {
        stamp(client, key, value).await.map(drop)
    }

    async fn read(client: &ControlClient, key: String) -> Result<Option<Bytes>> {
        let stamped = stamp(client, key, Bytes::new()).await?;
        Ok(stamped.retried.then_some(stamped.memo))
    }
}
