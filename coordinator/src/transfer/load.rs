//! Many batches that are answered as one write.

use std::{mem, time::Duration};

use tokio::time::{Instant, sleep};
use ysearch_model::NamespaceName;
use ysearch_proto::v1::WriteResponse;
use ysearch_service::{
    ErrorCode, ServiceError, ServiceResult,
    builder::{Flush, Push, Receipt, WriteOptions, WriteState, Written},
};

use crate::Coordinator;

const BATCH_BYTES: usize = 4 << 20;
const BUSY_PAUSE: Duration = Duration::from_millis(100);
const BUSY_PATIENCE: Duration = Duration::from_secs(300);

pub(super) struct Load<'a> {
    coordinator: &'a Coordinator,
    namespace: &'a NamespaceName,
    key_field: String,
    lines: String,
    /// Of the records in `lines`, to name one that is refused.
    keys: Vec<String>,
    receipts: Vec<Receipt>,
    accepted: u64,
}

impl<'a> Load<'a> {
    pub fn new(
        coordinator: &'a Coordinator,
        namespace: &'a NamespaceName,
        key_field: &str,
    ) -> Self {
        let (lines, keys, receipts) = Default::default();
        Self {
            coordinator,
            namespace,
            key_field: key_field.to_owned(),
            lines,
            keys,
            receipts,
            accepted: 0,
        }
    }

    /// `write` appends the record's line, which carries its version. So it can be sent twice.
    pub async fn add(&mut self, key: &str, write: impl FnOnce(&mut String)) -> ServiceResult<()> {
        write(&mut self.lines);
        self.keys.push(key.to_owned());
        let most = BATCH_BYTES.min(self.coordinator.0.settings.limits.request_bytes / 2);
        if self.lines.len() >= most { self.send().await } else { Ok(()) }
    }

    pub async fn finish(mut self) -> ServiceResult<WriteResponse> {
        self.send().await?;
        let flushed = self.coordinator.builder()?.flush(self.namespace, &self.receipts).await;
        let written = flushed.map(|written| Written { accepted: self.accepted, ..written });
        Ok(self.coordinator.answer(self.namespace, written)?.into_inner())
    }

    async fn send(&mut self) -> ServiceResult<()> {
        if self.keys.is_empty() {
            return Ok(());
        }
        let (builder, keys) = (self.coordinator.builder()?, mem::take(&mut self.keys));
        let push = Push {
            documents: mem::take(&mut self.lines).into(),
            key_field: Some(self.key_field.clone()),
            skip_bad: true,
            options: WriteOptions { flush: Flush::No, ..self.coordinator.write_options(0, None)? },
            ..Push::default()
        };
        let began = Instant::now();
        let written = loop {
            match builder.push(self.namespace, push.clone()).await {
                Err(error)
                    if error.code == ErrorCode::Overloaded && began.elapsed() < BUSY_PATIENCE =>
                {
                    sleep(BUSY_PAUSE).await;
                }
                outcome => break outcome?,
            }
        };
        if let Some(refused) = written.refused.first() {
            let key = keys.get((refused.line as usize).wrapping_sub(1)).map_or("", String::as_str);
            let cause =
                format!("{} refuses the document {key:?}: {}", self.namespace, refused.cause);
            return Err(ServiceError::invalid(cause));
        }
        self.accepted += written.accepted;
        if let WriteState::Spooled(receipt) = written.state {
            self.receipts.push(receipt);
        }
        Ok(())
    }
}
