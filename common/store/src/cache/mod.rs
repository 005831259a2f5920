//! The cache of decoded blocks, and the rounds that fill it.
//!
//! A reader is a synchronous function over [`Blocks`]. It asks for all that it can name, and gives
//! [`Pending`] if anything was missing. [`BlockCache::read`] then fetches those blocks at once and
//! runs it again. So a cold read takes one round trip for each level of indirection, however many
//! segments and terms it touches, and a warm read never yields.

mod fetch;
mod hedge;

use std::{any::Any, sync::Arc};

use bytes::Bytes;
use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt, stream};
use quick_cache::{OptionsBuilder, Weighter, sync::Cache};
use ysearch_model::{Digest, Malformed};

pub use self::fetch::SecondTier;
use self::fetch::{Fetcher, Flight};
use crate::{BlockFile, Bucket, Extent, Path, StoreError};

/// A block must fit in a shard, so there are few.
const SHARDS: usize = 8;
const TYPICAL_BLOCK_BYTES: u64 = 8 << 10;
/// What the cache and the allocator spend on an entry.
const ENTRY_BYTES: usize = 256;
const MAX_REQUESTS_IN_FLIGHT: usize = 4096;

/// A block in the form that its readers use.
pub trait Decoded: Any + Send + Sync {
    fn heap_bytes(&self) -> usize;
}

impl<T: Copy + Send + Sync + 'static> Decoded for Vec<T> {
    fn heap_bytes(&self) -> usize {
        self.capacity() * size_of::<T>()
    }
}

/// A block is not at hand. [`Blocks`] has noted which, or why it never will be.
#[derive(Clone, Copy, Debug)]
pub struct Pending(());

pub type Attempt<T> = Result<T, Pending>;

/// Collects attempts without stopping at a pending one, so that one round serves them all.
pub fn attempt_all<T>(attempts: impl IntoIterator<Item = Attempt<T>>) -> Attempt<Vec<T>> {
    let attempts = attempts.into_iter();
    let (mut done, mut outcome) = (Vec::with_capacity(attempts.size_hint().0), Ok(()));
    for attempt in attempts {
        match attempt {
            Ok(value) => done.push(value),
            Err(pending) => outcome = Err(pending),
        }
    }
    outcome.map(|()| done)
}

/// A file's identity, and an offset in it.
type Key = (u128, u64);

/// What a decoded block is cached under: its file, and its offset or else a name that its reader
/// gives it. With a name, a warm read skips the blocks that lead to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Alias(u128, u128);

impl Alias {
    /// `group` tells apart the lists of names in one file. Nothing for a name of over 15 bytes.
    pub fn new(file: &BlockFile, group: u32, name: &[u8]) -> Option<Self> {
        let mut bytes = [0; 16];
        bytes[..15].get_mut(..name.len())?.copy_from_slice(name);
        bytes[15] = name.len() as u8 + 1;
        Some(Self(file.identity ^ u128::from(group) << 64, u128::from_le_bytes(bytes)))
    }

    pub fn of_place(file: &BlockFile, at: Extent) -> Self {
        Self(file.identity, at.offset.into())
    }
}

type Entry = Arc<dyn Decoded>;

#[derive(Clone)]
struct ByBytes;

impl Weighter<Alias, Entry> for ByBytes {
    fn weight(&self, _: &Alias, entry: &Entry) -> u64 {
        (entry.heap_bytes() + ENTRY_BYTES) as u64
    }
}

/// Clones share the cache.
#[derive(Clone)]
pub struct BlockCache {
    fetcher: Arc<Fetcher>,
    entries: Arc<Cache<Alias, Entry, ByBytes>>,
}

impl BlockCache {
    pub fn new(bucket: Bucket, capacity_bytes: u64) -> Self {
        Self::with_shards(bucket, capacity_bytes, SHARDS)
    }

    /// Cheap to make.
    pub fn for_one_reader(bucket: Bucket, capacity_bytes: u64) -> Self {
        Self::with_shards(bucket, capacity_bytes, 1)
    }

    fn with_shards(bucket: Bucket, capacity_bytes: u64, shards: usize) -> Self {
        let options = OptionsBuilder::new()
            .shards(shards)
            .weight_capacity(capacity_bytes)
            .estimated_items_capacity((capacity_bytes / TYPICAL_BLOCK_BYTES) as usize)
            .build()
            .expect("both capacities are set");
        let entries = Cache::with_options(options, ByBytes, <_>::default(), <_>::default());
        Self { fetcher: Fetcher::new(bucket, None), entries: Arc::new(entries) }
    }

    pub fn with_second_tier(self, tier: Arc<dyn SecondTier>) -> Self {
        Self { fetcher: Fetcher::new(self.bucket().clone(), Some(tier)), ..self }
    }

    /// The whole of an object, checked against what names it. Only the second tier keeps it.
    pub async fn get_verified(
        &self,
        object: &Path,
        size: u64,
        digest: &Digest,
    ) -> Result<Bytes, StoreError> {
        self.fetcher.object(object, size, digest).await
    }

    pub fn bucket(&self) -> &Bucket {
        &self.fetcher.bucket
    }

    pub fn used_bytes(&self) -> u64 {
        self.entries.weight()
    }

    /// Runs `reader` until it has all its blocks.
    pub async fn read<T>(
        &self,
        mut reader: impl FnMut(&mut Blocks<'_>) -> Attempt<T>,
    ) -> Result<T, StoreError> {
        let mut blocks = Blocks {
            cache: self,
            wanted: Vec::new(),
            held: HashMap::default(),
            flights: Vec::new(),
            failure: None,
        };
        loop {
            let attempt = reader(&mut blocks);
            if let Some(failure) = blocks.failure.take() {
                return Err(failure);
            }
            match attempt {
                Ok(value) => return Ok(value),
                Err(Pending(())) => Box::pin(blocks.fetch_wanted()).await?,
            }
        }
    }
}

/// One read's view of the cache.
pub struct Blocks<'a> {
    cache: &'a BlockCache,
    wanted: Vec<(Arc<BlockFile>, Extent)>,
    /// What this read fetched stays with it, so it ends even if the cache keeps nothing.
    held: HashMap<Key, Held>,
    /// Until their blocks are decoded and cached, other reads find them here.
    flights: Vec<Arc<Flight>>,
    failure: Option<StoreError>,
}

#[derive(Clone)]
enum Held {
    Checked(Bytes),
    Decoded(Entry),
}

impl Blocks<'_> {
    /// A block is always to be decoded to the same type.
    pub fn get<T: Decoded>(
        &mut self,
        file: &Arc<BlockFile>,
        at: Extent,
        decode: impl FnOnce(&[u8]) -> Result<T, Malformed>,
    ) -> Attempt<Arc<T>> {
        self.get_as(None, file, at, decode)
    }

    /// A block that was read under this alias, if it is still cached.
    pub fn by_alias<T: Decoded>(&self, alias: Alias) -> Option<Arc<T>> {
        let entry: Arc<dyn Any + Send + Sync> = self.cache.entries.get(&alias)?;
        entry.downcast().ok()
    }

    /// For what was decoded from a piece of another block.
    pub fn keep_as<T: Decoded>(&self, alias: Alias, decoded: &Arc<T>) {
        self.cache.entries.insert(alias, decoded.clone());
    }

    /// A block is always to be given the same alias, or none.
    pub fn get_as<T: Decoded>(
        &mut self,
        alias: Option<Alias>,
        file: &Arc<BlockFile>,
        at: Extent,
        decode: impl FnOnce(&[u8]) -> Result<T, Malformed>,
    ) -> Attempt<Arc<T>> {
        let (key, alias) = ((file.identity, at.offset), alias.unwrap_or(Alias::of_place(file, at)));
        let entry: Arc<dyn Any + Send + Sync> = match self.cache.entries.get(&alias) {
            Some(entry) => entry,
            None => match self.take(file, at)? {
                Held::Decoded(entry) => entry,
                Held::Checked(bytes) => {
                    let entry: Entry = Arc::new(self.check(file, at, decode(&bytes))?);
                    self.cache.entries.insert(alias, entry.clone());
                    self.held.insert(key, Held::Decoded(entry.clone()));
                    entry
                }
            },
        };
        self.check(file, at, entry.downcast().map_err(|_| Malformed("block index")))
    }

    /// Adds a block to this round that cannot be decoded before another has come.
    pub fn want(&mut self, file: &Arc<BlockFile>, at: Extent) {
        let key = (file.identity, at.offset);
        let at_hand = self.held.contains_key(&key)
            || self.cache.entries.contains_key(&Alias::of_place(file, at));
        if file.inline.is_none() && !at_hand {
            self.wanted.push((file.clone(), at));
        }
    }

    /// Ends the read with an error that names the file, if a block made no sense.
    pub fn check<T>(
        &mut self,
        file: &BlockFile,
        at: Extent,
        outcome: Result<T, Malformed>,
    ) -> Attempt<T> {
        outcome.map_err(|error| self.fail(file.damaged(at, format_args!("holds a {error}"))))
    }

    fn take(&mut self, file: &Arc<BlockFile>, at: Extent) -> Attempt<Held> {
        if let Some(held) = self.held.get(&(file.identity, at.offset)) {
            return Ok(held.clone());
        }
        let Some(bytes) = &file.inline else {
            self.wanted.push((file.clone(), at));
            return Err(Pending(()));
        };
        file.cut(bytes, 0, at).map(Held::Checked).map_err(|error| self.fail(error))
    }

    fn fail(&mut self, error: StoreError) -> Pending {
        self.failure.get_or_insert(error);
        Pending(())
    }

    async fn fetch_wanted(&mut self) -> Result<(), StoreError> {
        let flights = self.cache.fetcher.board(std::mem::take(&mut self.wanted));
        let land = |flight: Arc<Flight>| async move { Ok((flight.blocks.clone().await?, flight)) };
        let mut landed = stream::iter(flights).map(land).buffer_unordered(MAX_REQUESTS_IN_FLIGHT);
        while let Some((blocks, flight)) = landed.try_next().await? {
            for (&key, block) in flight.keys.iter().zip(blocks) {
                self.held.entry(key).or_insert(Held::Checked(block));
            }
            self.flights.push(flight);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Fault, Gate, Interposer, Method, block_checksum};

    /// A file of one-byte blocks, in which each holds the number of the next.
    async fn chain(bucket: &Bucket, blocks: u8, written_salt: u64) -> Arc<BlockFile> {
        let sealed = |number: u8| {
            let checksum = block_checksum(written_salt, extent(number).offset, &[number + 1]);
            [&[number + 1][..], &checksum].concat()
        };
        let bytes: Bytes = (0..blocks).flat_map(sealed).collect();
        let (object, size) = (Path::from("chain"), bytes.len() as u64);
        bucket.put_once(&object, bytes).await.unwrap();
        Arc::new(BlockFile { object, size, identity: 1, salt: 7, inline: None })
    }

    fn extent(number: u8) -> Extent {
        Extent { offset: u64::from(number) * 9, length: 1 }
    }

    /// Follows two links from each start, and counts the attempts.
    async fn follow(cache: &BlockCache, file: &Arc<BlockFile>) -> Result<usize, StoreError> {
        let mut attempts = 0;
        let read = cache.read(|blocks| {
            attempts += 1;
            let mut next = |at| Ok(blocks.get(file, extent(at), |bytes| Ok(bytes.to_vec()))?[0]);
            attempt_all([0, 10, 20].map(|start| next(start).and_then(&mut next)))
        });
        assert_eq!(read.await?, [2, 12, 22]);
        Ok(attempts)
    }

    #[tokio::test]
    async fn a_cold_read_takes_a_round_for_each_level_and_a_warm_one_takes_none() {
        let cache = BlockCache::new(Bucket::in_memory(), 1 << 20);
        let file = chain(cache.bucket(), 30, 7).await;
        assert_eq!(follow(&cache, &file).await, Ok(3));
        assert_eq!(follow(&cache, &file).await, Ok(1));
    }

    #[tokio::test]
    async fn a_read_ends_though_the_cache_keeps_nothing() {
        let cache = BlockCache::new(Bucket::in_memory(), 0);
        let file = chain(cache.bucket(), 30, 7).await;
        assert_eq!(follow(&cache, &file).await, Ok(3));
        assert_eq!(cache.used_bytes(), 0);
    }

    #[tokio::test]
    async fn a_sound_block_of_another_file_is_damage() {
        let cache = BlockCache::new(Bucket::in_memory(), 1 << 20);
        let file = chain(cache.bucket(), 30, 8).await;
        let damage = StoreError::damaged("chain", "the block at byte 0 fails its checksum");
        assert_eq!(follow(&cache, &file).await, Err(damage));
    }

    async fn interposed() -> (Interposer, BlockCache, Arc<BlockFile>) {
        let (bucket, interposer) = (Bucket::in_memory(), Interposer::default());
        let file = chain(&bucket, 30, 7).await;
        interposer.set_latency(std::time::Duration::from_millis(10));
        (interposer.clone(), BlockCache::new(bucket.behind(&interposer), 1 << 20), file)
    }

    #[tokio::test(start_paused = true)]
    async fn reads_at_the_same_time_share_their_requests() {
        let (interposer, cache, file) = interposed().await;
        futures::future::try_join_all((0..20).map(|_| follow(&cache, &file))).await.unwrap();
        assert_eq!(interposer.take_requests().len(), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_read_goes_on_when_the_one_that_began_its_request_is_dropped() {
        let (interposer, cache, file) = interposed().await;
        let [mut first, mut second] = [(); 2].map(|()| Box::pin(follow(&cache, &file)));
        assert!(
            futures::poll!(&mut first).is_pending() && futures::poll!(&mut second).is_pending()
        );
        drop(first);
        assert_eq!(second.await, Ok(3));
        assert_eq!(interposer.take_requests().len(), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_that_hangs_is_sent_again_and_a_failure_is_not_kept() {
        let (interposer, cache, file) = interposed().await;
        interposer.once(Method::Get, "chain", Fault::Refuse);
        assert!(follow(&cache, &file).await.is_err());
        interposer.once(Method::Get, "chain", Fault::PauseBefore(Gate::default()));
        let patience = std::time::Duration::from_secs(60);
        assert_eq!(tokio::time::timeout(patience, follow(&cache, &file)).await, Ok(Ok(3)));
    }
}
