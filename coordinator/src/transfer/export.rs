//! Every winning record of a generation, tombstones included. It reads the bucket itself, segment
//! by segment, so that it evicts nothing that the workers' searches need.

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use roaring::RoaringBitmap;
use ysearch_catalog::Catalog;
use ysearch_proto::v1::{ExportRequest, ExportResponse};
use ysearch_segment::{Content, Row, Segment, fetch};
use ysearch_service::{
    ServiceError, ServiceResult,
    layers::{DeadlineLayer, Permit},
    worker::Pinned,
};
use ysearch_store::BlockCache;

use super::write_record;
use crate::{
    Coordinator,
    pin::Wanted,
    streaming::{BatchSize, Lifetime},
};

/// Holds a segment's dictionary and the blocks that two batches share.
const CACHE_BYTES: u64 = 32 << 20;
/// Each segment starts from it. Neighbours in a segment are of like length.
const FIRST_BATCH: BatchSize = BatchSize { items: 16, most_items: 8192, bytes: 1 << 20 };

pub(super) struct Records {
    pub pinned: Pinned,
    lossy: bool,
    cache: BlockCache,
    opened: usize,
    open: Option<(Segment, roaring::bitmap::IntoIter)>,
    batch: BatchSize,
    lifetime: Lifetime,
}

impl Coordinator {
    pub(crate) async fn export_lines(
        &self,
        request: ExportRequest,
    ) -> ServiceResult<BoxStream<'static, ServiceResult<ExportResponse>>> {
        let records =
            self.records(&request.namespace, request.at.as_deref(), request.lossy).await?;
        let batches = stream::try_unfold(records, async |mut records| {
            let Some(rows) = records.next_batch().await? else { return Ok(None) };
            let (generation, mut lines) = (&records.pinned.generation, String::new());
            rows.iter().for_each(|row| write_record(&mut lines, &generation.schema, row));
            let batch = ExportResponse { lines, records: rows.len() as u64 };
            ServiceResult::Ok(Some((batch, records)))
        });
        Ok(batches.into_stream().boxed())
    }

    pub(super) async fn records(
        &self,
        name: &str,
        at: Option<&str>,
        lossy: bool,
    ) -> ServiceResult<Records> {
        let wanted = Wanted { refreshes: true, ..Wanted::read(None, 0, at)? };
        let open = |permit: Permit| async move {
            Ok((self.pin(&permit.namespace, wanted).await?, permit))
        };
        let (pin, permit) =
            self.guarded(name, DeadlineLayer(self.0.settings.search.timeout), open).await?;
        if let Some(cause) = pin.stale {
            return Err(ServiceError::unavailable(cause));
        }
        let schema = &pin.pinned.generation.schema;
        let unstored =
            schema.fields.iter().filter(|field| !field.stored && field.name != schema.key);
        let unstored = Vec::from_iter(unstored.map(|field| &field.name));
        if !lossy && !unstored.is_empty() {
            return Err(loss(format!("the fields {unstored:?} are not stored")));
        }
        let cache = BlockCache::new(self.0.parts.bucket.clone(), CACHE_BYTES);
        let (pinned, lifetime) = (pin.pinned, Lifetime::begin(self, permit));
        Ok(Records { pinned, lossy, cache, opened: 0, open: None, batch: FIRST_BATCH, lifetime })
    }
}

fn loss(cause: String) -> ServiceError {
    ServiceError::conflict(format!(
        "{cause}, so values would be lost; --lossy goes on without them"
    ))
}

impl Records {
    pub async fn next_batch(&mut self) -> ServiceResult<Option<Vec<Row>>> {
        self.lifetime.go_on().await?;
        loop {
            if let Some((segment, ordinals)) = &mut self.open {
                let wanted =
                    Vec::from_iter(ordinals.take(self.batch.items).map(|at| (&*segment, at)));
                if !wanted.is_empty() {
                    let rows = fetch(&self.cache, &wanted, Content::Vectors).await?;
                    return self.admit(rows).map(Some);
                }
            }
            let Pinned { namespace, generation, .. } = &self.pinned;
            let Some(active) = generation.state.segments.get(self.opened) else { return Ok(None) };
            let catalog = Catalog::new(self.cache.bucket().clone(), namespace.clone());
            let (segment, dead) = tokio::try_join!(
                Segment::open(&self.cache, namespace, &active.summary),
                catalog.dead(active),
            )?;
            let winners = RoaringBitmap::from_iter(0..active.summary.records) - dead;
            self.open = Some((segment, winners.into_iter()));
            (self.opened, self.batch) = (self.opened + 1, FIRST_BATCH);
        }
    }

    fn admit(&mut self, rows: Vec<Row>) -> ServiceResult<Vec<Row>> {
        let stored_since = &self.pinned.generation.stored_since;
        let is_partial =
            |row: &&Row| !row.stored.is_empty() && !stored_since.stored_all(row.schema_version);
        if let Some(row) = rows.iter().find(is_partial).filter(|_| !self.lossy) {
            return Err(loss(format!(
                "{:?} was written before all its fields were stored",
                row.key
            )));
        }
        let size =
            |row: &Row| row.key.len() + row.stored.len() + row.payload.as_ref().map_or(0, Vec::len);
        self.batch.learn_from(rows.len(), rows.iter().map(size).sum());
        Ok(rows)
    }
}
