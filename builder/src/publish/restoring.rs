//! Snapshots and restores, which name an earlier generation.

use ysearch_catalog::{Change, Generation};
use ysearch_service::{ServiceError, ServiceResult, control::Head};

use super::drafting::{Edition, Outcome};

/// Every checkpoint, and `latest`, holds them all.
const MAX_SNAPSHOTS: usize = 512;

impl Edition<'_> {
    pub(super) async fn snapshot(&mut self, name: String, of: Head) -> ServiceResult<Outcome> {
        let snapshots = &self.draft.state().snapshots;
        match snapshots.get(&name) {
            Some(link) if link.id == of.id => return Ok(Outcome::Taken(Vec::new())),
            Some(link) => {
                let number = link.id.number;
                return Err(ServiceError::conflict(format!(
                    "snapshot {name} exists, and keeps generation {number}; remove it first"
                )));
            }
            None if snapshots.len() >= MAX_SNAPSHOTS => {
                let cause = format!("a namespace has at most {MAX_SNAPSHOTS} snapshots");
                return Err(ServiceError::limit_exceeded(cause));
            }
            None => {}
        }
        let Some(kept) = self.load_kept(of).await? else { return Ok(Outcome::Stale) };
        self.apply(Change::Snapshot { name, generation: kept.link() })
    }

    pub(super) fn remove_snapshot(&mut self, name: String) -> ServiceResult<Outcome> {
        match self.draft.state().snapshots.contains_key(&name) {
            true => self.apply(Change::RemoveSnapshot(name)),
            false => Ok(Outcome::Taken(Vec::new())),
        }
    }

    pub(super) async fn restore(&mut self, from: Head, token: u64) -> ServiceResult<Outcome> {
        if self.draft.state().last_restore == token {
            return Ok(Outcome::Taken(Vec::new()));
        }
        let Some(Generation { state: then, .. }) = self.load_kept(from).await? else {
            return Ok(Outcome::Stale);
        };
        let now = self.draft.state();
        let leaving = now.segments.iter().map(|segment| segment.id);
        let leaving = leaving.filter(|id| then.segment(*id).is_none()).collect();
        let mut returning = Vec::new();
        for segment in then.segments.iter().filter(|segment| now.segment(segment.id).is_none()) {
            self.press.stage_run(self.fence, &segment.summary).await?;
            returning.push(segment.id);
        }
        // Campaigns stay as they are, unless a drop took them.
        let campaigns = if now.is_dropped() { then.campaigns } else { now.campaigns.clone() };
        let (from, segments) = (from.id.number, then.segments);
        let outcome = self.apply(Change::Restore { from, token, segments, campaigns })?;
        if let Outcome::Taken(_) = outcome {
            (self.swap.add_staged, self.swap.remove) = (returning, leaving);
        }
        Ok(outcome)
    }

    async fn load_kept(&self, head: Head) -> ServiceResult<Option<Generation>> {
        if !self.draft.state().keeps(head.id.number) {
            return Ok(None);
        }
        Ok(Some(self.press.catalog(self.namespace).load(head.id, Some(head.digest)).await?))
    }
}
