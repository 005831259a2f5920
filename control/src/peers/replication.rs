//! Carries one group's Raft messages over the links that all groups share.

use std::sync::Arc;

use futures::{
    FutureExt, Stream, StreamExt,
    future::{BoxFuture, ready},
    stream::BoxStream,
};
use openraft::{
    BasicNode, RaftNetworkFactory, RaftNetworkV2,
    errors::{NetworkError, RPCError, ReplicationClosed, StreamingError, Unreachable},
    network::RPCOption,
    raft::{
        AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, StreamAppendResult,
        TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse,
    },
};
use serde::de::DeserializeOwned;
use tokio::sync::RwLock;
use ysearch_service::{
    ServiceError, ServiceResult,
    control::protocol::{GroupName, MemberId},
};

use super::{
    Peer, Peers,
    message::{GroupMessage, Message},
};
use crate::{
    raft::{Log, Snapshot, StateCopy, Types, Vote},
    storage::unavailable,
};

const APPENDS_IN_FLIGHT: usize = 8;

type Sent<T> = Result<T, RPCError<Types>>;

#[derive(Clone)]
pub struct GroupNetwork {
    pub peers: Arc<Peers>,
    pub group: GroupName,
    pub log: Log,
    /// See [`crate::raft::Machine::sending`].
    pub sending: Arc<RwLock<()>>,
}

/// One group's way to one member.
pub struct Route {
    network: GroupNetwork,
    peer: Arc<Peer>,
}

impl RaftNetworkFactory<Types> for GroupNetwork {
    type Network = Route;

    async fn new_client(&mut self, target: MemberId, node: &BasicNode) -> Route {
        Route { network: self.clone(), peer: self.peers.get(target, &node.addr) }
    }
}

impl Route {
    async fn call<T: DeserializeOwned>(&self, message: GroupMessage) -> ServiceResult<T> {
        self.peer.call(&Message::Group(self.network.group.clone(), message)).await
    }

    async fn send<T: DeserializeOwned>(&self, message: GroupMessage) -> Sent<T> {
        self.call(message).await.map_err(|error| Unreachable::new(&error).into())
    }

    async fn append(&self, request: AppendEntriesRequest<Types>) -> Sent<AppendResult<Types>> {
        let reply: StreamAppendResult<Types> = self.send(GroupMessage::Append(request)).await?;
        Ok(reply.map_err(AppendError::from))
    }

    async fn ask_for_vote(
        &self,
        request: VoteRequest<Types>,
        is_pre_vote: bool,
    ) -> Sent<VoteResponse<Types>> {
        let founders = self.network.log.founders();
        self.send(GroupMessage::Vote { request, is_pre_vote, founders }).await
    }

    async fn send_snapshot(
        &self,
        vote: Vote,
        copy: StateCopy,
    ) -> ServiceResult<SnapshotResponse<Types>> {
        let _sending = self.network.sending.read().await;
        let number = self.call(GroupMessage::SnapshotHeader(copy.header.clone())).await?;
        for records in copy.chunks().await.map_err(unavailable)? {
            let records = records.map_err(unavailable)?;
            self.call::<()>(GroupMessage::SnapshotRecords(number, records)).await?;
        }
        self.call(GroupMessage::SnapshotEnd(number, vote)).await
    }
}

impl RaftNetworkV2<Types> for Route {
    type SnapshotData = StateCopy;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Sent<AppendResult<Types>> {
        self.append(request).await
    }

    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Sent<BoxStream<'s, Sent<AppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        let route = &*self;
        let replies = requests.enumerate().map(move |(place, request)| async move {
            match route.append(request).await? {
                // It overtook the one before it. openraft would take that for a log that shrank.
                Err(AppendError::Conflict { .. }) if place > 0 => {
                    let error = ServiceError::unavailable("appends arrived out of order");
                    Err(NetworkError::new(&error).into())
                }
                reply => Ok(reply),
            }
        });
        ready(Ok(replies.buffered(APPENDS_IN_FLIGHT).boxed())).boxed()
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Sent<VoteResponse<Types>> {
        self.ask_for_vote(request, false).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Sent<VoteResponse<Types>> {
        self.ask_for_vote(request, true).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            sent = self.send_snapshot(vote, snapshot.snapshot) => {
                sent.map_err(|error| Unreachable::new(&error).into())
            }
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Sent<TransferLeaderResponse<Types>> {
        self.send(GroupMessage::Transfer(request)).await
    }
}
