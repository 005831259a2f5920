//! Writing campaigns. A batch needs no build, so it goes straight to the bucket and not to the spool.

use std::sync::{Arc, LazyLock};

use xxhash_rust::xxh3::xxh3_128;
use ysearch_catalog::{CampaignRecord, Campaigns, CatalogError, Generation};
use ysearch_model::{Documents, Limits, NamespaceName, Schema, Version, VersionKind};
use ysearch_service::{
    ServiceError, ServiceResult,
    builder::{CampaignWrite, WriteOptions, WriteState, Written},
    campaign::Definition,
    control::Stamped,
};

use super::{Ingest, losses::Tally};
use crate::{heads::dropped, tasks::blocking};

/// Reads a campaign's ID, version and `_deleted` by the rules for documents.
static ENVELOPE: LazyLock<Schema> = LazyLock::new(|| {
    let draft =
        ysearch_model::SchemaDraft::from_json(r#"{"fields": [], "unknown_fields": "ignore"}"#);
    draft.and_then(|draft| draft.apply(None, &Limits::default())).expect("it is a valid schema")
});

/// A campaign, or its tombstone, that has no stamp yet.
struct Pushed {
    id: String,
    version: Option<Version>,
    definition: Option<String>,
}

impl Ingest {
    pub async fn write_campaigns(
        self: &Arc<Self>,
        namespace: &NamespaceName,
        CampaignWrite { lines, idempotency_key }: CampaignWrite,
    ) -> ServiceResult<Written> {
        let (limits, fingerprint) = (self.settings.limits, xxh3_128(&lines));
        limits.check_request_bytes(lines.len())?;
        self.reserve.check_write(lines.len() as u64)?;
        let before =
            self.press.heads.existing(namespace).await.map_err(|error| match error.code {
                ysearch_service::ErrorCode::NotFound => {
                    error.context("campaigns need a schema; apply one first")
                }
                _ => error,
            })?;
        let schema = before.schema.clone();
        let pushed = blocking(move || read(&lines, &schema, &limits)).await?;
        let options = WriteOptions { idempotency_key, ..WriteOptions::default() };
        let (stamped, head) = self.stamp(namespace, &options, false, fingerprint).await?;
        let head = head.ok_or_else(|| CatalogError::NotFound(namespace.clone()))?;
        if head.state.incarnation != before.state.incarnation
            || stamped.stamp <= head.state.drop_stamp
        {
            return Err(dropped(namespace));
        }
        let accepted = pushed.len() as u64;
        let current = self.press.shelf.load(namespace, &head.state.campaigns).await?;
        let records = stamp(pushed, &stamped, &current);
        let head = self.publish_campaigns(namespace, &head, &records).await?;

        let (current, mut tally) =
            (self.press.shelf.load(namespace, &head.state.campaigns).await?, Tally::default());
        for record in &records {
            let winner = current.winner(&record.id).map(|place| current.record(place));
            if let Some(winner) = winner.filter(|winner| *winner != record) {
                tally.count_key(&record.id, record.version.kind(), winner.version.kind());
            }
        }
        if let Err(error) = self.publisher.fold_campaigns(namespace, &*self.entropy, false).await {
            tracing::warn!(%error, %namespace, "the next write of campaigns will fold them");
        }
        tally.report(Written {
            state: WriteState::Published(head.id.number),
            accepted,
            ..Written::default()
        })
    }

    async fn publish_campaigns(
        &self,
        namespace: &NamespaceName,
        head: &Arc<Generation>,
        records: &[CampaignRecord],
    ) -> ServiceResult<Arc<Generation>> {
        if records.is_empty() {
            return Ok(head.clone());
        }
        let published =
            self.publisher.publish_batch_of(namespace, head, records, &[], &*self.entropy).await?;
        published.ok_or_else(|| {
            ServiceError::unavailable("garbage collection passed the batch; send it again")
        })
    }
}

fn read(lines: &[u8], schema: &Schema, limits: &Limits) -> ServiceResult<Vec<Pushed>> {
    if !schema.matching {
        return Err(ServiceError::conflict(
            "the schema says \"matching\": false; copy the namespace to one that does not",
        ));
    }
    let one = |text: &str| {
        let envelope = ENVELOPE.read_within(text, limits)?;
        let definition = (!envelope.deleted).then(|| Definition::read(text)).transpose()?;
        definition.as_ref().map(|definition| definition.plan(schema, limits)).transpose()?;
        let definition = definition.map(|definition| definition.to_json());
        Ok(Pushed { id: envelope.key.into_owned(), version: envelope.version, definition })
    };
    ysearch_service::each_document(Documents::new(lines), one)
}

/// A delete that gives no version takes the successor of a caller's, and leaves an unknown ID alone.
fn stamp(
    pushed: Vec<Pushed>,
    Stamped { stamp, minted, .. }: &Stamped,
    current: &Campaigns,
) -> Vec<CampaignRecord> {
    let mut given = foldhash::HashMap::<String, Version>::default();
    let record = |Pushed { id, version, definition }: Pushed| {
        let stored = || current.winner(&id).map(|place| current.record(place));
        let version = match (version, &definition) {
            (Some(version), _) => version,
            (None, Some(_)) => minted.clone(),
            (None, None) => {
                // A retry must not delete what was written after its first attempt.
                let stored =
                    stored().filter(|stored| stored.stamp < *stamp && stored.definition.is_some());
                let rivals = stored.map(|stored| &stored.version).into_iter().chain(given.get(&id));
                match rivals.max_by_key(|version| version.as_bytes())? {
                    rival if rival.kind() == VersionKind::Minted => minted.clone(),
                    rival => rival.successor(),
                }
            }
        };
        if given.get(&id).is_none_or(|earlier| earlier.as_bytes() < version.as_bytes()) {
            given.insert(id.clone(), version.clone());
        }
        Some(CampaignRecord { id, version, stamp: *stamp, definition })
    };
    pushed.into_iter().filter_map(record).collect()
}
