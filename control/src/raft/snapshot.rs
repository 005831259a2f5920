//! Snapshots: a header and its records, read and written in chunks of a bounded size.

use std::io;

use bytes::Bytes;
use openraft::SnapshotMeta;
use ysearch_service::control::protocol::{decode, encode};

use super::{Applied, Machine, Snapshot};
use crate::storage::{
    Changes, Pin, Store,
    keys::{GroupKeys, under},
};

/// Most records are pages of 4 KiB.
const RECORDS_PER_CHUNK: usize = 128;

pub type Records = Vec<(Vec<u8>, Bytes)>;

/// A group's state at one moment, with its records in this member's store.
pub struct StateCopy {
    store: Store,
    keys: GroupKeys,
    copy: u64,
    pub header: Bytes,
    meta: openraft::alias::SnapshotMetaOf<super::Types>,
    _pin: Option<Pin>,
    /// A copy that arrived and was never installed is thrown away.
    is_provisional: bool,
}

impl StateCopy {
    pub(super) fn new(machine: &Machine, applied: &Applied, pin: Option<Pin>) -> Self {
        let last_membership = applied.membership.clone();
        Self {
            store: machine.store.clone(),
            keys: machine.keys.clone(),
            copy: applied.copy,
            header: encode(applied),
            meta: SnapshotMeta { last_log_id: applied.last, last_membership },
            _pin: pin,
            is_provisional: false,
        }
    }

    pub(super) fn header(&self) -> io::Result<Applied> {
        decode(&self.header).map_err(io::Error::other)
    }

    pub async fn chunks(&self) -> io::Result<impl Iterator<Item = io::Result<Records>>> {
        let prefix = self.keys.record(self.copy, &[]);
        let skipped = prefix.len();
        self.store.settle(under(prefix)).await?;
        let shelves = self.header()?.state.shelves().into_iter();
        let ranges = shelves.map(|shelf| under(self.keys.record(self.copy, &shelf.to_be_bytes())));
        let chunks = ranges.flat_map(|range| self.store.pages(range, RECORDS_PER_CHUNK));
        Ok(chunks.map(move |records| {
            Ok(records?.into_iter().map(|(key, value)| (key[skipped..].into(), value)).collect())
        }))
    }

    pub(super) fn keep(mut self) -> Changes {
        self.is_provisional = false;
        let mut changes = Changes::default();
        changes.keep(&under(self.keys.record(self.copy, &[])));
        changes
    }
}

impl From<StateCopy> for Snapshot {
    fn from(snapshot: StateCopy) -> Self {
        Self { meta: snapshot.meta.clone(), snapshot }
    }
}

impl Drop for StateCopy {
    fn drop(&mut self) {
        if self.is_provisional {
            let mut changes = Changes::default();
            changes.discard(under(self.keys.record(self.copy, &[])));
            self.store.write(changes);
        }
    }
}

/// A snapshot on its way in. The group carries on with its own state until it is complete.
pub struct Arrival(StateCopy);

impl Arrival {
    pub fn begin(machine: &Machine, header: &[u8]) -> io::Result<Self> {
        let mut applied: Applied = decode(header).map_err(io::Error::other)?;
        applied.copy = machine.store.fresh_number();
        let mut changes = Changes::default();
        changes.discard_on_restart(&under(machine.keys.record(applied.copy, &[])));
        machine.store.write(changes);
        let mut copy = StateCopy::new(machine, &applied, None);
        copy.is_provisional = true;
        Ok(Self(copy))
    }

    pub async fn add(&self, records: Records) -> io::Result<()> {
        let StateCopy { store, keys, copy, .. } = &self.0;
        let mut changes = Changes::default();
        for (record, value) in records {
            changes.put(keys.record(*copy, &record), value);
        }
        store.commit(changes).await
    }

    pub fn finish(self) -> Snapshot {
        self.0.into()
    }
}
