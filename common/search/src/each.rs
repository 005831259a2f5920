//! Every live match among some ordinals, in no order.

use std::ops::Range;

use ysearch_segment::WINDOW;

use crate::{
    Prepared, Statistics,
    bm25::Scorer,
    window::{Batch, Window},
};

impl Prepared {
    /// In the segment at `index`.
    pub fn for_each_score(
        &self,
        index: usize,
        ordinals: Range<u32>,
        statistics: &Statistics,
        take: impl FnMut(usize, f32),
    ) {
        self.with_scorers(statistics, |scorers| {
            self.for_each(index, ordinals, Some(scorers), take)
        });
    }

    /// In the first segment.
    pub fn for_each_match(&self, ordinals: Range<u32>, mut take: impl FnMut(u32)) {
        self.for_each(0, ordinals, None, |ordinal, _| take(ordinal as u32));
    }

    /// In the first segment.
    pub fn matches_any(&self, ordinals: Range<u32>) -> bool {
        let mut is_found = false;
        self.for_each_match(ordinals, |_| is_found = true);
        is_found
    }

    fn for_each(
        &self,
        index: usize,
        ordinals: Range<u32>,
        scorers: Option<&[Scorer<'_>]>,
        mut take: impl FnMut(usize, f32),
    ) {
        let (segment, batch) = (&self.segments[index], &mut Batch::default());
        let end = ordinals.end.min(segment.live.segment().summary().documents);
        let ordinals = ordinals.start as usize..end as usize;
        for number in ordinals.start / WINDOW..ordinals.end.div_ceil(WINDOW) {
            let Some(clause) = (Window { plan: &self.plan.0, segment, number, scorers }).open()
            else {
                continue;
            };
            clause.for_each_batch(batch, |batch| {
                let found =
                    batch.iter().map(|(offset, sum)| (number * WINDOW + usize::from(offset), sum));
                found
                    .filter(|(ordinal, _)| ordinals.contains(ordinal))
                    .for_each(|(ordinal, sum)| take(ordinal, sum as f32));
            });
        }
    }
}
