//! Every call of the API passes here, in either protocol: its right is checked, and it is counted,
//! timed and traced. A new RPC does not compile until it has a line in the table.

use std::ops::Deref;

use async_trait::async_trait;
use tonic::Request;
use tracing::Instrument;
use ysearch_proto::v1::{
    admin_server::Admin, ingest_server::Ingest, maintenance_server::Maintenance,
    matching_server::Matching, namespaces_server::Namespaces, search_server::Search, *,
};
use ysearch_service::{
    ErrorCode, ServiceError, ServiceResult,
    access::{EVERY_NAMESPACE, Right, caller},
};

use crate::{Coordinator, Reply};

#[derive(Clone)]
pub struct Front(pub Coordinator);

impl Deref for Front {
    type Target = Coordinator;

    fn deref(&self) -> &Coordinator {
        &self.0
    }
}

/// The right that a call needs, and over which namespace. Without one, any token will do.
type Need<'a> = Option<(Right, &'a str)>;

impl Front {
    fn allow(&self, need: Need<'_>) -> ServiceResult<()> {
        match (caller(), need) {
            (Some(claims), Some((right, namespace))) => claims.require(right, namespace),
            (None, _) if self.0.0.settings.auth.keys_file.is_some() => {
                Err(ServiceError::unauthenticated("the call has no token"))
            }
            _ => Ok(()),
        }
    }

    async fn observe<T>(
        &self,
        rpc: &'static str,
        need: ServiceResult<Option<(Right, String)>>,
        call: impl Future<Output = Reply<T>>,
    ) -> Reply<T> {
        let (shared, clock) = (&self.0.0, &self.0.0.parts.clock);
        let (began, used) = (clock.monotonic(), need.as_ref().ok().and_then(Option::as_ref));
        let namespace = used.map(|(_, namespace)| namespace.as_str());
        let reply = match &need {
            Ok(_) => call.instrument(tracing::debug_span!(target: "ysearch::trace", "rpc", otel.name = rpc, namespace)).await,
            Err(refusal) => Err(refusal.clone().into()),
        };
        let took = clock.monotonic().saturating_sub(began);
        let code = reply.as_ref().err().map(|status| ErrorCode::of_grpc(status.code()));
        metrics::counter!("ysearch_requests_total", "rpc" => rpc, "code" => code.map_or("ok", ErrorCode::name)).increment(1);
        metrics::histogram!("ysearch_request_seconds", "rpc" => rpc).record(took);
        match (&reply, used) {
            (Ok(_), Some((right, namespace))) if namespace != EVERY_NAMESPACE => {
                shared.usage.count(namespace, *right, took)
            }
            (Err(status), _) if matches!(code, Some(ErrorCode::Damaged | ErrorCode::Internal)) => {
                tracing::error!(rpc, namespace, error = status.message(), "a call failed");
            }
            _ => {}
        }
        reply
    }
}

macro_rules! api {
    ($front:ident, $it:ident; $($service:ident $(<$($stream:ident),*>)? {
        $($method:ident($request:ty) -> $reply:ty: $need:expr;)*
    })*) => {$(
        #[async_trait]
        impl $service for Front {
            $($(type $stream = <Coordinator as $service>::$stream;)*)?
            $(async fn $method(&self, request: Request<$request>) -> Reply<$reply> {
                let check = |$front: &Self, $it: &$request| {
                    let (need, _): (Need<'_>, _) = ($need, $it);
                    $front.allow(need).map(|()| need.map(|(right, namespace)| (right, namespace.to_owned())))
                };
                let need = check(self, request.get_ref());
                let rpc = concat!(stringify!($service), ".", stringify!($method));
                self.observe(rpc, need, $service::$method(&self.0, request)).await
            })*
        }
    )*};
}

fn read(namespace: &str) -> Need<'_> {
    Some((Right::Read, namespace))
}

fn write(namespace: &str) -> Need<'_> {
    Some((Right::Write, namespace))
}

fn admin(namespace: &str) -> Need<'_> {
    Some((Right::Admin, namespace))
}

/// History holds deleted documents.
fn read_at<'a>(namespace: &'a str, at: Option<&String>) -> Need<'a> {
    if at.is_some() { admin(namespace) } else { read(namespace) }
}

api! {
    front, it;
    Search<StreamStream, ExportStream> {
        search(SearchRequest) -> SearchResponse: read_at(&it.namespace, it.at.as_ref());
        stream(SearchRequest) -> Self::StreamStream: read_at(&it.namespace, it.at.as_ref());
        get_document(GetDocumentRequest) -> Document: read_at(&it.namespace, it.at.as_ref());
        export(ExportRequest) -> Self::ExportStream: read_at(&it.namespace, it.at.as_ref());
    }
    Ingest {
        push(PushRequest) -> WriteResponse: write(&it.namespace);
        delete(DeleteRequest) -> WriteResponse: write(&it.namespace);
        delete_by_filter(DeleteByFilterRequest) -> WriteResponse: write(&it.namespace);
        flush(FlushRequest) -> WriteResponse: write(&it.namespace);
    }
    Namespaces {
        list(ListRequest) -> ListResponse: None;
        describe(NamespaceRequest) -> Description: read(&it.namespace);
        drop(NamespaceRequest) -> DropResponse: admin(&it.namespace);
        copy(CopyRequest) -> WriteResponse: front.allow(read(&it.namespace)).map(|()| write(&it.destination))?;
        apply_schema(ApplySchemaRequest) -> SchemaResponse: write(&it.namespace);
        get_schema(NamespaceRequest) -> SchemaResponse: read(&it.namespace);
        analyze(AnalyzeRequest) -> AnalyzeResponse: read(&it.namespace);
        log(LogRequest) -> LogResponse: admin(&it.namespace);
        segments(NamespaceRequest) -> SegmentsResponse: admin(&it.namespace);
        verify(NamespaceRequest) -> VerifyResponse: admin(&it.namespace);
    }
    Matching<FollowStream> {
        push_campaigns(PushCampaignsRequest) -> WriteResponse: write(&it.namespace);
        delete_campaigns(DeleteCampaignsRequest) -> WriteResponse: write(&it.namespace);
        list_campaigns(ListCampaignsRequest) -> ListCampaignsResponse: read(&it.namespace);
        percolate(PercolateRequest) -> PercolateResponse: read(&it.namespace);
        matches(MatchesRequest) -> MatchesResponse: read(&it.namespace);
        feed(FeedRequest) -> MatchesResponse: read(&it.namespace);
        follow(FeedRequest) -> Self::FollowStream: read(&it.namespace);
    }
    Maintenance {
        compact(CompactRequest) -> CompactResponse: admin(&it.namespace);
        collect_garbage(NamespaceRequest) -> CollectResponse: admin(&it.namespace);
        create_snapshot(CreateSnapshotRequest) -> Snapshot: admin(&it.namespace);
        list_snapshots(NamespaceRequest) -> SnapshotsResponse: admin(&it.namespace);
        remove_snapshot(RemoveSnapshotRequest) -> GenerationResponse: admin(&it.namespace);
        restore(RestoreRequest) -> GenerationResponse: admin(&it.namespace);
    }
    Admin {
        status(ClusterRequest) -> ClusterResponse: admin(EVERY_NAMESPACE);
        add_member(AddMemberRequest) -> ClusterResponse: admin(EVERY_NAMESPACE);
        remove_member(RemoveMemberRequest) -> ClusterResponse: admin(EVERY_NAMESPACE);
        transfer(TransferRequest) -> TransferResponse: admin(EVERY_NAMESPACE);
        recover(ClusterRequest) -> RecoverResponse: admin(EVERY_NAMESPACE);
        locate(LocateRequest) -> LocateResponse: admin(&it.namespace);
    }
}
