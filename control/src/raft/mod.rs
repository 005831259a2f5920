//! What openraft needs of a group: its types, its log and its state machine.

mod log;
mod machine;
mod snapshot;
#[cfg(test)]
mod tests;

use std::fmt;

use bytes::Bytes;
use openraft::alias;
use serde::{Deserialize, Serialize};
use ysearch_service::control::protocol::Members;

pub use self::{
    log::Log,
    machine::{Applied, Machine},
    snapshot::{Arrival, Records, StateCopy},
};
use crate::state::Outcome;

openraft::declare_raft_types!(pub Types: D = Proposal, R = Vec<Outcome>);

pub type Raft = openraft::Raft<Types, Machine>;
pub type Entry = alias::EntryOf<Types>;
pub type LogId = alias::LogIdOf<Types>;
pub type Membership = alias::MembershipOf<Types>;
pub type Snapshot = alias::SnapshotOf<Types, StateCopy>;
pub type Vote = alias::VoteOf<Types>;

/// Encoded commands that share a log entry, and with it a sync and a round trip.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal(pub Vec<Bytes>);

impl fmt::Display for Proposal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} commands", self.0.len())
    }
}

pub fn voters(membership: &Membership) -> Members {
    let address = |id| Some((id, membership.get_node(&id)?.addr.clone()));
    membership.voter_ids().filter_map(address).collect()
}

pub fn nodes(members: Members) -> std::collections::BTreeMap<u64, openraft::BasicNode> {
    members.into_iter().map(|(id, addr)| (id, openraft::BasicNode { addr })).collect()
}
