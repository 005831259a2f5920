//! A member as a gRPC service.

use std::future::ready;

use async_trait::async_trait;
use futures::{StreamExt, stream::BoxStream};
use tonic::{Request, Response, Status, Streaming};
use ysearch_proto::control::{
    Frame,
    control_server::{Control, ControlServer},
};
use ysearch_service::control::{MAX_FRAME_BYTES, link::Lane};

use crate::Member;

type Replies = BoxStream<'static, Result<Frame, Status>>;

impl Member {
    pub fn grpc_service(&self) -> ControlServer<Self> {
        ControlServer::new(self.clone()).max_decoding_message_size(MAX_FRAME_BYTES)
    }

    fn accept_stream(&self, lane: Lane, requests: Request<Streaming<Frame>>) -> Response<Replies> {
        let requests = requests.into_inner().scan((), |(), frame| ready(frame.ok()));
        Response::new(self.accept(lane, requests.boxed()).map(Ok).boxed())
    }
}

#[async_trait]
impl Control for Member {
    type ClientsStream = Replies;
    type PeersStream = Replies;

    async fn clients(
        &self,
        frames: Request<Streaming<Frame>>,
    ) -> Result<Response<Replies>, Status> {
        Ok(self.accept_stream(Lane::Clients, frames))
    }

    async fn peers(&self, frames: Request<Streaming<Frame>>) -> Result<Response<Replies>, Status> {
        Ok(self.accept_stream(Lane::Peers, frames))
    }
}
