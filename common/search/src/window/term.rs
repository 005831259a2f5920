//! One list of postings in a window: a term's, a value's, or the dead.

use fearless_simd::{Level, dispatch, prelude::*, u8x64};
use ysearch_segment::{Lengths, PostingsWindow};

use super::{
    batch::{Batch, CAPACITY, Found, Sink},
    clause::{Clause, Kind},
    mask::set_bits,
    probe::probe,
};
use crate::bm25::Scorer;

#[derive(Clone, Copy)]
pub struct TermClause<'a> {
    pub postings: PostingsWindow<'a>,
    pub scoring: Scoring<'a>,
}

#[derive(Clone, Copy)]
pub enum Scoring<'a> {
    Constant(f64),
    Bm25 { scorer: Scorer<'a>, lengths: &'a Lengths, window: usize },
}

impl Scoring<'_> {
    #[inline]
    pub fn score(self, frequency: f32, offset: u16) -> f64 {
        match self {
            Self::Constant(score) => score,
            Self::Bm25 { scorer, lengths, window } => {
                scorer.score(frequency, lengths.from_window(window)[usize::from(offset)])
            }
        }
    }
}

impl<'a> TermClause<'a> {
    pub fn unscored(postings: PostingsWindow<'a>) -> Self {
        Self { postings, scoring: Scoring::Constant(0.0) }
    }

    pub fn into_clause(self, bound: f64) -> Clause<'a> {
        Clause { bound, cost: self.postings.len, kind: Kind::Term(self) }
    }

    #[inline]
    pub fn bound(&self) -> f64 {
        let (mut bound, postings) = (0.0, &self.postings);
        let mut raise = |score: f64| bound = if score > bound { score } else { bound };
        match self.scoring {
            Scoring::Constant(score) => raise(score),
            scoring if postings.impacts.is_empty() => {
                for (posting, &offset) in postings.offsets().iter().enumerate() {
                    raise(scoring.score(postings.frequency(posting) as f32, offset));
                }
            }
            Scoring::Bm25 { scorer, .. } => {
                for impact in postings.impacts {
                    raise(scorer.score(impact.frequency as f32, impact.length));
                }
            }
        }
        bound
    }

    pub fn collect(&self, need: f64, batch: &mut Batch, sink: &mut Sink<'_>) -> f64 {
        match self.scoring {
            Scoring::Constant(score) => {
                self.postings.offsets().chunks(CAPACITY).fold(need, |need, offsets| {
                    batch.len = if score < need { 0 } else { offsets.len() };
                    batch.offsets[..offsets.len()].copy_from_slice(offsets);
                    batch.sums[..offsets.len()].fill(score);
                    batch.flush(need, sink)
                })
            }
            Scoring::Bm25 { scorer, lengths, window } => {
                let scan = Scan { postings: &self.postings, scorer, lengths, window };
                dispatch!(Level::new(), simd => scan.run(simd, need, batch, sink))
            }
        }
    }

    pub fn find(&self, batch: &Batch, found: &mut Found) {
        probe(&self.postings, batch.offsets(), found);
        let Found { len, places, postings, sums } = found;
        let matches = places[..*len].iter().map(|&place| usize::from(place)).zip(sums);
        match self.scoring {
            Scoring::Constant(score) => {
                matches.for_each(|(place, sum)| *sum = batch.sums[place] + score)
            }
            Scoring::Bm25 { scorer, lengths, window } => {
                let lengths = lengths.from_window(window);
                for ((place, sum), &posting) in matches.zip(&*postings) {
                    let length = lengths[usize::from(batch.offsets[place])];
                    *sum = batch.sums[place]
                        + scorer.score(self.postings.frequency(posting.into()) as f32, length);
                }
            }
        }
    }
}

/// Scores only the postings whose frequency could be enough at the least length still to come.
struct Scan<'a> {
    postings: &'a PostingsWindow<'a>,
    scorer: Scorer<'a>,
    lengths: &'a Lengths,
    window: usize,
}

impl Scan<'_> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S, mut need: f64, batch: &mut Batch, sink: &mut Sink<'_>) -> f64 {
        let Self { postings, scorer, lengths, window } = self;
        let (offsets, capped) = (postings.offsets(), postings.capped_frequencies());
        let codes = lengths.from_window(window);
        let highest = postings.impacts.last().map_or(u32::MAX, |impact| impact.frequency);
        let (mut effort, mut least, mut kept) = (scorer.effort(need), 0, 0);
        for start in (0..offsets.len()).step_by(64) {
            let frequencies = u8x64::from_slice(simd, &capped[start..start + 64]);
            let present = u64::MAX >> 64_usize.saturating_sub(offsets.len() - start);
            if frequencies.simd_ge(least).to_bitmask() & present == 0 {
                continue;
            }
            least = scorer.least_frequency(effort, lengths.floor(window, offsets[start]));
            if u32::from(least) > highest {
                break;
            }
            for bit in set_bits(frequencies.simd_ge(least).to_bitmask() & present) {
                let offset = offsets[start + bit];
                let score = scorer
                    .score(postings.frequency(start + bit) as f32, codes[usize::from(offset)]);
                (batch.offsets[kept % CAPACITY], batch.sums[kept % CAPACITY]) = (offset, score);
                kept += usize::from(score >= need);
            }
            // A first stretch that passes whole has met no threshold yet, and can set one.
            if kept > CAPACITY - 64 || (start, kept) == (0, 64) && need < 0.0 {
                (batch.len, kept) = (kept, 0);
                need = batch.flush(need, sink);
                effort = scorer.effort(need);
            }
        }
        batch.len = kept;
        batch.flush(need, sink)
    }
}
