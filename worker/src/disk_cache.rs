//! The cache's second tier: blocks on the local disk, as the bucket has them. It outlives the
//! process, and its folder may be deleted whenever no process uses it.

use std::{io, path::Path, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use foyer::{
    BlockEngineConfig, DeviceBuilder, FsDeviceBuilder, HybridCache, HybridCacheBuilder,
    HybridCachePolicy, RecoverMode,
};
use ysearch_store::SecondTier;

/// Space is reclaimed a file at a time, and each file stays open.
const LEAST_FILE_BYTES: usize = 1 << 20;
const USUAL_FILE_BYTES: usize = 16 << 20;
const FILES: std::ops::RangeInclusive<usize> = 16..=1024;

pub struct DiskCache(HybridCache<u128, Bytes>);

impl DiskCache {
    /// The caller sees to it that no other process uses the folder.
    pub async fn open(folder: &Path, capacity_bytes: u64) -> io::Result<Arc<Self>> {
        let capacity = capacity_bytes as usize;
        if capacity < FILES.start() * LEAST_FILE_BYTES {
            return Err(io::Error::other("cache.disk_bytes must be 0, or 16MiB or more"));
        }
        let file_bytes = USUAL_FILE_BYTES.clamp(capacity / FILES.end(), capacity / FILES.start());
        let file_bytes = file_bytes / LEAST_FILE_BYTES * LEAST_FILE_BYTES;
        clear_if_resized(folder, capacity)?;
        let device = FsDeviceBuilder::new(folder).with_capacity(capacity).build();
        let engine =
            BlockEngineConfig::new(device.map_err(io::Error::other)?).with_block_size(file_bytes);
        // Its own memory holds one entry: decoded blocks are cached in front of it.
        let cache = HybridCacheBuilder::new()
            .with_policy(HybridCachePolicy::WriteOnInsertion)
            .memory(1)
            .with_shards(1)
            .storage()
            .with_engine_config(engine)
            .with_recover_mode(RecoverMode::Quiet);
        Ok(Arc::new(Self(cache.build().await.map_err(io::Error::other)?)))
    }

    /// Returns once all that was put has been written.
    pub async fn flush(&self) {
        self.0.storage().wait().await;
    }
}

/// Files beyond a smaller capacity would otherwise stay for ever.
fn clear_if_resized(folder: &Path, capacity: usize) -> io::Result<()> {
    let (record, capacity) = (folder.join("capacity"), capacity.to_string());
    if std::fs::read_to_string(&record).is_ok_and(|recorded| recorded != capacity) {
        std::fs::remove_dir_all(folder)?;
    }
    std::fs::create_dir_all(folder)?;
    std::fs::write(record, capacity)
}

#[async_trait]
impl SecondTier for DiskCache {
    async fn get(&self, key: u128) -> Option<Bytes> {
        if !self.0.contains(&key) {
            return None;
        }
        Some(self.0.get(&key).await.ok()??.value().clone())
    }

    fn put(&self, key: u128, bytes: &[u8]) {
        self.0.insert(key, Bytes::copy_from_slice(bytes));
    }
}
