//! Rules documents out by which clauses they match, 256 at a time and with no score worked out.
//! Each optional clause adds its bound, rounded up to a few bits, to counters that lie across
//! words: one word holds the same bit of 64 documents' counters.

use fearless_simd::{Level, dispatch, prelude::*, u64x4};
use ysearch_segment::WINDOW_WORDS;

use super::{
    batch::Batch,
    clause::{Clause, Kind},
    group::{GroupClause, bound_of},
    mask::{Mask, Words},
};

const COUNTER_BITS: usize = 6;
/// A counter overflows at this, which stands for the score that is needed.
const ENOUGH: u32 = 1 << COUNTER_BITS;
/// Each takes a mask, and the rounding of so many leaves little to rule out.
const MOST_CLAUSES: usize = 64;
/// What sieving by a clause and scoring a survivor cost, in postings that lead.
const CLAUSE_COST: usize = 24;
const SURVIVOR_COST: usize = 3;

/// A clause's matches, and for each bit of its weight a word that repeats it.
type Addend<'a> = (&'a Words, [u64; COUNTER_BITS + 1]);

impl GroupClause<'_> {
    /// Matches, among which are all that reach `need`. Nothing unless they are far fewer than the
    /// postings that would otherwise lead.
    pub fn sieve(&self, need: f64, leading: usize, batch: &mut Batch) -> Option<Mask> {
        let mut clauses = self.must.iter().chain(&self.should);
        let count = self.must.len() + self.should.len();
        let is_plain = |clause: &Clause<'_>| matches!(clause.kind, Kind::Term(_) | Kind::Masked(_));
        if !(2..=MOST_CLAUSES).contains(&count)
            || leading <= count * CLAUSE_COST
            || !clauses.all(is_plain)
        {
            return None;
        }
        let (mut mask, mut must) = (Mask::CLEAR, self.must.iter());
        // Less a margin for the rounding of sums.
        let lacking = need - need.abs() * 1e-9 - bound_of(&self.must);
        if lacking > 0.0 {
            mark_enough(&self.should, lacking, &mut mask, batch);
        } else if self.must.len() > 1 {
            must.next()?.mark(&mut mask, batch);
        } else {
            return None;
        }
        must.for_each(|clause| clause.narrow(&mut mask, batch));
        (mask.count() * SURVIVOR_COST < leading).then_some(mask)
    }
}

/// Marks the documents whose clauses' bounds may add up to `score`.
fn mark_enough(clauses: &[Clause<'_>], score: f64, mask: &mut Mask, batch: &mut Batch) {
    let sparse = clauses.iter().filter(|clause| clause.words().is_none());
    let mut marked = vec![Mask::CLEAR; sparse.clone().count()];
    sparse.zip(&mut marked).for_each(|(clause, mask)| clause.mark(mask, batch));
    let mut marked = marked.iter().map(|mask| &mask.0);
    let addends = Vec::from_iter(clauses.iter().filter_map(|clause| {
        let weight = ((clause.bound / score * f64::from(ENOUGH)).ceil() as u32).min(ENOUGH);
        let bits = std::array::from_fn(|bit| u64::from(weight >> bit & 1).wrapping_neg());
        Some((clause.words().or_else(|| marked.next())?, bits))
    }));
    dispatch!(Level::new(), simd => overflow(simd, &addends, &mut mask.0));
}

#[inline(always)]
fn overflow<S: Simd>(simd: S, addends: &[Addend<'_>], overflown: &mut Words) {
    let zero = u64x4::splat(simd, 0);
    for at in (0..WINDOW_WORDS).step_by(4) {
        let (mut counters, mut over) = ([zero; COUNTER_BITS], zero);
        for (words, weight) in addends {
            let (matches, mut carry) = (u64x4::from_slice(simd, &words[at..at + 4]), zero);
            for (counter, &bit) in counters.iter_mut().zip(weight) {
                let added = matches & bit;
                let half = *counter ^ added;
                (*counter, carry) = (half ^ carry, (*counter & added) | (half & carry));
            }
            over = over | carry | (matches & weight[COUNTER_BITS]);
        }
        over.store_slice(&mut overflown[at..at + 4]);
    }
}
