//! The release binary's `serve`, filled by its `push`, under default settings.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Result, ensure};
use tokio::runtime::Runtime;
use tonic::transport::Channel;
use ysearch_bench::{
    corpus,
    processes::{self, Server},
    timing::wall_time,
};
use ysearch_proto::v1::{
    FieldNames, Query, SearchRequest, SearchResponse, query::Form, search_client::SearchClient,
};

use crate::search::Workload;

pub const NAMESPACE: &str = "corpus";

pub struct Served {
    pub server: Server,
    pub bucket: PathBuf,
    runtime: Runtime,
    client: SearchClient<Channel>,
}

impl Served {
    /// On an empty data folder of that name.
    pub fn start(name: &str) -> Result<Self> {
        let data = corpus::path(name)?;
        if data.exists() {
            fs::remove_dir_all(&data)?;
        }
        fs::create_dir(&data)?;
        let ([address], bucket) = (processes::free_addresses()?, data.join("bucket"));
        let server =
            Server::start(processes::ysearch("serve", &address, &data, &bucket), &address, &data)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let client = runtime.block_on(SearchClient::connect(format!("http://{address}")))?;
        Ok(Self { server, bucket, runtime, client })
    }

    /// Runs a client command to its end.
    pub fn run(&self, arguments: &[&str]) -> Result<Duration> {
        let mut command = Command::new(processes::binary());
        command.args(arguments).env("YSEARCH_SERVER", format!("http://{}", self.server.address));
        let (output, time) = wall_time(|| command.output());
        let output = output?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(time)
    }

    pub fn push(&self, file: &Path) -> Result<Duration> {
        self.run(&["push", NAMESPACE, &file.to_string_lossy()])
    }

    pub fn search(&self, request: SearchRequest) -> Result<SearchResponse> {
        Ok(self.runtime.block_on(self.client.clone().search(request))?.into_inner())
    }
}

/// It asks for keys and scores, and no stored field.
pub fn request(query: &str, workload: &Workload) -> SearchRequest {
    let language = |text: &str| Query { form: Some(Form::Language(text.into())) };
    SearchRequest {
        namespace: NAMESPACE.into(),
        query: Some(language(query)),
        filter: workload.filter.map(language),
        search_fields: workload.fields.iter().map(|&field| field.into()).collect(),
        limit: Some(workload.limit as u64),
        count: workload.count,
        fields: Some(FieldNames::default()),
        ..SearchRequest::default()
    }
}
