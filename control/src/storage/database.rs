//! The disk as a member sees it: sled, or memory for tests and simulations.

use std::{collections::BTreeMap, fs::File, io, ops::Range, path::Path, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;

const CACHE_BYTES: u64 = 16 << 20;

type Keys<'a> = Box<dyn DoubleEndedIterator<Item = io::Result<Vec<u8>>> + 'a>;

/// An ordered map. Commits come one at a time, and no value is longer than 4 KiB.
pub trait Database: Send + Sync + 'static {
    fn get(&self, key: &[u8]) -> io::Result<Option<Bytes>>;

    fn keys(&self, range: Range<Vec<u8>>) -> Keys<'_>;

    /// Makes the changes, in order and all or none, and returns once they would survive a loss
    /// of power. No value means removal.
    fn commit(&self, changes: Vec<(Vec<u8>, Option<Bytes>)>) -> io::Result<()>;

    /// Whether calls wait for a device. If not they need no thread, and a run can be repeated.
    fn blocks(&self) -> bool {
        true
    }
}

pub struct SledDatabase {
    tree: sled::Db,
    /// sled's own file. Its `flush` only hands the bytes to the device, so we sync them.
    file: File,
}

impl SledDatabase {
    /// Creates the folder if need be. Damage that sled notices is `InvalidData`.
    pub fn open(folder: impl AsRef<Path>) -> io::Result<Self> {
        let folder = std::path::absolute(folder)?;
        let config = sled::Config::new().path(&folder).cache_capacity(CACHE_BYTES);
        let tree = config.flush_every_ms(None).open().map_err(|error| {
            // sled takes a damaged `conf` for that of another release.
            let is_foreign = matches!(error, sled::Error::Unsupported(_));
            let error = io::Error::from(error);
            let kind = if is_foreign { io::ErrorKind::InvalidData } else { error.kind() };
            io::Error::new(kind, format!("cannot open {}: {error}", folder.display()))
        })?;
        let file = File::open(folder.join("db"))?;
        if !tree.was_recovered() {
            File::open(folder.join("conf"))?.sync_all()?;
            for folder in folder.ancestors().take(2) {
                File::open(folder)?.sync_all()?;
            }
        }
        // After a killed process, sled may have read back bytes that were never synced.
        file.sync_data()?;
        Ok(Self { tree, file })
    }
}

impl Database for SledDatabase {
    fn get(&self, key: &[u8]) -> io::Result<Option<Bytes>> {
        Ok(self.tree.get(key)?.map(Bytes::from_owner))
    }

    fn keys(&self, range: Range<Vec<u8>>) -> Keys<'_> {
        Box::new(self.tree.range(range).map(|pair| Ok(pair?.0.to_vec())))
    }

    fn commit(&self, changes: Vec<(Vec<u8>, Option<Bytes>)>) -> io::Result<()> {
        let mut batch = sled::Batch::default();
        for (key, value) in changes {
            match value {
                Some(value) => batch.insert(key, &value[..]),
                None => batch.remove(key),
            }
        }
        self.tree.apply_batch(batch)?;
        self.tree.flush()?;
        self.file.sync_data()
    }
}

#[derive(Default)]
pub struct MemoryDatabase(Mutex<Memory>);

#[derive(Default)]
struct Memory {
    values: BTreeMap<Vec<u8>, Bytes>,
    commits: u64,
    has_crashed: bool,
}

impl MemoryDatabase {
    /// Cuts the power: this database commits no more, and the one returned has what survived.
    pub fn crash(&self) -> Arc<Self> {
        let mut memory = self.0.lock();
        memory.has_crashed = true;
        Arc::new(Self(Mutex::new(Memory { values: memory.values.clone(), ..Memory::default() })))
    }

    /// How many syncs a disk would have made.
    pub fn commits(&self) -> u64 {
        self.0.lock().commits
    }

    pub fn size_bytes(&self) -> usize {
        self.0.lock().values.iter().map(|(key, value)| key.len() + value.len()).sum()
    }
}

impl Database for MemoryDatabase {
    fn blocks(&self) -> bool {
        false
    }

    fn get(&self, key: &[u8]) -> io::Result<Option<Bytes>> {
        Ok(self.0.lock().values.get(key).cloned())
    }

    fn keys(&self, range: Range<Vec<u8>>) -> Keys<'_> {
        let keys: Vec<_> = self.0.lock().values.range(range).map(|(key, _)| key.clone()).collect();
        Box::new(keys.into_iter().map(Ok))
    }

    fn commit(&self, changes: Vec<(Vec<u8>, Option<Bytes>)>) -> io::Result<()> {
        let mut memory = self.0.lock();
        if memory.has_crashed {
            return Err(io::Error::other("the power is off"));
        }
        memory.commits += 1;
        for (key, value) in changes {
            match value {
                Some(value) => memory.values.insert(key, value),
                None => memory.values.remove(&key),
            };
        }
        Ok(())
    }
}
