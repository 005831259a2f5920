//! The locators: a key run for each segment. Its pages lie on a shelf, and memory holds only the
//! last ID of each page.

use std::{collections::BTreeMap, sync::Arc};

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
        for (&segment, run) in self.0.iter().filter(|(_, run)| run.active) {
            let mut rest = ids;
            while let Some(next) = rest.first() {
                let number = run.last_ids.partition_point(|last| last < next);
                let Some(last) = run.last_ids.get(number) else { break };
                let (wanted, after) = rest.split_at(rest.partition_point(|id| id <= last));
                rest = after;
                let page = read_page(&numbered(run.shelf, RecordKind::Page, number))?;
                let is_wanted = |id: &DocumentId| wanted.binary_search(id).is_ok();
                if !intersect(page.ids(), wanted) {
                    continue;
                }
                for entry in page.entries().filter(|entry| is_wanted(&entry.id)) {
                    if winners.get(&entry.id).is_none_or(|best| best.entry.rank() < entry.rank()) {
                        winners.insert(entry.id, Locator { segment, entry });
                    }
                }
            }
        }
        Ok(winners.into_values().collect())
    }
}

/// Most pages hold none of a load's new IDs, and this finds that out without decoding entries.
fn intersect(mut held: impl Iterator<Item = DocumentId>, wanted: &[DocumentId]) -> bool {
    let mut wanted = wanted.iter().peekable();
    held.any(|id| {
        while wanted.next_if(|next| **next < id).is_some() {}
        wanted.peek() == Some(&&id)
    })
}
