//! How clients reach real processes: through the coordinators' gRPC API, and nothing else.

use std::{sync::atomic::AtomicU64, sync::atomic::Ordering::Relaxed, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;
use tonic::transport::{Channel, Endpoint};
use ysearch_proto::v1::{
    ApplySchemaRequest, DeleteRequest, Document, FeedRequest, FlushMode, FlushRequest,
    GetDocumentRequest, LocateRequest, MatchesResponse, NamespaceRequest, PushCampaignsRequest,
    PushRequest, SearchRequest, SearchResponse, StreamResponse, admin_client::AdminClient,
    ingest_client::IngestClient, matching_client::MatchingClient,
    namespaces_client::NamespacesClient, search_client::SearchClient,
};
use ysearch_service::{ErrorCode, ServiceError, ServiceResult, builder::Flush};

use crate::{
    dice::Dice,
    history::{Call, History, Space},
    workload::{BALLAST, Cluster, document_of},
};

pub const CALL_TIMEOUT: Duration = Duration::from_secs(8);
/// With a small window, a stream's later hits are fetched only after the reader's pauses.
const WINDOW_BYTES: u32 = 64 << 10;
const BALLAST_DOCUMENTS: usize = 2000;
const BALLAST_BYTES: usize = 1500;

pub struct Clients {
    pub dice: Dice,
    pub history: History,
    pub recoveries: AtomicU64,
    pub spooled: Mutex<Vec<(Space, String)>>,
    /// Each with a name that changes when it restarts.
    coordinators: Mutex<Vec<(String, Channel)>>,
    /// When a builder last lost its disk.
    wiped: Mutex<Duration>,
}

impl Clients {
    pub fn new(dice: Dice, history: History) -> Self {
        let (recoveries, spooled, coordinators, wiped) = Default::default();
        Self { dice, history, recoveries, spooled, coordinators, wiped }
    }

    /// Takes up a coordinator that has just started, in the place of its earlier run.
    pub fn connect(&self, name: &str, address: &str) -> anyhow::Result<()> {
        let endpoint = Endpoint::from_shared(format!("http://{address}"))?.timeout(CALL_TIMEOUT);
        let channel = endpoint.initial_stream_window_size(WINDOW_BYTES).connect_lazy();
        let run = format!("{name} since {:?}", self.history.elapsed());
        self.disconnect(name);
        self.coordinators.lock().push((run, channel));
        Ok(())
    }

    fn disconnect(&self, name: &str) {
        self.coordinators.lock().retain(|(run, _)| !run.starts_with(name));
    }

    pub fn forget_spooled(&self) {
        *self.wiped.lock() = self.history.elapsed();
        self.spooled.lock().clear();
    }

    fn pick(&self) -> (String, Channel) {
        self.dice.pick(&self.coordinators.lock())
    }

    pub fn admin(&self) -> AdminClient<Channel> {
        AdminClient::new(self.pick().1)
    }

    pub async fn load_ballast(&self, space: Space) -> ServiceResult<()> {
        let fields = json!([
            {"name": "value", "type": "number"},
            {"name": "padding", "type": "text", "indexed": false},
        ]);
        let schema_json = json!({"fields": fields}).to_string();
        let schema = ApplySchemaRequest { namespace: space.to_string(), schema_json };
        NamespacesClient::new(self.pick().1).apply_schema(schema).await?;
        let padding = "x".repeat(BALLAST_BYTES);
        let line = |number| {
            format!("{}\n", json!({"id": format!("{BALLAST}{number}"), "padding": padding}))
        };
        let documents = String::from_iter((0..BALLAST_DOCUMENTS).map(line)).into();
        let push = PushRequest { namespace: space.to_string(), documents, ..<_>::default() };
        Ok(IngestClient::new(self.pick().1).push(push).await.map(drop)?)
    }

    /// The name is read after the call, which may have reached a later run of the process.
    fn answered_by(&self, run: String) -> String {
        match self.coordinators.lock().iter().any(|(current, _)| *current == run) {
            true => run,
            false => format!("{run} or later, at {:?}", self.history.elapsed()),
        }
    }
}

#[async_trait]
impl Cluster for Clients {
    fn dice(&self) -> &Dice {
        &self.dice
    }

    fn history(&self) -> &History {
        &self.history
    }

    fn ballast(&self) -> usize {
        BALLAST_DOCUMENTS
    }

    fn page(&self) -> u64 {
        40
    }

    fn retention(&self) -> Duration {
        super::processes::RETENTION
    }

    fn recoveries(&self) -> u64 {
        self.recoveries.load(Relaxed)
    }

    fn have_clocks_jumped(&self) -> bool {
        false
    }

    fn spooled(&self) -> Vec<(Space, String)> {
        self.spooled.lock().clone()
    }

    async fn write(&self, space: Space, call: &Call, flush: Flush) -> ServiceResult<()> {
        let (mut ingest, began) = (IngestClient::new(self.pick().1), self.history.elapsed());
        let (namespace, idempotency_key) = (space.to_string(), Some(format!("{call:?}")));
        let flush = match flush {
            Flush::Now => FlushMode::Now,
            Flush::Wait => FlushMode::Wait,
            Flush::No => FlushMode::No,
        }
        .into();
        let written = match call.clone() {
            Call::Put { key, value } => {
                let (documents, rest) = (document_of(space, &key, value).into(), <_>::default());
                ingest
                    .push(PushRequest { namespace, documents, flush, idempotency_key, ..rest })
                    .await
            }
            Call::Delete { key, value } => {
                let (keys, version) =
                    (vec![key], (space == Space::Versioned).then(|| value.to_string()));
                ingest
                    .delete(DeleteRequest { namespace, keys, version, flush, idempotency_key })
                    .await
            }
            _ => unreachable!("it is not a write"),
        };
        let Some(receipt) = written?.into_inner().receipt else { return Ok(()) };
        if let Call::Put { key, .. } = call
            && *self.wiped.lock() < began
        {
            self.spooled.lock().push((space, key.clone()));
        }
        self.dice.pause(0..700).await;
        let flush = FlushRequest { namespace: space.to_string(), receipts: vec![receipt] };
        Ok(ingest.flush(flush).await.map(drop)?)
    }

    async fn get(&self, request: GetDocumentRequest) -> ServiceResult<Document> {
        Ok(SearchClient::new(self.pick().1).get_document(request).await?.into_inner())
    }

    async fn search(&self, request: SearchRequest) -> ServiceResult<(String, SearchResponse)> {
        let (run, channel) = self.pick();
        let page = SearchClient::new(channel).search(request).await?.into_inner();
        Ok((self.answered_by(run), page))
    }

    async fn stream(&self, request: SearchRequest) -> ServiceResult<(String, Vec<StreamResponse>)> {
        let (run, channel) = self.pick();
        let mut stream = SearchClient::new(channel).stream(request).await?.into_inner();
        let (run, mut batches) = (self.answered_by(run), Vec::new());
        while let Some(batch) = stream.message().await? {
            batches.push(batch);
            self.dice.pause(0..600).await;
        }
        Ok((run, batches))
    }

    async fn push_campaigns(&self, space: Space, lines: String) -> ServiceResult<()> {
        let (namespace, campaigns) = (space.to_string(), lines.into());
        let request = PushCampaignsRequest { namespace, campaigns, idempotency_key: None };
        Ok(MatchingClient::new(self.pick().1).push_campaigns(request).await.map(drop)?)
    }

    async fn feed(&self, request: FeedRequest) -> ServiceResult<MatchesResponse> {
        Ok(MatchingClient::new(self.pick().1).feed(request).await?.into_inner())
    }

    async fn verify(&self, space: Space) -> ServiceResult<()> {
        let request = NamespaceRequest { namespace: space.to_string() };
        Ok(NamespacesClient::new(self.pick().1).verify(request).await.map(drop)?)
    }

    async fn locates(&self, space: Space, key: &str) -> ServiceResult<bool> {
        let request = LocateRequest { namespace: space.to_string(), key: key.to_owned() };
        match self.admin().locate(request).await.map_err(ServiceError::from) {
            Err(error) if error.code == ErrorCode::NotFound => Ok(false),
            located => Ok(!located?.into_inner().tombstone),
        }
    }
}
