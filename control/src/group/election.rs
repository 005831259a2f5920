//! Finds a group's leader, or becomes it. Only a request starts an election, so a group that
//! nobody uses costs nothing, even while its leader is down.

use std::{sync::atomic::Ordering, time::Duration};

use openraft::async_runtime::WatchReceiver;
use tokio::time::Instant;
use ysearch_service::{
    ServiceError, ServiceResult,
    control::protocol::{MemberId, Members},
};

use super::Group;
use crate::{peers::message::Message, raft::Vote, tuning::Timers};

/// Elections that keep failing are given longer, up to this many times the first one's time.
const MAX_PATIENCE_ROUNDS: u32 = 16;

pub enum Leader {
    Here,
    At(String),
    Unknown,
}

impl Group {
    pub async fn find_leader(&self) -> Leader {
        if self.leads() {
            return Leader::Here;
        }
        let (members, vote) = (self.members(), self.vote());
        if let Some(address) = self.live_leader(vote, &members).await {
            return Leader::At(address);
        }
        // The vote may have moved on while the old leader was being asked.
        let has_moved_on = self.vote() != vote;
        if !has_moved_on && self.is_time_to_stand(vote, &members) {
            self.host.elections_started.fetch_add(1, Ordering::Relaxed);
            // If the core has stopped, the wait below ends at once.
            drop(self.raft.trigger().elect(true).await);
        }
        let wait = self.raft.wait(Some(self.retry_interval()));
        let settled = wait.metrics(|now| now.vote.committed && now.vote != vote, "a leader").await;
        match settled.ok().and_then(|metrics| metrics.current_leader) {
            Some(leader) if leader == self.host.id => Leader::Here,
            Some(leader) => members.get(&leader).cloned().map_or(Leader::Unknown, Leader::At),
            None => Leader::Unknown,
        }
    }

    pub(super) fn vote(&self) -> Vote {
        self.raft.metrics().borrow_watched().vote
    }

    /// A member that is alive may have restarted, or closed the group, so it is asked.
    async fn live_leader(&self, vote: Vote, members: &Members) -> Option<String> {
        let id = vote.leader_id.node_id;
        let address = members.get(&id).filter(|_| id != self.host.id)?;
        let leader = self.host.peers.get(id, address);
        let leads = leader.call(&Message::Leads(self.name.clone())).await.unwrap_or(false);
        leads.then(|| address.clone())
    }

    fn is_time_to_stand(&self, vote: Vote, members: &Members) -> bool {
        let candidate = vote.leader_id.node_id;
        let is_down = |address: &String| {
            candidate != self.host.id && self.host.peers.get(candidate, address).is_down()
        };
        let is_under_way = self.log.election().is_some_and(|election| {
            let patience = self.host.tuning.loyalty() * election.round.min(MAX_PATIENCE_ROUNDS);
            election.voted_at.elapsed() < patience && !members.get(&candidate).is_some_and(is_down)
        });
        let mut stood_at = self.stood_at.lock();
        let is_too_soon = stood_at.is_some_and(|at| at.elapsed() < self.retry_interval());
        if is_under_way || is_too_soon {
            return false;
        }
        *stood_at = Some(Instant::now());
        true
    }

    fn retry_interval(&self) -> Duration {
        self.host.tuning.loyalty() / 8
    }

    /// Asks `to` to take over, and waits until somebody has.
    pub async fn hand_over(&self, to: MemberId) -> ServiceResult<()> {
        let membership = self.membership();
        let node = membership.get_node(&to).filter(|_| membership.voter_ids().any(|id| id == to));
        let not_a_voter = || format!("member {to} does not vote in {}", self.name);
        let node = node.ok_or_else(|| ServiceError::invalid(not_a_voter()))?;
        if let Err(cause) = self.host.peers.get(to, &node.addr).load().await {
            return Err(ServiceError::conflict(format!("member {to} is down: {cause}")));
        }
        let vote = self.vote();
        self.raft.trigger().transfer_leader(to).await.map_err(|cause| self.not_led(cause))?;
        let wait = self.raft.wait(Some(self.host.tuning.failure_timeout));
        let settled = wait.metrics(|now| now.vote.committed && now.vote != vote, "a leader").await;
        settled.map(drop).map_err(|cause| self.not_led(cause))
    }

    /// Whether this replica leads, and `member` is close enough behind to take over at once.
    pub fn could_hand_over(&self, member: MemberId) -> bool {
        const ENTRIES_BEHIND: u64 = 4;
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow_watched();
        let matched = metrics.replication.as_ref().and_then(|all| *all.get(&member)?);
        matched
            .is_some_and(|matched| Some(matched.index + ENTRIES_BEHIND) >= metrics.last_log_index)
    }
}
