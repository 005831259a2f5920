//! Clients that each keep one connection and one request under way, and the load that they make.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tonic::{Response, transport::Channel};
use ureq::Agent;
use ysearch_proto::v1::{
    Query, SearchRequest, SearchResponse, query::Form, search_client::SearchClient,
};

use crate::{processes::binary, setup::CORPUS};

pub const CLIENTS: usize = 8;

pub struct Http {
    agent: Agent,
    address: String,
}

impl Http {
    pub fn new(address: &str) -> Self {
        let config = Agent::config_builder().http_status_as_error(false).proxy(None).build();
        Self { agent: config.into(), address: address.to_owned() }
    }

    /// The status, and the body as it arrives.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        body: &str,
    ) -> Result<(u16, impl BufRead + use<>)> {
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("http://{}{path}", self.address));
        let response =
            self.agent.run(request.header("content-type", "application/json").body(body)?)?;
        Ok((response.status().as_u16(), BufReader::new(response.into_body().into_reader())))
    }

    pub fn text(&self, method: &str, path: &str, body: &str) -> Result<String> {
        let (status, reply) = self.send(method, path, body)?;
        let text = std::io::read_to_string(reply)?;
        ensure!(status == 200, "{method} {path}: {status} {text}");
        Ok(text)
    }

    pub fn json(&self, method: &str, path: &str, body: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.text(method, path, body)?)?)
    }

    pub fn search(&self, namespace: &str, body: &Value) -> Result<Value> {
        self.json("POST", &search_path(namespace), &body.to_string())
    }
}

pub struct Grpc {
    runtime: Runtime,
    channel: Channel,
}

impl Grpc {
    pub fn connect(address: &str) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let channel =
            runtime.block_on(Channel::from_shared(format!("http://{address}"))?.connect())?;
        Ok(Self { runtime, channel })
    }

    pub fn call<T>(
        &self,
        call: impl AsyncFnOnce(Channel) -> tonic::Result<Response<T>>,
    ) -> Result<T> {
        Ok(self.runtime.block_on(call(self.channel.clone()))?.into_inner())
    }

    pub fn search(&self, request: SearchRequest) -> Result<SearchResponse> {
        self.call(async |channel| SearchClient::new(channel).search(request).await)
    }
}

pub fn language(text: &str) -> Option<Query> {
    Some(Query { form: Some(Form::Language(text.into())) })
}

/// One of the binary's client commands, whose results nobody reads.
pub fn command(address: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(binary());
    command.args(arguments).env("YSEARCH_SERVER", address).stdout(Stdio::null());
    command
}

pub fn run_command(address: &str, arguments: &[&str]) -> Result<()> {
    let output = command(address, arguments).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

pub fn corpus_path(rest: &str) -> String {
    format!("/v1/namespaces/{CORPUS}{rest}")
}

pub fn search_path(namespace: &str) -> String {
    format!("/v1/namespaces/{namespace}/search")
}

/// Top-10 in `body`, with stored fields.
pub fn search_body(query: &str) -> Value {
    json!({"query": query, "search_fields": ["body"]})
}

/// Sends one query and reads its reply.
pub type Client = Box<dyn FnMut(&str) -> Result<()>>;

pub fn over_http(address: &str, path: &str, body: fn(&str) -> Value) -> Result<Client> {
    let (http, path) = (Http::new(address), path.to_owned());
    Ok(Box::new(move |query| http.text("POST", &path, &body(query).to_string()).map(drop)))
}

pub fn over_grpc(address: &str) -> Result<Client> {
    let grpc = Grpc::connect(address)?;
    Ok(Box::new(move |query| {
        let request = SearchRequest {
            namespace: CORPUS.to_owned(),
            query: language(query),
            search_fields: vec!["body".to_owned()],
            ..<_>::default()
        };
        grpc.search(request).map(drop)
    }))
}

/// In ascending order.
pub struct Latencies(pub Vec<Duration>);

impl Latencies {
    pub fn milliseconds(&self, quantile: f64) -> f64 {
        self.0[((self.0.len() - 1) as f64 * quantile) as usize].as_secs_f64() * 1e3
    }
}

/// Each client goes round the queries, in a shuffled order and from a place of its own.
pub fn drive(
    clients: usize,
    queries: &[String],
    duration: Duration,
    connect: impl Fn() -> Result<Client> + Sync,
) -> Result<Latencies> {
    const STRIDE: usize = 7919;
    let one = |number: usize| {
        let (mut client, began, mut latencies) = (connect()?, Instant::now(), Vec::new());
        while began.elapsed() < duration {
            let turn = number * queries.len() / clients + latencies.len();
            let sent = Instant::now();
            client(&queries[turn * STRIDE % queries.len()])?;
            latencies.push(sent.elapsed());
        }
        Ok(latencies)
    };
    let mut all = in_threads(clients, one)?.concat();
    all.sort_unstable();
    Ok(Latencies(all))
}

pub fn in_threads<T: Send>(
    threads: usize,
    work: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> =
            (0..threads).map(|number| scope.spawn(move || work(number))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().map_err(|_| anyhow!("a client panicked"))?)
            .collect()
    })
}
