//! The connection to a server, and calls that are repeated while a retry can work.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use tokio::time::{Instant, sleep};
use tonic::{Response, Status, transport::Endpoint};
use ysearch_model::{Entropy, SystemEntropy};
use ysearch_proto::v1::{
    admin_client::AdminClient, ingest_client::IngestClient, maintenance_client::MaintenanceClient,
    matching_client::MatchingClient, namespaces_client::NamespacesClient,
    search_client::SearchClient,
};
use ysearch_service::{
    Channel, Dialer, ErrorCode, ServiceError, ServiceResult,
    access::{Credentials, Reloaded, Tls},
    settings::TlsSettings,
};

use crate::output;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const KEEP_ALIVE: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// A wait that is shorter than this is not worth a note.
const SILENT_WAIT: Duration = Duration::from_secs(3);
/// Half the time for which a server remembers an idempotency key.
const LONGEST_RETRY: Duration = Duration::from_secs(300);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Client options")]
pub struct ClientOptions {
    /// The server to talk to
    #[arg(long, global = true, value_name = "URL", env = "YSEARCH_SERVER")]
    #[arg(default_value = "http://127.0.0.1:7420")]
    server: String,
    /// From `ysearch token create`
    #[arg(long, global = true, env = "YSEARCH_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Signs an https:// server's certificate [default: the system's roots]
    #[arg(long, global = true, value_name = "FILE", env = "YSEARCH_CA_FILE")]
    ca_file: Option<PathBuf>,
    /// This client's certificate, for mutual TLS
    #[arg(long, global = true, value_name = "FILE", env = "YSEARCH_CERT_FILE")]
    cert_file: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, global = true, value_name = "FILE", env = "YSEARCH_KEY_FILE")]
    key_file: Option<PathBuf>,
    /// Print the HTTP API's reply
    #[arg(long, global = true)]
    pub json: bool,
    /// How long to repeat a call while the server is unavailable, up to 5m
    #[arg(long, global = true, value_name = "DURATION", env = "YSEARCH_RETRY_FOR")]
    #[arg(default_value = "30s", value_parser = humantime::parse_duration)]
    retry_for: Duration,
}

#[derive(Clone, Debug)]
pub struct Client {
    channel: Channel,
    pub json: bool,
    retry_for: Duration,
}

impl ClientOptions {
    /// Fails at once if nothing listens. A connection that breaks later is made again.
    pub async fn connect(self) -> Result<Client> {
        let Self { server: url, token, ca_file, cert_file, key_file, json, retry_for } = self;
        let settings = TlsSettings { ca_file, cert_file, key_file, ..TlsSettings::default() };
        let usual = if settings == TlsSettings::default() { "http" } else { "https" };
        let (scheme, address) = url.split_once("://").unwrap_or((usual, &url));
        ensure!(["http", "https"].contains(&scheme), "{url:?} is not a server's URL");
        let tls =
            (scheme == "https").then(|| Reloaded::new(Vec::new(), move || Tls::read(&settings)));
        let credentials = Credentials { keys: None, tls: tls.transpose()? };
        let dialer = Dialer { credentials, token: token.map(|token| token.trim().into()) };
        let endpoint = Endpoint::from_shared(format!("http://{address}"))
            .with_context(|| format!("{url:?} is not a server's URL"))?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(KEEP_ALIVE);
        let channel = dialer.now(&endpoint).await.map_err(|error| {
            let cause = anyhow!(error).root_cause().to_string();
            anyhow!("no server at {url}: {cause}. Start `ysearch serve`, or name one with --server")
        })?;
        Ok(Client { channel, json, retry_for: retry_for.min(LONGEST_RETRY) })
    }
}

impl Client {
    /// Of a server for itself, with its own credentials.
    pub fn of_server(address: &str) -> Result<Self> {
        Ok(Self {
            channel: ysearch_service::connect(address)?,
            json: false,
            retry_for: LONGEST_RETRY,
        })
    }

    pub fn ingest(&self) -> IngestClient<Channel> {
        IngestClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX)
    }

    pub fn maintenance(&self) -> MaintenanceClient<Channel> {
        MaintenanceClient::new(self.channel.clone())
    }

    /// For a call that has no idempotency key, and whose repetition could undo a later write.
    pub fn without_retries(&self) -> Self {
        Self { retry_for: Duration::ZERO, ..self.clone() }
    }

    pub fn search(&self) -> SearchClient<Channel> {
        SearchClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX)
    }

    pub fn matching(&self) -> MatchingClient<Channel> {
        MatchingClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX)
    }

    pub fn admin(&self) -> AdminClient<Channel> {
        AdminClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX)
    }

    pub fn namespaces(&self) -> NamespacesClient<Channel> {
        NamespacesClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX)
    }

    /// Sends the same request until it is answered, so a write must carry an [`idempotency_key`].
    pub async fn call<Request: Clone, Reply>(
        &self,
        request: Request,
        send: impl AsyncFn(&Self, Request) -> Result<Response<Reply>, Status>,
    ) -> ServiceResult<Reply> {
        let (started, mut pause, mut has_noted) = (Instant::now(), FIRST_PAUSE, false);
        loop {
            let error = match send(self, request.clone()).await {
                Ok(reply) => return Ok(reply.into_inner()),
                Err(status) => ServiceError::from(status),
            };
            // A server that pushes back is working through its queue.
            let is_busy = error.code == ErrorCode::Overloaded && !self.retry_for.is_zero();
            let patience = if is_busy { LONGEST_RETRY } else { self.retry_for };
            if !error.is_retryable() || started.elapsed() >= patience {
                return Err(error);
            }
            if !has_noted && started.elapsed() > SILENT_WAIT {
                output::note(format_args!("retrying: {error}"));
                has_noted = true;
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Prints the reply as JSON if that was asked for, and otherwise as `for_people` words it.
    pub fn show<Reply: Serialize>(
        &self,
        reply: &Reply,
        for_people: impl FnOnce(&Reply) -> Result<String>,
    ) -> Result<()> {
        output::print(if self.json { serde_json::to_string(reply)? } else { for_people(reply)? })
    }
}

/// `call!(client, service.method(request))` is [`Client::call`] on that method.
macro_rules! call {
    ($client:expr, $service:ident.$method:ident($request:expr)) => {
        $client.call($request, async |client, request| client.$service().$method(request).await)
    };
}
pub(crate) use call;

pub fn idempotency_key() -> Option<String> {
    Some(format!("{:032x}", SystemEntropy.next_u128()))
}
