//! [`Control`] in terms of requests, each of a bounded size.

use async_trait::async_trait;
use ysearch_model::{DocumentId, NamespaceName, SegmentId};

use super::{
    Adoption, Batch, Claim, Control, ControlClient, DirectoryEntry, Fence, HeadCommit, Holder,
    KeyRun, LeaseOutcome, Located, NamespaceStatus, Ownership, RunSwap, Stamped,
    protocol::{FencedChange, NamespaceCall, Request, Response, RootCall},
};
use crate::{ServiceResult, answer};

/// A quarter of a megabyte: no other write of the namespace waits long behind it.
const PAGES_PER_ROUND: usize = 64;
const IDS_PER_REQUEST: usize = 1 << 15;

impl ControlClient {
    pub(super) async fn ask(
        &self,
        namespace: &NamespaceName,
        call: NamespaceCall,
    ) -> ServiceResult<Response> {
        self.call(Request::Namespace(namespace.clone(), call)).await
    }

    async fn change(&self, fence: &Fence, change: FencedChange) -> ServiceResult<()> {
        let call = NamespaceCall::Change(fence.fencing_epoch, change);
        self.ask(&fence.namespace, call).await.map(drop)
    }

    /// Stages the runs that do not fit in the swap's own round.
    async fn lighten(&self, fence: &Fence, mut swap: RunSwap) -> ServiceResult<RunSwap> {
        let mut room = PAGES_PER_ROUND;
        for run in std::mem::take(&mut swap.add) {
            if let Some(left) = room.checked_sub(run.pages.len()) {
                room = left;
                swap.add.push(run);
            } else {
                swap.add_staged.push(run.segment);
                self.stage_run(fence, run).await?;
            }
        }
        Ok(swap)
    }
}

#[async_trait]
impl Control for ControlClient {
    async fn ownership(&self) -> ServiceResult<Ownership> {
        answer!(Ownership, self.call(Request::Root(RootCall::Ownership)).await?)
    }

    async fn record_claim(&self, claim: Claim) -> ServiceResult<()> {
        self.call(Request::Root(RootCall::RecordClaim(claim))).await.map(drop)
    }

    async fn directory(&self) -> ServiceResult<Vec<DirectoryEntry>> {
        let mut entries = Vec::<DirectoryEntry>::new();
        loop {
            let after = entries.last().map(|entry| entry.name.clone());
            let request = Request::Root(RootCall::Directory { after });
            let page = answer!(Directory, self.call(request).await?)?;
            if page.is_empty() {
                return Ok(entries);
            }
            entries.extend(page);
        }
    }

    async fn status(&self, namespace: &NamespaceName) -> ServiceResult<NamespaceStatus> {
        answer!(Status, self.ask(namespace, NamespaceCall::Status).await?)
    }

    async fn stamp(&self, namespace: &NamespaceName, batch: Batch) -> ServiceResult<Stamped> {
        answer!(Stamped, self.ask(namespace, NamespaceCall::Stamp(batch)).await?)
    }

    async fn acquire_lease(
        &self,
        namespace: &NamespaceName,
        holder: &Holder,
    ) -> ServiceResult<LeaseOutcome> {
        answer!(Lease, self.ask(namespace, NamespaceCall::Acquire(holder.clone())).await?)
    }

    async fn renew_lease(&self, fence: &Fence) -> ServiceResult<()> {
        self.ask(&fence.namespace, NamespaceCall::Renew(fence.fencing_epoch)).await.map(drop)
    }

    async fn release_lease(&self, fence: &Fence, finished: bool) -> ServiceResult<()> {
        self.change(fence, FencedChange::Release { finished }).await
    }

    async fn commit_head(&self, fence: &Fence, mut commit: HeadCommit) -> ServiceResult<()> {
        if let Some(swap) = commit.swap {
            commit.swap = Some(self.lighten(fence, swap).await?);
        }
        self.change(fence, FencedChange::CommitHead(commit)).await
    }

    async fn adopt_head(&self, fence: &Fence, adoption: Adoption) -> ServiceResult<()> {
        self.change(fence, FencedChange::Adopt(adoption)).await
    }

    async fn stage_run(&self, fence: &Fence, piece: KeyRun) -> ServiceResult<()> {
        if piece.pages.is_empty() {
            return self.change(fence, FencedChange::Stage(piece)).await;
        }
        for pages in piece.pages.chunks(PAGES_PER_ROUND) {
            let piece = KeyRun { segment: piece.segment, pages: pages.to_vec() };
            self.change(fence, FencedChange::Stage(piece)).await?;
        }
        Ok(())
    }

    async fn swap_runs(&self, fence: &Fence, swap: RunSwap) -> ServiceResult<()> {
        let head = self.status(&fence.namespace).await?.head.map(|head| head.id);
        let swap = self.lighten(fence, swap).await?;
        self.change(fence, FencedChange::Swap { head, swap }).await
    }

    async fn active_runs(&self, namespace: &NamespaceName) -> ServiceResult<Vec<SegmentId>> {
        answer!(Runs, self.ask(namespace, NamespaceCall::ActiveRuns).await?)
    }

    async fn locate(
        &self,
        namespace: &NamespaceName,
        ids: &[DocumentId],
    ) -> ServiceResult<Located> {
        let mut whole = Located::default();
        let mut done = 0;
        loop {
            let end = ids.len().min(done + IDS_PER_REQUEST);
            let call = NamespaceCall::Locate(ids[done..end].to_vec());
            let part = answer!(Located, self.ask(namespace, call).await?)?;
            if done > 0 && part.generation != whole.generation {
                // One answer describes one generation.
                (whole, done) = (Located::default(), 0);
                continue;
            }
            whole.generation = part.generation;
            whole.locators.extend(part.locators);
            done = end;
            if done == ids.len() {
                return Ok(whole);
            }
        }
    }

    async fn set_condition(
        &self,
        fence: &Fence,
        name: &str,
        message: Option<&str>,
    ) -> ServiceResult<()> {
        let (name, message) = (name.to_owned(), message.map(str::to_owned));
        self.change(fence, FencedChange::Condition { name, message }).await
    }
}
