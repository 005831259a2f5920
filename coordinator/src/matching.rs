//! The `Matching` service, which hands campaigns to a builder and reads to a matcher.

use std::time::Duration;

use async_trait::async_trait;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde_json::json;
use tonic::{Request, Status};
use ysearch_proto::v1::{
    DeleteCampaignsRequest, FeedRequest, FlushMode, ListCampaignsRequest, ListCampaignsResponse,
    MatchesRequest, MatchesResponse, PercolateRequest, PercolateResponse, PushCampaignsRequest,
    WriteResponse, matching_server::Matching,
};
use ysearch_service::{
    ServiceError, ServiceResult, access::caller, builder::CampaignWrite, layers::DeadlineLayer,
    matcher::Matcher,
};

use crate::{Coordinator, Reply, namespace, pin::Wanted};

/// How long each page of a followed feed waits. An empty page still moves the cursor on.
const FOLLOW_WAIT: &str = "30s";

#[async_trait]
impl Matching for Coordinator {
    async fn push_campaigns(&self, request: Request<PushCampaignsRequest>) -> Reply<WriteResponse> {
        let PushCampaignsRequest { namespace: name, campaigns: lines, idempotency_key } =
            request.into_inner();
        let idempotency_key =
            self.write_options(FlushMode::Now.into(), idempotency_key)?.idempotency_key;
        let (namespace, write) = (namespace(&name)?, CampaignWrite { lines, idempotency_key });
        self.answer(&namespace, self.builder()?.write_campaigns(&namespace, write).await)
    }

    async fn delete_campaigns(
        &self,
        request: Request<DeleteCampaignsRequest>,
    ) -> Reply<WriteResponse> {
        let DeleteCampaignsRequest { namespace, ids, version, idempotency_key } =
            request.into_inner();
        let version = version.map(|text| self.version(&text)).transpose()?;
        let version = version
            .map(|version| format!(r#","_version":{}"#, version.to_json()))
            .unwrap_or_default();
        let line = |id| format!("{{\"id\":{},\"_deleted\":true{version}}}\n", json!(id));
        let campaigns = String::from_iter(ids.iter().map(line)).into();
        self.push_campaigns(Request::new(PushCampaignsRequest {
            namespace,
            campaigns,
            idempotency_key,
        }))
        .await
    }

    async fn list_campaigns(
        &self,
        request: Request<ListCampaignsRequest>,
    ) -> Reply<ListCampaignsResponse> {
        let mut request = request.into_inner();
        request.min_generation = self.seen(&request.namespace, request.min_generation, 0).await?;
        let name = request.namespace.clone();
        self.ask_matcher(&name, self.matcher()?.list_campaigns(Request::new(request))).await
    }

    async fn percolate(&self, request: Request<PercolateRequest>) -> Reply<PercolateResponse> {
        let mut request = request.into_inner();
        self.0
            .settings
            .limits
            .check_request_bytes(request.documents.len())
            .map_err(ServiceError::from)?;
        request.min_generation = self.seen(&request.namespace, request.min_generation, 0).await?;
        let name = request.namespace.clone();
        self.ask_matcher(&name, self.matcher()?.percolate(Request::new(request))).await
    }

    async fn matches(&self, request: Request<MatchesRequest>) -> Reply<MatchesResponse> {
        let mut request = request.into_inner();
        request.min_generation =
            self.seen(&request.namespace, request.min_generation, request.consistency).await?;
        let name = request.namespace.clone();
        self.ask_matcher(&name, self.matcher()?.matches(Request::new(request))).await
    }

    /// A reader that may wait takes none of its namespace's places, which it would hold for minutes.
    async fn feed(&self, request: Request<FeedRequest>) -> Reply<MatchesResponse> {
        let mut request = request.into_inner();
        request.min_generation = self.seen(&request.namespace, request.min_generation, 0).await?;
        let (matcher, name) = (self.matcher()?, request.namespace.clone());
        let wait = request.wait.as_deref().and_then(|wait| humantime::parse_duration(wait).ok());
        let Some(wait) = wait.filter(|wait| *wait > Duration::ZERO) else {
            return self.ask_matcher(&name, matcher.feed(Request::new(request))).await;
        };
        let deadline = DeadlineLayer(self.0.settings.search.timeout.saturating_add(wait));
        Ok(deadline.limit(async { Ok(matcher.feed(Request::new(request)).await?) }).await?)
    }

    type FollowStream = BoxStream<'static, Result<MatchesResponse, Status>>;

    async fn follow(&self, request: Request<FeedRequest>) -> Reply<Self::FollowStream> {
        let request = FeedRequest { wait: None, ..request.into_inner() };
        let first = self.feed(Request::new(request.clone())).await?.into_inner();
        let (coordinator, claims) = (self.clone(), caller());
        let rest = stream::try_unfold(first.cursor.clone(), move |after| {
            let (coordinator, wait) = (coordinator.clone(), Some(FOLLOW_WAIT.to_owned()));
            let request = Request::new(FeedRequest { after, wait, ..request.clone() });
            let standing =
                claims.as_ref().map(|it| it.check_expiry(coordinator.0.parts.clock.wall_ms()));
            async move {
                standing.transpose()?;
                let page = coordinator.feed(request).await?.into_inner();
                Ok(Some((page.clone(), page.cursor)))
            }
        });
        Ok(stream::iter([Ok(first)]).chain(rest).boxed().into())
    }
}

impl Coordinator {
    fn matcher(&self) -> ServiceResult<&dyn Matcher> {
        if self.0.fixed.get().is_some() {
            return Err(ServiceError::forbidden("a node only searches; ask a coordinator"));
        }
        self.0.parts.matcher.as_deref().ok_or_else(|| {
            ServiceError::conflict("this server has no matcher; give a coordinator --matchers")
        })
    }

    /// What this server would read, so that a matcher shows the writes that went through it.
    async fn seen(
        &self,
        name: &str,
        at_least: Option<u64>,
        consistency: i32,
    ) -> ServiceResult<Option<u64>> {
        let pin = self.pin(&namespace(name)?, Wanted::read(at_least, consistency, None)?).await?;
        Ok(Some(pin.pinned.generation.id.number.0))
    }

    async fn ask_matcher<T>(&self, name: &str, call: impl Future<Output = Reply<T>>) -> Reply<T> {
        let mut call = Some(call);
        let work = |permit| {
            let call = call.take().expect("a service is called once");
            async move {
                let _held = permit;
                Ok(call.await?)
            }
        };
        Ok(self.guarded(name, DeadlineLayer(self.0.settings.search.timeout), work).await?)
    }
}
