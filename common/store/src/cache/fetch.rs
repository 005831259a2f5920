//! What lies behind the memory: the second tier, and then the bucket. A block is fetched once for
//! all who want it, and a fetch that nobody waits for any more is dropped.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use foldhash::HashMap;
use futures::{
    FutureExt,
    future::{BoxFuture, Shared, join_all},
};
use parking_lot::Mutex;
use ysearch_model::Digest;

use super::{Key, hedge::Hedge};
use crate::{BlockFile, Bucket, Extent, Path, StoreError};

/// Reading across a gap of this size is cheaper than another request.
const MAX_GAP_BYTES: u64 = 8 << 10;
const MAX_REQUEST_BYTES: u64 = 8 << 20;

/// A larger and slower cache, such as a disk. It may lose or damage anything: what it gives is
/// checked as the bucket's bytes are.
#[async_trait]
pub trait SecondTier: Send + Sync + 'static {
    async fn get(&self, key: u128) -> Option<Bytes>;

    /// It does not wait.
    fn put(&self, key: u128, bytes: &[u8]);
}

pub(super) struct Fetcher {
    pub bucket: Bucket,
    tier: Option<Arc<dyn SecondTier>>,
    hedge: Hedge,
    flights: Mutex<HashMap<Key, Weak<Flight>>>,
}

/// The fetch of blocks that lie close together in one file. Whoever holds it, also after it has
/// landed, keeps it open to others.
pub(super) struct Flight {
    fetcher: Arc<Fetcher>,
    pub keys: Vec<Key>,
    /// The checked blocks, one for each key.
    pub blocks: Shared<BoxFuture<'static, Result<Vec<Bytes>, StoreError>>>,
}

impl Drop for Flight {
    fn drop(&mut self) {
        let mut flights = self.fetcher.flights.lock();
        for key in &self.keys {
            if flights.get(key).is_some_and(|flight| flight.strong_count() == 0) {
                flights.remove(key);
            }
        }
    }
}

impl Fetcher {
    pub fn new(bucket: Bucket, tier: Option<Arc<dyn SecondTier>>) -> Arc<Self> {
        Arc::new(Self { bucket, tier, hedge: Hedge::default(), flights: Mutex::default() })
    }

    /// The flights that bring these blocks, whether they were under way or not.
    pub fn board(self: &Arc<Self>, mut wanted: Vec<(Arc<BlockFile>, Extent)>) -> Vec<Arc<Flight>> {
        wanted.sort_unstable_by_key(|(file, at)| (file.identity, at.offset));
        wanted.dedup_by_key(|(file, at)| (file.identity, at.offset));
        let mut boarded = Vec::new();
        let mut flights = self.flights.lock();
        wanted.retain(|(file, at)| {
            let under_way = flights.get(&(file.identity, at.offset)).and_then(Weak::upgrade);
            under_way.map(|flight| boarded.push(flight)).is_none()
        });
        for (file, extents) in coalesce(wanted) {
            let keys = extents.iter().map(|at| (file.identity, at.offset)).collect();
            let blocks = self.clone().blocks(file, extents).boxed().shared();
            let flight = Arc::new(Flight { fetcher: self.clone(), keys, blocks });
            flights.extend(flight.keys.iter().map(|&key| (key, Arc::downgrade(&flight))));
            boarded.push(flight);
        }
        drop(flights);
        boarded.sort_unstable_by_key(Arc::as_ptr);
        boarded.dedup_by(|one, other| Arc::ptr_eq(one, other));
        boarded
    }

    async fn blocks(
        self: Arc<Self>,
        file: Arc<BlockFile>,
        extents: Vec<Extent>,
    ) -> Result<Vec<Bytes>, StoreError> {
        // An identity is a hash, so the keys of two files do not meet.
        let key = |at: Extent| file.identity.wrapping_add(at.offset.into());
        let kept = async |at: Extent| {
            file.cut(&self.tier.as_ref()?.get(key(at)).await?, at.offset, at).ok()
        };
        let kept = join_all(extents.iter().copied().map(kept)).await;

        let missing = extents.iter().zip(&kept).filter(|(_, kept)| kept.is_none());
        let span = missing
            .map(|(at, _)| at.range())
            .reduce(|span, next| span.start..span.end.max(next.end));
        let Some(span) = span else { return Ok(kept.into_iter().flatten().collect()) };
        let get = || self.bucket.get_range(&file.object, span.clone(), file.size);
        let bytes = self.hedge.run(span.end - span.start, get).await?;
        let block = |(&at, kept): (&Extent, Option<Bytes>)| {
            if let Some(block) = kept {
                return Ok(block);
            }
            let block = file.cut(&bytes, span.start, at)?;
            if let Some(tier) = &self.tier {
                let [start, end] = [at.offset, at.range().end].map(|at| (at - span.start) as usize);
                tier.put(key(at), &bytes[start..end]);
            }
            Ok(block)
        };
        extents.iter().zip(kept).map(block).collect()
    }

    pub async fn object(
        &self,
        object: &Path,
        size: u64,
        digest: &Digest,
    ) -> Result<Bytes, StoreError> {
        let key = u128::from_le_bytes(digest.0.as_chunks().0[1]);
        if let Some(tier) = &self.tier
            && let Some(kept) = tier.get(key).await.filter(|kept| Digest::of(kept) == *digest)
        {
            return Ok(kept);
        }
        let bytes = self.hedge.run(size, || self.bucket.get_verified(object, size, digest)).await?;
        self.tier.iter().for_each(|tier| tier.put(key, &bytes));
        Ok(bytes)
    }
}

/// Groups sorted blocks into requests.
fn coalesce(wanted: Vec<(Arc<BlockFile>, Extent)>) -> Vec<(Arc<BlockFile>, Vec<Extent>)> {
    let mut requests: Vec<(Arc<BlockFile>, Vec<Extent>)> = Vec::new();
    for (file, at) in wanted {
        match requests.last_mut() {
            Some((last, extents))
                if last.identity == file.identity
                    && at.offset.saturating_sub(extents[extents.len() - 1].range().end)
                        <= MAX_GAP_BYTES
                    && at.range().end - extents[0].offset <= MAX_REQUEST_BYTES =>
            {
                extents.push(at);
            }
            _ => requests.push((file, vec![at])),
        }
    }
    requests
}
