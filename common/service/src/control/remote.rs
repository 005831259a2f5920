//! Reaches control members in other processes.

use std::{
    collections::HashMap,
    future::ready,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use async_trait::async_trait;
use futures::{Stream, StreamExt};
use parking_lot::Mutex;
use ysearch_proto::control::control_client;

use super::{
    ControlClient, Transport,
    link::{Frame, Frames, Lane, Link, Network},
    protocol::{Request, Response},
};
use crate::{ServiceError, ServiceResult};

/// Well above the largest request, append or snapshot chunk.
pub const MAX_FRAME_BYTES: usize = 64 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct GrpcNetwork;

#[async_trait]
impl Network for GrpcNetwork {
    async fn connect(&self, address: &str, lane: Lane, requests: Frames) -> ServiceResult<Frames> {
        let channel = crate::connect(address)?;
        let mut client =
            control_client::ControlClient::new(channel).max_decoding_message_size(MAX_FRAME_BYTES);
        let replies = match lane {
            Lane::Clients => client.clients(Outgoing(requests)).await?,
            Lane::Peers => client.peers(Outgoing(requests)).await?,
        };
        Ok(replies.into_inner().scan((), |(), frame| ready(frame.ok())).boxed())
    }
}

/// Hides the box's lifetime, with which the compiler cannot prove a streaming call `Send`.
struct Outgoing(Frames);

impl Stream for Outgoing {
    type Item = Frame;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Frame>> {
        self.0.poll_next_unpin(context)
    }
}

type LinkSlot = Arc<tokio::sync::Mutex<Option<Arc<Link>>>>;

/// One link to each member, made when it is first needed and again when it has ended.
pub struct Remote {
    network: Arc<dyn Network>,
    links: Mutex<HashMap<String, LinkSlot>>,
}

impl Remote {
    pub fn new(network: Arc<dyn Network>) -> Self {
        Self { network, links: Mutex::default() }
    }

    async fn link(&self, address: &str) -> ServiceResult<Arc<Link>> {
        let slot = self.links.lock().entry(address.to_owned()).or_default().clone();
        let mut slot = slot.lock().await;
        if let Some(link) = slot.as_ref().filter(|link| !link.is_over()) {
            return Ok(link.clone());
        }
        let connecting = Link::connect(&*self.network, address, Lane::Clients);
        let link = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await;
        let link = link.map_err(|_| ServiceError::unavailable("no connection could be made"))??;
        Ok(slot.insert(Arc::new(link)).clone())
    }
}

#[async_trait]
impl Transport for Remote {
    async fn send(&self, address: &str, request: &Request) -> ServiceResult<Response> {
        self.link(address).await?.call(request).await
    }
}

impl ControlClient {
    /// A client of the members at these `HOST:PORT` addresses.
    pub fn connect(addresses: Vec<String>) -> ServiceResult<Self> {
        addresses.iter().try_for_each(|address| crate::connect(address).map(drop))?;
        Ok(Self::new(Arc::new(Remote::new(Arc::new(GrpcNetwork))), addresses).following_members())
    }
}
