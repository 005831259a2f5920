//! Applies committed entries to a group's state, and stores what changed.
//!
//! The log is what makes a write durable. The state goes to disk behind it, with the next sync,
//! always together with the ID of the last entry that it includes.

use std::{io, sync::Arc};

use futures::{Stream, StreamExt};
use openraft::{
    EntryPayload, RaftSnapshotBuilder, StoredMembership,
    alias::{SnapshotMetaOf, StoredMembershipOf},
    storage::{EntryResponder, RaftStateMachine},
};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::sync::mpsc;
use ysearch_service::control::protocol::{GroupName, decode, encode};

use super::{Entry, LogId, Snapshot, StateCopy, Types, voters};
use crate::{
    state::{Effects, Outcome, RecordKind, State, record_key},
    storage::{
        Changes, Store,
        keys::{GroupKeys, under},
    },
};

const RECORDS_PER_LOAD: usize = 1024;

/// A group's state as of one log entry. Its serde form is the header.
#[derive(Clone, Serialize, Deserialize)]
pub struct Applied {
    /// Where its records are. A snapshot arrives in a copy of its own.
    pub copy: u64,
    pub last: Option<LogId>,
    pub membership: StoredMembershipOf<Types>,
    pub state: State,
}

#[derive(Clone)]
pub struct Machine {
    pub store: Store,
    pub keys: GroupKeys,
    pub applied: Arc<RwLock<Applied>>,
    /// Shared while a snapshot is being sent. Its receiver will need the entries that follow it,
    /// so no newer snapshot is taken, and nothing more is purged, until it is through.
    pub sending: Arc<tokio::sync::RwLock<()>>,
    /// Closes when openraft has let go of the machine, which may be after its shutdown returns.
    _in_use: Option<mpsc::Sender<()>>,
}

impl Machine {
    pub async fn open(store: Store, group: &GroupName) -> io::Result<Self> {
        let keys = GroupKeys::new(group);
        let mut applied = store.read(&keys.header())?.unwrap_or_else(|| Applied {
            copy: 0,
            last: None,
            membership: StoredMembership::default(),
            state: State::new(group),
        });
        load(&store, &keys, &mut applied).await?;
        let applied = Arc::new(RwLock::new(applied));
        Ok(Self { store, keys, applied, sending: Arc::default(), _in_use: None })
    }

    /// A handle for openraft, and a channel that ends when it is dropped.
    pub fn lend(&self) -> (Self, mpsc::Receiver<()>) {
        let (in_use, released) = mpsc::channel(1);
        (Self { _in_use: Some(in_use), ..self.clone() }, released)
    }

    pub fn read<T: DeserializeOwned>(&self, record: &[u8]) -> io::Result<Option<T>> {
        self.store.read(&self.keys.record(self.applied.read().copy, record))
    }

    fn apply_entry(&self, entry: Entry) -> io::Result<Vec<Outcome>> {
        let applied = &mut *self.applied.write();
        let mut effects = Effects::default();
        let mut outcomes = Vec::new();
        match entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(membership) => {
                applied.membership = StoredMembership::new(Some(entry.log_id), membership);
            }
            EntryPayload::Normal(proposal) => {
                let commands = proposal.0.iter().map(|command| decode(command));
                let commands = commands.collect::<Result<_, _>>().map_err(io::Error::other)?;
                let voters = || voters(applied.membership.membership());
                outcomes = applied.state.apply(commands, &voters, &mut effects);
            }
        }
        applied.last = Some(entry.log_id);

        let mut changes = Changes::default();
        for (record, value) in effects.records {
            changes.put(self.keys.record(applied.copy, &record), value);
        }
        for shelf in effects.discarded {
            changes.discard(under(self.keys.record(applied.copy, &shelf.to_be_bytes())));
        }
        changes.put(self.keys.header(), encode(applied));
        self.store.write(changes);
        Ok(outcomes)
    }

    /// Costs next to nothing: the records are read only if the snapshot is sent.
    fn snapshot(&self) -> Snapshot {
        let pin = self.store.pin();
        let applied = self.applied.read();
        Snapshot::from(StateCopy::new(self, &applied, Some(pin)))
    }
}

async fn load(store: &Store, keys: &GroupKeys, applied: &mut Applied) -> io::Result<()> {
    store.settle(under(keys.record(applied.copy, &[]))).await?;
    for shelf in applied.state.shelves() {
        let prefix = keys.record(applied.copy, &record_key(shelf, RecordKind::Loaded, &[]));
        for records in store.pages(under(prefix), RECORDS_PER_LOAD) {
            let records: Vec<_> = records?.into_iter().map(|(_, record)| record).collect();
            applied.state.load(shelf, &records).map_err(io::Error::other)?;
        }
    }
    Ok(())
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = StateCopy;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembershipOf<Types>)> {
        let applied = self.applied.read();
        Ok((applied.last, applied.membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some(next) = entries.next().await {
            let (entry, responder) = next?;
            let outcomes = self.apply_entry(entry)?;
            if let Some(responder) = responder {
                responder.send(outcomes);
            }
            if self.store.is_backlogged() {
                self.store.commit(Changes::default()).await?;
            }
        }
        Ok(())
    }

    async fn try_create_snapshot_builder(&mut self, force: bool) -> Option<Self> {
        (force || self.sending.try_write().is_ok()).then(|| self.clone())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        _: &SnapshotMetaOf<Types>,
        arrived: StateCopy,
    ) -> io::Result<()> {
        let mut applied = arrived.header()?;
        load(&self.store, &self.keys, &mut applied).await?;
        let mut changes = arrived.keep();
        {
            let mut current = self.applied.write();
            changes.discard(under(self.keys.record(current.copy, &[])));
            changes.put(self.keys.header(), encode(&applied));
            *current = applied;
            self.store.write(changes);
        }
        self.store.commit(Changes::default()).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(Some(self.snapshot()).filter(|snapshot| snapshot.meta.last_log_id.is_some()))
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = StateCopy;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        Ok(self.snapshot())
    }
}
