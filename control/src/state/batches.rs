//! The batches that were stamped lately, so that a retry gets its first stamp again. Tickets are
//! written down one record to a log entry, and memory holds only where to find them.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use ysearch_model::{CommitStamp, Digest, Malformed, NodeId};
use ysearch_service::control::protocol::{decode, encode};

use super::{Effects, RecordKind, Shelf, Shelves, record_key};

/// A batch is forgotten with its window, when the next window is over too.
const WINDOW_MS: u64 = 10 * 60 * 1000;

/// A hash of an idempotency key.
pub type BatchKey = [u8; 16];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub key: Option<BatchKey>,
    pub stamp: CommitStamp,
    /// With the stamp and the seed, it makes the minted version.
    pub node: NodeId,
    pub seed: u64,
    pub memo: Bytes,
}

impl Ticket {
    pub fn key_of(idempotency_key: &str) -> BatchKey {
        Digest::of(idempotency_key.as_bytes()).0.as_chunks().0[0]
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batches {
    /// Oldest first.
    windows: Vec<Window>,
    /// The tickets of the log entry that is being applied. They belong to the last window.
    #[serde(skip)]
    unwritten: Vec<Ticket>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Window {
    number: u64,
    shelf: Shelf,
    /// A record is named by the stamp of its first ticket.
    #[serde(skip)]
    records: Arc<HashMap<BatchKey, CommitStamp>>,
}

impl Window {
    fn record_key(&self, name: CommitStamp) -> Vec<u8> {
        record_key(self.shelf, RecordKind::Loaded, &name.0.to_be_bytes())
    }
}

impl Batches {
    /// The key of the record that holds the batch's ticket.
    pub(super) fn find(&self, key: BatchKey) -> Option<Vec<u8>> {
        self.windows.iter().find_map(|window| Some(window.record_key(*window.records.get(&key)?)))
    }

    pub(super) fn remember(
        &mut self,
        ticket: &Ticket,
        wall_ms: u64,
        shelves: &mut Shelves,
        effects: &mut Effects,
    ) {
        let Some(key) = ticket.key else { return };
        let number = wall_ms / WINDOW_MS;
        if self.windows.last().is_none_or(|window| window.number < number) {
            self.write_down(effects);
            self.windows.push(Window { number, shelf: shelves.fresh(), records: Arc::default() });
        }
        self.unwritten.push(ticket.clone());
        let last = self.windows.len() - 1;
        Arc::make_mut(&mut self.windows[last].records).insert(key, self.unwritten[0].stamp);
    }

    pub(super) fn write_down(&mut self, effects: &mut Effects) {
        if let (Some(window), Some(first)) = (self.windows.last(), self.unwritten.first()) {
            effects.records.push((window.record_key(first.stamp), encode(&self.unwritten)));
        }
        self.unwritten.clear();
    }

    /// A window from a clock that was far ahead goes too, or every later ticket would join it.
    pub(super) fn forget_old(&mut self, wall_ms: u64, effects: &mut Effects) {
        while self
            .windows
            .first()
            .is_some_and(|window| window.number.abs_diff(wall_ms / WINDOW_MS) > 1)
        {
            self.write_down(effects);
            effects.discarded.push(self.windows.remove(0).shelf);
        }
    }

    pub(super) fn clear(&mut self, effects: &mut Effects) {
        self.forget_old(u64::MAX, effects);
    }

    pub(super) fn shelves(&self) -> impl Iterator<Item = Shelf> {
        self.windows.iter().map(|window| window.shelf)
    }

    pub(super) fn load(
        &mut self,
        shelf: Shelf,
        records: &[Bytes],
        highest: CommitStamp,
    ) -> Result<(), Malformed> {
        let Some(window) = self.windows.iter_mut().find(|window| window.shelf == shelf) else {
            return Ok(());
        };
        for record in records {
            let tickets: Vec<Ticket> = decode(record)?;
            let known = tickets.iter().filter(|ticket| ticket.stamp <= highest);
            let places = known.filter_map(|ticket| Some((ticket.key?, tickets[0].stamp)));
            Arc::make_mut(&mut window.records).extend(places);
        }
        Ok(())
    }
}

#[test]
fn tickets_are_still_forgotten_after_a_clock_has_jumped_ahead_and_back() {
    let (mut batches, mut shelves, mut effects) = <(Batches, Shelves, Effects)>::default();
    for (key, window) in [(1, 1000), (2, 5), (3, 7)] {
        let (stamp, memo) = (CommitStamp(key.into()), Bytes::new());
        let ticket = Ticket { key: Some([key; 16]), stamp, node: NodeId(1), seed: 0, memo };
        batches.forget_old(window * WINDOW_MS, &mut effects);
        batches.remember(&ticket, window * WINDOW_MS, &mut shelves, &mut effects);
    }
    assert_eq!([1, 2, 3].map(|key| batches.find([key; 16]).is_some()), [false, false, true]);
}
