//! A namespace's group: its lease, head, stamps and locators.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use ysearch_model::{CommitStamp, FencingEpoch, GenerationId};
use ysearch_service::control::{
    Adoption, Batch, Head, HeadCommit, Holder, NamespaceStatus,
    protocol::{FencedChange, Standing},
};

use super::{
    Effects, Outcome, Shelves,
    batches::{Batches, Ticket},
    runs::Runs,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum NamespaceCommand {
    Stamp {
        batch: Batch,
        wall_ms: u64,
        seed: u64,
    },
    Grant {
        holder: Holder,
        claim: u64,
        /// The epoch whose lease the leader saw run out.
        expired: Option<FencingEpoch>,
    },
    Change(FencingEpoch, FencedChange),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NamespaceState {
    pub fencing_epoch: FencingEpoch,
    /// Whether its lease has run out is for the leader's clock to say.
    pub holder: Option<Holder>,
    finished: bool,
    pub head: Option<Head>,
    pub located: Option<GenerationId>,
    pub(super) stamp: CommitStamp,
    pub has_caller_versions: bool,
    conditions: BTreeMap<String, String>,
    shelves: Shelves,
    pub(super) batches: Batches,
    pub runs: Runs,
}

impl NamespaceState {
    pub(super) fn apply(
        &mut self,
        command: NamespaceCommand,
        effects: &mut Effects,
    ) -> Result<Outcome, String> {
        match command {
            NamespaceCommand::Stamp { batch, wall_ms, seed } => {
                Ok(self.stamp(batch, wall_ms, seed, effects))
            }
            NamespaceCommand::Grant { holder, claim, expired } => {
                Ok(self.grant(holder, claim, expired, effects))
            }
            NamespaceCommand::Change(fencing_epoch, change) => {
                self.change(fencing_epoch, change, effects).map(|()| Outcome::Done)
            }
        }
    }

    fn stamp(&mut self, batch: Batch, wall_ms: u64, seed: u64, effects: &mut Effects) -> Outcome {
        self.has_caller_versions |= batch.has_caller_versions;
        self.batches.forget_old(wall_ms, effects);
        let key = batch.idempotency_key.as_deref().map(Ticket::key_of);
        if let Some(record) = key.and_then(|key| self.batches.find(key)) {
            return Outcome::StampedBefore(record);
        }
        self.stamp = CommitStamp(wall_ms.max(self.stamp.0.saturating_add(1)));
        let ticket = Ticket { key, stamp: self.stamp, node: batch.node, seed, memo: batch.memo };
        self.batches.remember(&ticket, wall_ms, &mut self.shelves, effects);
        Outcome::Stamped(ticket)
    }

    /// Whether `holder` may take the lease without waiting for it to run out.
    pub fn is_free_for(&self, holder: &Holder, claim: u64) -> bool {
        self.holder.as_ref().is_none_or(|current| current.node == holder.node)
            || claim > self.fencing_epoch.claim
    }

    fn grant(
        &mut self,
        holder: Holder,
        claim: u64,
        expired: Option<FencingEpoch>,
        effects: &mut Effects,
    ) -> Outcome {
        if !self.is_free_for(&holder, claim) && expired != Some(self.fencing_epoch) {
            return Outcome::Held;
        }
        self.fencing_epoch = FencingEpoch {
            claim: claim.max(self.fencing_epoch.claim),
            counter: self.fencing_epoch.counter + 1,
        };
        (self.holder, self.finished) = (Some(holder), false);
        self.runs.drop_staged(effects);
        Outcome::Granted(self.status().into())
    }

    pub fn check_fence(&self, shown: FencingEpoch) -> Result<(), String> {
        if shown != self.fencing_epoch {
            Err(format!("fencing epoch {shown} is not the current one, {}", self.fencing_epoch))
        } else if self.holder.is_none() {
            Err(format!("the lease of fencing epoch {shown} was released"))
        } else {
            Ok(())
        }
    }

    fn change(
        &mut self,
        shown: FencingEpoch,
        change: FencedChange,
        effects: &mut Effects,
    ) -> Result<(), String> {
        match (self.check_fence(shown), change) {
            (Err(_), FencedChange::Release { .. }) => {}
            (Err(reason), _) => return Err(reason),
            (_, FencedChange::Release { finished }) => {
                self.holder = None;
                self.finished = finished && self.located == self.head_id();
                self.runs.drop_staged(effects);
            }
            (_, FencedChange::CommitHead(commit)) => self.commit_head(commit, effects)?,
            (_, FencedChange::Adopt(adoption)) => self.adopt(adoption, effects)?,
            (_, FencedChange::Stage(piece)) => self.runs.stage(piece, &mut self.shelves, effects),
            (_, FencedChange::Swap { head, .. }) if head != self.head_id() => {
                return Err("the head has moved since these locators were worked out".into());
            }
            (_, FencedChange::Swap { head, swap }) => {
                self.runs.swap(swap, &mut self.shelves, effects)?;
                self.located = head;
            }
            (_, FencedChange::Condition { name, message: Some(message) }) => {
                self.conditions.insert(name, message);
            }
            (_, FencedChange::Condition { name, message: None }) => {
                self.conditions.remove(&name);
            }
        }
        Ok(())
    }

    fn commit_head(&mut self, commit: HeadCommit, effects: &mut Effects) -> Result<(), String> {
        let HeadCommit { parent, head, stamp, has_caller_versions, swap } = commit;
        let id = head.id;
        if id.fencing_epoch != self.fencing_epoch {
            return Err(format!("generation {id} is not of fencing epoch {}", self.fencing_epoch));
        }
        if self.head == Some(head) {
            return Ok(());
        }
        if parent != self.head_id() || parent.is_some_and(|parent| parent.number >= id.number) {
            let current = self.head_id().map_or("none".into(), |id| id.to_string());
            return Err(format!("generation {id} is not a child of the head, which is {current}"));
        }
        if let Some(swap) = swap {
            self.runs.swap(swap, &mut self.shelves, effects)?;
            self.located = Some(id);
        }
        self.head = Some(head);
        self.stamp = self.stamp.max(stamp);
        self.has_caller_versions |= has_caller_versions;
        Ok(())
    }

    fn adopt(&mut self, adoption: Adoption, effects: &mut Effects) -> Result<(), String> {
        let claim = self.fencing_epoch.claim;
        if let Some(head) = self.head_id().filter(|head| head.fencing_epoch.claim >= claim) {
            return Err(format!("generation {head} was already committed under claim {claim}"));
        }
        (self.head, self.located) = (Some(adoption.head), None);
        self.stamp = self.stamp.max(adoption.stamp);
        self.has_caller_versions |= adoption.has_caller_versions;
        self.runs.clear(effects);
        self.batches.clear(effects);
        Ok(())
    }

    fn head_id(&self) -> Option<GenerationId> {
        self.head.map(|head| head.id)
    }

    pub fn status(&self) -> NamespaceStatus {
        NamespaceStatus {
            head: self.head,
            located: self.located,
            fencing_epoch: self.fencing_epoch,
            holder: self.holder.clone(),
            stamp: self.stamp,
            has_caller_versions: self.has_caller_versions,
            conditions: self.conditions.clone(),
        }
    }

    pub fn standing(&self) -> Standing {
        Standing { fencing_epoch: self.fencing_epoch, finished: self.finished, head: self.head }
    }
}
