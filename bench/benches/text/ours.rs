//! Our evaluator in this process, from a parsed query to its ranked hits.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Result;
use tokio::runtime::Runtime;
use ysearch_bench::{setup::CORPUS, timing::wall_time};
use ysearch_catalog::{Follower, FollowerSettings, LiveSet};
use ysearch_model::{Limits, Query, Schema, Syntax, SystemClock};
use ysearch_search::{LiveSegment, Plan, Question};
use ysearch_segment::Segment;
use ysearch_store::{BlockCache, Bucket};

use crate::workload::{Answer, Contender, Timed, Workload};

pub struct Engine {
    runtime: Runtime,
    cache: BlockCache,
    schema: Arc<Schema>,
    limits: Limits,
    segments: Vec<LiveSegment>,
}

impl Engine {
    /// On the generation that a server has published.
    pub fn open(bucket: &Path) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (bucket, namespace) = (Bucket::folder(bucket)?, CORPUS.parse()?);
        let settings =
            FollowerSettings { poll_interval: Duration::MAX, max_staleness: Duration::MAX };
        let follower = Follower::new(bucket.clone(), Arc::new(SystemClock::default()), settings);
        let generation = runtime.block_on(follower.refresh(&namespace))?.generation;
        let (cache, mut segments) = (BlockCache::new(bucket.clone(), 4 << 30), Vec::new());
        for active in generation.state.segments.iter() {
            let segment = runtime.block_on(Segment::open(&cache, &namespace, &active.summary))?;
            let live = runtime.block_on(LiveSet::load(&bucket, &namespace, active, None))?;
            segments.push(LiveSegment::new(Arc::new(segment), &live.documents));
        }
        let (schema, limits) = (generation.schema.clone(), Limits::default());
        Ok(Self { runtime, cache, schema, limits, segments })
    }

    pub fn segment_sizes(&self) -> Vec<u32> {
        self.segments.iter().map(|live| live.segment().summary().documents).collect()
    }

    fn parse(&self, query: &str, workload: &Workload) -> Result<Question> {
        let filter =
            workload.filter.as_ref().map(|text| Query::parse(text, Syntax::Filter, &self.limits));
        Ok(Question {
            query: Some(Query::parse(query, Syntax::Query, &self.limits)?),
            search_fields: workload.fields.iter().map(|&field| field.into()).collect(),
            filter: filter.transpose()?,
            ..Question::default()
        })
    }

    fn search(&self, question: &Question, workload: &Workload) -> Result<Answer> {
        let plan = Plan::new(&self.schema, question, &self.limits)?;
        let prepared = self.runtime.block_on(plan.prepare(&self.cache, &self.segments))?;
        let partial = prepared.rank(&prepared.statistics(), workload.limit, workload.count);
        let scores = partial.hits.iter().map(|hit| hit.score).collect();
        Ok(Answer { scores, total: partial.total })
    }
}

impl Contender for Engine {
    fn pass(&mut self, queries: &[String], workload: &Workload) -> Result<Vec<Timed>> {
        let ask = |text: &String| {
            let query = self.parse(text, workload)?;
            let (answer, time) = wall_time(|| self.search(&query, workload));
            Ok((answer?, time))
        };
        queries.iter().map(ask).collect()
    }
}
