//! The feed walks the segments that each generation took from builders, with that generation's
//! campaigns, liveness and scores. All of that is immutable, so every reader sees the same entries.

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};
use ysearch_catalog::{ActiveSegment, CampaignPlace, Catalog, Change, Generation};
use ysearch_model::{GenerationNumber, NamespaceName, SegmentId};
use ysearch_proto::v1::{FeedRequest, Match, MatchesResponse};
use ysearch_service::{ServiceError, ServiceResult};
use ysearch_store::StoreError;

use crate::{
    LocalMatcher, cursor,
    view::{Articles, View},
};

const LONGEST_WAIT: Duration = Duration::from_mins(5);
/// A reader far behind gets a page after this long, even an empty one, so that it keeps its place.
const LONGEST_WALK: Duration = Duration::from_secs(5);
/// A first page starts at most this far inside retention, so that its cursor can still be used.
const START_MARGIN: Duration = Duration::from_mins(1);

/// The next entry to give.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Position {
    incarnation: u64,
    generation: u64,
    /// Among those that the generation took.
    segment: usize,
    ordinal: u32,
    /// How many of that article's matches were given.
    given: usize,
}

pub struct Step {
    generation: Arc<Generation>,
    /// Each segment that it took, with the records that only repeat the version before them.
    taken: Vec<(SegmentId, RoaringBitmap)>,
}

impl Position {
    fn at_start_of(self, generation: u64) -> Self {
        Self { incarnation: self.incarnation, generation, ..Self::default() }
    }
}

impl LocalMatcher {
    pub(crate) async fn page_of_feed(
        &self,
        request: FeedRequest,
    ) -> ServiceResult<MatchesResponse> {
        let FeedRequest { namespace, after, wait, limit, min_generation } = request;
        let (asked, namespace): (_, NamespaceName) =
            (format!("{namespace}/feed"), namespace.parse()?);
        let (limit, until) = (self.limit(limit)?, Instant::now() + wait_of(wait.as_deref())?);
        let after: Option<Position> = after.map(|text| cursor::read(&text, &asked)).transpose()?;
        let read_so_far = after.map(|after| after.generation.saturating_sub(1));
        let mut head = self.head(&namespace, min_generation.max(read_so_far)).await?;
        let mut position = match after {
            Some(after) => after,
            None => self.oldest(&namespace, &head).await?,
        };
        let mut matches = Vec::new();
        loop {
            self.walk(&namespace, &head, &mut position, limit, &mut matches).await?;
            if !matches.is_empty() || position.generation <= head.id.number.0 {
                break;
            }
            let Ok(next) = timeout_at(until, self.parts.follower.after(&namespace, head.id)).await
            else {
                break;
            };
            head = next?.generation;
        }
        let generation = position.generation.min(head.id.number.0);
        Ok(MatchesResponse { matches, generation, cursor: Some(cursor::write(&position, &asked)) })
    }

    async fn oldest(
        &self,
        namespace: &NamespaceName,
        head: &Generation,
    ) -> ServiceResult<Position> {
        let retention = self.settings.catalog.retention;
        let reach = retention - START_MARGIN.min(retention / 8);
        let incarnation = head.state.last_incarnation.0.0;
        let (mut low, mut high) =
            (incarnation.max(head.state.floor.generation.0), head.id.number.0);
        let mut middle = low;
        while low < high {
            match self.is_superseded_for(reach, namespace, head, middle).await? {
                true => low = middle + 1,
                false => high = middle,
            }
            middle = low.midpoint(high);
        }
        Ok(Position { incarnation, generation: high, ..Position::default() })
    }

    async fn is_superseded_for(
        &self,
        age: Duration,
        namespace: &NamespaceName,
        head: &Generation,
        number: u64,
    ) -> ServiceResult<bool> {
        if number >= head.id.number.0 {
            return Ok(false);
        }
        let Some(child) = self.step(namespace, head, number + 1).await? else { return Ok(true) };
        Ok(self.age(&child.generation) > age)
    }

    fn age(&self, generation: &Generation) -> Duration {
        Duration::from_millis(self.parts.clock.wall_ms().saturating_sub(generation.created_ms))
    }

    async fn walk(
        &self,
        namespace: &NamespaceName,
        head: &Generation,
        position: &mut Position,
        limit: usize,
        page: &mut Vec<Match>,
    ) -> ServiceResult<()> {
        let (began, retention) = (Instant::now(), self.settings.catalog.retention);
        if position.incarnation != head.state.last_incarnation.0.0 {
            return Err(ServiceError::not_found(
                "the namespace was dropped since this cursor; read without `after`",
            ));
        }
        while position.generation <= head.id.number.0 && began.elapsed() < LONGEST_WALK {
            let number = position.generation;
            let step = match self.step(namespace, head, number).await? {
                Some(step) if self.age(&step.generation) <= retention => step,
                Some(step)
                    if !self.is_superseded_for(retention, namespace, head, number).await? =>
                {
                    step
                }
                _ => {
                    return Err(ServiceError::not_found(format!(
                        "the cursor is past retention: generation {number} was superseded over \
                         catalog.retention ago. Read without `after` for the oldest that is left"
                    )));
                }
            };
            let state = &step.generation.state;
            if !state.campaigns.is_empty() && !step.taken.is_empty() {
                let view = self.view(namespace, step.generation.clone()).await?;
                while let Some((id, repeats)) = step.taken.get(position.segment) {
                    if let Some(active) =
                        state.segment(*id).filter(|active| active.live_documents() > 0)
                    {
                        view.feed(active, repeats, position, limit, page).await?;
                    }
                    if page.len() == limit {
                        return Ok(());
                    }
                    *position =
                        Position { segment: position.segment + 1, ..position.at_start_of(number) };
                }
            }
            *position = position.at_start_of(number + 1);
        }
        Ok(())
    }

    /// Nothing if it is below the floor. Going on from the one before takes one read.
    async fn step(
        &self,
        namespace: &NamespaceName,
        head: &Generation,
        number: u64,
    ) -> Result<Option<Arc<Step>>, StoreError> {
        let key = |number| Some((namespace.clone(), head.ancestor(GenerationNumber(number))?));
        let Some(own) = key(number).filter(|_| number >= head.state.floor.generation.0) else {
            return Ok(None);
        };
        let load = async {
            let before = key(number.saturating_sub(1)).and_then(|key| self.steps.get(&key));
            let catalog = Catalog::new(self.parts.cache.bucket().clone(), namespace.clone());
            let (generation, changes) = catalog
                .load_with_changes(before.as_ref().map(|it| &*it.generation), own.1, None)
                .await?;
            let mut taken = Vec::<(SegmentId, RoaringBitmap)>::new();
            for change in changes {
                match change {
                    Change::Add(added) => taken.push((added.segment, RoaringBitmap::new())),
                    Change::Repeat { segment, ordinals } => {
                        taken
                            .iter_mut()
                            .filter(|(id, _)| *id == segment)
                            .for_each(|(_, own)| *own |= &ordinals);
                    }
                    _ => {}
                }
            }
            Ok(Arc::new(Step { generation: Arc::new(generation), taken }))
        };
        self.steps.get_or_insert_async(&own, load).await.map(Some)
    }
}

impl View<'_> {
    /// Adds a segment's entries to the page, until that is full or they are at an end.
    async fn feed(
        &self,
        active: &ActiveSegment,
        repeats: &RoaringBitmap,
        position: &mut Position,
        limit: usize,
        page: &mut Vec<Match>,
    ) -> Result<(), StoreError> {
        let cells = try_join_all((0..self.campaigns.0.len()).map(|batch| self.cell(active, batch)));
        let (cells, dead) = futures::try_join!(cells, self.dead(active))?;
        let is_new = |ordinal: u32| !dead.contains(ordinal) && !repeats.contains(ordinal);
        while page.len() < limit {
            // Only as many articles are scored as a page can hold the matches of.
            let (first, documents) = (position.ordinal, active.summary.documents);
            let last = cells
                .iter()
                .filter_map(|cell| cell.from(first).get(limit))
                .map(|pair| pair.0)
                .min();
            let ordinals = first..last.map_or(documents, |last| documents.min(last + 1));
            if ordinals.is_empty() {
                break;
            }
            let mut candidates = Vec::new();
            for (batch, cell) in cells.iter().enumerate() {
                let pairs = cell.from(first).iter().take_while(|pair| pair.0 < ordinals.end);
                candidates.extend(
                    pairs
                        .filter(|pair| is_new(pair.0))
                        .map(|&(_, number)| CampaignPlace { batch, number }),
                );
            }
            candidates.sort_unstable();
            candidates.dedup();
            let (segment, end) = (&self.segment(active).await?, ordinals.end);
            let mut found = self
                .score(&Articles { cache: self.cache(), segment, ordinals }, candidates)
                .await?;
            found.retain(|found| is_new(found.ordinal));
            let from = position.given.min(found.len());
            let to = found.len().min(from + limit - page.len());
            page.extend(self.named(segment, &found[from..to]).await?);
            position.ordinal = found.get(to).map_or(end, |next| next.ordinal);
            position.given = to - found.partition_point(|found| found.ordinal < position.ordinal);
        }
        Ok(())
    }
}

fn wait_of(given: Option<&str>) -> ServiceResult<Duration> {
    let wait = given.map_or(Ok(Duration::ZERO), humantime::parse_duration).ok();
    let wait = wait.filter(|wait| *wait <= LONGEST_WAIT);
    wait.ok_or_else(|| ServiceError::invalid("`wait` takes a duration such as 30s, of at most 5m"))
}
