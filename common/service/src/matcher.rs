//! A matcher as coordinators see it. Any one can answer for any namespace.

use async_trait::async_trait;
use foldhash::HashMap;
use parking_lot::Mutex;
use tonic::{Request, Response, Status};
use xxhash_rust::xxh3::xxh3_64;
use ysearch_proto::matcher::matcher_client;
pub use ysearch_proto::matcher::matcher_server::Matcher;
use ysearch_proto::v1::{
    FeedRequest, ListCampaignsRequest, ListCampaignsResponse, MatchesRequest, MatchesResponse,
    PercolateRequest, PercolateResponse,
};

use crate::{Channel, ErrorCode, ServiceError, ServiceResult, connect, peers::Addresses};

type Reply<T> = Result<Response<T>, Status>;
type Stub = matcher_client::MatcherClient<Channel>;

/// A namespace goes to the same matcher while that answers, so that its campaigns load once.
pub struct MatcherClient {
    addresses: Addresses,
    channels: Mutex<HashMap<String, Channel>>,
}

impl MatcherClient {
    /// A DNS name stands for all its addresses.
    pub fn connect(names: Vec<String>) -> ServiceResult<Self> {
        names.iter().try_for_each(|name| connect(name).map(drop))?;
        Ok(Self { addresses: Addresses::new(names), channels: Mutex::default() })
    }

    async fn ask<T, F: Future<Output = Reply<T>>>(
        &self,
        namespace: &str,
        call: impl Fn(Stub) -> F,
    ) -> Reply<T> {
        let mut addresses = self.addresses.all().await;
        addresses.sort_by_cached_key(|address| xxh3_64([namespace, address].concat().as_bytes()));
        self.channels.lock().retain(|address, _| addresses.contains(address));
        let mut failure = ServiceError::unavailable("no matcher is known");
        for address in addresses {
            let known = self.channels.lock().get(&address).cloned();
            let channel = known.map_or_else(|| connect(&address), Ok)?;
            self.channels.lock().insert(address.clone(), channel.clone());
            let stub = Stub::new(channel).max_decoding_message_size(usize::MAX);
            match call(stub).await.map_err(ServiceError::from) {
                Err(error) if error.code == ErrorCode::Unavailable => {
                    failure = error.context(format!("the matcher at {address}"));
                }
                outcome => return Ok(outcome?),
            }
        }
        Err(failure.into())
    }
}

macro_rules! forward {
    ($($method:ident($request:ty) -> $reply:ty;)*) => {
        #[async_trait]
        impl Matcher for MatcherClient {$(
            async fn $method(&self, request: Request<$request>) -> Reply<$reply> {
                let request = request.get_ref();
                let call = |mut stub: Stub| async move { stub.$method(request.clone()).await };
                self.ask(&request.namespace, call).await
            }
        )*}
    };
}

forward! {
    list_campaigns(ListCampaignsRequest) -> ListCampaignsResponse;
    percolate(PercolateRequest) -> PercolateResponse;
    matches(MatchesRequest) -> MatchesResponse;
    feed(FeedRequest) -> MatchesResponse;
}
