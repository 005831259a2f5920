//! One builder over gRPC: the server, and the stub that calls it.

use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tonic::{Request, Response, Status, service::Routes};
use ysearch_model::{GenerationNumber, NamespaceName};
use ysearch_proto::builder::{CallRequest, CallResponse, builder_client, builder_server};

use super::{
    Builder, CampaignWrite, Compaction, Delete, Peer, Peers, Proposal, Push, Receipt, Verdict,
};
use crate::{
    Channel, ServiceError, ServiceResult, connect,
    control::protocol::{decode, encode},
};

/// Builders check `limits.request_bytes` themselves, and name it. This only bounds memory.
const MAX_MESSAGE_BYTES: usize = 2 << 30;
const MAX_CONNECTIONS: usize = 1024;

/// A variant for each method of [`Builder`] and [`Peer`]. Postcard goes by position, so add new
/// ones at the end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Call {
    Propose(Proposal),
    FlushSpool,
    Push(Push),
    Delete(Delete),
    Flush(Vec<Receipt>),
    ApplySchema(String),
    Drop,
    Compact(Compaction),
    Collect,
    Snapshot(String, Option<GenerationNumber>),
    RemoveSnapshot(String),
    Restore(String),
    Campaigns(CampaignWrite),
}

pub fn grpc_service<B: Builder + Peer>(builder: Arc<B>) -> Router {
    let server = builder_server::BuilderServer::new(Server(builder));
    Routes::new(server.max_decoding_message_size(MAX_MESSAGE_BYTES)).into_axum_router()
}

struct Server<B>(Arc<B>);

#[async_trait]
impl<B: Builder + Peer> builder_server::Builder for Server<B> {
    async fn call(&self, request: Request<CallRequest>) -> Result<Response<CallResponse>, Status> {
        Ok(Response::new(CallResponse { answer: self.answer(request.into_inner()).await? }))
    }
}

impl<B: Builder + Peer> Server<B> {
    async fn answer(&self, request: CallRequest) -> ServiceResult<Bytes> {
        let CallRequest { namespace, call, documents } = request;
        let (builder, namespace) = (&self.0, &NamespaceName::try_from(namespace)?);
        Ok(match decode(&call)? {
            Call::Propose(proposal) => encode(&builder.propose(namespace, proposal).await?),
            Call::FlushSpool => encode(&builder.flush_spool(namespace).await?),
            Call::Push(push) => encode(&builder.push(namespace, Push { documents, ..push }).await?),
            Call::Delete(delete) => encode(&builder.delete(namespace, delete).await?),
            Call::Flush(receipts) => encode(&builder.flush(namespace, &receipts).await?),
            Call::ApplySchema(json) => encode(&builder.apply_schema(namespace, &json).await?),
            Call::Campaigns(write) => encode(&builder.write_campaigns(namespace, write).await?),
            Call::Drop => encode(&builder.drop_namespace(namespace).await?),
            Call::Compact(how) => encode(&builder.compact(namespace, how).await?),
            Call::Collect => encode(&builder.collect(namespace).await?),
            Call::Snapshot(name, at) => encode(&builder.snapshot(namespace, &name, at).await?),
            Call::RemoveSnapshot(name) => encode(&builder.remove_snapshot(namespace, &name).await?),
            Call::Restore(at) => encode(&builder.restore(namespace, &at).await?),
        })
    }
}

#[derive(Clone, Debug)]
pub(super) struct Stub(builder_client::BuilderClient<Channel>);

impl Stub {
    pub async fn call<T: DeserializeOwned>(
        &self,
        namespace: &NamespaceName,
        call: &Call,
    ) -> ServiceResult<T> {
        let documents =
            if let Call::Push(push) = call { push.documents.clone() } else { Bytes::new() };
        let request =
            CallRequest { namespace: namespace.to_string(), call: encode(call), documents };
        let answer = self.0.clone().call(request).await?.into_inner().answer;
        decode(&answer).map_err(|_| ServiceError::internal("a builder's answer is malformed"))
    }
}

#[async_trait]
impl Peer for Stub {
    async fn propose(
        &self,
        namespace: &NamespaceName,
        proposal: Proposal,
    ) -> ServiceResult<Verdict> {
        self.call(namespace, &Call::Propose(proposal)).await
    }

    async fn flush_spool(&self, namespace: &NamespaceName) -> ServiceResult<()> {
        self.call(namespace, &Call::FlushSpool).await
    }
}

/// Keeps one connection to each builder that it was asked for.
#[derive(Debug, Default)]
pub struct GrpcPeers(Mutex<HashMap<String, Stub>>);

impl GrpcPeers {
    pub(super) fn stub(&self, address: &str) -> ServiceResult<Stub> {
        let mut stubs = self.0.lock();
        if let Some(stub) = stubs.get(address) {
            return Ok(stub.clone());
        }
        if stubs.len() >= MAX_CONNECTIONS {
            stubs.clear();
        }
        let client = builder_client::BuilderClient::new(connect(address)?);
        let stub = Stub(client.max_decoding_message_size(MAX_MESSAGE_BYTES));
        stubs.insert(address.to_owned(), stub.clone());
        Ok(stub)
    }
}

impl Peers for GrpcPeers {
    fn at(&self, address: &str) -> ServiceResult<Arc<dyn Peer>> {
        Ok(Arc::new(self.stub(address)?))
    }
}
