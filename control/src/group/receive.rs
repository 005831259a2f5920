//! Hands a peer's Raft messages to the replica.

use bytes::Bytes;
use openraft::raft::StreamAppendError;
use serde::Serialize;
use ysearch_service::{ServiceError, ServiceResult, control::link::reply};

use super::Group;
use crate::{peers::message::GroupMessage, raft::Arrival, storage::unavailable};

impl Group {
    pub async fn receive(&self, message: GroupMessage) -> ServiceResult<Bytes> {
        let raft = &self.raft;
        match message {
            GroupMessage::Append(request) => {
                let appended = raft.append_entries(request).await;
                answer(appended.map(|reply| reply.map_err(StreamAppendError::from)))
            }
            GroupMessage::Vote { request, is_pre_vote: true, .. } => {
                answer(raft.pre_vote(request).await)
            }
            GroupMessage::Vote { request, .. } => answer(raft.vote(request).await),
            GroupMessage::Transfer(request) => answer(raft.handle_transfer_leader(request).await),
            GroupMessage::SnapshotHeader(header) => {
                let arrival = Arrival::begin(&self.machine, &header).map_err(unavailable)?;
                let number = self.host.store.fresh_number();
                *self.arrival.lock().await = Some((number, arrival));
                Ok(reply(Ok(number)))
            }
            GroupMessage::SnapshotRecords(number, records) => {
                let arrival = self.arrival.lock().await;
                let current = arrival.as_ref().filter(|(current, _)| *current == number);
                answer(current.ok_or_else(superseded)?.1.add(records).await)
            }
            GroupMessage::SnapshotEnd(number, vote) => {
                let arrival = self.arrival.lock().await.take_if(|(current, _)| *current == number);
                let snapshot = arrival.ok_or_else(superseded)?.1.finish();
                answer(raft.install_full_snapshot(vote, snapshot).await)
            }
        }
    }
}

fn answer(result: Result<impl Serialize, impl std::fmt::Display>) -> ServiceResult<Bytes> {
    Ok(reply(Ok(result.map_err(ServiceError::unavailable)?)))
}

fn superseded() -> ServiceError {
    ServiceError::unavailable("that snapshot is no longer expected")
}
