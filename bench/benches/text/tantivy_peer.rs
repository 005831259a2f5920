//! tantivy, with our analyzer and as many segments, of the same sizes.

use std::fs;

use anyhow::{Result, ensure};
use tantivy::{
    Index, Searcher,
    collector::{Count, TopDocs},
    query::{BooleanQuery, ConstScoreQuery, Query, QueryParser},
};
use ysearch_bench::{
    corpus,
    tantivy_corpus::{OurAnalyzer, fill, schema},
};

use crate::search::{Answer, Workload};

/// tantivy keeps the factor `k1 + 1` that Lucene dropped.
const SCORE_FACTOR: f32 = 2.2;

pub struct Peer(pub Searcher);

impl Peer {
    /// Reuses the index of an earlier run with these sizes.
    pub fn open(segment_sizes: &[u32]) -> Result<Self> {
        let (folder, wanted) = (corpus::path("tantivy")?, format!("{segment_sizes:?}"));
        if corpus::read("tantivy/sizes").ok().as_ref() != Some(&wanted) {
            if folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            fs::create_dir(&folder)?;
            fill(&Index::create_in_dir(&folder, schema().0)?, segment_sizes)?;
            fs::write(folder.join("sizes"), wanted)?;
        }
        let index = Index::open_in_dir(folder)?;
        index.tokenizers().register("default", OurAnalyzer);
        let searcher = index.reader()?.searcher();
        ensure!(searcher.segment_readers().len() == segment_sizes.len(), "other segments");
        Ok(Self(searcher))
    }

    pub fn parse(&self, query: &str, workload: &Workload) -> Result<Box<dyn Query>> {
        let fields = workload.fields.iter().map(|name| self.0.schema().get_field(name));
        let parser = QueryParser::for_index(self.0.index(), fields.collect::<Result<_, _>>()?);
        let query = parser.parse_query(query)?;
        let Some(filter) = workload.filter else { return Ok(query) };
        let filter = ConstScoreQuery::new(parser.parse_query(filter)?, 0.0);
        Ok(Box::new(BooleanQuery::intersection(vec![query, Box::new(filter)])))
    }

    pub fn search(&self, query: &dyn Query, workload: &Workload) -> Result<Answer> {
        let top = || TopDocs::with_limit(workload.limit).order_by_score();
        let (hits, total) = match (workload.limit, workload.count) {
            (0, _) => (Vec::new(), Some(self.0.search(query, &Count)?)),
            (_, false) => (self.0.search(query, &top())?, None),
            (_, true) => {
                self.0.search(query, &(top(), Count)).map(|both| (both.0, Some(both.1)))?
            }
        };
        let scores = hits.into_iter().map(|(score, _)| score / SCORE_FACTOR).collect();
        Ok(Answer { scores, total: total.map(|total| total as u64) })
    }
}
