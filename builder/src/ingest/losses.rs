//! Which writes lost to other copies of their keys, batch by batch.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use ysearch_model::{CommitStamp, DocumentId, NamespaceName, Record, VersionKind};
use ysearch_segment::Superseded;
use ysearch_service::{
    ServiceError, ServiceResult,
    builder::{Loss, Receipt, Written},
};
use ysearch_store::WeighedCache;

use super::spool_file::Contents;

const LEDGER_BYTES: u64 = 32 << 20;
const KEYS_IN_A_CONFLICT: usize = 10;

/// What lost, of one batch or of several.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    count: u64,
    keys: Vec<String>,
    conflicts: u64,
    /// Each with its own kind of version, and the winner's.
    conflicting: Vec<(String, VersionKind, VersionKind)>,
}

/// The tallies of a seal's batches that lost anything.
#[derive(Clone, Debug, Default)]
pub struct Tallies(BTreeMap<CommitStamp, Tally>);

/// Keeps tallies for the flush that ends a push.
pub struct Ledger(WeighedCache<(NamespaceName, u64, CommitStamp), Tally>);

impl Tally {
    fn count(&mut self, loser: &Record<'_>, winner: VersionKind) {
        self.count_key(loser.key, loser.version.kind(), winner);
    }

    pub fn count_key(&mut self, key: &str, kind: VersionKind, winner: VersionKind) {
        self.count += 1;
        if self.keys.len() < Written::MAX_NAMED_KEYS {
            self.keys.push(key.to_owned());
        }
        self.conflicts += u64::from(kind != winner);
        if kind != winner && self.conflicting.len() < KEYS_IN_A_CONFLICT {
            self.conflicting.push((key.to_owned(), kind, winner));
        }
    }

    fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.conflicts += other.conflicts;
        self.keys
            .extend(other.keys.iter().take(Written::MAX_NAMED_KEYS - self.keys.len()).cloned());
        let room = KEYS_IN_A_CONFLICT - self.conflicting.len();
        self.conflicting.extend(other.conflicting.iter().take(room).cloned());
    }

    /// Completes an answer, or turns it into the conflict that it is.
    pub fn report(self, written: Written) -> ServiceResult<Written> {
        if self.conflicts == 0 {
            return Ok(Written { superseded: self.count, superseded_keys: self.keys, ..written });
        }
        let name =
            |(key, own, winner): &(String, _, _)| format!("{key:?} ({own} against {winner})");
        let mut keys: Vec<_> = self.conflicting.iter().map(name).collect();
        let unnamed = self.conflicts - keys.len() as u64;
        keys.extend((unnamed > 0).then(|| format!("{unnamed} more")));
        Err(ServiceError::conflict(format!(
            "these keys hold another kind of version, which ranks higher, so their writes lost: \
             {}. The rest was published. Give each key one kind of `_version` throughout",
            keys.join(", ")
        )))
    }
}

impl Tallies {
    /// Counts the records that a build left out.
    pub fn count_superseded(&mut self, contents: &Contents<'_>, superseded: &[Superseded]) {
        let batch = |record| contents.batch_starts.partition_point(|start| *start <= record);
        for &Superseded { loser, winner } in superseded {
            let is_same_batch = batch(loser) == batch(winner);
            let (loser, winner) = (&contents.records[loser], &contents.records[winner]);
            // Two batches with one stamp are a write and its retry.
            if is_same_batch || loser.stamp != winner.stamp {
                self.0.entry(loser.stamp).or_default().count(loser, winner.version.kind());
            }
        }
    }

    /// Counts the records that lost at the publisher, which knows no keys.
    pub fn count_losses(&mut self, contents: &Contents<'_>, losses: &[Loss]) {
        let mut winners: foldhash::HashMap<_, _> =
            losses.iter().map(|loss| ((loss.id, loss.stamp), loss.winner)).collect();
        for record in &contents.records {
            if let Some(winner) = winners.remove(&(DocumentId::of_key(record.key), record.stamp)) {
                self.0.entry(record.stamp).or_default().count(record, winner);
            }
        }
    }
}

impl Default for Ledger {
    fn default() -> Self {
        let bytes =
            |tally: &Tally| 256 + tally.keys.iter().map(|key| key.len() + 32).sum::<usize>();
        // A push may take any time to come to its flush.
        Self(WeighedCache::new(LEDGER_BYTES, Duration::MAX, bytes))
    }
}

impl Ledger {
    pub fn record(&self, namespace: &NamespaceName, seal: u64, tallies: Tallies) {
        for (stamp, tally) in tallies.0 {
            self.0.insert((namespace.clone(), seal, stamp), Arc::new(tally));
        }
    }

    /// The receipts must be this spool's.
    pub fn sum(&self, namespace: &NamespaceName, receipts: impl Iterator<Item = Receipt>) -> Tally {
        let mut sum = Tally::default();
        for Receipt { seal, stamp, .. } in receipts {
            self.0.get(&(namespace.clone(), seal, stamp)).inspect(|tally| sum.add(tally));
        }
        sum
    }
}
