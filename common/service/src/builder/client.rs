//! Several builders as one: a write goes to the lease holder or to whoever answers, a bulk load to
//! each in turn, and a flush to all.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::future::join_all;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};
use ysearch_model::{GenerationNumber, NamespaceName};

use super::{
    AppliedSchema, Builder, CampaignWrite, Collected, Compacted, Compaction, Delete, Flush,
    GrpcPeers, Push, Receipt, WriteState, Written, roster::Roster, wire::Call,
};
use crate::{ErrorCode, ServiceError, ServiceResult, control::Control};

/// No new attempt begins after this. It outlasts the detection of a silent builder.
const PATIENCE: Duration = Duration::from_millis(4500);
const PAUSE: Duration = Duration::from_millis(100);
/// A batch of this size that asks for no flush is taken for part of a bulk load.
const BULK_BYTES: usize = 1 << 20;

pub struct BuilderClient {
    roster: Roster,
    peers: GrpcPeers,
}

impl BuilderClient {
    /// A DNS name stands for all its addresses. Without `control`, a write may take one more hop.
    pub fn new(addresses: Vec<String>, control: Option<Arc<dyn Control>>) -> Self {
        Self { roster: Roster::new(addresses, control), peers: GrpcPeers::default() }
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        address: &str,
        namespace: &NamespaceName,
        call: &Call,
    ) -> ServiceResult<T> {
        self.peers.stub(address)?.call(namespace, call).await.map_err(|error| {
            if !is_unanswered(&error) {
                return error;
            }
            self.roster.note_failure(address);
            error.context(format!("the builder at {address}"))
        })
    }

    /// Tries one builder after another. Pushing back is passed on, for the caller to slow down.
    async fn ask_any<T: DeserializeOwned>(
        &self,
        namespace: &NamespaceName,
        mut call: Call,
    ) -> ServiceResult<T> {
        let spread = matches!(&call, Call::Push(push)
            if push.options.flush == Flush::No && push.documents.len() >= BULK_BYTES);
        // If only its answer was lost, a second of these would undo the writes since the first.
        let patience =
            if matches!(call, Call::Restore(_) | Call::Drop) { Duration::ZERO } else { PATIENCE };
        let deadline = Instant::now() + patience;
        loop {
            let order = self.roster.in_order(namespace, spread).await?;
            for address in &order {
                if let Call::Delete(delete) = &mut call {
                    let others = order.iter().filter(|other| *other != address);
                    delete.options.other_builders = others.cloned().collect();
                }
                match self.ask(address, namespace, &call).await {
                    Err(error) if is_unanswered(&error) && Instant::now() < deadline => {}
                    outcome => return outcome,
                }
            }
            sleep(PAUSE).await;
        }
    }

    async fn flush_each(
        &self,
        namespace: &NamespaceName,
        builders: &[String],
        receipts: &[Receipt],
    ) -> Vec<ServiceResult<Written>> {
        let call = Call::Flush(receipts.to_vec());
        join_all(builders.iter().map(|address| self.ask(address, namespace, &call))).await
    }
}

fn is_unanswered(error: &ServiceError) -> bool {
    matches!(error.code, ErrorCode::Unavailable | ErrorCode::Timeout)
}

/// Each builder counts only the losses in its own spool.
fn sum(answers: impl Iterator<Item = ServiceResult<Written>>) -> ServiceResult<Written> {
    let (mut sum, mut newest) = (Written::default(), GenerationNumber(0));
    for answer in answers {
        let answer = answer?;
        if let WriteState::Published(generation) = answer.state {
            newest = newest.max(generation);
        }
        sum.superseded += answer.superseded;
        sum.superseded_keys.extend(answer.superseded_keys);
    }
    sum.superseded_keys.truncate(Written::MAX_NAMED_KEYS);
    Ok(Written { state: WriteState::Published(newest), ..sum })
}

#[async_trait]
impl Builder for BuilderClient {
    async fn push(&self, namespace: &NamespaceName, push: Push) -> ServiceResult<Written> {
        self.ask_any(namespace, Call::Push(push)).await
    }

    async fn delete(&self, namespace: &NamespaceName, delete: Delete) -> ServiceResult<Written> {
        self.ask_any(namespace, Call::Delete(delete)).await
    }

    async fn write_campaigns(
        &self,
        namespace: &NamespaceName,
        write: CampaignWrite,
    ) -> ServiceResult<Written> {
        self.ask_any(namespace, Call::Campaigns(write)).await
    }

    /// Without receipts every builder must answer. With them, those that do must find them covered.
    async fn flush(
        &self,
        namespace: &NamespaceName,
        receipts: &[Receipt],
    ) -> ServiceResult<Written> {
        let builders = self.roster.in_order(namespace, true).await?;
        let flushed = self.flush_each(namespace, &builders, &[]).await;
        let is_alive = |(_, answer): &(_, &ServiceResult<_>)| answer.is_ok();
        let alive = builders.iter().zip(&flushed).filter(is_alive);
        let alive: Vec<_> = alive.map(|(address, _)| address.clone()).collect();
        if receipts.is_empty() || alive.is_empty() {
            return sum(flushed.into_iter());
        }
        let failure = flushed.into_iter().find_map(Result::err);
        let checked = sum(self.flush_each(namespace, &alive, receipts).await.into_iter());
        checked.map_err(|error| match failure.filter(|_| error.is_retryable()) {
            Some(failure) => error.context(failure),
            None => error,
        })
    }

    async fn apply_schema(
        &self,
        namespace: &NamespaceName,
        schema_json: &str,
    ) -> ServiceResult<AppliedSchema> {
        self.ask_any(namespace, Call::ApplySchema(schema_json.to_owned())).await
    }

    async fn drop_namespace(&self, namespace: &NamespaceName) -> ServiceResult<GenerationNumber> {
        self.ask_any(namespace, Call::Drop).await
    }

    async fn compact(
        &self,
        namespace: &NamespaceName,
        how: Compaction,
    ) -> ServiceResult<Compacted> {
        self.ask_any(namespace, Call::Compact(how)).await
    }

    async fn collect(&self, namespace: &NamespaceName) -> ServiceResult<Collected> {
        self.ask_any(namespace, Call::Collect).await
    }

    async fn snapshot(
        &self,
        namespace: &NamespaceName,
        name: &str,
        at: Option<GenerationNumber>,
    ) -> ServiceResult<GenerationNumber> {
        self.ask_any(namespace, Call::Snapshot(name.to_owned(), at)).await
    }

    async fn remove_snapshot(
        &self,
        namespace: &NamespaceName,
        name: &str,
    ) -> ServiceResult<GenerationNumber> {
        self.ask_any(namespace, Call::RemoveSnapshot(name.to_owned())).await
    }

    async fn restore(
        &self,
        namespace: &NamespaceName,
        at: &str,
    ) -> ServiceResult<GenerationNumber> {
        self.ask_any(namespace, Call::Restore(at.to_owned())).await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use tonic::Status;

    use super::*;
    use crate::{Listener, Settings};

    #[tokio::test]
    async fn a_drop_or_a_restore_whose_answer_is_lost_is_not_sent_again() {
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        let answer = axum::routing::post(async || {
            match CALLS.fetch_add(1, Ordering::Relaxed) {
                ..3 => Status::from(ServiceError::unavailable("lost")),
                _ => Status::from(ServiceError::invalid("answered")),
            }
            .into_http::<axum::body::Body>()
        });
        let routes = axum::Router::new().route("/{service}/{method}", answer);
        let listener = Listener::bind("127.0.0.1:0", false, &Settings::default()).await.unwrap();
        let client = BuilderClient::new(vec![listener.address().to_string()], None);
        tokio::spawn(listener.serve(routes, std::future::pending()));
        let namespace = &"shop".parse().unwrap();
        assert!(is_unanswered(&client.drop_namespace(namespace).await.unwrap_err()));
        assert!(is_unanswered(&client.restore(namespace, "1").await.unwrap_err()));
        assert_eq!(CALLS.load(Ordering::Relaxed), 2);
        assert_eq!(client.collect(namespace).await.unwrap_err().message, "answered");
        assert_eq!(CALLS.load(Ordering::Relaxed), 4);
    }
}
