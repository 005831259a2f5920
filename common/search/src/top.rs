//! The best hits so far, and the merge of several shards' best.

use std::{
    cmp::{Ordering, Reverse},
    collections::BinaryHeap,
};

use ysearch_model::SegmentId;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    pub segment: SegmentId,
    pub ordinal: u32,
    pub score: f32,
}

/// One shard's answer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Partial {
    /// Best first.
    pub hits: Vec<Hit>,
    pub total: Option<u64>,
}

impl Hit {
    /// Higher scores come first; equal ones order by segment, then ordinal.
    pub fn order(&self, other: &Self) -> Ordering {
        let place = |hit: &Self| (hit.segment, hit.ordinal);
        other.score.total_cmp(&self.score).then_with(|| place(self).cmp(&place(other)))
    }
}

impl Partial {
    pub fn merge(partials: impl IntoIterator<Item = Self>, limit: usize) -> Self {
        let mut merged = Self::default();
        for Self { hits, total } in partials {
            merged.hits.extend(hits);
            merged.total = total.map(|total| total + merged.total.unwrap_or(0)).or(merged.total);
        }
        merged.hits.sort_by(Hit::order);
        merged.hits.truncate(limit);
        merged
    }
}

/// A segment's index among those prepared, above an ordinal.
pub(crate) type Place = u64;

pub(crate) struct Top {
    limit: usize,
    /// The worst is on top. A score is never negative, so its bits order as it does.
    heap: BinaryHeap<(Reverse<u32>, Place)>,
}

impl Top {
    pub fn new(limit: usize) -> Self {
        Self { limit, heap: BinaryHeap::with_capacity(limit.min(1024)) }
    }

    #[inline]
    pub fn offer(&mut self, score: f64, place: Place) {
        let entry = (Reverse((score as f32).to_bits()), place);
        if self.heap.len() < self.limit {
            self.heap.push(entry);
        } else if let Some(mut worst) = self.heap.peek_mut()
            && entry < *worst
        {
            *worst = entry;
        }
    }

    /// No document at `from` or later gets in with a sum of scores below this.
    #[inline]
    pub fn need(&self, from: Place) -> f64 {
        let Some(&(Reverse(bits), place)) =
            self.heap.peek().filter(|_| self.heap.len() == self.limit)
        else {
            return f64::NEG_INFINITY;
        };
        let worst = f32::from_bits(bits);
        let least = if place < from { worst.next_up() } else { worst };
        // Where sums start to round to `least`, less a margin for the rounding of bounds.
        f64::from(least).midpoint(least.next_down().into()) * (1.0 - 1e-12)
    }

    pub fn into_sorted(self) -> impl Iterator<Item = (f32, Place)> {
        let sorted = self.heap.into_sorted_vec().into_iter();
        sorted.map(|(Reverse(bits), place)| (f32::from_bits(bits), place))
    }
}
