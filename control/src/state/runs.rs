//! The locators: a key run for each segment. Its pages lie on a shelf, and memory holds only the
//! last ID of each page and, during a bulk load, the first four bytes of every ID.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use ysearch_model::{DocumentId, KeyPage, Locator, Malformed, SegmentId};
use ysearch_service::control::{
    KeyRun, RunSwap,
    protocol::{decode, encode},
};

use super::{Effects, RecordKind, Shelf, Shelves, record_key};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Runs(Arc<BTreeMap<SegmentId, Run>>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Run {
    shelf: Shelf,
    pages: usize,
    /// Otherwise it is staged.
    active: bool,
    #[serde(skip)]
    last_ids: Arc<Vec<DocumentId>>,
    /// Ascending. The first lookup of more IDs than the run has pages reads them.
    #[serde(skip)]
    prefixes: Arc<OnceLock<Vec<u32>>>,
}

fn numbered(shelf: Shelf, kind: RecordKind, page: usize) -> Vec<u8> {
    record_key(shelf, kind, &(page as u64).to_be_bytes())
}

impl Runs {
    /// Pages that the run already has are skipped, so a piece may come twice.
    pub(super) fn stage(&mut self, piece: KeyRun, shelves: &mut Shelves, effects: &mut Effects) {
        let run = Arc::make_mut(&mut self.0).entry(piece.segment).or_insert_with(|| Run {
            shelf: shelves.fresh(),
            pages: 0,
            active: false,
            last_ids: Arc::default(),
            prefixes: Arc::default(),
        });
        if run.active {
            return;
        }
        let last_ids = Arc::make_mut(&mut run.last_ids);
        for page in piece.pages {
            if last_ids.last().is_none_or(|last| *last < page.last_id()) {
                let key = numbered(run.shelf, RecordKind::Page, last_ids.len());
                effects.records.push((key, page.as_bytes().clone()));
                last_ids.push(page.last_id());
            }
        }
        if last_ids.len() > run.pages {
            let key = numbered(run.shelf, RecordKind::Loaded, run.pages);
            effects.records.push((key, encode(&&last_ids[run.pages..])));
            run.pages = last_ids.len();
        }
    }

    pub(super) fn swap(
        &mut self,
        swap: RunSwap,
        shelves: &mut Shelves,
        effects: &mut Effects,
    ) -> Result<(), String> {
        let RunSwap { add, add_staged: mut added, remove } = swap;
        if let Some(segment) = added.iter().find(|segment| !self.0.contains_key(segment)) {
            return Err(format!("the run of segment {segment} was not staged in this epoch"));
        }
        for run in add {
            added.push(run.segment);
            self.stage(run, shelves, effects);
        }
        let runs = Arc::make_mut(&mut self.0);
        for segment in added {
            runs.entry(segment).and_modify(|run| run.active = true);
        }
        for segment in remove {
            if runs.get(&segment).is_some_and(|run| run.active) {
                effects.discarded.extend(runs.remove(&segment).map(|run| run.shelf));
            }
        }
        Ok(())
    }

    pub(super) fn drop_staged(&mut self, effects: &mut Effects) {
        let staged = Arc::make_mut(&mut self.0).extract_if(.., |_, run| !run.active);
        effects.discarded.extend(staged.map(|(_, run)| run.shelf));
    }

    pub(super) fn clear(&mut self, effects: &mut Effects) {
        effects.discarded.extend(std::mem::take(self).shelves());
    }

    pub(super) fn shelves(&self) -> impl Iterator<Item = Shelf> {
        self.0.values().map(|run| run.shelf)
    }

    pub(super) fn load(&mut self, shelf: Shelf, records: &[Bytes]) -> Result<(), Malformed> {
        if let Some(run) = Arc::make_mut(&mut self.0).values_mut().find(|run| run.shelf == shelf) {
            let last_ids = Arc::make_mut(&mut run.last_ids);
            for record in records {
                last_ids.extend(decode::<Vec<DocumentId>>(record)?);
            }
            last_ids.truncate(run.pages);
        }
        Ok(())
    }

    pub fn active(&self) -> impl Iterator<Item = SegmentId> {
        self.0.iter().filter(|(_, run)| run.active).map(|(segment, _)| *segment)
    }

    /// The highest-ranking record of each of `ids`, which ascend. Only the pages that could hold
    /// one of them are read, once each and one at a time.
    pub fn locate<E>(
        &self,
        ids: &[DocumentId],
        mut read_page: impl FnMut(&[u8]) -> Result<KeyPage, E>,
    ) -> Result<Vec<Locator>, E> {
        let mut winners = BTreeMap::<DocumentId, Locator>::new();
        let wanted = Wanted::new(ids);
        for (&segment, run) in self.0.iter().filter(|(_, run)| run.active) {
            // So many IDs would touch most pages, and the next batch of a load would do so again.
            let likely =
                (ids.len() > run.pages).then(|| run.prefixes(&mut read_page)).transpose()?;
            let likely = likely.map(|prefixes| wanted.among(prefixes));
            let mut rest = likely.as_deref().unwrap_or(ids);
            while let Some(next) = rest.first() {
                let number = run.last_ids.partition_point(|last| last < next);
                let Some(last) = run.last_ids.get(number) else { break };
                let (here, after) = rest.split_at(rest.partition_point(|id| id <= last));
                rest = after;
                let page = read_page(&numbered(run.shelf, RecordKind::Page, number))?;
                let is_wanted = |id: DocumentId| here.binary_search(&id).is_ok();
                if !page.ids().any(is_wanted) {
                    continue;
                }
                for entry in page.entries().filter(|entry| is_wanted(entry.id)) {
                    if winners.get(&entry.id).is_none_or(|best| best.entry.rank() < entry.rank()) {
                        winners.insert(entry.id, Locator { segment, entry });
                    }
                }
            }
        }
        Ok(winners.into_values().collect())
    }
}

impl Run {
    fn prefixes<E>(
        &self,
        read_page: &mut impl FnMut(&[u8]) -> Result<KeyPage, E>,
    ) -> Result<&[u32], E> {
        if let Some(prefixes) = self.prefixes.get() {
            return Ok(prefixes);
        }
        let mut prefixes = Vec::new();
        for number in 0..self.last_ids.len() {
            prefixes.extend(
                read_page(&numbered(self.shelf, RecordKind::Page, number))?.ids().map(prefix),
            );
        }
        prefixes.dedup();
        prefixes.shrink_to_fit();
        Ok(self.prefixes.get_or_init(|| prefixes))
    }
}

fn prefix(id: DocumentId) -> u32 {
    (id.0 >> 96) as u32
}

/// Ascending IDs, and a bit for each stretch of prefixes in which one of them lies.
struct Wanted<'a> {
    ids: &'a [DocumentId],
    stretches: Vec<u64>,
}

impl<'a> Wanted<'a> {
    fn new(ids: &'a [DocumentId]) -> Self {
        let mut wanted = Self { ids, stretches: vec![0; 2 * ids.len() + 1] };
        for &id in ids {
            let (word, bit) = wanted.stretch(prefix(id));
            wanted.stretches[word] |= bit;
        }
        wanted
    }

    fn stretch(&self, prefix: u32) -> (usize, u64) {
        let place = u64::from(prefix) * self.stretches.len() as u64;
        ((place >> 32) as usize, 1 << (place >> 26 & 63))
    }

    /// Those that start with one of some ascending prefixes.
    fn among(&self, prefixes: &[u32]) -> Vec<DocumentId> {
        let mut found = Vec::new();
        for &held in prefixes {
            let (word, bit) = self.stretch(held);
            if self.stretches[word] & bit != 0 {
                let from = &self.ids[self.ids.partition_point(|&id| prefix(id) < held)..];
                found.extend(from.iter().take_while(|&&id| prefix(id) == held));
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use ysearch_model::{CommitStamp, KeyEntry, NodeId, SeededEntropy, Version};

    use super::*;

    fn ids(keys: std::ops::Range<u32>) -> Vec<DocumentId> {
        let mut ids = Vec::from_iter(keys.map(|key| DocumentId::of_key(&key.to_string())));
        ids.sort_unstable();
        ids
    }

    #[test]
    fn a_load_of_new_keys_reads_a_run_once_and_still_finds_an_old_key() {
        let (segment, stamp) = (SegmentId(1), CommitStamp(1));
        let version = Version::mint(stamp, NodeId(1), &SeededEntropy::new(1));
        let entry = |id| KeyEntry {
            id,
            version: version.clone(),
            stamp,
            first_segment: segment,
            ordinal: 0,
            tombstone: false,
        };
        let pages = KeyPage::paginate(ids(0..5000).into_iter().map(entry)).collect();
        let (mut runs, mut effects) = (Runs::default(), Effects::default());
        let swap = RunSwap { add: vec![KeyRun { segment, pages }], ..RunSwap::default() };
        runs.swap(swap, &mut Shelves::default(), &mut effects).unwrap();
        let records: HashMap<_, _> = effects.records.into_iter().collect();
        let locate = |keys| {
            let mut reads = 0;
            let found = runs.locate(&ids(keys), |key| {
                reads += 1;
                KeyPage::decode(records[key].clone())
            });
            (found.unwrap().len(), reads)
        };
        assert_eq!(locate(5000..10_000), (0, runs.0[&segment].pages));
        assert_eq!(locate(10_000..15_000), (0, 0));
        assert_eq!(locate(4999..10_000), (1, 1));
        assert_eq!(locate(0..10_000).0, 5000);
    }
}
