//! Hits in the order of their values. Within a segment values compare by their numbers, so only
//! each segment's best need their bytes read.

use std::{cmp::Reverse, collections::BinaryHeap, sync::Arc};

use serde::{Deserialize, Serialize};
use ysearch_model::{FieldId, Schema};
use ysearch_segment::{Column, Segment};
use ysearch_store::{Attempt, BlockCache, Blocks, StoreError, attempt_all};

use crate::{
    Hit, LiveSegment, PlanError, Prepared, Statistics,
    columns::{self, Columns, filterable, refusal},
};

const SCORE: &str = "_score";
const MAX_CRITERIA: usize = 7;
/// Candidates get their keys a round of this many at a time.
const KEYS_AT_ONCE: usize = 1 << 14;

/// A document's place in one segment's order: a rank for each criterion, and last its ordinal plus
/// one. The value numbered n ranks as 2n + 1, which leaves room for those that the segment lacks.
type Ranks = [u32; MAX_CRITERIA + 1];
const MISSING: u32 = u32::MAX;

#[derive(Clone, Debug)]
pub struct Sort(Arc<[Criterion]>);

#[derive(Clone, Copy, Debug)]
struct Criterion {
    /// Without one, the score.
    field: Option<FieldId>,
    descends: bool,
}

/// Compares across segments as the sort does. Equal keys order by segment, then ordinal.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SortKey(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Part {
    Ascending(Vec<u8>),
    Descending(Reverse<Vec<u8>>),
    /// A score's rank is the same in every segment.
    Score(u32),
    Missing,
}

/// A sort with what it needs of some segments.
pub struct Sorting {
    sort: Sort,
    columns: Columns,
    /// In each segment, what a hit must come after.
    starts: Vec<Ranks>,
}

/// The best of each segment.
pub struct Candidates(Vec<Vec<Ranks>>);

impl Criterion {
    #[inline]
    fn directed(self, rank: u32) -> u32 {
        if self.descends { MISSING - 1 - rank } else { rank }
    }

    /// Of several values, the one that comes first counts.
    #[inline]
    fn rank(self, column: Option<&Column>, ordinal: usize, score: f32) -> u32 {
        if self.field.is_none() {
            // A score is never negative, so its bits order as it does.
            return self.directed(score.to_bits());
        }
        let numbers = column.map_or(&[][..], |column| columns::numbers(column, ordinal));
        let number = if self.descends { numbers.last() } else { numbers.first() };
        number.map_or(MISSING, |number| self.directed(2 * number + 1))
    }
}

impl Sort {
    /// Each name is a field's, descending with a `-` in front, or `_score`, which is best first.
    /// Nothing if that is the order of relevance.
    pub fn new(schema: &Schema, names: &[String]) -> Result<Option<Self>, PlanError> {
        let criterion = |name: &String| {
            let bare = name.strip_prefix('-').filter(|_| schema.index_of(name).is_none());
            Ok(match bare.unwrap_or(name) {
                SCORE => Criterion { field: None, descends: true },
                name => Criterion {
                    field: Some(filterable(schema, name, "sorted by")?.id),
                    descends: bare.is_some(),
                },
            })
        };
        if let Some(excess) = names.get(MAX_CRITERIA) {
            return Err(refusal(excess, format_args!("a sort has at most {MAX_CRITERIA} fields")));
        }
        let criteria = names.iter().map(criterion).collect::<Result<Vec<_>, PlanError>>()?;
        Ok(criteria
            .iter()
            .any(|criterion| criterion.field.is_some())
            .then(|| Self(criteria.into())))
    }

    /// `segments` are in order of ID.
    pub async fn load(
        &self,
        cache: &BlockCache,
        segments: &[LiveSegment],
        after: Option<(&SortKey, Hit)>,
    ) -> Result<Sorting, StoreError> {
        let fields: Vec<_> = self.0.iter().map(|criterion| criterion.field).collect();
        let read = cache.read(|blocks| {
            let columns = columns::load(blocks, segments, &fields);
            let start = |live: &LiveSegment| {
                after.map_or(Ok(Ranks::default()), |(key, hit)| {
                    self.ranks_of(blocks, live.segment(), key, hit)
                })
            };
            let starts = attempt_all(segments.iter().map(start))?;
            Ok(Sorting { sort: self.clone(), columns: columns?, starts })
        });
        read.await
    }

    /// Where a hit of any segment would stand in this one.
    fn ranks_of(
        &self,
        blocks: &mut Blocks<'_>,
        segment: &Segment,
        key: &SortKey,
        hit: Hit,
    ) -> Attempt<Ranks> {
        let rank = |(criterion, part): (&Criterion, &Part)| match part {
            Part::Ascending(value) | Part::Descending(Reverse(value)) => {
                let field = criterion.field.and_then(|id| segment.value_field(id));
                let found = field.map_or(Ok(Err(0)), |field| field.search(blocks, value))?;
                Ok(criterion.directed(found.map_or_else(|next| 2 * next, |number| 2 * number + 1)))
            }
            Part::Score(rank) => Ok(*rank),
            Part::Missing => Ok(MISSING),
        };
        let (found, mut ranks) =
            (attempt_all(self.0.iter().zip(&key.0).map(rank))?, Ranks::default());
        ranks[..found.len()].copy_from_slice(&found);
        ranks[MAX_CRITERIA] = match segment.id().cmp(&hit.segment) {
            std::cmp::Ordering::Less => MISSING,
            std::cmp::Ordering::Equal => hit.ordinal.saturating_add(1),
            std::cmp::Ordering::Greater => 0,
        };
        Ok(ranks)
    }

    fn key_of(
        &self,
        blocks: &mut Blocks<'_>,
        segment: &Segment,
        ranks: &Ranks,
    ) -> Attempt<SortKey> {
        let part = |(criterion, &rank): (&Criterion, &u32)| {
            let Some(id) = criterion.field else { return Ok(Part::Score(rank)) };
            let Some(field) = segment.value_field(id).filter(|_| rank != MISSING) else {
                return Ok(Part::Missing);
            };
            let mut value = Vec::new();
            field.keys(blocks, [criterion.directed(rank) / 2], |key| key.clone_into(&mut value))?;
            Ok(if criterion.descends {
                Part::Descending(Reverse(value))
            } else {
                Part::Ascending(value)
            })
        };
        attempt_all(self.0.iter().zip(ranks).map(part)).map(SortKey)
    }

    /// The best `limit` of all, in order. Their scores are still to be filled in.
    pub async fn finish(
        &self,
        cache: &BlockCache,
        segments: &[LiveSegment],
        Candidates(candidates): Candidates,
        limit: usize,
    ) -> Result<Vec<(SortKey, Hit)>, StoreError> {
        let all: Vec<_> = (segments.iter().zip(&candidates))
            .flat_map(|(live, candidates)| {
                candidates.iter().map(|ranks| (&**live.segment(), ranks))
            })
            .collect();
        let mut best = Vec::new();
        for some in all.chunks(KEYS_AT_ONCE.max(limit)) {
            let keyed = cache.read(|blocks| {
                attempt_all(some.iter().map(|&(segment, ranks)| {
                    let hit =
                        Hit { segment: segment.id(), ordinal: ranks[MAX_CRITERIA] - 1, score: 0.0 };
                    Ok((self.key_of(blocks, segment, ranks)?, hit))
                }))
            });
            best.extend(keyed.await?);
            // It is stable, and equal keys came in order of segment and ordinal.
            best.sort_by(|(one, _), (other, _)| one.cmp(other));
            best.truncate(limit);
        }
        Ok(best)
    }
}

impl Sorting {
    /// `prepared` has the segments that this was loaded for.
    pub fn select(&self, prepared: &Prepared, statistics: &Statistics, limit: usize) -> Candidates {
        let criteria = &self.sort.0[..];
        let segment = |index: usize| {
            let columns: Vec<_> = self.columns[index].iter().map(Option::as_deref).collect();
            let mut best = Best {
                criteria,
                columns,
                start: self.starts[index],
                limit,
                heap: BinaryHeap::new(),
                cutoff: MISSING,
            };
            if criteria.iter().any(|criterion| criterion.field.is_none()) {
                prepared.for_each_score(index, 0..u32::MAX, statistics, |ordinal, score| {
                    best.offer(ordinal, score)
                });
            } else if let Some(Column::Single(numbers)) = best.columns[0] {
                best.scan(numbers, &prepared.matches(index).0);
            } else {
                prepared.matches(index).for_each(|ordinal| best.offer(ordinal, 0.0));
            }
            best.heap.into_sorted_vec()
        };
        Candidates((0..self.columns.len()).filter(|_| limit > 0).map(segment).collect())
    }
}

struct Best<'a> {
    criteria: &'a [Criterion],
    columns: Vec<Option<&'a Column>>,
    start: Ranks,
    limit: usize,
    /// The worst is on top.
    heap: BinaryHeap<Ranks>,
    /// No document gets in whose first rank is above this.
    cutoff: u32,
}

impl Best<'_> {
    /// The common case, in order of ordinal: most matches cost one load and one comparison.
    fn scan(&mut self, numbers: &[u32], matches: &[u64]) {
        let (first, is_alone) = (self.criteria[0], self.criteria.len() == 1);
        // Keeps an absent value last, whichever the direction.
        let (flip, shift) = if first.descends { (u32::MAX, 1) } else { (0, 0) };
        let order = |number: u32| (number ^ flip).wrapping_sub(shift);
        let mut most = u32::MAX;
        for (at, (numbers, &word)) in numbers.chunks(64).zip(matches).enumerate() {
            if word.count_ones() > 8
                && numbers.iter().fold(true, |all, &number| all & (order(number) > most))
            {
                continue;
            }
            for bit in crate::window::set_bits(word) {
                if order(numbers[bit]) <= most {
                    self.offer(64 * at + bit, 0.0);
                    if self.heap.len() == self.limit {
                        let worst = if self.cutoff == MISSING {
                            MISSING
                        } else {
                            order(first.directed(self.cutoff) / 2)
                        };
                        // With nothing else to tell them apart, an equal that comes later loses.
                        most = worst.saturating_sub(is_alone.into());
                    }
                }
            }
        }
    }

    fn offer(&mut self, ordinal: usize, score: f32) {
        let first = self.criteria[0].rank(self.columns[0], ordinal, score);
        if first > self.cutoff || first < self.start[0] {
            return;
        }
        let mut ranks = Ranks::default();
        (ranks[0], ranks[MAX_CRITERIA]) = (first, ordinal as u32 + 1);
        for ((rank, criterion), &column) in
            ranks.iter_mut().zip(self.criteria).zip(&self.columns).skip(1)
        {
            *rank = criterion.rank(column, ordinal, score);
        }
        if ranks <= self.start {
            return;
        }
        if self.heap.len() < self.limit {
            self.heap.push(ranks);
        } else if let Some(mut worst) = self.heap.peek_mut()
            && ranks < *worst
        {
            *worst = ranks;
        }
        if let Some(worst) = self.heap.peek().filter(|_| self.heap.len() == self.limit) {
            self.cutoff = worst[0];
        }
    }
}
