//! The release binary's `serve`, filled by its `push`, under default settings.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use serde_json::json;
use tempfile::TempDir;
use ysearch_bench::{
    clients::{Grpc, Http, corpus_path, language, run_command},
    corpus,
    processes::Server,
    setup::{self, CORPUS},
};
use ysearch_proto::v1::{FieldNames, SearchRequest, SearchResponse};

use crate::{
    layout::{Layout, deleted_keys},
    workload::{Answer, Contender, Timed, Workload},
};

pub struct Served {
    pub server: Server,
    data: TempDir,
}

impl Served {
    pub fn start() -> Result<Self> {
        let data = setup::scratch()?;
        let server = setup::serve(data.path())?;
        Ok(Self { server, data })
    }

    pub fn bucket(&self) -> PathBuf {
        self.data.path().join("bucket")
    }

    /// From the layout before it.
    pub fn change_to(&self, layout: Layout) -> Result<()> {
        match layout {
            Layout::Pushed => setup::push(&self.server, CORPUS, &corpus::path("corpus.jsonl")?),
            Layout::Merged => run_command(&self.server.address, &["compact", CORPUS, "--full"]),
            Layout::Thinned => {
                let keys = json!({"keys": deleted_keys()?}).to_string();
                Http::new(&self.server.address)
                    .text("POST", &corpus_path("/delete"), &keys)
                    .map(drop)
            }
        }
    }

    /// One that lies unused answers no ping, and is closed.
    pub fn connect(&self) -> Result<Grpc> {
        Grpc::connect(&self.server.address)
    }
}

/// Its time is the server's own figure, for keys and scores and no stored field.
impl Contender for Served {
    fn pass(&mut self, queries: &[String], workload: &Workload) -> Result<Vec<Timed>> {
        let grpc = self.connect()?;
        let ask = |query: &String| {
            let SearchResponse { hits, total, took_ms, .. } = grpc.search(SearchRequest {
                namespace: CORPUS.into(),
                query: language(query),
                filter: workload.filter.as_deref().and_then(language),
                search_fields: workload.fields.iter().map(|&field| field.into()).collect(),
                limit: Some(workload.limit as u64),
                count: workload.count,
                fields: Some(FieldNames::default()),
                ..SearchRequest::default()
            })?;
            let scores = hits.iter().map(|hit| hit.score).collect();
            Ok((Answer { scores, total }, Duration::from_secs_f64(took_ms / 1e3)))
        };
        queries.iter().map(ask).collect()
    }
}
