//! The `Ingest` service, which hands writes to a builder.

use async_trait::async_trait;
use tonic::Request;
use ysearch_model::{NamespaceName, Version};
use ysearch_proto::v1::{
    self, DeleteByFilterRequest, DeleteRequest, FlushMode, FlushRequest, PushRequest, RefusedLine,
    WriteResponse, ingest_server::Ingest,
};
use ysearch_service::{
    ServiceError, ServiceResult,
    builder::{Builder, Delete, Flush, Push, WriteOptions, WriteState, Written},
};

use crate::{Coordinator, Reply, namespace};

const MAX_IDEMPOTENCY_KEY_BYTES: usize = 256;

#[async_trait]
impl Ingest for Coordinator {
    async fn push(&self, request: Request<PushRequest>) -> Reply<WriteResponse> {
        let request = request.into_inner();
        let PushRequest { documents, lines_before, key_field, skip_bad, dry_run, .. } = request;
        self.0.settings.limits.check_request_bytes(documents.len()).map_err(ServiceError::from)?;
        let options = self.write_options(request.flush, request.idempotency_key)?;
        let push = Push { documents, lines_before, key_field, skip_bad, dry_run, options };
        let namespace = namespace(&request.namespace)?;
        self.answer(&namespace, self.builder()?.push(&namespace, push).await)
    }

    async fn delete(&self, request: Request<DeleteRequest>) -> Reply<WriteResponse> {
        let DeleteRequest { namespace: name, keys, version, flush, idempotency_key } =
            request.into_inner();
        let version = version.map(|text| self.version(&text)).transpose()?;
        let delete = Delete { keys, version, options: self.write_options(flush, idempotency_key)? };
        let namespace = namespace(&name)?;
        self.answer(&namespace, self.builder()?.delete(&namespace, delete).await)
    }

    async fn delete_by_filter(
        &self,
        request: Request<DeleteByFilterRequest>,
    ) -> Reply<WriteResponse> {
        Ok(self.delete_matches(request.into_inner()).await?.into())
    }

    async fn flush(&self, request: Request<FlushRequest>) -> Reply<WriteResponse> {
        let FlushRequest { namespace: name, receipts } = request.into_inner();
        let receipts: Vec<_> =
            receipts.iter().map(|text| text.parse()).collect::<Result<_, _>>()?;
        let namespace = namespace(&name)?;
        self.answer(&namespace, self.builder()?.flush(&namespace, &receipts).await)
    }
}

impl Coordinator {
    pub(crate) fn builder(&self) -> ServiceResult<&dyn Builder> {
        if self.0.fixed.get().is_some() {
            return Err(ServiceError::forbidden("a node only reads; send writes to a coordinator"));
        }
        self.0.parts.builder.as_deref().ok_or_else(|| {
            ServiceError::unavailable("this server has no builder to write to, so it only reads")
        })
    }

    pub(crate) fn write_options(
        &self,
        flush: i32,
        key: Option<String>,
    ) -> ServiceResult<WriteOptions> {
        let flush = match FlushMode::try_from(flush) {
            Ok(FlushMode::Now) => Flush::Now,
            Ok(FlushMode::Wait) => Flush::Wait,
            Ok(FlushMode::No) => Flush::No,
            Err(unknown) => return Err(ServiceError::invalid(unknown).context("flush")),
        };
        let key = key.unwrap_or_else(|| format!("{:032x}", self.0.parts.entropy.next_u128()));
        if !(1..=MAX_IDEMPOTENCY_KEY_BYTES).contains(&key.len()) {
            let cause = format!("an idempotency key has 1 to {MAX_IDEMPOTENCY_KEY_BYTES} bytes");
            return Err(ServiceError::invalid(cause));
        }
        Ok(WriteOptions { flush, idempotency_key: Some(key), ..WriteOptions::default() })
    }

    pub(crate) fn version(&self, text: &str) -> ServiceResult<Version> {
        let quoted = text.strip_circumfix('"', '"');
        if quoted.is_none() && text.bytes().all(|byte| byte.is_ascii_digit()) {
            return text.parse().map(Version::integer).map_err(|_| {
                ServiceError::invalid(
                    "a version is an integer below 2^64, or a string in double quotes",
                )
            });
        }
        let text = quoted.unwrap_or(text);
        self.0.settings.limits.check_version_bytes(text.len())?;
        Ok(Version::string(text))
    }

    /// Reads on this server see the write from now on. A refusal may have published part of it.
    pub(crate) fn answer(
        &self,
        namespace: &NamespaceName,
        outcome: ServiceResult<Written>,
    ) -> Reply<WriteResponse> {
        if outcome.as_ref().map_or(true, |written| {
            matches!(written.state, WriteState::Published(_))
                || written.inferred_schema_json.is_some()
        }) {
            self.0.parts.follower.nudge(namespace);
        }
        let Written { state, accepted, superseded, superseded_keys, refused, inferred_schema_json } =
            outcome?;
        let (state, generation, receipt) = match state {
            WriteState::Validated => (v1::WriteState::Validated, None, None),
            WriteState::Spooled(receipt) => {
                (v1::WriteState::Spooled, None, Some(receipt.to_string()))
            }
            WriteState::Published(generation) => {
                (v1::WriteState::Published, Some(generation.0), None)
            }
        };
        let refused =
            refused.into_iter().map(|bad| RefusedLine { line: bad.line, cause: bad.cause });
        let (state, refused) = (state.into(), refused.collect());
        Ok(WriteResponse {
            state,
            accepted,
            superseded,
            superseded_keys,
            generation,
            receipt,
            refused,
            inferred_schema_json,
        }
        .into())
    }
}
