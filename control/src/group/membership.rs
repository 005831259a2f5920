//! Changes who votes in a group.

use std::collections::BTreeSet;

use openraft::{BasicNode, ChangeMembers};
use ysearch_service::{
    ServiceError, ServiceResult,
    control::protocol::{MemberId, Members},
};

use super::Group;
use crate::raft::{nodes, voters};

impl Group {
    /// Makes the voters what `edit` makes of today's. It also finishes a change that was cut short.
    pub async fn change_voters(
        &self,
        edit: impl AsyncFnOnce(Members) -> ServiceResult<Members>,
    ) -> ServiceResult<()> {
        let _alone = self.changing_members.lock().await;
        self.confirm().await?;
        let membership = self.membership();
        let mut current = voters(&membership);
        if let Some(goal) = membership.get_joint_config().last() {
            current.retain(|id, _| goal.contains(id));
        }
        let wanted = edit(current).await?;
        let members = self.members();

        let mut moved = wanted.clone();
        moved.retain(|id, address| members.get(id).is_some_and(|known| known != address));
        if !moved.is_empty() {
            self.change(ChangeMembers::SetNodes(nodes(moved))).await?;
        }
        for (&id, address) in &wanted {
            if !membership.voter_ids().any(|voter| voter == id) {
                self.catch_up(id, address).await?;
            }
        }
        let ids: BTreeSet<_> = wanted.into_keys().collect();
        let mut learners: BTreeSet<_> = membership.non_write_voter_ids().collect();
        learners.retain(|id| !ids.contains(id));
        if !learners.is_empty() {
            self.change(ChangeMembers::RemoveNodes(learners)).await?;
        }
        if *membership.get_joint_config() != [ids.clone()] {
            self.change(ChangeMembers::ReplaceAllVoters(ids)).await?;
        }
        Ok(())
    }

    async fn change(&self, change: ChangeMembers<MemberId, BasicNode>) -> ServiceResult<()> {
        self.confirm().await?;
        let changed = self.raft.change_membership(change, false).await;
        changed.map(drop).map_err(|cause| ServiceError::unavailable(cause).context(&self.name))
    }

    /// Adds a learner, and waits until it has all that the log held then.
    async fn catch_up(&self, id: MemberId, address: &str) -> ServiceResult<()> {
        let peer = self.host.peers.get(id, address);
        let added = self.raft.add_learner(id, BasicNode::new(address), false).await;
        let added = Some(added.map_err(|cause| self.not_led(cause))?.log_id);
        loop {
            if let Err(cause) = peer.load().await {
                return Err(ServiceError::conflict(format!("member {id} is down: {cause}")));
            }
            let wait = self.raft.wait(Some(self.host.tuning.failure_timeout));
            let has_caught_up = |metrics: &openraft::RaftMetrics<_>| {
                metrics.replication.as_ref().and_then(|matched| *matched.get(&id)?) >= added
            };
            if wait.metrics(has_caught_up, "a learner").await.is_ok() {
                return Ok(());
            }
            self.confirm().await?;
        }
    }
}
