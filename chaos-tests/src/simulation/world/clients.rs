//! How clients reach the simulated cluster: writes go to a builder, and reads to a coordinator.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::TryStreamExt;
use tonic::Request;
use ysearch_builder::LocalBuilder;
use ysearch_coordinator::Coordinator;
use ysearch_model::{DocumentId, Version};
use ysearch_proto::v1::{
    Document, FeedRequest, GetDocumentRequest, MatchesResponse, NamespaceRequest, SearchRequest,
    SearchResponse, StreamResponse, matching_server::Matching, namespaces_server::Namespaces,
    search_server::Search,
};
use ysearch_service::{
    ServiceResult,
    builder::{Builder, CampaignWrite, Delete, Flush, Push, WriteOptions, WriteState},
    control::Control,
};

use super::{BUILDERS, READERS, World};
use crate::{
    dice::Dice,
    history::{Call, History, Space},
    workload::{Cluster, document_of, name_of},
};

type Reader = (String, Coordinator);

impl World {
    async fn read<A, T, F>(&self, arguments: A, act: fn(Reader, A) -> F) -> ServiceResult<T>
    where
        A: Clone + Send + Sync + 'static,
        T: Send + 'static,
        F: Future<Output = ServiceResult<T>> + Send + 'static,
    {
        self.readers.call(&self.life("client"), self.dice().pick(&READERS), arguments, act).await
    }
}

#[async_trait]
impl Cluster for World {
    fn dice(&self) -> &Dice {
        &self.weather.dice
    }

    fn history(&self) -> &History {
        &self.history
    }

    fn ballast(&self) -> usize {
        0
    }

    fn page(&self) -> u64 {
        12
    }

    fn retention(&self) -> Duration {
        self.settings.catalog.retention
    }

    fn recoveries(&self) -> u64 {
        *self.recoveries.lock()
    }

    fn have_clocks_jumped(&self) -> bool {
        *self.have_clocks_jumped.lock()
    }

    fn spooled(&self) -> Vec<(Space, String)> {
        BUILDERS.iter().flat_map(|builder| self.machine(builder).spooled.lock().clone()).collect()
    }

    async fn write(&self, space: Space, call: &Call, flush: Flush) -> ServiceResult<()> {
        let (life, builder) = (self.life("client"), self.dice().pick(&BUILDERS));
        let spooled = self.machine(builder).spooled;
        let state = self.builders.call(&life, builder, (space, call.clone(), flush), send).await?;
        let WriteState::Spooled(receipt) = state else { return Ok(()) };
        if let Call::Put { key, .. } = call {
            spooled.lock().push((space, key.clone()));
        }
        self.dice().pause(0..700).await;
        let flush = |builder: Arc<LocalBuilder>, (space, receipt)| async move {
            builder.flush(&name_of(space), &[receipt]).await.map(drop)
        };
        self.builders.call(&life, builder, (space, receipt), flush).await
    }

    async fn get(&self, request: GetDocumentRequest) -> ServiceResult<Document> {
        let get = |(_, reader): Reader, request| async move {
            Ok(reader.get_document(Request::new(request)).await?.into_inner())
        };
        self.read(request, get).await
    }

    async fn search(&self, request: SearchRequest) -> ServiceResult<(String, SearchResponse)> {
        let search = |(name, reader): Reader, request| async move {
            Ok((name, reader.search(Request::new(request)).await?.into_inner()))
        };
        self.read(request, search).await
    }

    async fn stream(&self, request: SearchRequest) -> ServiceResult<(String, Vec<StreamResponse>)> {
        let stream = |(name, reader): Reader, request| async move {
            let batches = reader.stream(Request::new(request)).await?.into_inner();
            Ok((name, batches.try_collect().await?))
        };
        self.read(request, stream).await
    }

    async fn push_campaigns(&self, space: Space, lines: String) -> ServiceResult<()> {
        let write = CampaignWrite { lines: lines.into(), idempotency_key: None };
        let push = |builder: Arc<LocalBuilder>, (space, write)| async move {
            builder.write_campaigns(&name_of(space), write).await.map(drop)
        };
        self.builders
            .call(&self.life("client"), self.dice().pick(&BUILDERS), (space, write), push)
            .await
    }

    async fn feed(&self, request: FeedRequest) -> ServiceResult<MatchesResponse> {
        let feed = |(_, reader): Reader, request| async move {
            Ok(reader.feed(Request::new(request)).await?.into_inner())
        };
        self.read(request, feed).await
    }

    async fn verify(&self, space: Space) -> ServiceResult<()> {
        let verify = |(_, reader): Reader, namespace| async move {
            Ok(reader.verify(Request::new(NamespaceRequest { namespace })).await.map(drop)?)
        };
        self.read(space.to_string(), verify).await
    }

    async fn locates(&self, space: Space, key: &str) -> ServiceResult<bool> {
        let located = self.operator().locate(&name_of(space), &[DocumentId::of_key(key)]).await?;
        Ok(located.locators.iter().any(|locator| !locator.entry.tombstone))
    }
}

async fn send(
    builder: Arc<LocalBuilder>,
    (space, call, flush): (Space, Call, Flush),
) -> ServiceResult<WriteState> {
    let options =
        WriteOptions { flush, idempotency_key: Some(format!("{call:?}")), ..<_>::default() };
    let written = match call {
        Call::Put { key, value } => {
            let documents = document_of(space, &key, value).into();
            builder.push(&name_of(space), Push { documents, options, ..Push::default() }).await
        }
        Call::Delete { key, value } => {
            let version = (space == Space::Versioned).then(|| Version::integer(value));
            builder.delete(&name_of(space), Delete { keys: vec![key], version, options }).await
        }
        _ => unreachable!("reads go to readers"),
    };
    Ok(written?.state)
}
