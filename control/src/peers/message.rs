//! What members say to each other, after their greetings.

use bytes::Bytes;
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use serde::{Deserialize, Serialize};
use ysearch_service::control::protocol::{GroupName, Members};

use crate::raft::{Records, Types, Vote};

#[derive(Serialize, Deserialize)]
pub enum Message {
    /// Answered with a [`Load`].
    Ping,
    /// Whether the receiver leads the group, with a quorum behind it.
    Leads(GroupName),
    Group(GroupName, GroupMessage),
}

#[derive(Serialize, Deserialize)]
pub enum GroupMessage {
    Append(AppendEntriesRequest<Types>),
    /// In a group's first election, `founders` lets the receiver begin its own log.
    Vote {
        request: VoteRequest<Types>,
        is_pre_vote: bool,
        founders: Option<Members>,
    },
    Transfer(TransferLeaderRequest<Types>),
    /// Answered with a number, which the rest of that snapshot repeats.
    SnapshotHeader(Bytes),
    SnapshotRecords(u64, Records),
    SnapshotEnd(u64, Vote),
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Load {
    pub open_groups: u64,
    pub led_groups: u64,
    pub elections_started: u64,
}
