//! The background loop: it mends, compacts and collects the namespaces that have changed, and
//! makes no request for the rest.

use std::sync::Arc;

use foldhash::HashMap;
use tokio::time::{Instant, sleep};
use ysearch_model::{GenerationId, NamespaceName};
use ysearch_service::{ServiceResult, builder::Proposal, control::DirectoryEntry};

use super::Maintainer;

/// A background pass of garbage collection leaves this many old generations and records alone.
const IGNORED_OBJECTS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schedule {
    /// For the compactor role.
    Always,
    /// For `serve`: it merges only with `compaction.enabled`, and only after twice running it
    /// has found no write under way and none since.
    WhenIdle,
}

/// What is known of a namespace from the last visit.
#[derive(Default)]
struct Visited {
    /// The head when its lease was last found taken.
    unfinished_at: Option<Option<GenerationId>>,
    /// The head at which nothing was left to merge.
    compacted: Option<GenerationId>,
    /// The head at which no garbage was left, or to come.
    collected: Option<GenerationId>,
    last_collection: Option<Instant>,
}

impl Maintainer {
    /// `idle_mark` stays the same while the builder is idle, and is none while it has a queue.
    pub fn schedule(
        self: &Arc<Self>,
        schedule: Schedule,
        idle_mark: impl Fn() -> Option<u64> + Send + Sync + 'static,
    ) {
        let maintainer = self.clone();
        self.tasks.spawn(async move {
            let (mut visited, mut last_mark) = (HashMap::default(), None);
            let settings = &maintainer.settings.compaction;
            loop {
                let mark = idle_mark();
                let was_idle = mark.is_some() && std::mem::replace(&mut last_mark, mark) == mark;
                let may_merge = || match schedule {
                    Schedule::Always => true,
                    Schedule::WhenIdle => settings.enabled && was_idle && idle_mark() == mark,
                };
                while maintainer.round(&mut visited, &may_merge).await {}
                sleep(settings.interval).await;
            }
        });
    }

    /// Says whether to go on at once: something was merged, and nothing failed.
    async fn round(
        self: &Arc<Self>,
        visited: &mut HashMap<NamespaceName, Visited>,
        may_merge: &(impl Fn() -> bool + Sync),
    ) -> bool {
        let directory = self.press.control.directory().await;
        let directory = directory.inspect_err(|error| tracing::warn!(%error, "maintenance waits"));
        let (mut has_merged, mut has_failed) = (false, false);
        for entry in directory.unwrap_or_default() {
            let visited = visited.entry(entry.name.clone()).or_default();
            match self.visit(&entry, visited, may_merge()).await {
                Ok(merged) => has_merged |= merged,
                Err(error) => {
                    tracing::warn!(%error, namespace = %entry.name, "maintenance failed");
                    metrics::counter!("ysearch_maintenance_failures_total").increment(1);
                    has_failed = true;
                }
            }
        }
        has_merged && !has_failed
    }

    async fn visit(
        self: &Arc<Self>,
        entry: &DirectoryEntry,
        visited: &mut Visited,
        may_merge: bool,
    ) -> ServiceResult<bool> {
        let (namespace, gc) = (&entry.name, &self.settings.gc);
        let mut head = entry.head;
        if entry.unfinished {
            let status = self.press.control.status(namespace).await?;
            head = status.head.map(|head| head.id);
            // Its holder may have died before `latest` or the locators had caught up. A group
            // that has just opened cannot tell yet, so a quiet holder is asked too.
            let is_quiet = visited.unfinished_at.replace(head) == Some(head);
            if status.holder.is_none() || is_quiet {
                self.publisher.propose(namespace, Proposal::Mend).await?.ok();
            }
        }
        // Neither waits for the other to succeed: a sweep makes room for a merge on a full disk.
        let merged = self.merge_if_due(namespace, head.filter(|_| may_merge), visited).await;
        let is_due = visited.last_collection.is_none_or(|last| last.elapsed() >= gc.quarantine_age);
        if gc.sweep_enabled && is_due && visited.collected < head {
            let report = self.collect(namespace, IGNORED_OBJECTS).await?;
            visited.last_collection = Some(Instant::now());
            visited.collected = head.filter(|_| !report.has_more);
        }
        merged
    }

    async fn merge_if_due(
        self: &Arc<Self>,
        namespace: &NamespaceName,
        head: Option<GenerationId>,
        visited: &mut Visited,
    ) -> ServiceResult<bool> {
        let mut has_merged = false;
        if visited.compacted < head
            && let Some(current) = self.press.heads.current(namespace).await?
        {
            let has_fresh = current.state.segments.iter().any(|segment| self.is_fresh(segment));
            has_merged = self.compact_pass(namespace, &current).await?;
            visited.compacted = (!has_merged && !has_fresh).then_some(current.id);
        }
        Ok(has_merged)
    }
}
