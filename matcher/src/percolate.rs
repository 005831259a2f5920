//! Matching documents that are not stored. They become a segment in memory, so they match and score
//! as they would in the bucket, under the generation's statistics.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashSet;
use ysearch_model::{
    CommitStamp, DocumentId, Documents, Record, Schema, SegmentId, UnknownFields, Version,
};
use ysearch_proto::v1::{PercolateRequest, PercolateResponse, Percolated, ScoredCampaign};
use ysearch_segment::Segment;
use ysearch_service::{ServiceError, ServiceResult, each_document};
use ysearch_store::BlockCache;

use crate::{
    LocalMatcher,
    view::{Articles, View},
};

/// A segment of this much takes a few tens of milliseconds to build.
const LOT_BYTES: usize = 2 << 20;
const LOT_CACHE_BYTES: u64 = 64 << 20;

impl LocalMatcher {
    pub(crate) async fn percolated(
        &self,
        request: PercolateRequest,
    ) -> ServiceResult<PercolateResponse> {
        let namespace = request.namespace.parse()?;
        let view =
            self.view(&namespace, self.head(&namespace, request.min_generation).await?).await?;
        let mut schema = Schema::clone(&view.generation.schema);
        // No campaign can name a field that the schema has yet to infer, and nothing is read back.
        if schema.inferred {
            schema.unknown_fields = UnknownFields::Ignore;
        }
        schema.fields.iter_mut().for_each(|field| field.stored = false);
        let documents = each_document(Documents::new(&request.documents), |text| {
            let document = schema.read_within(text, &self.settings.limits)?;
            Ok((document.key.into_owned(), (!document.deleted).then_some(text)))
        })?;
        let (mut results, mut rest) = (Vec::with_capacity(documents.len()), &documents[..]);
        while let Some(lot) = next_lot(&mut rest) {
            results.extend(view.percolate(&schema, lot).await?);
            if !rest.is_empty() {
                tokio::task::yield_now().await;
            }
        }
        Ok(PercolateResponse { results, generation: view.generation.id.number.0 })
    }
}

type Keyed<'a> = (String, Option<&'a str>);

/// A segment holds a key once, so one that comes again starts the next lot.
fn next_lot<'l, 'a>(rest: &mut &'l [Keyed<'a>]) -> Option<&'l [Keyed<'a>]> {
    let (mut keys, mut bytes) = (HashSet::default(), 0);
    let fitting = rest.iter().take_while(|(key, text)| {
        let has_room = bytes < LOT_BYTES;
        bytes += text.map_or(key.len(), str::len);
        has_room && keys.insert(key)
    });
    rest.split_off(..fitting.count()).filter(|lot| !lot.is_empty())
}

impl View<'_> {
    async fn percolate(
        &self,
        schema: &Schema,
        lot: &[Keyed<'_>],
    ) -> ServiceResult<Vec<Percolated>> {
        let unmatched =
            |(key, _): &Keyed<'_>| Percolated { key: key.clone(), campaigns: Vec::new() };
        let mut results = Vec::from_iter(lot.iter().map(unmatched));
        if self.campaigns.0.is_empty() {
            return Ok(results);
        }
        let (version, stamp, mut files) = (Version::integer(0), CommitStamp(0), BTreeMap::new());
        let records = Vec::from_iter(lot.iter().map(|(key, source)| Record {
            key,
            version: version.clone(),
            stamp,
            source: *source,
        }));
        let built = ysearch_segment::build(SegmentId(0), schema, &records, &mut files)
            .map_err(ServiceError::internal)?;
        let mut ordinals = Vec::from_iter(
            built.key_run.iter().flat_map(|page| page.entries()).map(|it| (it.id, it.ordinal)),
        );
        ordinals.sort_unstable();
        let segment = &Arc::new(
            Segment::in_memory(&self.namespace, built, files).map_err(ServiceError::internal)?,
        );
        let cache = &BlockCache::for_one_reader(self.cache().bucket().clone(), LOT_CACHE_BYTES);
        let articles = Articles { cache, segment, ordinals: 0..segment.summary().documents };

        let mut candidates = Vec::new();
        for batch in 0..self.campaigns.0.len() {
            candidates.extend(self.candidates(batch, &articles).await?);
        }
        let matches = self.score(&articles, candidates).await?;
        for Percolated { key, campaigns } in &mut results {
            let id = DocumentId::of_key(key);
            let ordinal = ordinals[ordinals.partition_point(|(other, _)| *other < id)].1;
            let own = matches[matches.partition_point(|found| found.ordinal < ordinal)..].iter();
            campaigns.extend(own.take_while(|found| found.ordinal == ordinal).map(|found| {
                ScoredCampaign {
                    id: self.campaigns.record(found.campaign).id.clone(),
                    score: found.score,
                }
            }));
        }
        Ok(results)
    }
}
