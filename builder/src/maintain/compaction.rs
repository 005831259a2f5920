//! When the planner runs: after each publication, on a schedule, and on demand.

use std::{sync::Arc, time::Duration};

use tokio::{sync::mpsc::UnboundedReceiver, time::sleep};
use ysearch_catalog::{ActiveSegment, Generation};
use ysearch_model::NamespaceName;
use ysearch_service::{
    ServiceError, ServiceResult,
    builder::{Compacted, Compaction, Proposal},
};

use super::{
    Maintainer,
    merging::Job,
    planner::{Policy, Rewrite, plan},
};

/// How long the inputs of a fold that failed are left alone.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);
/// How often a compaction on demand looks whether a fold has let go of its inputs.
const BUSY_POLL: Duration = Duration::from_millis(100);
const MAX_ROUNDS: usize = 16;
/// A background pass then moves on, so that no namespace keeps the others waiting.
const MERGES_PER_PASS: usize = 4;

impl Maintainer {
    pub(super) async fn fold_after(
        self: Arc<Self>,
        mut publications: UnboundedReceiver<NamespaceName>,
    ) {
        let settings = &self.settings.compaction;
        let policy =
            Policy::folding(settings.fold_bytes.as_u64(), settings.max_segment_bytes.as_u64());
        while let Some(namespace) = publications.recv().await {
            let Some(head) = self.press.heads.known(&namespace) else { continue };
            for job in self.plan_free(&namespace, &head, policy, |_| true) {
                let (maintainer, namespace) = (self.clone(), namespace.clone());
                self.tasks.spawn(async move {
                    if let Err(error) = job.run(&maintainer.folding).await {
                        tracing::warn!(%error, %namespace, "a fold failed");
                        sleep(PAUSE_AFTER_FAILURE).await;
                    }
                });
            }
        }
    }

    /// One bounded pass. It says whether there was anything to merge.
    pub(super) async fn compact_pass(
        self: &Arc<Self>,
        namespace: &NamespaceName,
        head: &Arc<Generation>,
    ) -> ServiceResult<bool> {
        let policy = Policy::tiered(self.settings.compaction.max_segment_bytes.as_u64());
        let mut jobs = self.plan_free(namespace, head, policy, |segment| !self.is_fresh(segment));
        jobs.truncate(MERGES_PER_PASS);
        for job in &jobs {
            job.run(&self.compacting).await?;
        }
        Ok(!jobs.is_empty())
    }

    /// Fresh segments are the likeliest to be folded or rewritten soon.
    pub(super) fn is_fresh(&self, segment: &ActiveSegment) -> bool {
        // A stamp can run ahead of the clock, and a merge's output has a new ID.
        let written_ms = segment.summary.highest_stamp.min(segment.id.wall_ms());
        let age = Duration::from_millis(self.press.clock.wall_ms().saturating_sub(written_ms));
        age < self.settings.compaction.min_age
    }

    pub async fn compact_now(
        self: &Arc<Self>,
        namespace: &NamespaceName,
        how: Compaction,
    ) -> ServiceResult<Compacted> {
        let cap = self.settings.compaction.max_segment_bytes.as_u64();
        let usual = if how.full { Policy::full(cap) } else { Policy::tiered(cap) };
        let before = self.press.heads.existing(namespace).await?;
        let (mut head, mut merges, mut rounds) = (before.clone(), 0, 0);
        // Once a round has gone through whole, what was written since is not this call's work.
        let (mut whole_rounds, mut last_stamp) = (0, before.state.highest_stamp);
        loop {
            if whole_rounds == 0 {
                last_stamp = head.state.highest_stamp;
            }
            let rewrite = match whole_rounds {
                // The first rewrite lists the dead words in its statistics diff, and the second
                // drops that.
                0 | 1 if how.purge_deleted => Rewrite::AnyTrace,
                0 if how.full => Rewrite::AnyDead,
                0 => usual.rewrite,
                _ => Rewrite::None,
            };
            let is_ours = |segment: &&Arc<ActiveSegment>| {
                whole_rounds == 0 || segment.summary.highest_stamp <= last_stamp.0
            };
            let planned = plan(
                head.state.segments.iter().filter(is_ours).cloned(),
                Policy { rewrite, ..usual },
            );
            if planned.is_empty() {
                break;
            }
            let jobs = planned.into_iter().map(|inputs| self.take_inputs(namespace, &head, inputs));
            if let Some(jobs) = jobs.collect::<Option<Vec<_>>>() {
                rounds += 1;
                if rounds > MAX_ROUNDS {
                    return Err(ServiceError::unavailable(
                        "other merges keep taking the same segments",
                    ));
                }
                let wanted = merges + jobs.len() as u64;
                for job in jobs {
                    merges += u64::from(job.run(&self.compacting).await?);
                }
                whole_rounds += usize::from(merges == wanted);
            } else {
                sleep(BUSY_POLL).await;
            }
            head = self.press.heads.existing(namespace).await?;
        }
        if how.full || how.purge_deleted {
            self.publisher.fold_campaigns(namespace, &*self.entropy, true).await?;
            head = self.press.heads.existing(namespace).await?;
        }
        // The chain's older generations hold the purged segments' lowest and highest values.
        if how.purge_deleted && head.chain_length() > 1 {
            let checkpoint = self.publisher.publish(namespace, Proposal::Checkpoint).await?;
            head = self.press.heads.at_least(namespace, checkpoint).await?;
        }
        Ok(Compacted {
            generation: head.id.number,
            merges,
            segments_before: before.state.segments.len() as u64,
            segments_after: head.state.segments.len() as u64,
            bytes_before: before.state.bytes(),
            bytes_after: head.state.bytes(),
        })
    }

    /// Plans over the segments that no merge of this process has taken.
    fn plan_free(
        self: &Arc<Self>,
        namespace: &NamespaceName,
        head: &Arc<Generation>,
        policy: Policy,
        is_eligible: impl Fn(&ActiveSegment) -> bool,
    ) -> Vec<Job> {
        let busy = self.busy.lock();
        let free = head.state.segments.iter().filter(|segment| !busy.contains(&segment.id));
        let merges = plan(free.filter(|segment| is_eligible(segment)).cloned(), policy);
        drop(busy);
        merges.into_iter().filter_map(|inputs| self.take_inputs(namespace, head, inputs)).collect()
    }
}
