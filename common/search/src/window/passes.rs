//! How a group finds its best documents: in passes over its optional clauses, highest bound first.
//!
//! A pass takes the documents that match one of them and none before it. So each pass is a
//! conjunction, which its rarest clause leads, and has a lower bound than the last. Any later
//! clause without which the pass could not reach the threshold is required too. Where the `sieve`
//! leaves few documents, they are scored instead.

use ysearch_segment::WINDOW;

use super::{
    batch::{Batch, Found, Sink},
    clause::{Clause, Kind},
    group::{GroupClause, apply_all, arrange, bound_of, cost_of, exclude_all},
    mask::Mask,
};

/// With more passes in view than this, adding their clauses up in one array is quicker.
const MOST_PASSES: usize = 24;
/// With no more than this, or with so few postings to lead them, it is not worth working out.
const FEW_PASSES: usize = 4;
const FEW_POSTINGS: usize = 1024;
/// What setting up that array costs, in postings.
const ARRAY_COST: usize = 128;

/// The clauses that one pass adds up, and those that it only probes.
type Split<'c, 'a> = (Vec<&'c Clause<'a>>, Vec<&'c Clause<'a>>);

impl GroupClause<'_> {
    pub fn collect(&self, mut need: f64, batch: &mut Batch, sink: &mut Sink<'_>) -> f64 {
        let (found, mut required, mut tests) = (&mut Found::default(), Vec::new(), Vec::new());
        let leading = self.cost_to_lead(need);
        if let Some(mask) = self.sieve(need, leading, batch) {
            arrange(self.must.iter(), self.should.iter(), &mut tests);
            batch.feed_unscored(&mask, |batch| {
                apply_all(&tests, batch, need, found);
                exclude_all(&self.must_not, batch, found);
                need = batch.flush(need, sink);
            });
            return need;
        }
        let mut done = 0;
        loop {
            let (earlier, rest) = self.should.split_at(done);
            let essential = self.essential(rest, need);
            let rarest_must = self.must.first().map_or(usize::MAX, |clause| clause.cost);
            let total = bound_of(&self.must) + bound_of(rest);
            if total < need || (self.must.is_empty() && rest.is_empty()) {
                return need;
            }
            // Where a `must` leads anyway, a single pass takes all that is left.
            let is_last = rest.first().is_none_or(|next| rarest_must <= next.cost)
                || (essential.len() > MOST_PASSES && rarest_must <= cost_of(essential));
            let split = if is_last { None } else { self.split(rest, essential, need) };

            let is_needed = |clause: &Clause<'_>| total - clause.bound < need - total * 1e-12;
            let needed = rest.partition_point(is_needed).max(usize::from(!is_last));
            let (promoted, optional) = rest.split_at(needed);
            let ahead = if let Some((_, probed)) = &split {
                arrange(self.must.iter(), probed.iter().copied(), &mut tests)
            } else {
                required.clear();
                required.extend(self.must.iter().chain(promoted));
                required.sort_unstable_by_key(|it| it.cost_to_lead(need - (total - it.bound)));
                arrange(required[1..].iter().copied(), optional.iter(), &mut tests)
            };

            let lead_need = need - ahead;
            let mut complete = |batch: &mut Batch| {
                apply_all(&tests, batch, need, found);
                exclude_all(&self.must_not, batch, found);
                exclude_all(earlier, batch, found);
                need = batch.flush(need, sink);
                need - ahead
            };
            match &split {
                Some((summed, _)) => collect_sums(summed, lead_need, batch, &mut complete),
                None => required[0].collect(lead_need, batch, &mut complete),
            };
            if is_last {
                return need;
            }
            done += if split.is_some() { rest.len() } else { 1 };
        }
    }

    /// Where one pass over sums is quicker than a pass for each essential clause. It probes the
    /// costliest clauses that cannot reach `need` together. The spellings of a fuzzy word, whose
    /// bounds are all alike, are the usual case.
    fn split<'c, 'a>(
        &self,
        rest: &'c [Clause<'a>],
        essential: &[Clause<'a>],
        need: f64,
    ) -> Option<Split<'c, 'a>> {
        let are_many = essential.len() > MOST_PASSES;
        if essential.len() <= FEW_PASSES || !are_many && cost_of(essential) <= FEW_POSTINGS {
            return None;
        }
        let (mut all, mut reach) = (Vec::from_iter(rest), bound_of(&self.must));
        let price = |clause: &Clause<'_>| clause.bound / clause.cost as f64;
        all.sort_unstable_by(|one, other| price(one).total_cmp(&price(other)));
        let (mut probed, summed): (Vec<_>, Vec<_>) = all.into_iter().partition(|clause| {
            let falls_short = reach + clause.bound < need;
            reach += if falls_short { clause.bound } else { 0.0 };
            falls_short
        });
        probed.reverse();
        let cost = ARRAY_COST + summed.iter().map(|clause| clause.cost).sum::<usize>();
        (are_many || cost < cost_of(essential)).then_some((summed, probed))
    }

    fn cost_to_lead(&self, need: f64) -> usize {
        let by_should = || cost_of(self.essential(&self.should, need));
        match self.must.first() {
            None => by_should(),
            Some(rarest) if need > bound_of(&self.must) => rarest.cost.min(by_should()),
            Some(rarest) => rarest.cost,
        }
    }

    /// Those of `rest` of which a document must match at least one to reach `need`.
    fn essential<'c, 'a>(&self, rest: &'c [Clause<'a>], need: f64) -> &'c [Clause<'a>] {
        let mut reach = bound_of(&self.must);
        let last = rest.iter().rposition(|clause| {
            reach += clause.bound;
            reach >= need
        });
        &rest[..last.map_or(0, |last| last + 1)]
    }
}

impl Clause<'_> {
    fn cost_to_lead(&self, need: f64) -> usize {
        match &self.kind {
            Kind::Group(group) if group.must.is_empty() => group.cost_to_lead(need),
            _ => self.cost,
        }
    }
}

fn collect_sums(clauses: &[&Clause<'_>], need: f64, batch: &mut Batch, sink: &mut Sink<'_>) -> f64 {
    let (mut sums, mut matched) = (vec![0.0; WINDOW], Mask::CLEAR);
    for clause in clauses {
        clause.for_each_batch(batch, |batch| {
            for (offset, score) in batch.iter() {
                sums[usize::from(offset)] += score;
                matched.set(offset);
            }
        });
    }
    batch.feed(matched.offsets().map(|offset| (offset, sums[usize::from(offset)])), need, sink)
}
