//! Delete-by-filter. Each tombstone takes the successor of the version that matched, so a replay
//! of that copy loses and any newer write wins.

use std::sync::Arc;

use prost::Message;
use tonic::Request;
use xxhash_rust::xxh3::xxh3_128;
use ysearch_model::{GenerationNumber, NamespaceName};
use ysearch_proto::v1::{
    Consistency, DeleteByFilterRequest, FieldNames, Query, SearchRequest, WriteResponse,
    search_server::Search,
};
use ysearch_service::{ServiceError, ServiceResult, control::Batch, worker::WorkerError};

use super::{load::Load, write_tombstone};
use crate::{Coordinator, namespace, pin::Wanted, search::Pipeline};

/// Each pass goes over all matches, and keeps a few megabytes of them.
const PASS_HITS: usize = 1 << 17;
const FETCHED_ROWS: usize = 4096;

impl Coordinator {
    pub(crate) async fn delete_matches(
        &self,
        request: DeleteByFilterRequest,
    ) -> ServiceResult<WriteResponse> {
        let DeleteByFilterRequest { namespace: name, filter, dry_run, idempotency_key } = request;
        let namespace = namespace(&name)?;
        let filter = filter.filter(|filter| filter.form.is_some());
        let filter = filter.ok_or_else(|| ServiceError::invalid("the filter is missing"))?;
        let search = SearchRequest {
            namespace: name,
            filter: Some(filter.clone()),
            fields: Some(FieldNames::default()),
            ..SearchRequest::default()
        };
        let counting = SearchRequest {
            limit: Some(0),
            count: true,
            consistency: Consistency::Strong.into(),
            ..search.clone()
        };
        let counted = self.search(Request::new(counting)).await?.into_inner();
        if dry_run {
            return Ok(WriteResponse { accepted: counted.total(), ..WriteResponse::default() });
        }

        self.builder()?;
        let head = GenerationNumber(counted.generation);
        let at = Some(self.first_read(&namespace, &filter, head, idempotency_key).await?);
        let pinned = self.pin(&namespace, Wanted { at, ..Wanted::default() }).await?.pinned;
        let schema = pinned.generation.schema.clone();
        let mut load = Load::new(self, &namespace, &schema.key);
        let deleting = async {
            let mut pipeline = Pipeline::plan(self, pinned, &Arc::new(search), None).await?;
            while !pipeline.is_exhausted() {
                let hits = pipeline.rank(PASS_HITS, false, false).await?.partial.hits;
                for hits in hits.chunks(FETCHED_ROWS) {
                    for row in pipeline.rows(hits).await? {
                        let (key, version) = (&row.key, row.version.successor());
                        load.add(key, |lines| write_tombstone(lines, &schema, key, &version))
                            .await?;
                    }
                }
            }
            Ok(())
        };
        deleting.await.map_err(WorkerError::into_service_error)?;
        load.finish().await
    }

    /// The generation that this request's first attempt read, so that a retry deletes nothing
    /// that was written since.
    async fn first_read(
        &self,
        namespace: &NamespaceName,
        filter: &Query,
        head: GenerationNumber,
        idempotency_key: Option<String>,
    ) -> ServiceResult<GenerationNumber> {
        let (Some(control), Some(_)) = (&self.0.parts.control, &idempotency_key) else {
            return Ok(head);
        };
        let fingerprint = xxh3_128(&filter.encode_to_vec()).to_le_bytes();
        let batch = Batch {
            idempotency_key: self.write_options(0, idempotency_key)?.idempotency_key,
            memo: [&fingerprint[..], &head.0.to_le_bytes()].concat().into(),
            ..Batch::default()
        };
        let memo = control.stamp(namespace, batch).await?.memo;
        let first = memo.strip_prefix(&fingerprint).and_then(|number| number.try_into().ok());
        first.map(|number| GenerationNumber(u64::from_le_bytes(number))).ok_or_else(|| {
            ServiceError::conflict(
                "the idempotency key was used for a different write in the last ten minutes",
            )
        })
    }
}
