//! What clients do: hot registers, a growing set, versioned writes and deletes, and listings.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::Instant;
use ysearch_model::NamespaceName;
use ysearch_proto::v1::{
    Consistency, Document, FeedRequest, GetDocumentRequest, Hit, MatchesResponse, Query,
    SearchRequest, SearchResponse, StreamResponse, query::Form,
};
use ysearch_service::{ErrorCode, ServiceError, ServiceResult, builder::Flush};

use crate::{
    dice::Dice,
    history::{Call, History, Listing, Operation, Outcome, Space},
};

const HOT_KEYS: u64 = 3;
const OPERATOR_ATTEMPTS: usize = 20;
const WRITE_PATIENCE: Duration = Duration::from_secs(6);
/// From a heal to the first write of each namespace.
const RECOVERY: Duration = Duration::from_secs(5);
/// A read that ends sooner than this is well within every horizon.
const QUICK: Duration = Duration::from_secs(2);
/// Starts the keys of the documents that are there only to make streams long.
pub const BALLAST: &str = "ballast-";

/// Horizons so short that merges, sweeps, snapshots of Raft and idle closes all happen in one run.
pub const SETTINGS: &[&str] = &[
    "compaction.interval=2s",
    "compaction.min_age=1s",
    "control.idle_close=3s",
    "control.kept_log_entries=16",
    "follower.generation_overlap=3s",
    "follower.max_staleness=3s",
    "gc.grace=1s",
    "gc.max_stream_lifetime=5s",
    "gc.min_upload_age=3s",
    "gc.quarantine_age=2s",
    "gc.sweep_enabled=true",
    "ingest.seal_age=1s",
    "matching.interval=3s",
    "search.shard_bytes=1",
];

/// A cluster as its clients reach it. Each call goes to any of the processes that take it.
#[async_trait]
pub trait Cluster: Send + Sync + 'static {
    fn dice(&self) -> &Dice;

    fn history(&self) -> &History;

    /// How many documents each namespace has beside those of the workload.
    fn ballast(&self) -> usize;

    /// How many documents a page of a cursor has.
    fn page(&self) -> u64;

    fn retention(&self) -> Duration;

    /// How often the control plane was lost, and with it the memory of batches.
    fn recoveries(&self) -> u64;

    /// Horizons are measured on the wall clock, so after a jump a reader may outlast one.
    fn have_clocks_jumped(&self) -> bool;

    /// The puts that were answered `spooled` by a builder that still has its disk.
    fn spooled(&self) -> Vec<(Space, String)>;

    /// One attempt, which ends when the write is published.
    async fn write(&self, space: Space, call: &Call, flush: Flush) -> ServiceResult<()>;

    async fn get(&self, request: GetDocumentRequest) -> ServiceResult<Document>;

    /// With the name of the process that answered.
    async fn search(&self, request: SearchRequest) -> ServiceResult<(String, SearchResponse)>;

    async fn stream(&self, request: SearchRequest) -> ServiceResult<(String, Vec<StreamResponse>)>;

    async fn push_campaigns(&self, space: Space, lines: String) -> ServiceResult<()>;

    async fn feed(&self, request: FeedRequest) -> ServiceResult<MatchesResponse>;

    async fn verify(&self, space: Space) -> ServiceResult<()>;

    /// Whether the key's locator is that of a document.
    async fn locates(&self, space: Space, key: &str) -> ServiceResult<bool>;
}

#[derive(Clone)]
pub struct Client(pub Arc<dyn Cluster>);

pub fn name_of(space: Space) -> NamespaceName {
    space.to_string().parse().expect("it is a plain word")
}

/// What a put sends.
pub fn document_of(space: Space, key: &str, value: u64) -> String {
    let mut document = json!({"id": key, "value": value});
    if space == Space::Versioned {
        document["_version"] = value.into();
    }
    document.to_string()
}

impl Client {
    pub async fn work(self, until: Instant) {
        let (dice, mut added) = (self.0.dice(), Vec::new());
        while Instant::now() < until {
            let space = dice.pick(&Space::ALL);
            let key = format!("hot-{}", dice.roll(0..HOT_KEYS));
            match dice.roll(0..100) {
                0..25 => self.put(space, key).await,
                25..35 => self.delete(space, key).await,
                35..55 => {
                    added.push((space, format!("set-{}", dice.roll(0..1 << 32))));
                    self.put(space, added[added.len() - 1].1.clone()).await
                }
                55..60 if !added.is_empty() => {
                    let (space, key) = added.remove(0);
                    self.delete(space, key).await
                }
                55..80 => self.get(space, key).await,
                // A stream of ballast takes seconds.
                _ if self.0.ballast() > 0 => {
                    self.list(space, dice.chance(50), dice.chance(15)).await
                }
                _ => self.list(space, dice.chance(50), dice.chance(50)).await,
            };
            dice.pause(0..300).await;
        }
    }

    /// To be called at a heal. Gives how long it took until every namespace had taken a write.
    pub async fn progress(&self) -> Result<Duration, String> {
        let healed = Instant::now();
        let key = format!("healed-{}", self.fresh_value());
        let outcomes = join_all(Space::ALL.map(|space| self.put(space, key.clone()))).await;
        let took = healed.elapsed();
        match outcomes.iter().all(|outcome| *outcome == Outcome::Written) && took <= RECOVERY {
            true => Ok(took),
            false => Err(format!("progress: {took:?} after a heal, writes gave {outcomes:?}")),
        }
    }

    /// Unique, and roughly rising: as a version it is often below one that is stored already.
    fn fresh_value(&self) -> u64 {
        let (now_ms, dice) = (self.0.history().elapsed().as_millis() as u64, self.0.dice());
        (now_ms + dice.roll(0..4000)) * 1_000_000 + dice.roll(0..1_000_000)
    }

    pub async fn put(&self, space: Space, key: String) -> Outcome {
        self.write(space, Call::Put { key, value: self.fresh_value() }).await
    }

    async fn delete(&self, space: Space, key: String) -> Outcome {
        self.write(space, Call::Delete { key, value: self.fresh_value() }).await
    }

    /// Retries under one idempotency key.
    async fn write(&self, space: Space, call: Call) -> Outcome {
        let (cluster, started, recoveries) = (&self.0, Instant::now(), self.0.recoveries());
        let flush = cluster.dice().pick(&[Flush::Now, Flush::Now, Flush::Wait, Flush::No]);
        let attempts = async {
            loop {
                let Err(error) = cluster.write(space, &call, flush).await else {
                    return Outcome::Written;
                };
                cluster.dice().pause(10..100).await;
                let is_remembered = cluster.recoveries() == recoveries;
                if !error.is_retryable() || !is_remembered || started.elapsed() > WRITE_PATIENCE {
                    return failure(error, false);
                }
            }
        };
        cluster.history().record(space, call.clone(), attempts).await
    }

    async fn get(&self, space: Space, key: String) -> Outcome {
        let request = GetDocumentRequest {
            namespace: space.to_string(),
            key: key.clone(),
            consistency: Consistency::Strong.into(),
            ..GetDocumentRequest::default()
        };
        let read = async {
            match self.0.get(request).await {
                Err(error) if error.code == ErrorCode::NotFound => Ok(Outcome::Got(None)),
                found => found.map(|found| Outcome::Got(Some(value_in(&found.fields_json)))),
            }
        };
        self.read(space, Call::Get { key }, read).await
    }

    pub async fn list(&self, space: Space, is_strong: bool, is_streamed: bool) -> Outcome {
        let consistency =
            if is_strong { Consistency::Strong } else { Consistency::Eventual }.into();
        let request = SearchRequest { namespace: space.to_string(), consistency, ..<_>::default() };
        let listing = async {
            match is_streamed {
                true => self.stream(request).await,
                false => self.page_through(request).await.map(Outcome::Listed),
            }
        };
        self.read(space, Call::List { is_strong }, listing).await
    }

    async fn stream(&self, request: SearchRequest) -> ServiceResult<Outcome> {
        let (reader, mut batches) = self.0.stream(request).await?;
        let Some(end) = batches.last_mut().and_then(|batch| batch.end.take()) else {
            return Ok(Outcome::Broken("a stream ended without its closing line".into()));
        };
        let hits = batches.into_iter().flat_map(|batch| batch.hits).map(document);
        let (mut ballast, documents): (Vec<_>, _) =
            hits.partition(|(key, _)| key.starts_with(BALLAST));
        let streamed = ballast.len();
        ballast.sort_unstable();
        ballast.dedup();
        if [streamed, ballast.len()] != [self.0.ballast(); 2] {
            return Ok(Outcome::Broken(format!("a stream had {streamed} of the ballast")));
        }
        Ok(Outcome::Listed(Listing { reader, generations: vec![end.generation], documents }))
    }

    /// Slowly, and from one reader to another.
    async fn page_through(&self, mut request: SearchRequest) -> ServiceResult<Listing> {
        let without_ballast = Query { form: Some(Form::Language("value:*".into())) };
        request.filter = (self.0.ballast() > 0).then_some(without_ballast);
        request.limit = Some(self.0.page());
        let mut listing = None;
        loop {
            let (reader, SearchResponse { hits, generation, cursor, .. }) =
                self.0.search(request.clone()).await?;
            let so_far =
                listing.get_or_insert(Listing { reader, generations: vec![], documents: vec![] });
            so_far.generations.push(generation);
            so_far.documents.extend(hits.into_iter().map(document));
            if cursor.is_none() {
                return Ok(so_far.clone());
            }
            request.cursor = cursor;
            self.0.dice().pause(0..400).await;
        }
    }

    async fn read(
        &self,
        space: Space,
        call: Call,
        read: impl Future<Output = ServiceResult<Outcome>>,
    ) -> Outcome {
        let started = Instant::now();
        let outcome = async {
            let outcome = read.await;
            let may_be_swept = started.elapsed() > QUICK || self.0.have_clocks_jumped();
            outcome.unwrap_or_else(|error| failure(error, may_be_swept))
        };
        self.0.history().record(space, call, outcome).await
    }

    /// With no fault and no write under way: the namespace reads, its objects are whole, it
    /// has what was spooled, and its locators agree with what is live.
    pub async fn audit(&self, space: Space) -> Result<(), String> {
        let Outcome::Listed(listing) = self.list(space, true, true).await else {
            return Err(format!("progress: {space} cannot be read after the heal"));
        };
        self.0.verify(space).await.map_err(|error| format!("kept: {error}"))?;

        let (live, mut operations) = (listing.by_key(), self.0.history().operations());
        operations.retain(|operation| operation.space == space);
        for (_, key) in self.0.spooled().into_iter().filter(|(of, _)| *of == space) {
            let deletes =
                |it: &Operation| matches!(&it.call, Call::Delete { key: gone, .. } if *gone == key);
            if !live.contains_key(key.as_str()) && !operations.iter().any(deletes) {
                return Err(format!("spool: {key} of {space} was spooled and never published"));
            }
        }
        let written = operations.iter().filter_map(|operation| match &operation.call {
            Call::Put { key, .. } | Call::Delete { key, .. } => Some(key.as_str()),
            _ => None,
        });
        for key in std::collections::BTreeSet::from_iter(written) {
            let located = self.0.locates(space, key).await;
            if located.map_err(|error| format!("progress: {error}"))? != live.contains_key(key) {
                return Err(format!("locators: they disagree with liveness on {key} of {space}"));
            }
        }
        Ok(())
    }
}

/// An operator's command is repeated until it works. So many failures mean that it never will.
pub async fn insist<T, F: Future<Output = ServiceResult<T>>>(
    command: impl Fn() -> F,
) -> ServiceResult<T> {
    for _ in 1..OPERATOR_ATTEMPTS {
        if let Ok(done) = command().await {
            return Ok(done);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    command().await.map_err(|error| error.context("progress: an operator's command keeps failing"))
}

fn document(hit: Hit) -> (String, u64) {
    (hit.key, value_in(&hit.fields_json))
}

/// Zero, which nobody writes, if it has none.
fn value_in(fields_json: &str) -> u64 {
    serde_json::from_str::<Value>(fields_json).ok().and_then(|it| it["value"].as_u64()).unwrap_or(0)
}

pub fn failure(error: ServiceError, may_be_swept: bool) -> Outcome {
    let text = format!("{}: {error}", error.code.name());
    match error.code {
        ErrorCode::Damaged if !may_be_swept => Outcome::Broken(text),
        ErrorCode::Internal | ErrorCode::Invalid => Outcome::Broken(text),
        _ => Outcome::Unknown(text),
    }
}
