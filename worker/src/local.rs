//! The worker of this process.

use std::{pin::pin, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{FutureExt, future::try_join};
use tracing::Instrument;
use ysearch_catalog::Follower;
use ysearch_model::{Clock, DocumentId, GenerationNumber, Limits, NamespaceName};
use ysearch_search::{Hit, LiveSegment, Statistics};
use ysearch_segment::Segment;
use ysearch_service::{
    Settings,
    worker::{Content, Details, Job, Page, Pinned, Ranked, Row, Shard, Worker, WorkerResult},
};
use ysearch_store::{BlockCache, attempt_all};

use crate::{engines::Engines, lanes::Lanes};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// Rows are decoded on the caller's thread, a few milliseconds' worth at a time.
pub(crate) const ROWS_AT_ONCE: usize = 512;

pub struct LocalWorker {
    pub(crate) cache: BlockCache,
    pub(crate) engines: Arc<Engines>,
    pub(crate) lanes: Lanes,
    pub(crate) limits: Limits,
}

impl LocalWorker {
    /// Its upkeep ends when it is dropped.
    pub fn start(
        cache: BlockCache,
        follower: Arc<Follower>,
        clock: Arc<dyn Clock>,
        settings: &Settings,
    ) -> Arc<Self> {
        let engines =
            Engines::new(cache.clone(), follower, clock.clone(), settings.follower.clone());
        let (engines, limits) = (Arc::new(engines), settings.limits);
        let worker = Arc::new(Self { cache, engines, lanes: Lanes::new(clock), limits });
        let upkept = Arc::downgrade(&worker);
        tokio::spawn(async move {
            while upkept.upgrade().map(|worker| worker.sweep()).is_some() {
                tokio::time::sleep(SWEEP_INTERVAL).await;
            }
        });
        worker
    }

    /// Closes what has outlived its time. It runs by itself every second.
    pub fn sweep(&self) {
        self.engines.sweep();
        self.lanes.sweep();
        metrics::gauge!("ysearch_cache_bytes").set(self.cache.used_bytes() as f64);
        metrics::gauge!("ysearch_open_bytes").set(self.open_bytes() as f64);
    }

    /// The generations that have an engine, in the order of their opening.
    pub fn open_generations(&self, namespace: &NamespaceName) -> Vec<GenerationNumber> {
        self.engines.generations(namespace).iter().map(|generation| generation.id.number).collect()
    }

    /// What the engines hold outside the cache.
    pub fn open_bytes(&self) -> u64 {
        self.engines.open_bytes()
    }

    async fn rows(&self, records: &[(&Segment, u32)], content: Content) -> WorkerResult<Vec<Row>> {
        let mut chunks = records.chunks(ROWS_AT_ONCE);
        let first = chunks.next().unwrap_or_default();
        let mut rows = ysearch_segment::fetch(&self.cache, first, content).await?;
        for chunk in chunks {
            tokio::task::yield_now().await;
            rows.extend(ysearch_segment::fetch(&self.cache, chunk, content).await?);
        }
        Ok(rows)
    }
}

/// Pairs each hit with its segment, which is among those given in order of ID.
fn records<'a, S>(
    hits: &[Hit],
    segments: &'a [S],
    segment: impl Fn(&'a S) -> &'a Segment,
) -> Vec<(&'a Segment, u32)> {
    let of = |hit: &Hit| segments.binary_search_by_key(&hit.segment, |one| segment(one).id()).ok();
    hits.iter().filter_map(|hit| Some((segment(&segments[of(hit)?]), hit.ordinal))).collect()
}

#[async_trait]
impl Worker for LocalWorker {
    async fn count(
        &self,
        job: &Job,
        shard: &Shard,
        epoch: Option<&Pinned>,
    ) -> WorkerResult<Statistics> {
        // Liveness is read in the manifests' round, so that ranking need not wait for it.
        let opened = self.engines.with(epoch.unwrap_or(&job.pinned), |engine| async move {
            let (ranked, skipped) = (&shard.ranked, &shard.skipped);
            Ok(try_join(engine.live_segments(ranked), engine.segments(skipped)).await?)
        });
        let (engine, (ranked, mut segments)) = opened.await?;
        segments.extend(ranked.iter().map(LiveSegment::segment).cloned());
        let mut counting = pin!(job.plan.statistics(&self.cache, &segments));
        if let Some(warm) = counting.as_mut().now_or_never() {
            return Ok(warm?);
        }
        let (plan, cache) = (job.plan.clone(), self.cache.clone());
        tokio::spawn(
            async move {
                // Any failure is met again by the ranking.
                let _ = (plan.prepare(&cache, &ranked).await, engine);
            }
            .in_current_span(),
        );
        Ok(counting.await?)
    }

    async fn rank(&self, job: &Job, shard: &Shard, page: Page<'_>) -> WorkerResult<Ranked> {
        let Page { statistics, limit, after, count, content, .. } = page;
        let skipped = if statistics.is_none() { &shard.skipped[..] } else { &[] };
        let opened = self.engines.with(&job.pinned, |engine| async move {
            Ok(try_join(engine.live_segments(&shard.ranked), engine.segments(skipped)).await?)
        });
        let (_engine, (mut ranked, skipped)) = opened.await?;
        ranked.sort_unstable_by_key(|live| live.segment().id());

        let preparing = job.plan.prepare(&self.cache, &ranked);
        let (mut prepared, rest) = match skipped.is_empty() {
            true => (preparing.await?, Statistics::default()),
            false => {
                Box::pin(try_join(preparing, job.plan.statistics(&self.cache, &skipped))).await?
            }
        };
        let mut statistics = statistics.map_or_else(|| prepared.statistics(), Statistics::clone);
        statistics.add(&rest);

        let (namespace, is_short) =
            (&job.pinned.namespace, after.is_none() && limit <= ROWS_AT_ONCE);
        let mut details = Details::default();
        let partial = if job.has_details() {
            Box::pin(self.rank_in_detail(job, &ranked, prepared, statistics, page, &mut details))
                .await?
        } else if job.plan.has_vector() {
            let candidates = Box::pin(prepared.candidates(&self.cache)).await?;
            let is_light = is_short && candidates.is_light();
            let scan = move || candidates.shortlist(after, limit, count);
            Box::pin(self.lanes.run(namespace, is_light, scan).await?.rescore(&self.cache)).await?
        } else {
            let is_light = is_short && prepared.is_light();
            // The system would let a long ranking keep its processor for over a millisecond.
            prepared.gives_way = self.lanes.is_flooded(namespace);
            let ranking = move || prepared.rank_after(after, &statistics, limit, count);
            self.lanes.run(namespace, is_light, ranking).await?
        };
        let Some(content) = content else { return Ok(Ranked { partial, rows: None, details }) };
        let winners = records(&partial.hits, &ranked, |live| live.segment());
        Ok(Ranked { rows: Some(self.rows(&winners, content).await?), partial, details })
    }

    async fn fetch(
        &self,
        pinned: &Pinned,
        hits: &[Hit],
        content: Content,
    ) -> WorkerResult<Vec<Row>> {
        let mut places =
            hits.iter().map(|hit| pinned.place_of(hit)).collect::<Result<Vec<_>, _>>()?;
        places.sort_unstable();
        places.dedup();
        let opened =
            self.engines.with(pinned, |engine| async move { Ok(engine.segments(&places).await?) });
        let (_engine, segments) = opened.await?;
        self.rows(&records(hits, &segments, |segment| segment), content).await
    }

    async fn find(
        &self,
        pinned: &Pinned,
        segments: &[u32],
        key: &str,
    ) -> WorkerResult<Option<Row>> {
        let opened = self
            .engines
            .with(pinned, |engine| async move { Ok(engine.live_segments(segments).await?) });
        let ((_engine, segments), id) = (opened.await?, DocumentId::of_key(key));
        let copies = self.cache.read(|blocks| {
            attempt_all(segments.iter().map(|live| live.segment().find_keys(blocks, &[id])))
        });
        let winner = segments.iter().zip(copies.await?).find_map(|(live, copies)| {
            let copy = copies.iter().find(|copy| live.is_live(copy.ordinal))?;
            Some((&**live.segment(), copy.ordinal))
        });
        Ok(self.rows(winner.as_slice(), Content::Vectors).await?.pop())
    }

    async fn warm(&self, pinned: &Pinned, segments: &[u32]) -> WorkerResult<()> {
        let visitor = pinned.retained();
        let opened = self
            .engines
            .with(&visitor, |engine| async move { Ok(engine.live_segments(segments).await?) });
        let (_engine, segments) = opened.await?;
        // Not awaited: in one process, the follower is waiting for this call to end.
        let (engines, admitted) = (self.engines.clone(), pinned.clone());
        tokio::spawn(async move { engines.admit(&admitted).await });

        // Every scored query needs the lengths; which terms it needs cannot be known.
        let fields = &pinned.generation.schema.fields;
        let texts = |live| {
            fields.iter().filter_map(move |field| LiveSegment::segment(live).text_field(field.id))
        };
        let texts: Vec<_> = segments.iter().flat_map(texts).collect();
        let lengths =
            self.cache.read(|blocks| attempt_all(texts.iter().map(|text| text.lengths(blocks))));
        Ok(lengths.await.map(drop)?)
    }

    async fn ping(&self) -> WorkerResult<()> {
        Ok(())
    }
}
