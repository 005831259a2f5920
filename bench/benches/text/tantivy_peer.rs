//! tantivy, with our analyzer and as many segments, of the same sizes.

use anyhow::{Result, ensure};
use tantivy::{
    Index, Searcher, Term,
    collector::{Count, TopDocs},
    query::{BooleanQuery, ConstScoreQuery, Query, QueryParser},
};
use ysearch_bench::{
    tantivy_corpus::{OurAnalyzer, fill, merge, schema, writer},
    timing::wall_time,
};

use crate::{
    layout::{Layout, deleted_keys},
    workload::{Answer, Contender, Timed, Workload},
};

/// tantivy keeps the factor `k1 + 1` that Lucene dropped.
const SCORE_FACTOR: f32 = 2.2;

pub struct Tantivy(pub Searcher);

impl Tantivy {
    pub fn open(layout: Layout, segment_sizes: &[u32]) -> Result<Self> {
        let folder = layout.index("tantivy", &|layout, folder| match layout {
            Layout::Pushed => fill(&Index::create_in_dir(folder, schema().0)?, segment_sizes),
            Layout::Merged => merge(&Index::open_in_dir(folder)?).map(drop),
            Layout::Thinned => {
                let mut writer = writer(&Index::open_in_dir(folder)?)?;
                let id = schema().0.get_field("id")?;
                for key in deleted_keys()? {
                    writer.delete_term(Term::from_field_text(id, &key));
                }
                Ok(writer.commit().map(drop)?)
            }
        })?;
        let index = Index::open_in_dir(folder)?;
        index.tokenizers().register("default", OurAnalyzer);
        let searcher = index.reader()?.searcher();
        let segments = if layout == Layout::Pushed { segment_sizes.len() } else { 1 };
        ensure!(searcher.segment_readers().len() == segments, "tantivy has other segments");
        Ok(Self(searcher))
    }

    fn parse(&self, query: &str, workload: &Workload) -> Result<Box<dyn Query>> {
        let fields = workload.fields.iter().map(|name| self.0.schema().get_field(name));
        let parser = QueryParser::for_index(self.0.index(), fields.collect::<Result<_, _>>()?);
        let query = parser.parse_query(query)?;
        let Some(filter) = &workload.filter else { return Ok(query) };
        let filter = ConstScoreQuery::new(parser.parse_query(filter)?, 0.0);
        Ok(Box::new(BooleanQuery::intersection(vec![query, Box::new(filter)])))
    }

    fn search(&self, query: &dyn Query, workload: &Workload) -> Result<Answer> {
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

impl Contender for Tantivy {
    fn pass(&mut self, queries: &[String], workload: &Workload) -> Result<Vec<Timed>> {
        let ask = |text: &String| {
            let query = self.parse(text, workload)?;
            let (answer, time) = wall_time(|| self.search(&*query, workload));
            Ok((answer?, time))
        };
        queries.iter().map(ask).collect()
    }
}
