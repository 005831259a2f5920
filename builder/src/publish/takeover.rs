//! What a new holder does before it publishes: check the bucket, bring `latest` and the locators
//! up to the head, and take in what the loser of a fork held.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use tokio_util::task::AbortOnDropHandle;
use ysearch_catalog::{ActiveSegment, Catalog, Change, Generation, LatestWriter};
use ysearch_model::{FencingEpoch, GenerationId};
use ysearch_service::{
    ErrorCode, ServiceError, ServiceResult,
    builder::{Announcement, Proposal},
    control::{Control, Fence, Lease, RunSwap},
};
use ysearch_store::StoreError;

use super::{Press, Tenure, tenure::deposed};
use crate::{claims, heads::life_of, steps::Lapse};

const FORK: &str = "fork";
const BUCKET_AHEAD: &str = "bucket ahead";
/// How many earlier epochs are searched for a child that they never committed. What an older one
/// held was never acknowledged, and is still in its builder's spool.
const PROBED_EPOCHS: u64 = 16;
const PARALLEL_READS: usize = 16;
/// One is read from the bucket while others wait for the log, and those share its syncs.
const PARALLEL_RUNS: usize = 4;

impl Tenure {
    /// `losers` are generations that may exist without being the head's ancestors.
    pub async fn begin(
        press: Arc<Press>,
        lease: Lease,
        losers: Vec<GenerationId>,
    ) -> ServiceResult<Self> {
        let Lease { fence, duration, status } = lease;
        let renewal = tokio::spawn(renew(press.control.clone(), fence.clone(), duration));
        let renewal = AbortOnDropHandle::new(renewal);
        let catalog = press.catalog(&fence.namespace);
        let head = async {
            match status.head {
                Some(head) => press.heads.at_least(&fence.namespace, head).await.map(Some),
                None => Ok(None),
            }
        };
        let ((), latest, head, orphans) = tokio::try_join!(
            claims::check(&press.bucket, fence.fencing_epoch.claim),
            async { Ok(LatestWriter::open(catalog.clone()).await?) },
            head,
            changes_of(&catalog, losers),
        )?;
        let mut tenure = Self { press, catalog, fence, head, latest, renewal };
        tenure.check_not_behind().await?;
        if let Some(head) = tenure.head.clone() {
            tenure.latest.raise(&head).await?;
            if status.located != Some(head.id) {
                tenure.mend_locators(&head).await?;
            }
        }
        let is_forked = tenure.offer(orphans).await?;
        for name in [FORK, BUCKET_AHEAD] {
            if status.conditions.contains_key(name) || name == FORK && is_forked {
                tenure.set_condition(name, None).await?;
            }
        }
        Ok(tenure)
    }

    /// `latest` only ever names what was committed, so it cannot be past this group's head.
    async fn check_not_behind(&self) -> ServiceResult<()> {
        let Some(named) = self.latest.named() else { return Ok(()) };
        let head = self.head.as_ref().map(|head| head.id);
        if Some(named) <= head {
            return Ok(());
        }
        let known = head.map_or("none".to_owned(), |head| head.to_string());
        let message = format!(
            "the bucket holds generation {named} of namespace {}, and the control plane's last is \
             {known}, so its state is older than the bucket's. Run `ysearch cluster recover`",
            self.fence.namespace
        );
        // A holder that is only deposed fails here, and the proposal goes to its successor.
        self.set_condition(BUCKET_AHEAD, Some(&message)).await?;
        Err(ServiceError::conflict(message))
    }

    async fn mend_locators(&self, head: &Generation) -> ServiceResult<()> {
        let Self { press, fence, .. } = self;
        let mut stale = BTreeSet::from_iter(press.control.active_runs(&fence.namespace).await?);
        let mut swap = RunSwap::default();
        let mut missing = head.state.segments.clone();
        missing.retain(|it| !stale.remove(&it.id) && !Lapse::TakeoverSkipsLocators.is_planted());
        swap.add_staged.extend(missing.iter().map(|segment| segment.id));
        let stage = |segment: Arc<ActiveSegment>| async move {
            press.stage_run(fence, &segment.summary).await
        };
        stream::iter(missing).map(Ok).try_for_each_concurrent(PARALLEL_RUNS, stage).await?;
        swap.remove.extend(stale);
        press.control.swap_runs(fence, swap).await.map_err(deposed)
    }

    /// Publishes the segments that only a fork's losers held, and says whether there were any.
    async fn offer(&mut self, orphans: Vec<Change>) -> ServiceResult<bool> {
        let Some(head) = self.head.clone() else { return Ok(false) };
        let state = &head.state;
        let mut additions: Vec<_> = (orphans.into_iter())
            .filter_map(|change| if let Change::Add(added) = change { Some(added) } else { None })
            .filter(|added| !state.covers(added.spool, added.seal))
            .filter(|added| added.segment >= state.floor.segment)
            .filter(|added| state.incarnation == Some(added.incarnation))
            .filter(|added| added.summary.highest_stamp > state.drop_stamp.0)
            .collect();
        if additions.is_empty() {
            return Ok(false);
        }
        let message = format!("{} segments of a deposed publisher are not in yet", additions.len());
        self.set_condition(FORK, Some(&message)).await?;
        additions.sort_by_key(|added| added.seal);
        let proposals = additions.into_iter().map(|added| {
            Proposal::Add(Announcement {
                spool: added.spool,
                seal: added.seal,
                life: life_of(state),
                has_caller_versions: added.has_caller_versions,
                summary: added.summary.encode_to_vec().into(),
                key_run: None,
            })
        });
        for refused in self.publish(proposals.collect()).await?.into_iter().filter_map(Result::err)
        {
            tracing::warn!(%refused, "a segment of a deposed publisher is left to its builder");
        }
        Ok(true)
    }

    async fn set_condition(&self, name: &str, message: Option<&str>) -> ServiceResult<()> {
        self.press.control.set_condition(&self.fence, name, message).await.map_err(deposed)
    }
}

/// The names that a child of the head would have, had an earlier holder written one.
pub fn possible_losers(lease: &Lease) -> Vec<GenerationId> {
    let Some(head) = lease.status.head.map(|head| head.id) else { return Vec::new() };
    let FencingEpoch { claim, counter } = lease.fence.fencing_epoch;
    (counter.saturating_sub(PROBED_EPOCHS)..counter)
        .map(|counter| FencingEpoch { claim, counter })
        .filter(|fencing_epoch| *fencing_epoch >= head.fencing_epoch)
        .map(|fencing_epoch| GenerationId { fencing_epoch, number: head.number.next() })
        .collect()
}

async fn changes_of(catalog: &Catalog, ids: Vec<GenerationId>) -> ServiceResult<Vec<Change>> {
    let read = |id| async move {
        match catalog.changes(id).await {
            Err(error @ StoreError::Unavailable { .. }) => Err(error),
            // Nothing depends on a generation that was never committed.
            changes => Ok(changes.ok().flatten().unwrap_or_default()),
        }
    };
    Ok(stream::iter(ids).map(read).buffered(PARALLEL_READS).try_concat().await?)
}

async fn renew(control: Arc<dyn Control>, fence: Fence, duration: Duration) {
    loop {
        tokio::time::sleep(duration / 4).await;
        if control.renew_lease(&fence).await.is_err_and(|error| error.code == ErrorCode::Conflict) {
            return;
        }
    }
}
