//! What clients do: hot registers, a growing set, versioned writes and deletes, and listings.

use std::{sync::Arc, time::Duration};

use futures::TryStreamExt;
use serde_json::{Value, json};
use tokio::time::Instant;
use tonic::Request;
use ysearch_builder::LocalBuilder;
use ysearch_coordinator::Coordinator;
use ysearch_model::{DocumentId, NamespaceName, Version};
use ysearch_proto::v1::{
    Consistency, GetDocumentRequest, Hit, NamespaceRequest, SearchRequest, SearchResponse,
    namespaces_server::Namespaces, search_server::Search,
};
use ysearch_service::{
    ErrorCode, ServiceError, ServiceResult,
    builder::{Builder, Delete, Flush, Push, WriteOptions, WriteState},
    control::Control,
};

use crate::{
    history::{Call, Listing, Operation, Outcome, Space},
    world::{BUILDERS, Life, READERS, World},
};

const HOT_KEYS: u64 = 3;
const PAGE: u64 = 12;
const WRITE_PATIENCE: Duration = Duration::from_secs(6);
/// A read that ends sooner than this is well within every horizon.
const QUICK: Duration = Duration::from_secs(2);

type Reader = (String, Coordinator);

pub struct Client {
    world: Arc<World>,
    life: Life,
}

pub fn name_of(space: Space) -> NamespaceName {
    space.to_string().parse().expect("it is a plain word")
}

impl Client {
    pub fn new(world: Arc<World>) -> Self {
        Self { life: world.life("client"), world }
    }

    pub async fn work(self, until: Instant) {
        let weather = &self.world.weather;
        let mut added = Vec::new();
        while Instant::now() < until {
            let space = weather.pick(&Space::ALL);
            let key = format!("hot-{}", weather.roll(0..HOT_KEYS));
            match weather.roll(0..100) {
                0..25 => self.put(space, key).await,
                25..35 => self.delete(space, key).await,
                35..55 => {
                    added.push((space, format!("set-{}", weather.roll(0..1 << 32))));
                    self.put(space, added[added.len() - 1].1.clone()).await
                }
                55..60 if !added.is_empty() => {
                    let (space, key) = added.remove(0);
                    self.delete(space, key).await
                }
                55..80 => self.get(space, key).await,
                _ => self.list(space, weather.chance(50)).await,
            };
            weather.pause(0..300).await;
        }
    }

    /// Unique, and roughly rising: as a version it is often below one that is stored already.
    fn fresh_value(&self) -> u64 {
        let now_ms = self.world.started.elapsed().as_millis() as u64;
        (now_ms + self.world.weather.roll(0..4000)) * 1_000_000
            + self.world.weather.roll(0..1_000_000)
    }

    pub async fn put(&self, space: Space, key: String) -> Outcome {
        self.write(space, Call::Put { key, value: self.fresh_value() }).await
    }

    async fn delete(&self, space: Space, key: String) -> Outcome {
        self.write(space, Call::Delete { key, value: self.fresh_value() }).await
    }

    /// Retries with the same idempotency key, on any builder.
    async fn write(&self, space: Space, call: Call) -> Outcome {
        let (world, started) = (&self.world, Instant::now());
        let recoveries = *world.recoveries.lock();
        let flush = world.weather.pick(&[Flush::Now, Flush::Now, Flush::Wait, Flush::No]);
        let attempts = async {
            loop {
                let builder = world.weather.pick(&BUILDERS);
                let error = match self.attempt(builder, space, &call, flush).await {
                    Ok(()) => return Outcome::Written,
                    Err(error) => error,
                };
                world.weather.pause(10..100).await;
                let is_remembered = *world.recoveries.lock() == recoveries;
                if !error.is_retryable() || !is_remembered || started.elapsed() > WRITE_PATIENCE {
                    return failure(error, false);
                }
            }
        };
        world.history.record(space, call.clone(), attempts).await
    }

    async fn attempt(
        &self,
        builder: &str,
        space: Space,
        call: &Call,
        flush: Flush,
    ) -> ServiceResult<()> {
        let (builders, spooled) = (&self.world.builders, self.world.machine(builder).spooled);
        let state = builders.call(&self.life, builder, (space, call.clone(), flush), send).await?;
        let WriteState::Spooled(receipt) = state else { return Ok(()) };
        if let Call::Put { key, .. } = call {
            spooled.lock().push((space, key.clone()));
        }
        self.world.weather.pause(0..700).await;
        let flush = |builder: Arc<LocalBuilder>, (space, receipt)| async move {
            builder.flush(&name_of(space), &[receipt]).await.map(drop)
        };
        builders.call(&self.life, builder, (space, receipt), flush).await
    }

    async fn get(&self, space: Space, key: String) -> Outcome {
        let request = GetDocumentRequest {
            namespace: space.to_string(),
            key: key.clone(),
            consistency: Consistency::Strong.into(),
            ..GetDocumentRequest::default()
        };
        let get = |(_, reader): Reader, request| async move {
            Ok(value_in(&reader.get_document(Request::new(request)).await?.get_ref().fields_json))
        };
        let reader = self.world.weather.pick(&READERS);
        let read = async {
            match self.world.readers.call(&self.life, reader, request, get).await {
                Err(error) if error.code == ErrorCode::NotFound => Ok(Outcome::Got(None)),
                value => value.map(|value| Outcome::Got(Some(value))),
            }
        };
        self.read(space, Call::Get { key }, read).await
    }

    async fn list(&self, space: Space, is_strong: bool) -> Outcome {
        let consistency =
            if is_strong { Consistency::Strong } else { Consistency::Eventual }.into();
        let request = SearchRequest { namespace: space.to_string(), consistency, ..<_>::default() };
        let weather = &self.world.weather;
        let listing = async {
            let listing = match weather.chance(50) {
                true => {
                    self.world
                        .readers
                        .call(&self.life, weather.pick(&READERS), request, stream)
                        .await
                }
                false => self.page_through(request).await,
            };
            listing.map(Outcome::Listed)
        };
        self.read(space, Call::List { is_strong }, listing).await
    }

    /// Slowly, and from one reader to another.
    async fn page_through(&self, mut request: SearchRequest) -> ServiceResult<Listing> {
        let search = |(name, reader): Reader, request| async move {
            Ok((name, reader.search(Request::new(request)).await?.into_inner()))
        };
        let (weather, mut listing) = (&self.world.weather, None);
        request.limit = Some(PAGE);
        loop {
            let page = self.world.readers.call(
                &self.life,
                weather.pick(&READERS),
                request.clone(),
                search,
            );
            let (reader, SearchResponse { hits, generation, cursor, .. }) = page.await?;
            let so_far =
                listing.get_or_insert(Listing { reader, generations: vec![], documents: vec![] });
            so_far.generations.push(generation);
            so_far.documents.extend(hits.into_iter().map(document));
            if cursor.is_none() {
                return Ok(so_far.clone());
            }
            request.cursor = cursor;
            weather.pause(0..400).await;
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
            let may_be_swept = started.elapsed() > QUICK || *self.world.have_clocks_jumped.lock();
            outcome.unwrap_or_else(|error| failure(error, may_be_swept))
        };
        self.world.history.record(space, call, outcome).await
    }

    /// With no fault and no write under way: the namespace reads, its objects are whole, it
    /// has what was spooled, and its locators agree with what is live.
    pub async fn audit(&self, space: Space) -> Result<(), String> {
        let Outcome::Listed(listing) = self.list(space, true).await else {
            return Err(format!("progress: {space} cannot be read after the heal"));
        };
        let verify = |(_, reader): Reader, namespace| async move {
            Ok(reader.verify(Request::new(NamespaceRequest { namespace })).await.map(drop)?)
        };
        let verified =
            self.world.readers.call(&self.life, READERS[0], space.to_string(), verify).await;
        verified.map_err(|error| format!("kept: {error}"))?;

        let live = listing.by_key();
        let control = self.world.control(&self.life);
        let mut operations = self.world.history.operations();
        operations.retain(|operation| operation.space == space);
        for (_, key) in BUILDERS
            .iter()
            .flat_map(|it| self.world.machine(it).spooled.lock().clone())
            .filter(|it| it.0 == space)
        {
            let deletes =
                |it: &Operation| matches!(&it.call, Call::Delete { key: gone, .. } if *gone == key);
            if !live.contains_key(key.as_str()) && !operations.iter().any(deletes) {
                return Err(format!("spool: {key} of {space} was spooled and never published"));
            }
        }
        for operation in &operations {
            let (Call::Put { key, .. } | Call::Delete { key, .. }) = &operation.call else {
                continue;
            };
            let located = control.locate(&name_of(space), &[DocumentId::of_key(key)]).await;
            let locator = located.map_err(|error| format!("progress: {error}"))?.locators.pop();
            if locator.is_some_and(|it| !it.entry.tombstone) != live.contains_key(key.as_str()) {
                return Err(format!("locators: they disagree with liveness on {key} of {space}"));
            }
        }
        Ok(())
    }
}

async fn send(
    builder: Arc<LocalBuilder>,
    (space, call, flush): (Space, Call, Flush),
) -> ServiceResult<WriteState> {
    let options =
        WriteOptions { flush, idempotency_key: Some(format!("{call:?}")), ..<_>::default() };
    let is_versioned = space == Space::Versioned;
    let written = match call {
        Call::Put { key, value } => {
            let mut document = json!({"id": key, "value": value});
            if is_versioned {
                document["_version"] = value.into();
            }
            let push = Push { documents: document.to_string().into(), options, ..Push::default() };
            builder.push(&name_of(space), push).await
        }
        Call::Delete { key, value } => {
            let version = is_versioned.then(|| Version::integer(value));
            builder.delete(&name_of(space), Delete { keys: vec![key], version, options }).await
        }
        Call::Get { .. } | Call::List { .. } => unreachable!("reads go to readers"),
    };
    Ok(written?.state)
}

async fn stream((reader, api): Reader, request: SearchRequest) -> ServiceResult<Listing> {
    let mut batches = api.stream(Request::new(request)).await?.into_inner();
    let mut documents = Vec::new();
    while let Some(batch) = batches.try_next().await? {
        documents.extend(batch.hits.into_iter().map(document));
        if let Some(end) = batch.end {
            return Ok(Listing { reader, generations: vec![end.generation], documents });
        }
    }
    Err(ServiceError::internal("a stream ended without its closing line"))
}

fn document(hit: Hit) -> (String, u64) {
    (hit.key, value_in(&hit.fields_json))
}

/// Zero, which nobody writes, if it has none.
fn value_in(fields_json: &str) -> u64 {
    serde_json::from_str::<Value>(fields_json).ok().and_then(|it| it["value"].as_u64()).unwrap_or(0)
}

fn failure(error: ServiceError, may_be_swept: bool) -> Outcome {
    let text = format!("{}: {error}", error.code.name());
    match error.code {
        ErrorCode::Damaged if !may_be_swept => Outcome::Broken(text),
        ErrorCode::Internal | ErrorCode::Invalid => Outcome::Broken(text),
        _ => Outcome::Unknown(text),
    }
}
