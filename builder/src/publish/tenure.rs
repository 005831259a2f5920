//! One fencing epoch of one namespace. Any error ends it, since the failed step may yet take
//! effect: the caller drops the tenure, and so a generation's name only ever has one content.

use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;
use ysearch_catalog::{Catalog, Change, Draft, Generation, LatestWriter};
use ysearch_model::GenerationNumber;
use ysearch_service::{
    ServiceError, ServiceResult,
    builder::{Proposal, Verdict},
    control::{Fence, HeadCommit, RunSwap},
};

use super::{
    Press, SMALL_RUN_PAGES,
    drafting::{Edition, Outcome, inconsistent},
};
use crate::{claims, heads::head_of, steps};

pub struct Tenure {
    pub(super) press: Arc<Press>,
    pub(super) catalog: Catalog,
    pub(super) fence: Fence,
    pub(super) head: Option<Arc<Generation>>,
    pub(super) latest: LatestWriter,
    /// Ends when control refuses to renew the lease.
    pub(super) renewal: AbortOnDropHandle<()>,
}

impl Tenure {
    pub fn is_over(&self) -> bool {
        self.renewal.is_finished()
    }

    /// Publishes proposals as one generation, and gives a verdict on each.
    pub async fn publish(
        &mut self,
        proposals: Vec<Proposal>,
    ) -> ServiceResult<Vec<ServiceResult<Verdict>>> {
        let (press, fence) = (self.press.clone(), self.fence.clone());
        let mut edition = Edition::new(&press, &fence, self.draft());
        for proposal in proposals {
            edition.take(proposal).await;
        }
        let swap = edition.rank().await?;
        let Edition { draft, outcomes, .. } = edition;
        self.commit(draft, swap).await?;

        // 4. Reply.
        let head = self.head.as_deref().map(head_of);
        let verdict = |outcome| match (outcome, head) {
            (Outcome::Taken(losses), Some(head)) => Verdict::Published { head, losses },
            (Outcome::Stale, Some(head)) => Verdict::Stale(head),
            _ => Verdict::Dropped,
        };
        Ok(outcomes.into_iter().map(|outcome| outcome.map(verdict)).collect())
    }

    /// Writes a child of an adopted head, which outranks all that the old control plane can write.
    pub async fn mark_recovered(&mut self) -> ServiceResult<GenerationNumber> {
        let mut draft = self.draft();
        let (number, claim) = (draft.id().number, self.fence.fencing_epoch.claim);
        draft.apply(Change::Recover { claim }).map_err(inconsistent)?;
        self.commit(draft, RunSwap::default()).await.map(|()| number)
    }

    /// Frees the lease, with nothing left to mend.
    pub async fn end(self) {
        if let Err(error) = self.press.control.release_lease(&self.fence, true).await {
            tracing::debug!(%error, namespace = %self.fence.namespace, "the lease will expire");
        }
    }

    /// For answers that rest on the head alone. It must still be the head, and `latest` must
    /// name it: a repeat may come from a deposed holder that has just set `latest` back.
    async fn confirm_head(&mut self) -> ServiceResult<()> {
        self.press.control.renew_lease(&self.fence).await.map_err(deposed)?;
        let Some(head) = &self.head else { return Ok(()) };
        self.latest.read_again().await?;
        Ok(self.latest.raise(head).await?)
    }

    fn draft(&self) -> Draft {
        Draft::new(self.head.as_deref(), self.fence.fencing_epoch)
    }

    async fn commit(&mut self, mut draft: Draft, swap: RunSwap) -> ServiceResult<()> {
        let Self { press, catalog, fence, .. } = &*self;
        let (control, parent) = (press.control.clone(), draft.parent());

        // 1. Liveness.
        if !draft.changes().is_empty() {
            catalog.store_liveness(&mut draft).await?;
            steps::reached("liveness written");
        }

        // 2. Generation.
        let Some(generation) = catalog.write(draft, press.clock.wall_ms()).await? else {
            return self.confirm_head().await;
        };
        steps::reached("generation written");
        claims::check(&press.bucket, fence.fencing_epoch.claim).await?;
        let is_small = swap.add.iter().map(|run| run.pages.len()).sum::<usize>() <= SMALL_RUN_PAGES;
        let (riding, apart) = if is_small { (Some(swap), None) } else { (None, Some(swap)) };
        let commit = HeadCommit {
            parent,
            head: head_of(&generation),
            stamp: generation.state.highest_stamp,
            has_caller_versions: generation.state.has_caller_versions,
            swap: riding,
        };
        control.commit_head(fence, commit).await.map_err(deposed)?;
        steps::reached("head committed");
        let generation = Arc::new(generation);
        press.heads.remember(&fence.namespace, generation.clone());
        self.latest.raise(&generation).await?;
        self.head = Some(generation);
        steps::reached("latest raised");

        // 3. Locators, unless they rode with the head.
        if let Some(swap) = apart {
            control.swap_runs(&self.fence, swap).await.map_err(deposed)?;
        }
        steps::reached("locators committed");
        metrics::counter!("ysearch_generations_published_total").increment(1);
        Ok(())
    }
}

/// Control's refusal of an epoch is final for the tenure, but the proposal can go to the next.
pub(super) fn deposed(error: ServiceError) -> ServiceError {
    ServiceError::unavailable(error)
}
