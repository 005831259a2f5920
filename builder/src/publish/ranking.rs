//! Who wins a key. No I/O.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;
use ysearch_model::{DocumentId, KeyPage, Locator, SegmentId};
use ysearch_service::builder::Loss;

/// An announced segment's records.
pub struct Arrival<'a> {
    pub segment: SegmentId,
    pub pages: &'a [KeyPage],
    /// It was taken before, and its announcer only wants to hear what lost.
    pub is_repeat: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Ranking {
    /// Records that were live, or are new, and have lost.
    pub dead: BTreeMap<SegmentId, RoaringBitmap>,
    /// New winners whose version is that of the key's winner before all the arrivals.
    pub repeats: BTreeMap<SegmentId, RoaringBitmap>,
    /// For each arrival.
    pub losses: Vec<Vec<Loss>>,
}

/// Every ID that arrives, ascending.
pub fn ids(arrivals: &[Arrival<'_>]) -> Vec<DocumentId> {
    let pages = arrivals.iter().flat_map(|arrival| arrival.pages);
    let mut ids: Vec<_> = pages.flat_map(KeyPage::ids).collect();
    ids.sort();
    ids.dedup();
    ids
}

/// Ranks arrivals, one after the other, against the winners so far.
pub fn rank(locators: Vec<Locator>, arrivals: &[Arrival<'_>]) -> Ranking {
    let mut ranking = Ranking::default();
    if locators.is_empty() && arrivals.len() == 1 {
        ranking.losses.push(Vec::new());
        return ranking;
    }
    let mut winners: foldhash::HashMap<_, _> =
        locators.into_iter().map(|locator| (locator.entry.id, locator)).collect();
    let mut dead = BTreeMap::<_, Vec<u32>>::new();
    for (turn, &Arrival { segment, pages, is_repeat }) in arrivals.iter().enumerate() {
        let (mut losses, is_last) = (Vec::new(), turn + 1 == arrivals.len());
        for entry in pages.iter().flat_map(KeyPage::entries) {
            let rival = winners.get(&entry.id);
            if let Some(winner) = rival.map(|rival| &rival.entry)
                && winner.rank() >= entry.rank()
            {
                // A retried batch meets its own first attempt, and a repeat meets later writes.
                if winner.stamp < entry.stamp || winner.stamp > entry.stamp && !is_repeat {
                    let (id, stamp) = (entry.id, entry.stamp);
                    losses.push(Loss { id, stamp, winner: winner.version.kind() });
                }
                if !is_repeat {
                    dead.entry(segment).or_default().push(entry.ordinal);
                }
            } else if !is_repeat {
                if let Some(loser) = rival {
                    dead.entry(loser.segment).or_default().push(loser.entry.ordinal);
                    let was_published = arrivals[..turn]
                        .iter()
                        .all(|it| it.is_repeat || it.segment != loser.segment)
                        || ranking
                            .repeats
                            .get(&loser.segment)
                            .is_some_and(|it| it.contains(loser.entry.ordinal));
                    if was_published && loser.entry.version == entry.version {
                        ranking.repeats.entry(segment).or_default().insert(entry.ordinal);
                    }
                }
                if !is_last {
                    winners.insert(entry.id, Locator { segment, entry });
                }
            }
        }
        ranking.losses.push(losses);
    }
    for (segment, mut ordinals) in dead {
        ordinals.sort_unstable();
        ranking.dead.insert(segment, ordinals.into_iter().collect());
    }
    ranking
}
