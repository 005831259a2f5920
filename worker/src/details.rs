//! Ranking with a sort, aggregations or explanations. Columns are read, the matches are walked,
//! and then the values that turned out to matter are read.

use std::sync::Arc;

use futures::future::{OptionFuture, join};
use ysearch_search::{LiveSegment, Partial, Prepared, Statistics};
use ysearch_service::{
    ServiceResult,
    worker::{Details, Job, Page},
};

use crate::{LocalWorker, local::ROWS_AT_ONCE};

/// Walking a column of this many documents takes a few milliseconds.
const LIGHT_DOCUMENTS: u64 = 2 << 20;

impl LocalWorker {
    /// `segments` are those of `prepared`, in order of ID.
    pub(crate) async fn rank_in_detail(
        &self,
        job: &Job,
        segments: &[LiveSegment],
        prepared: Prepared,
        statistics: Statistics,
        Page { limit, after, after_key, count, .. }: Page<'_>,
        details: &mut Details,
    ) -> ServiceResult<Partial> {
        let (cache, namespace) = (&self.cache, &job.pinned.namespace);
        let sorting =
            job.sort.as_ref().map(|sort| sort.load(cache, segments, after_key.zip(after)));
        let aggregating = job.aggregations.as_ref().map(|asked| asked.load(cache, segments));
        let (sorting, aggregating) =
            join(OptionFuture::from(sorting), OptionFuture::from(aggregating)).await;
        let (sorting, aggregating) = (sorting.transpose()?, aggregating.transpose()?);

        let documents = segments.iter().map(|live| u64::from(live.segment().summary().documents));
        let walks = u64::from(sorting.is_some())
            + job.aggregations.as_ref().map_or(0, |asked| asked.count() as u64);
        let is_short = limit <= ROWS_AT_ONCE && prepared.is_light();
        let is_light = is_short && documents.sum::<u64>() * walks <= LIGHT_DOCUMENTS;
        let inputs = Arc::new((prepared, statistics));
        let (shared, aggregations) = (inputs.clone(), job.aggregations.clone());
        let walk = move || {
            let (prepared, statistics) = &*shared;
            let by_score = if sorting.is_some() { 0 } else { limit };
            (
                prepared.rank_after(after, statistics, by_score, count),
                sorting.map(|sorting| sorting.select(prepared, statistics, limit)),
                aggregating
                    .zip(aggregations)
                    .map(|(columns, asked)| columns.count(&asked, prepared)),
            )
        };
        let (mut partial, candidates, counts) = self.lanes.run(namespace, is_light, walk).await?;

        if let Some((sort, candidates)) = job.sort.as_ref().zip(candidates) {
            let sorted = sort.finish(cache, segments, candidates, limit).await?;
            (details.sort_keys, partial.hits) = sorted.into_iter().unzip();
        }
        if let Some((aggregations, counts)) = job.aggregations.as_ref().zip(counts) {
            details.tallies = aggregations.finish(cache, segments, counts).await?;
        }

        let is_sorted = job.sort.is_some();
        let explained = job.request.explain.then(|| job.pinned.generation.schema.clone());
        let score = move || {
            let (prepared, statistics) = &*inputs;
            if is_sorted {
                prepared.score(statistics, &mut partial.hits);
            }
            let explanations =
                explained.map(|schema| prepared.explain(&schema, statistics, &partial.hits));
            (partial, explanations.unwrap_or_default())
        };
        (partial, details.explanations) = self.lanes.run(namespace, is_short, score).await?;
        Ok(partial)
    }
}
