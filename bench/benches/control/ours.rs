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
        let members = start_members(folder, None)?;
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

/// A stamp without a key leaves nothing in the state, so whatever grows here is the log.
pub async fn log_size() -> Result<()> {
    const STRETCHES: usize = 6;
    const CLIENTS: usize = 16;
    const WRITES_PER_CLIENT: usize = 1500;
    let folder = tempfile::tempdir()?;
    let (ours, namespace) = (Ours::start(folder.path()).await?, namespace()?);
    let write = async |_| {
        for _ in 0..WRITES_PER_CLIENT {
            let batch = Batch { memo: vec![7; Batch::MAX_MEMO_BYTES].into(), ..Batch::default() };
            ours.admin.stamp(&namespace, batch).await?;
        }
        anyhow::Ok(())
    };
    println!("\n| MB written to the log | MB of a member's database |\n|--:|--:|");
    for stretch in 1..=STRETCHES {
        futures::future::try_join_all((0..CLIENTS).map(write)).await?;
        let written = stretch * CLIENTS * WRITES_PER_CLIENT * Batch::MAX_MEMO_BYTES;
        let size = folder.path().join("control-1/control/db").metadata()?.len();
        println!("| {} | {} |", written / 1_000_000, size / 1_000_000);
    }
    Ok(())
}
