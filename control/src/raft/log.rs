//! A group's Raft log and vote, in the member's store.

use std::{
    collections::VecDeque,
    fmt::Debug,
    io,
    ops::{Bound, Range, RangeBounds},
    sync::Arc,
};

use openraft::{
    EntryPayload, LogIdOptionExt, LogState, RaftLogReader,
    storage::{IOFlushed, RaftLogStorage},
};
use parking_lot::Mutex;
use tokio::time::Instant;
use ysearch_service::control::protocol::{GroupName, Members, decode, encode};

use super::{Entry, LogId, Types, Vote, nodes, voters};
use crate::storage::{Changes, Store, keys::GroupKeys};

/// openraft limits a message by its number of entries only.
const MESSAGE_BYTES: usize = 512 << 10;
/// It also keeps entries by their number only, and those with locators are large.
const KEPT_BYTES: usize = 8 << 20;
const LARGE_ENTRY_BYTES: usize = 4 << 10;

#[derive(Clone)]
pub struct Log {
    store: Store,
    keys: GroupKeys,
    bounds: Arc<Mutex<Bounds>>,
}

struct Bounds {
    vote: Option<Vote>,
    purged: Option<LogId>,
    last: Option<LogId>,
    election: Option<Election>,
    /// The indexes and sizes of the large entries that were added since it was opened.
    large: VecDeque<(u64, usize)>,
}

/// An election in which this replica has voted, and whose winner it has not heard from.
#[derive(Clone, Copy)]
pub struct Election {
    pub voted_at: Instant,
    /// How many votes it has cast since it last knew a leader.
    pub round: u32,
}

impl Log {
    pub async fn open(store: Store, group: &GroupName) -> io::Result<Self> {
        let keys = GroupKeys::new(group);
        store.settle(keys.all()).await?;
        // openraft would honour a remembered leader's lease for a whole period, which only reads
        // that trust clocks need. No other vote lies between this one and the stored one.
        let vote = store.read(&keys.vote())?.map(|vote| Vote { committed: false, ..vote });
        let purged: Option<LogId> = store.read(&keys.purged())?;
        let last_key = store.last_key(keys.entry(purged.next_index())..keys.entry(u64::MAX))?;
        let last: Option<Entry> = last_key.map_or(Ok(None), |key| store.read(&key))?;
        let last = last.map(|entry| entry.log_id).or(purged);
        let bounds = Bounds { vote, purged, last, election: None, large: VecDeque::new() };
        Ok(Self { store, keys, bounds: Arc::new(Mutex::new(bounds)) })
    }

    pub fn is_empty(&self) -> bool {
        self.bounds.lock().last.is_none()
    }

    /// Writes the first entry, which is the same on every replica. Unlike `Raft::initialize` it
    /// starts no election, and no replica can vote without being able to stand itself.
    pub fn found(&self, founders: Members) {
        let log_id = LogId::new(Vote::new(0, 0).leader_id, 0);
        let entry = Entry { log_id, payload: EntryPayload::Membership(nodes(founders).into()) };
        self.add([entry], |changes| self.store.write(changes));
    }

    /// The first voters, as long as the log holds nothing else.
    pub fn founders(&self) -> Option<Members> {
        self.bounds.lock().last.filter(|last| last.index == 0)?;
        match self.read(0..1, usize::MAX).ok()?.pop()?.payload {
            EntryPayload::Membership(membership) => Some(voters(&membership)),
            _ => None,
        }
    }

    pub fn election(&self) -> Option<Election> {
        self.bounds.lock().election
    }

    /// The index through which to purge, if the log holds too many bytes.
    pub fn excess(&self) -> Option<u64> {
        let mut kept = 0;
        let is_beyond = |(_, bytes): &&(u64, usize)| {
            kept += bytes;
            kept > KEPT_BYTES
        };
        self.bounds.lock().large.iter().rev().find(is_beyond).map(|(index, _)| *index)
    }

    fn add(&self, entries: impl IntoIterator<Item = Entry>, write: impl FnOnce(Changes)) {
        let mut changes = Changes::default();
        let mut last = self.bounds.lock().last;
        for entry in entries {
            let (index, bytes) = (entry.log_id.index, encode(&entry));
            if bytes.len() >= LARGE_ENTRY_BYTES {
                self.bounds.lock().large.push_back((index, bytes.len()));
            }
            changes.put(self.keys.entry(index), bytes);
            last = Some(entry.log_id);
        }
        write(changes);
        self.bounds.lock().last = last;
    }

    fn read(&self, wanted: Range<u64>, mut room: usize) -> io::Result<Vec<Entry>> {
        let _pin = self.store.pin();
        let Bounds { purged, last, .. } = *self.bounds.lock();
        let mut entries = Vec::new();
        for index in wanted.start.max(purged.next_index())..wanted.end.min(last.next_index()) {
            let Some(bytes) = self.store.get(&self.keys.entry(index))? else { continue };
            entries.push(decode(&bytes).map_err(io::Error::other)?);
            let Some(left) = room.checked_sub(bytes.len()) else { break };
            room = left;
        }
        Ok(entries)
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        let start = match range.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(end) => end.saturating_add(1),
            Bound::Excluded(end) => *end,
            Bound::Unbounded => u64::MAX,
        };
        self.read(start..end, usize::MAX)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(start..end, MESSAGE_BYTES)
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.bounds.lock().vote)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let Bounds { purged, last, .. } = *self.bounds.lock();
        Ok(LogState { last_purged_log_id: purged, last_log_id: last })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let mut changes = Changes::default();
        changes.put(self.keys.vote(), encode(vote));
        {
            let mut bounds = self.bounds.lock();
            let round = bounds.election.map_or(1, |election| election.round + 1);
            let election = Election { voted_at: Instant::now(), round };
            (bounds.vote, bounds.election) = (Some(*vote), (!vote.committed).then_some(election));
        }
        self.store.commit(changes).await
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
    {
        let flushed = |result| callback.io_completed(result);
        self.add(entries, |changes| self.store.write_then(changes, flushed));
        Ok(())
    }

    // The store keeps writes in order, so neither of these waits for the disk: whatever counts
    // on them is written later, and the state that a purge counts on was written earlier.

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let mut bounds = self.bounds.lock();
        let mut changes = Changes::default();
        for index in last.next_index()..bounds.last.next_index() {
            changes.remove(self.keys.entry(index));
        }
        if last.next_index() < bounds.last.next_index() {
            bounds.last = last.or(bounds.purged);
            bounds.large.retain(|(index, _)| *index < last.next_index());
        }
        self.store.write(changes);
        Ok(())
    }

    async fn purge(&mut self, through: LogId) -> io::Result<()> {
        let mut bounds = self.bounds.lock();
        let mut changes = Changes::default();
        changes.put(self.keys.purged(), encode(&through));
        let start = bounds.purged.next_index().min(through.index);
        changes.discard(self.keys.entry(start)..self.keys.entry(through.index + 1));
        bounds.purged = Some(through);
        bounds.large.retain(|(index, _)| *index > through.index);
        if bounds.last.next_index() <= through.index + 1 {
            bounds.last = Some(through);
        }
        self.store.write(changes);
        Ok(())
    }
}
