//! Our evaluator in this process, from a parsed query to its ranked hits.

use std::sync::Arc;

use anyhow::Result;
use prost::Message;
use roaring::RoaringBitmap;
use tokio::runtime::Runtime;
use ysearch_bench::corpus;
use ysearch_model::{Limits, Query, Schema, SegmentId, Syntax};
use ysearch_search::{LiveSegment, Plan, Question};
use ysearch_segment::Segment;
use ysearch_store::{BlockCache, Bucket, names};

use crate::search::{Answer, Workload};

pub struct Engine {
    runtime: Runtime,
    cache: BlockCache,
    schema: Schema,
    limits: Limits,
    segments: Vec<LiveSegment>,
}

impl Engine {
    pub fn open() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let folder = corpus::path("ours")?;
        std::fs::create_dir_all(&folder)?;
        let cache = BlockCache::new(Bucket::folder(&folder)?, 4 << 30);
        let namespace = "corpus".parse()?;
        if !folder.join("12").exists() {
            let corpus = corpus::read("corpus.jsonl")?;
            let lines: Vec<_> = corpus.lines().collect();
            for (n, lines) in lines.chunks(100_000).enumerate() {
                let articles: Vec<_> =
                    lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
                let id = SegmentId(n as u128 + 1);
                let (built, files, _) = crate::build::build_ours(id, lines, &articles, false)?;
                for (name, bytes) in files {
                    runtime.block_on(
                        cache
                            .bucket()
                            .put_once(&names::segment_file(&namespace, id, name), bytes.into()),
                    )?;
                }
                runtime.block_on(
                    cache.bucket().put_once(&names::segment_commit(&namespace, id), built.commit),
                )?;
                std::fs::write(folder.join(n.to_string()), built.summary.encode_to_vec())?;
            }
        }
        let mut segments = Vec::new();
        for n in 0..13 {
            let summary = ysearch_proto::storage::SegmentSummary::decode(&*std::fs::read(
                folder.join(n.to_string()),
            )?)?;
            let segment = runtime.block_on(Segment::open(&cache, &namespace, &summary))?;
            segments.push(LiveSegment::new(
                Arc::new(segment),
                &(0..summary.documents).collect::<RoaringBitmap>(),
            ));
        }
        let schema = Schema::from_json(&corpus::schema(false))?;
        Ok(Self { runtime, cache, schema, limits: Limits::default(), segments })
    }

    pub fn segment_sizes(&self) -> Vec<u32> {
        self.segments.iter().map(|live| live.segment().summary().documents).collect()
    }

    pub fn parse(&self, query: &str, workload: &Workload) -> Result<Question> {
        let filter = workload.filter.map(|text| Query::parse(text, Syntax::Filter, &self.limits));
        Ok(Question {
            query: Some(Query::parse(query, Syntax::Query, &self.limits)?),
            search_fields: workload.fields.iter().map(|&field| field.into()).collect(),
            filter: filter.transpose()?,
            ..Question::default()
        })
    }

    pub fn search(&self, question: &Question, workload: &Workload) -> Result<Answer> {
        let plan = Plan::new(&self.schema, question, &self.limits)?;
        let prepared = self.runtime.block_on(plan.prepare(&self.cache, &self.segments))?;
        let partial = prepared.rank(&prepared.statistics(), workload.limit, workload.count);
        let scores = partial.hits.iter().map(|hit| hit.score).collect();
        Ok(Answer { scores, total: partial.total })
    }
}
