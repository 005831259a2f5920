//! The query pipeline: plan, partial results from each shard, merge, fetch.

use std::sync::Arc;

use futures::future::try_join;
use ysearch_model::GenerationNumber;
use ysearch_proto::v1::{self, SearchRequest};
use ysearch_search::{Highlighter, Hit, Partial, SortKey, Statistics, Tally};
use ysearch_service::{
    ServiceError, ServiceResult,
    worker::{Content, Job, Page, Pinned, Ranked, Row, Shard, WorkerError, WorkerResult},
};

use super::{
    cursor::Cursor,
    fusion,
    merge::merge,
    selection::{Selection, highlight},
};
use crate::{
    Coordinator,
    pin::Wanted,
    workers::{Share, Team},
};

pub struct Pipeline {
    job: Job,
    team: Team,
    selection: Selection,
    /// For each segment, whether it can hold a hit.
    may_match: Vec<bool>,
    /// None where one worker has every segment, and counts as it ranks.
    statistics: Option<Statistics>,
    /// The last hit that was ranked.
    after: Option<Hit>,
    after_key: Option<SortKey>,
    highlighter: Option<Highlighter>,
    is_exhausted: bool,
    /// In a hybrid search: the ranking by vector, and how many of it and of this one are fused.
    fused: Option<(Box<Self>, usize)>,
}

impl Pipeline {
    pub async fn plan(
        coordinator: &Coordinator,
        pinned: Pinned,
        request: &Arc<SearchRequest>,
        cursor: Option<&Cursor>,
    ) -> WorkerResult<Self> {
        let is_plain =
            request.sort.is_empty() && request.aggregations_json.is_none() && !request.explain;
        if request.vector.is_some() && !is_plain {
            return Err(ServiceError::invalid(
                "`vector` cannot go with sort, aggregations or explain",
            )
            .into());
        }
        let Some(depth) = fusion::depth(request) else {
            return Self::plan_one(coordinator, pinned, request, cursor).await;
        };
        coordinator.0.settings.limits.check_hits(depth as usize)?;
        let [by_words, by_vector] = fusion::halves(request).map(Arc::new);
        let nearest =
            Box::pin(Self::plan_one(coordinator, pinned.clone(), &by_vector, None)).await?;
        let pipeline = Box::pin(Self::plan_one(coordinator, pinned, &by_words, cursor)).await?;
        Ok(Self { fused: Some((Box::new(nearest), depth as usize)), ..pipeline })
    }

    async fn plan_one(
        coordinator: &Coordinator,
        pinned: Pinned,
        request: &Arc<SearchRequest>,
        cursor: Option<&Cursor>,
    ) -> WorkerResult<Self> {
        let after = cursor.map(|cursor| cursor.last_hit(&pinned)).transpose()?;
        let selection = Selection::new(request.fields.as_ref(), &pinned.generation.schema)?;
        let team = coordinator.team(&pinned).await?;
        let job = Job::new(pinned, request.clone(), &coordinator.0.settings.limits)?;
        let may_match = (job.pinned.generation.state.segments.iter())
            .map(|segment| segment.live_documents() > 0 && job.plan.may_match(&segment.summary))
            .collect();
        let after_key = cursor.map(Cursor::sort_key).transpose()?.flatten();
        let highlighter =
            request.highlight.then(|| job.plan.highlighter(&job.pinned.generation.schema));
        let mut pipeline = Self {
            after_key,
            highlighter,
            job,
            team,
            selection,
            may_match,
            statistics: None,
            after,
            is_exhausted: false,
            fused: None,
        };

        let own_epoch = pipeline.pinned().generation.state.statistics_epoch.0;
        let other_epoch =
            request.statistics_epoch.map(GenerationNumber).filter(|&epoch| epoch != own_epoch);
        pipeline.statistics = match other_epoch {
            Some(epoch) => Some(Box::pin(pipeline.count_in_epoch(coordinator, epoch)).await?),
            None if !pipeline.job.plan.is_scored() => Some(Statistics::default()),
            None if pipeline.team.is_single() => None,
            None => Some(Box::pin(pipeline.count(&pipeline.team, None)).await?),
        };
        Ok(pipeline)
    }

    pub fn pinned(&self) -> &Pinned {
        &self.job.pinned
    }

    /// Whether the last call of [`Self::rank`] gave all that was left.
    pub fn is_exhausted(&self) -> bool {
        self.is_exhausted
    }

    /// The next hits in order: at least `limit` if there are as many, and beyond that those of
    /// which it is certain that no shard has a better one left.
    pub async fn rank(&mut self, limit: usize, count: bool, fetches: bool) -> WorkerResult<Ranked> {
        let Some((mut nearest, depth)) = self.fused.take() else {
            return self.rank_one(limit, count, fetches).await;
        };
        let after = self.after.take();
        let both =
            try_join(self.rank_one(depth, false, false), nearest.rank_one(depth, false, false));
        let rankings = <[_; 2]>::from(Box::pin(both).await?).map(|ranked| ranked.partial.hits);
        let mut hits = fusion::fuse(rankings, depth);
        let total = count.then_some(hits.len() as u64);
        hits.retain(|hit| after.is_none_or(|after| after.order(hit).is_lt()));
        self.is_exhausted = true;
        Ok(Ranked { partial: Partial { hits, total }, ..Ranked::default() })
    }

    async fn rank_one(&mut self, limit: usize, count: bool, fetches: bool) -> WorkerResult<Ranked> {
        let shards = self.partial(limit, count, fetches && self.team.is_single()).await?;
        self.is_exhausted =
            limit == 0 || shards.iter().all(|shard| shard.partial.hits.len() < limit);
        let ranked = merge(shards, limit, count);
        self.after_key = ranked.details.sort_keys.last().cloned().or(self.after_key.take());
        self.after = ranked.partial.hits.last().copied().or(self.after);
        // The overlap window has had its say.
        self.job.pinned.retained = true;
        Ok(ranked)
    }

    async fn partial(&self, limit: usize, count: bool, fetches: bool) -> WorkerResult<Vec<Ranked>> {
        let content = fetches.then_some(self.content());
        let page = Page {
            statistics: self.statistics.as_ref(),
            limit,
            after: self.after,
            after_key: self.after_key.as_ref(),
            count,
            content,
        };
        let mut segments = self.team.every_segment();
        if page.statistics.is_some() || !self.may_match.contains(&true) {
            segments.retain(|&at| self.may_match[at as usize]);
        }
        if segments.is_empty() {
            return Ok(Vec::new());
        }
        let rank = |Share { worker, segments, is_failover }| async move {
            let (failover, shard) =
                (is_failover.then(|| self.job.retained()), self.shard(segments));
            worker.rank(failover.as_ref().unwrap_or(&self.job), &shard, page).await
        };
        self.team.scatter(segments, rank).await
    }

    /// The winners as the API gives them. `rows` are theirs, if ranking brought them along.
    pub async fn fetch(
        &self,
        winners: &[Hit],
        rows: Option<Vec<Row>>,
    ) -> ServiceResult<Vec<v1::Hit>> {
        let rows = match rows {
            Some(rows) => rows,
            None if winners.is_empty() => Vec::new(),
            None => Box::pin(self.rows(winners)).await.map_err(WorkerError::into_service_error)?,
        };
        if rows.len() != winners.len() {
            return Err(ServiceError::internal("a worker gave the wrong number of rows"));
        }
        let generation = &self.pinned().generation;
        let mut hits = Vec::with_capacity(rows.len());
        for (row, winner) in rows.into_iter().zip(winners) {
            let snippets = self.highlighter.iter().flat_map(|marks| marks.snippets(&row.stored));
            let highlights = snippets.map(highlight).collect();
            hits.push(v1::Hit { highlights, ..self.selection.hit(generation, row, winner.score)? });
        }
        Ok(hits)
    }

    /// The reply's aggregations, if the request has any.
    pub fn aggregations(&self, tallies: Vec<Tally>) -> ServiceResult<Option<String>> {
        let Some(aggregations) = &self.job.aggregations else { return Ok(None) };
        aggregations.check_all(&tallies)?;
        Ok(Some(aggregations.to_json(tallies)?))
    }

    fn content(&self) -> Content {
        match self.selection.content() {
            Content::Key if self.highlighter.is_some() => Content::Fields,
            content => content,
        }
    }

    pub async fn rows(&self, winners: &[Hit]) -> WorkerResult<Vec<Row>> {
        let places = winners.iter().map(|hit| self.pinned().place_of(hit));
        let places = &places.collect::<Result<Vec<_>, _>>()?;
        let mut segments = places.clone();
        segments.sort_unstable();
        segments.dedup();
        let fetch = |Share { worker, mut segments, .. }| async move {
            segments.sort_unstable();
            let is_own = |at: &usize| segments.binary_search(&places[*at]).is_ok();
            let own: Vec<_> = (0..winners.len()).filter(is_own).collect();
            let hits: Vec<_> = own.iter().map(|&at| winners[at]).collect();
            let rows = worker.fetch(self.pinned(), &hits, self.content()).await?;
            Ok(own.into_iter().zip(rows))
        };
        let mut rows: Vec<_> =
            self.team.scatter(segments, fetch).await?.into_iter().flatten().collect();
        rows.sort_unstable_by_key(|&(at, _)| at);
        Ok(rows.into_iter().map(|(_, row)| row).collect())
    }

    fn shard(&self, mut ranked: Vec<u32>) -> Shard {
        let skipped = ranked.extract_if(.., |at| !self.may_match[*at as usize]).collect();
        Shard { ranked, skipped }
    }

    /// Sums the shards' statistics, so that a score does not depend on where it is computed.
    async fn count(&self, team: &Team, epoch: Option<&Pinned>) -> WorkerResult<Statistics> {
        let count = |Share { worker, segments, is_failover }| async move {
            let failover = is_failover.then(|| self.job.retained());
            let shard = match epoch {
                Some(_) => Shard { ranked: Vec::new(), skipped: segments },
                None => self.shard(segments),
            };
            worker.count(failover.as_ref().unwrap_or(&self.job), &shard, epoch).await
        };
        let mut sum = Statistics::default();
        team.scatter(team.every_segment(), count).await?.iter().for_each(|share| sum.add(share));
        Ok(sum)
    }

    async fn count_in_epoch(
        &self,
        coordinator: &Coordinator,
        epoch: GenerationNumber,
    ) -> WorkerResult<Statistics> {
        let wanted = Wanted { at: Some(epoch), ..Wanted::default() };
        let pin = coordinator.pin(&self.pinned().namespace, wanted).await;
        let pinned = pin.map_err(|error| error.context("statistics_epoch"))?.pinned;
        let found = pinned.generation.state.statistics_epoch.0;
        if found != epoch {
            let cause =
                format!("there is no statistics epoch {epoch}; that generation has epoch {found}");
            return Err(ServiceError::not_found(cause).into());
        }
        self.count(&coordinator.team(&pinned).await?, Some(&pinned)).await
    }
}
