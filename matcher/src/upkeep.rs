//! Writes the cells and tables that each namespace's head lacks. Matchers take them in orders of their
//! own and look before each one, so they share the work and a repeat does no harm.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use ysearch_catalog::{Catalog, Generation};
use ysearch_model::{GenerationId, NamespaceName};
use ysearch_service::{
    ServiceResult,
    control::{Control, DirectoryEntry},
};

use crate::LocalMatcher;

/// For so many intervals an object that was seen in the bucket is taken to be there still.
const TRUSTED_INTERVALS: u32 = 30;

struct Visited {
    /// The head for which nothing was left to write.
    finished: Option<GenerationId>,
    /// Kept while the namespace has campaigns and is being written to.
    head: Option<Arc<Generation>>,
    present: HashSet<ysearch_store::Path>,
    since: Instant,
}

impl LocalMatcher {
    /// It goes on until the handle is dropped. An idle namespace costs no request to the bucket.
    pub fn keep_up(self: &Arc<Self>, control: Arc<dyn Control>) -> AbortOnDropHandle<()> {
        let matcher = self.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            let mut visited = HashMap::<NamespaceName, Visited>::default();
            loop {
                sleep(matcher.settings.matching.interval).await;
                matcher.parts.follower.close_idle(matcher.settings.follower.idle_close);
                let directory = control.directory().await;
                let directory =
                    directory.inspect_err(|error| tracing::warn!(%error, "matching waits"));
                for entry in directory.unwrap_or_default() {
                    let fresh = || Visited {
                        finished: None,
                        head: None,
                        present: <_>::default(),
                        since: Instant::now(),
                    };
                    if let Err(error) = matcher
                        .visit(&entry, visited.entry(entry.name.clone()).or_insert_with(fresh))
                        .await
                    {
                        tracing::warn!(%error, namespace = %entry.name, "matching is left for the next pass");
                        metrics::counter!("ysearch_matching_failures_total").increment(1);
                    }
                }
            }
        }))
    }

    async fn visit(&self, entry: &DirectoryEntry, visited: &mut Visited) -> ServiceResult<()> {
        if !entry.unfinished && visited.finished >= entry.head {
            (visited.head, visited.present) = Default::default();
            return Ok(());
        }
        let catalog = Catalog::new(self.parts.cache.bucket().clone(), entry.name.clone());
        let Some(head) = catalog.latest(visited.head.as_ref()).await? else { return Ok(()) };
        if visited.since.elapsed() > self.settings.matching.interval * TRUSTED_INTERVALS {
            (visited.present, visited.since) = (<_>::default(), Instant::now());
        }
        if !head.state.campaigns.is_empty() {
            visited.head = Some(head.clone());
            self.catch_up(&entry.name, head.clone(), &mut visited.present).await?;
        }
        visited.finished = Some(head.id);
        Ok(())
    }

    /// Writes what one generation lacks. `present` names objects that need no look.
    async fn catch_up(
        &self,
        namespace: &NamespaceName,
        generation: Arc<Generation>,
        present: &mut HashSet<ysearch_store::Path>,
    ) -> ServiceResult<()> {
        let (view, bucket) = (self.view(namespace, generation).await?, self.parts.cache.bucket());
        let state = &view.generation.state;
        let segments = state.segments.iter().filter(|active| active.live_documents() > 0);
        let mut work = Vec::new();
        for active in segments {
            work.extend(
                (0..state.campaigns.len()).map(Some).chain([None]).map(|batch| (active, batch)),
            );
        }
        // Tables come last, since they are made of cells.
        work.sort_by_cached_key(|(_, batch)| (batch.is_none(), self.parts.entropy.next_u64()));
        for (active, batch) in work {
            let (object, _) = batch
                .map_or_else(|| view.table_name(active), |batch| view.cell_name(active, batch));
            if !present.contains(&object) && bucket.size(&object).await?.is_none() {
                match batch {
                    Some(batch) => view.store_cell(active, batch).await?,
                    None => view.store_table(active).await?,
                }
            }
            present.insert(object);
        }
        Ok(())
    }
}
