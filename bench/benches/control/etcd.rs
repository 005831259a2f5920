//! etcd, from the `PATH`, over gRPC. Its client crates need protoc, so the few fields that are
//! used here are declared by hand.

use std::{path::Path, process::Command, time::Duration};

use anyhow::{Result, bail};
use bytes::Bytes;
use prost::Message;
use tonic::{Request, client::Grpc, transport::Channel};
use tonic_prost::ProstCodec;
use ysearch_bench::processes::{Server, free_addresses};

use crate::raft::System;

pub struct Etcd(Vec<Server>);

#[derive(Message)]
struct Put {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(bytes = "bytes", tag = "2")]
    value: Bytes,
}

#[derive(Message)]
struct Range {
    #[prost(message, repeated, tag = "2")]
    found: Vec<KeyValue>,
}

#[derive(Message)]
struct KeyValue {
    #[prost(bytes = "bytes", tag = "5")]
    value: Bytes,
}

#[derive(Message)]
struct Status {
    #[prost(message, required, tag = "1")]
    header: Header,
    #[prost(uint64, tag = "4")]
    leader: u64,
    #[prost(uint64, tag = "6")]
    term: u64,
}

#[derive(Message)]
struct Header {
    #[prost(uint64, tag = "2")]
    member: u64,
}

async fn call<Reply: Message + Default + 'static>(
    channel: &Channel,
    method: &'static str,
    request: impl Message + 'static,
) -> Result<Reply> {
    let mut grpc = Grpc::new(channel.clone());
    grpc.ready().await?;
    let path = tonic::codegen::http::uri::PathAndQuery::from_static(method);
    Ok(grpc.unary(Request::new(request), path, ProstCodec::default()).await?.into_inner())
}

impl Etcd {
    async fn status(&self, member: usize) -> Result<Status> {
        call(&self.connect(member)?, "/etcdserverpb.Maintenance/Status", ()).await
    }
}

impl System for Etcd {
    type Client = Channel;

    async fn start(folder: &Path) -> Result<Self> {
        let addresses: [_; 6] = free_addresses()?;
        let url = |place: usize| format!("http://{}", addresses[place]);
        let cluster = format!("m0={},m1={},m2={}", url(3), url(4), url(5));
        let start = |member| {
            let (name, clients, peers) = (format!("m{member}"), url(member), url(member + 3));
            let mut command = Command::new("etcd");
            command.args(["--name", &name, "--data-dir"]).arg(folder.join(&name));
            command.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
            command.args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
            command.args(["--initial-cluster", &cluster]);
            Server::start(command, &addresses[member], folder)
        };
        (0..3).map(start).collect::<Result<_>>().map(Self)
    }

    fn members(&mut self) -> &mut [Server] {
        &mut self.0
    }

    async fn leader(&self) -> Result<usize> {
        for member in (0..3).cycle().take(300) {
            if self.status(member).await.is_ok_and(|status| status.leader == status.header.member) {
                return Ok(member);
            }
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
        bail!("etcd elected no leader")
    }

    async fn elections(&self) -> Result<u64> {
        Ok(self.status(0).await?.term)
    }

    fn connect(&self, member: usize) -> Result<Channel> {
        Ok(Channel::from_shared(format!("http://{}", self.0[member].address))?.connect_lazy())
    }

    async fn write(channel: &Channel, key: String, value: Bytes) -> Result<()> {
        call(channel, "/etcdserverpb.KV/Put", Put { key, value }).await
    }

    async fn read(channel: &Channel, key: String) -> Result<Option<Bytes>> {
        // A string is a message whose first field it is, as the key of a range request is.
        let mut range: Range = call(channel, "/etcdserverpb.KV/Range", key).await?;
        Ok(range.found.pop().map(|found| found.value))
    }
}
