//! Campaigns: immutable batches that a generation names. Of the copies of an ID in them, the one
//! that ranks highest is the campaign, as with documents.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::future::try_join_all;
use prost::Message;
use ysearch_model::{CommitStamp, Digest, Malformed, NamespaceName, SegmentId, Version};
use ysearch_proto::storage as proto;
use ysearch_store::{Bucket, StoreError, WeighedCache, names};

use crate::{ActiveSegment, State};

/// Each tier's batches have this many times the records of the one below, and so many are folded.
const TIER_RATIO: u32 = 4;

/// Names a batch's object. Its ID is minted as a segment's is, and has the same floor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchLink {
    pub id: SegmentId,
    pub size: u64,
    pub digest: Digest,
    pub records: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CampaignRecord {
    pub id: String,
    pub version: Version,
    pub stamp: CommitStamp,
    /// A JSON object. A tombstone has none.
    pub definition: Option<String>,
}

#[derive(Debug)]
pub struct CampaignBatch {
    pub link: BatchLink,
    /// In order of ID.
    pub records: Vec<CampaignRecord>,
}

/// A record, by the place of its batch in a generation and its own place in that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CampaignPlace {
    pub batch: usize,
    pub number: u32,
}

/// The batches of one generation.
pub struct Campaigns(pub Vec<Arc<CampaignBatch>>);

/// Batches in memory, each read once for all who ask.
pub struct Shelf {
    bucket: Bucket,
    batches: WeighedCache<Digest, CampaignBatch>,
}

impl CampaignRecord {
    pub fn rank(&self) -> (&[u8], CommitStamp) {
        (self.version.as_bytes(), self.stamp)
    }
}

impl CampaignBatch {
    /// Keeps the copy of each ID that ranks highest, or of equals the last. Gives its bytes too.
    pub fn new(id: SegmentId, mut records: Vec<CampaignRecord>) -> (Self, Bytes) {
        records.sort_by(|one, other| (&one.id, one.rank()).cmp(&(&other.id, other.rank())));
        records.reverse();
        records.dedup_by(|loser, winner| loser.id == winner.id);
        records.reverse();
        let stored =
            records.iter().map(|CampaignRecord { id, version: given, stamp, definition }| {
                let (id, definition, mut version) = (id.clone(), definition.clone(), Vec::new());
                given.encode(&mut version);
                proto::CampaignRecord { id, version: version.into(), stamp: stamp.0, definition }
            });
        let bytes = Bytes::from(proto::CampaignBatch { records: stored.collect() }.encode_to_vec());
        let (size, digest) = (bytes.len() as u64, Digest::of(&bytes));
        (
            Self { link: BatchLink { id, size, digest, records: records.len() as u32 }, records },
            bytes,
        )
    }

    fn decode(link: BatchLink, bytes: Bytes) -> Result<Self, Malformed> {
        let stored = proto::CampaignBatch::decode(bytes).map_err(|_| Malformed("protobuf"))?;
        let record = |proto::CampaignRecord { id, version, stamp, definition }| {
            Ok(CampaignRecord {
                id,
                version: Version::decode(&version)?,
                stamp: CommitStamp(stamp),
                definition,
            })
        };
        Ok(Self {
            link,
            records: stored.records.into_iter().map(record).collect::<Result<_, _>>()?,
        })
    }
}

impl Campaigns {
    pub fn record(&self, CampaignPlace { batch, number }: CampaignPlace) -> &CampaignRecord {
        &self.0[batch].records[number as usize]
    }

    /// It may be a tombstone.
    pub fn winner(&self, id: &str) -> Option<CampaignPlace> {
        let copies = self.0.iter().enumerate().filter_map(|(batch, found)| {
            let number = found.records.binary_search_by(|record| record.id.as_str().cmp(id));
            Some(CampaignPlace { batch, number: number.ok()? as u32 })
        });
        copies.max_by_key(|place| self.record(*place).rank())
    }

    pub fn is_live(&self, place: CampaignPlace) -> bool {
        let record = self.0.get(place.batch).and_then(|it| it.records.get(place.number as usize));
        record.is_some_and(|record| {
            record.definition.is_some()
                && (self.0.len() == 1 || self.winner(&record.id) == Some(place))
        })
    }
}

impl Shelf {
    /// Long, since many campaigns take seconds to load.
    pub const IDLE: Duration = Duration::from_mins(10);

    pub fn new(bucket: Bucket, most_records: u64) -> Self {
        let batches = WeighedCache::new(most_records, Self::IDLE, |batch: &CampaignBatch| {
            batch.records.len() + 8
        });
        Self { bucket, batches }
    }

    pub async fn load(
        &self,
        namespace: &NamespaceName,
        links: &[BatchLink],
    ) -> Result<Campaigns, StoreError> {
        let load = async |link: &BatchLink| {
            let read = async {
                let object = names::campaign_batch(namespace, link.id);
                let bytes = self.bucket.get_verified(&object, link.size, &link.digest).await?;
                let batch = CampaignBatch::decode(*link, bytes);
                batch.map(Arc::new).map_err(|error| StoreError::damaged(object, error))
            };
            self.batches.get_or_load(&link.key(), read).await
        };
        try_join_all(links.iter().map(load)).await.map(Campaigns)
    }

    pub async fn store(
        &self,
        namespace: &NamespaceName,
        (batch, bytes): (CampaignBatch, Bytes),
    ) -> Result<BatchLink, StoreError> {
        let link = batch.link;
        self.bucket.put_once(&names::campaign_batch(namespace, link.id), bytes).await?;
        self.batches.insert(link.key(), Arc::new(batch));
        Ok(link)
    }
}

impl BatchLink {
    /// A retry writes the same records under another ID.
    fn key(&self) -> Digest {
        Digest::of(&[&self.id.to_bytes()[..], &self.digest.0].concat())
    }

    fn tier(&self) -> u32 {
        self.records.max(1).ilog(TIER_RATIO)
    }
}

impl State {
    /// The batches of the lowest tier that is full, if one is.
    pub fn batches_to_fold(&self) -> Vec<BatchLink> {
        let of_tier = |tier| self.campaigns.iter().copied().filter(move |link| link.tier() == tier);
        let tiers = self.campaigns.iter().map(BatchLink::tier);
        let full = tiers.filter(|&tier| of_tier(tier).count() >= TIER_RATIO as usize).min();
        full.into_iter().flat_map(of_tier).collect()
    }

    /// The places of the batches that tables cover: those of the highest tier, which seldom change.
    pub fn tabled_batches(&self) -> Vec<usize> {
        let highest = self.campaigns.iter().map(BatchLink::tier).max();
        (0..self.campaigns.len()).filter(|&at| Some(self.campaigns[at].tier()) == highest).collect()
    }

    pub fn table_address(&self, segment: &ActiveSegment) -> u128 {
        self.address(segment, &self.tabled_batches())
    }

    /// The hash of all that a cell or a table is made from.
    pub fn address(&self, segment: &ActiveSegment, batches: &[usize]) -> u128 {
        let batches = batches.iter().flat_map(|&at| self.campaigns[at].digest.0);
        let inputs = segment.summary.commit_digest.iter().copied().chain(self.schema.digest.0);
        u128::from_le_bytes(Digest::of(&Vec::from_iter(inputs.chain(batches))).0.as_chunks().0[0])
    }
}
