//! Push, delete and flush, from the request to its answer.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join_all;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};
use ysearch_catalog::{CatalogError, Generation};
use ysearch_model::{DocumentId, GenerationNumber, NamespaceName, Schema, VersionKind};
use ysearch_service::{
    ServiceError, ServiceResult,
    builder::{Delete, Flush, Proposal, Push, Receipt, WriteOptions, WriteState, Written},
    control::{Batch, Stamped},
};

use super::{
    Ingest,
    seal::Fate,
    spool_file::{Basis, Records, StampedBatch},
    validation::{Validated, validate},
};
use crate::{
    heads::{dropped, life_of},
    steps,
    tasks::blocking,
};

/// Validating less than this takes less time than handing it to another thread.
const INLINE_BYTES: usize = 16 << 10;
/// A batch is validated again whenever the schema has changed under it.
const MAX_VALIDATIONS: usize = 8;

type Head = Option<Arc<Generation>>;

impl Ingest {
    pub async fn push(
        self: &Arc<Self>,
        namespace: &NamespaceName,
        push: Push,
    ) -> ServiceResult<Written> {
        self.settings.limits.check_request_bytes(push.documents.len())?;
        let push = Arc::new(push);
        let (mut head, mut validated) = self.validate_first(namespace, &push).await?;
        if push.dry_run || validated.records.count == 0 {
            return self.answer_unwritten(namespace, &push, &head, validated).await;
        }
        let (fingerprint, caller) =
            (xxh3_128(&push.documents), validated.records.has_caller_versions);
        let (stamped, mut now) = self.stamp(namespace, &push.options, caller, fingerprint).await?;

        let mut inferred_schema_json = None;
        for _ in 0..MAX_VALIDATIONS {
            check_after_drop(namespace, &stamped, &now)?;
            if schema_of(&now) == Some(&validated.schema) {
                validated.is_inferred = false;
            } else if schema_of(&now) != schema_of(&head) {
                validated = self.validate(namespace, &push, &now).await?;
            }
            head = now;
            if let Some(head) = head.as_ref().filter(|_| !validated.is_inferred) {
                let Validated { records, refused, .. } = validated;
                let written = self.write(namespace, head, stamped, records, &push.options).await?;
                return Ok(Written { refused, inferred_schema_json, ..written });
            }
            now = self.mint(namespace, &validated.schema).await?;
            inferred_schema_json = schema_of(&now).map(|schema| schema.to_json());
        }
        Err(ServiceError::unavailable(format!("the schema of {namespace} keeps changing")))
    }

    pub async fn delete(
        self: &Arc<Self>,
        namespace: &NamespaceName,
        Delete { keys, version, options }: Delete,
    ) -> ServiceResult<Written> {
        let (limits, mut fingerprint) = (&self.settings.limits, Xxh3::new());
        for key in &keys {
            if key.is_empty() {
                return Err(ServiceError::invalid("a key cannot be empty"));
            }
            limits.check_key_bytes(key.len())?;
            fingerprint.update(&DocumentId::of_key(key).0.to_le_bytes());
        }
        if let Some(version) = &version {
            limits.check_version_bytes(version.as_bytes().len())?;
            fingerprint.update(version.as_bytes());
        }
        if schema_of(&self.press.heads.known(namespace)).is_none() {
            self.press.heads.existing(namespace).await?;
        }
        let caller = version.as_ref().is_some_and(|version| version.kind() != VersionKind::Minted);
        let (stamped, head) =
            self.stamp(namespace, &options, caller, fingerprint.digest128()).await?;
        check_after_drop(namespace, &stamped, &head)?;
        let head = head.filter(|head| !head.state.is_dropped());
        let head = head.ok_or_else(|| CatalogError::NotFound(namespace.clone()))?;

        let mut records = Records::default();
        if version.is_none() && stamped.has_caller_versions {
            self.push_successors(namespace, &keys, &stamped, &options, &mut records).await?;
        } else {
            keys.iter().for_each(|key| records.push(key, version.as_ref(), None));
        }
        let written = self.write(namespace, &head, stamped, records, &options).await?;
        Ok(Written { accepted: keys.len() as u64, ..written })
    }

    pub async fn flush(
        self: &Arc<Self>,
        namespace: &NamespaceName,
        receipts: &[Receipt],
    ) -> ServiceResult<Written> {
        self.drain(namespace).await?;
        let head = self.press.heads.existing(namespace).await?;
        for receipt in receipts {
            if receipt.stamp <= head.state.drop_stamp {
                return Err(dropped(namespace));
            }
            if !head.state.covers(receipt.spool, receipt.seal) {
                return Err(ServiceError::unavailable(format!(
                    "no generation covers receipt {receipt} yet. If the builder that gave it out \
                     has lost its disk, push those documents again"
                )));
            }
        }
        let state = WriteState::Published(self.served(namespace, &head).await?);
        let own = receipts.iter().copied().filter(|receipt| receipt.spool == self.node);
        self.ledger.sum(namespace, own).report(Written { state, ..Written::default() })
    }

    /// Makes sure that `latest` has reached a head that this builder may not have published: its
    /// publisher could have died right after the commit.
    async fn served(
        &self,
        namespace: &NamespaceName,
        head: &Generation,
    ) -> ServiceResult<GenerationNumber> {
        let latest = ysearch_catalog::LatestWriter::open(self.press.catalog(namespace)).await?;
        if latest.named() < Some(head.id) {
            self.publisher.publish(namespace, Proposal::Mend).await?;
        }
        Ok(head.id.number)
    }

    /// Validates against the last head seen, and only asks for the current one if that fails.
    async fn validate_first(
        &self,
        namespace: &NamespaceName,
        push: &Arc<Push>,
    ) -> ServiceResult<(Head, Validated)> {
        let known = self.press.heads.known(namespace).filter(|_| !push.dry_run);
        let mut refused = None;
        if known.is_some() {
            match self.validate(namespace, push, &known).await {
                Ok(valid) if valid.records.count > 0 => return Ok((known, valid)),
                outcome => refused = Some(outcome),
            }
        }
        let head = self.press.heads.current(namespace).await?;
        let validated = match refused.filter(|_| schema_of(&head) == schema_of(&known)) {
            Some(outcome) => outcome?,
            None => self.validate(namespace, push, &head).await?,
        };
        Ok((head, validated))
    }

    async fn validate(
        &self,
        namespace: &NamespaceName,
        push: &Arc<Push>,
        head: &Head,
    ) -> ServiceResult<Validated> {
        let (schema, limits) = (schema_of(head).cloned(), self.settings.limits);
        if schema.is_none() && !self.settings.namespaces.auto_create {
            return Err(ServiceError::not_found(format!(
                "namespace {namespace} does not exist, and namespaces.auto_create is off: apply a \
                 schema first"
            )));
        }
        if push.documents.len() < INLINE_BYTES {
            return validate(push, schema.as_ref(), &limits);
        }
        let push = push.clone();
        blocking(move || validate(&push, schema.as_ref(), &limits)).await
    }

    async fn answer_unwritten(
        self: &Arc<Self>,
        namespace: &NamespaceName,
        push: &Push,
        head: &Head,
        Validated { schema, is_inferred, records, refused }: Validated,
    ) -> ServiceResult<Written> {
        let flushes = !push.dry_run && push.options.flush != Flush::No && schema_of(head).is_some();
        let written = if flushes { self.flush(namespace, &[]).await? } else { Written::default() };
        let inferred_schema_json = is_inferred.then(|| schema.to_json());
        Ok(Written { accepted: records.count, refused, inferred_schema_json, ..written })
    }

    /// Gives the head as of the stamp too.
    pub(super) async fn stamp(
        &self,
        namespace: &NamespaceName,
        options: &WriteOptions,
        has_caller_versions: bool,
        fingerprint: u128,
    ) -> ServiceResult<(Stamped, Head)> {
        let memo = Bytes::copy_from_slice(&fingerprint.to_le_bytes());
        let idempotency_key = options.idempotency_key.clone();
        let batch =
            Batch { idempotency_key, node: self.node, has_caller_versions, memo: memo.clone() };
        self.press.ensure_claim().await?;
        let stamped = self.press.control.stamp(namespace, batch).await?;
        steps::reached("stamped");
        if stamped.memo != memo {
            return Err(ServiceError::conflict(
                "the idempotency key was used for a different write in the last ten minutes",
            ));
        }
        let head = match stamped.head {
            Some(head) => Some(self.press.heads.at_least(namespace, head).await?),
            None => None,
        };
        Ok((stamped, head))
    }

    async fn mint(&self, namespace: &NamespaceName, schema: &Schema) -> ServiceResult<Head> {
        let proposal = Proposal::InferSchema { schema_json: schema.to_json() };
        let head = self.publisher.publish(namespace, proposal).await?;
        self.press.heads.at_least(namespace, head).await.map(Some)
    }

    /// A minted version may rank below a caller's, so each tombstone takes the successor of the
    /// version that it must beat.
    async fn push_successors(
        self: &Arc<Self>,
        namespace: &NamespaceName,
        keys: &[String],
        stamped: &Stamped,
        options: &WriteOptions,
        records: &mut Records,
    ) -> ServiceResult<()> {
        let others = options.other_builders.iter().map(|address| async move {
            let flushed = self.peers.at(address)?.flush_spool(namespace).await;
            flushed.map_err(|error| error.context(format!("flushing the builder at {address}")))
        });
        tokio::try_join!(self.drain(namespace), try_join_all(others))?;
        // The last holder may have died before its locators were in.
        let mended = self.publisher.publish(namespace, Proposal::Mend).await?.id;
        let keys: std::collections::BTreeMap<_, _> =
            keys.iter().map(|key| (DocumentId::of_key(key), key)).collect();
        let ids: Vec<_> = keys.keys().copied().collect();
        let located = self.press.control.locate(namespace, &ids).await?;
        if located.generation < Some(mended) {
            return Err(ServiceError::unavailable("the locators are being rebuilt"));
        }
        for entry in located.locators.into_iter().map(|locator| locator.entry) {
            // A retry must not delete what was written after its first attempt.
            if let Some(key) = keys.get(&entry.id).filter(|_| entry.stamp < stamped.stamp) {
                // Deleting again and again must not lengthen the version each time.
                let is_done = entry.tombstone && entry.version.as_bytes().ends_with(&[0]);
                let version = if is_done { entry.version } else { entry.version.successor() };
                records.push(key, Some(&version), None);
            }
        }
        Ok(())
    }

    async fn write(
        self: &Arc<Self>,
        namespace: &NamespaceName,
        head: &Generation,
        Stamped { stamp, minted, .. }: Stamped,
        records: Records,
        options: &WriteOptions,
    ) -> ServiceResult<Written> {
        let accepted = records.count;
        if accepted == 0 {
            return self.flush(namespace, &[]).await;
        }
        let basis = Basis { life: life_of(&head.state), schema: head.schema.clone() };
        let batch = StampedBatch { stamp, minted, records };
        let (receipt, ticket) =
            self.append(namespace, basis, batch, options.flush == Flush::Now).await?;
        metrics::counter!("ysearch_records_spooled_total").increment(accepted);
        let written =
            Written { accepted, state: WriteState::Spooled(receipt), ..Written::default() };
        if options.flush == Flush::No {
            return Ok(written);
        }
        let Fate::Published(generation) = ticket.wait().await? else {
            return Err(dropped(namespace));
        };
        let written = Written { state: WriteState::Published(generation), ..written };
        self.ledger.sum(namespace, [receipt].into_iter()).report(written)
    }
}

fn schema_of(head: &Head) -> Option<&Arc<Schema>> {
    head.as_ref().filter(|head| !head.state.is_dropped()).map(|head| &head.schema)
}

fn check_after_drop(
    namespace: &NamespaceName,
    stamped: &Stamped,
    head: &Head,
) -> ServiceResult<()> {
    match head {
        Some(head) if stamped.stamp <= head.state.drop_stamp => Err(dropped(namespace)),
        _ => Ok(()),
    }
}
