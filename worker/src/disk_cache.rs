//! The cache's second tier: blocks on the local disk, as the bucket has them. It outlives the
//! process, and its folder may be deleted whenever no process uses it.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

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
const FOLDER_PREFIX: &str = "blocks-";

pub struct DiskCache {
    entries: HybridCache<u128, Bytes>,
    _lock: File,
}

impl DiskCache {
    /// It fails if another process is using the folder.
    pub async fn open(folder: &Path, capacity_bytes: u64) -> io::Result<Arc<Self>> {
        let capacity = capacity_bytes as usize;
        if capacity < FILES.start() * LEAST_FILE_BYTES {
            return Err(io::Error::other("cache.disk_bytes must be 0, or 16MiB or more"));
        }
        let file_bytes = USUAL_FILE_BYTES.clamp(capacity / FILES.end(), capacity / FILES.start());
        let file_bytes = file_bytes / LEAST_FILE_BYTES * LEAST_FILE_BYTES;
        let (_lock, folder) = claim(folder, capacity)?;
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
        Ok(Arc::new(Self { entries: cache.build().await.map_err(io::Error::other)?, _lock }))
    }

    /// Returns once all that was put has been written.
    pub async fn flush(&self) {
        self.entries.storage().wait().await;
    }
}

/// Locks the folder, and gives the one inside it for this capacity. Those for others are deleted.
fn claim(folder: &Path, capacity: usize) -> io::Result<(File, PathBuf)> {
    fs::create_dir_all(folder)?;
    let lock = File::create(folder.join("lock"))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => io::Error::other("another server is using it"),
        TryLockError::Error(error) => error,
    })?;
    let own = format!("{FOLDER_PREFIX}{capacity}");
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        if name.to_str().is_some_and(|name| name.starts_with(FOLDER_PREFIX) && name != own) {
            fs::remove_dir_all(folder.join(name))?;
        }
    }
    Ok((lock, folder.join(own)))
}

#[async_trait]
impl SecondTier for DiskCache {
    async fn get(&self, key: u128) -> Option<Bytes> {
        if !self.entries.contains(&key) {
            return None;
        }
        Some(self.entries.get(&key).await.ok()??.value().clone())
    }

    fn put(&self, key: u128, bytes: &[u8]) {
        self.entries.insert(key, Bytes::copy_from_slice(bytes));
    }
}
