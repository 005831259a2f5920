//! A member's storage. Writes are readable at once, and reach the disk in order: one writer
//! commits all that has gathered, from every group, with a single sync.

mod database;
pub mod keys;
mod writer;

use std::{
    collections::{BTreeMap, VecDeque},
    io,
    ops::Range,
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot},
    task::JoinHandle,
};
use ysearch_service::control::protocol::{decode, encode};

pub use self::database::{Database, MemoryDatabase, SledDatabase};
use self::keys::Key;

/// A longer value is stored in parts, since sled never syncs the files that hold large pages.
const PART_BYTES: usize = 4096;
/// Past this, whoever writes without waiting for the disk should wait.
const BACKLOG_BYTES: usize = 2 << 20;

type Values = BTreeMap<Key, Option<Bytes>>;
type OnDurable = Box<dyn FnOnce(io::Result<()>) + Send>;

/// Changes that reach the disk together or not at all.
#[derive(Default)]
pub struct Changes {
    values: Vec<(Key, Option<Bytes>)>,
    garbage: Vec<Range<Key>>,
}

impl Changes {
    pub fn put(&mut self, key: Key, value: Bytes) {
        self.values.push((key, Some(value)));
    }

    pub fn remove(&mut self, key: Key) {
        self.values.push((key, None));
    }

    /// Gives up keys that will never be used again. They are swept in the background.
    pub fn discard(&mut self, range: Range<Key>) {
        self.discard_on_restart(&range);
        self.garbage.push(range);
    }

    /// Covers work that a crash would leave half done. [`Self::keep`] takes it back.
    pub fn discard_on_restart(&mut self, range: &Range<Key>) {
        self.put(keys::garbage(range), encode(range));
    }

    pub fn keep(&mut self, range: &Range<Key>) {
        self.remove(keys::garbage(range));
    }
}

#[derive(Clone)]
pub struct Store {
    shared: Arc<Shared>,
    writer: Arc<Writer>,
}

struct Shared {
    database: Arc<dyn Database>,
    queue: Mutex<Queue>,
    work: Notify,
}

#[derive(Default)]
struct Queue {
    gathering: Values,
    gathered_bytes: usize,
    waiters: Vec<OnDurable>,
    committing: Arc<Values>,
    garbage: VecDeque<Range<Key>>,
    /// How many ranges have left `garbage`, which numbers those still in it.
    swept: u64,
    /// For each pin, the number of the first range that it holds back.
    pins: Vec<u64>,
    last_number: u64,
    /// Once set, nothing more is written.
    failure: Option<String>,
    closing: bool,
}

struct Writer {
    shared: Arc<Shared>,
    task: Mutex<Option<JoinHandle<()>>>,
}

/// While it lives, whatever is discarded stays readable.
pub struct Pin {
    shared: Arc<Shared>,
    holds_from: u64,
}

impl Store {
    pub fn open(database: Arc<dyn Database>) -> io::Result<Self> {
        let shared = Arc::new(Shared { database, queue: Mutex::default(), work: Notify::new() });
        let writer = Arc::new(Writer { shared: shared.clone(), task: Mutex::default() });
        let store = Self { shared: shared.clone(), writer };
        let garbage = store.scan(keys::all_garbage(), usize::MAX)?;
        let garbage = garbage.iter().map(|(_, range)| decode(range).map_err(io::Error::other));
        let garbage = garbage.collect::<io::Result<_>>()?;
        let last_number = store.read(&keys::last_number())?.unwrap_or(0);
        *shared.queue.lock() = Queue { garbage, last_number, ..Queue::default() };
        *store.writer.task.lock() = Some(tokio::spawn(writer::run(shared)));
        Ok(store)
    }

    /// The changes go out with the next sync.
    pub fn write(&self, changes: Changes) {
        self.enqueue(changes, None);
    }

    pub fn write_then(&self, changes: Changes, then: impl FnOnce(io::Result<()>) + Send + 'static) {
        self.enqueue(changes, Some(Box::new(then)));
    }

    /// Returns once these changes, and all before them, would survive a loss of power.
    pub async fn commit(&self, changes: Changes) -> io::Result<()> {
        let (done, durable) = oneshot::channel();
        self.write_then(changes, |result| drop(done.send(result)));
        durable.await.map_err(io::Error::other)?
    }

    fn enqueue(&self, changes: Changes, waiter: Option<OnDurable>) {
        let mut queue = self.shared.queue.lock();
        if let Some(failure) = queue.failure.clone() {
            drop(queue);
            return waiter.map_or((), |waiter| waiter(Err(io::Error::other(failure))));
        }
        for (key, value) in changes.values {
            queue.gathered_bytes += key.len() + value.as_ref().map_or(0, Bytes::len);
            queue.gathering.insert(key, value);
        }
        queue.garbage.extend(changes.garbage);
        queue.waiters.extend(waiter);
        let is_urgent = !queue.waiters.is_empty();
        drop(queue);
        if is_urgent {
            self.shared.work.notify_one();
        }
    }

    pub fn is_backlogged(&self) -> bool {
        self.shared.queue.lock().gathered_bytes > BACKLOG_BYTES
    }

    /// Why the disk takes no more writes, if it does not.
    pub fn failure(&self) -> Option<String> {
        self.shared.queue.lock().failure.clone()
    }

    /// A number above zero that nothing in the database has been named after.
    pub fn fresh_number(&self) -> u64 {
        let mut queue = self.shared.queue.lock();
        queue.last_number += 1;
        let number = queue.last_number;
        queue.gathering.insert(keys::last_number(), Some(encode(&number)));
        number
    }

    pub fn pin(&self) -> Pin {
        let mut queue = self.shared.queue.lock();
        let holds_from = queue.swept + queue.garbage.len() as u64;
        queue.pins.push(holds_from);
        Pin { shared: self.shared.clone(), holds_from }
    }

    pub fn get(&self, key: &[u8]) -> io::Result<Option<Bytes>> {
        let queue = self.shared.queue.lock();
        if let Some(value) = queue.gathering.get(key).or_else(|| queue.committing.get(key)) {
            return Ok(value.clone());
        }
        drop(queue);
        let mut parts = Vec::new();
        while parts.last().is_none_or(|last: &Bytes| last.len() == PART_BYTES) {
            match self.shared.database.get(&keys::part(key, parts.len() as u16))? {
                Some(part) => parts.push(part),
                None if parts.is_empty() => return Ok(None),
                None => return Err(io::Error::other("a value has lost its last part")),
            }
        }
        Ok(if parts.len() == 1 { parts.pop() } else { Some(parts.concat().into()) })
    }

    pub fn read<T: serde::de::DeserializeOwned>(&self, key: &[u8]) -> io::Result<Option<T>> {
        self.get(key)?.map(|bytes| decode(&bytes).map_err(io::Error::other)).transpose()
    }

    /// Waits until [`Self::pages`] and [`Self::last_key`] see what was written in the range.
    pub async fn settle(&self, range: Range<Key>) -> io::Result<()> {
        let is_pending = {
            let queue = self.shared.queue.lock();
            let mut pending = queue.gathering.range(range.clone());
            pending.next().or_else(|| queue.committing.range(range).next()).is_some()
        };
        if is_pending { self.commit(Changes::default()).await } else { Ok(()) }
    }

    /// The values in the range, `limit` at a time.
    pub fn pages(
        &self,
        mut range: Range<Key>,
        limit: usize,
    ) -> impl Iterator<Item = io::Result<Vec<(Key, Bytes)>>> {
        let mut is_over = false;
        std::iter::from_fn(move || {
            let page = (!is_over).then(|| self.scan(range.clone(), limit))?;
            match page.as_ref().map(|page| page.get(limit - 1)) {
                Ok(Some((last, _))) => range.start = keys::part(last, 1),
                _ => is_over = true,
            }
            Some(page)
        })
    }

    fn scan(&self, range: Range<Key>, limit: usize) -> io::Result<Vec<(Key, Bytes)>> {
        let mut values = Vec::new();
        for stored in self.shared.database.keys(range) {
            if let (key, 0) = keys::split_part(&stored?) {
                values.extend(self.get(key)?.map(|value| (key.to_vec(), value)));
            }
            if values.len() == limit {
                break;
            }
        }
        Ok(values)
    }

    pub fn last_key(&self, range: Range<Key>) -> io::Result<Option<Key>> {
        let stored = self.shared.database.keys(range).next_back().transpose()?;
        Ok(stored.map(|stored| keys::split_part(&stored).0.to_vec()))
    }

    /// Runs work that reads much of the database, away from the async threads.
    pub async fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        self.shared.offload(work).await
    }

    /// Commits what has gathered and refuses the rest.
    pub async fn close(&self) {
        if let Some(task) = self.writer.stop() {
            // A panic there has already been reported.
            drop(task.await);
        }
    }
}

impl Shared {
    async fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        if self.database.blocks() { tokio::task::spawn_blocking(work).await? } else { work() }
    }
}

impl Writer {
    fn stop(&self) -> Option<JoinHandle<()>> {
        self.shared.queue.lock().closing = true;
        self.shared.work.notify_one();
        self.task.lock().take()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let pins = &mut self.shared.queue.lock().pins;
        if let Some(place) = pins.iter().position(|pin| *pin == self.holds_from) {
            pins.swap_remove(place);
        }
    }
}

/// A member whose disk fails is as good as down: the caller should ask another.
pub fn unavailable(error: io::Error) -> ysearch_service::ServiceError {
    ysearch_service::ServiceError::unavailable(error)
}
