//! A boolean group in a window: how it is probed and marked. `passes` says how it leads.

use super::{
    batch::{Batch, CAPACITY, Found},
    clause::{Clause, Kind},
    mask::Mask,
};

/// Up to this many candidates, probing the other clauses beats combining their bitsets.
const RARE: usize = 128;

pub struct GroupClause<'a> {
    /// The rarest first.
    pub must: Vec<Clause<'a>>,
    /// The highest bound first.
    pub should: Vec<Clause<'a>>,
    pub must_not: Vec<Clause<'a>>,
}

/// What a clause does to a batch. `ahead` bounds what later clauses can still add.
pub enum Test<'c, 'a> {
    Require { clause: &'c Clause<'a>, ahead: f64 },
    Raise { clause: &'c Clause<'a>, ahead: f64 },
}

impl<'a> GroupClause<'a> {
    /// Nothing if no document can match. A group of one is that clause.
    pub fn open(
        mut must: Vec<Clause<'a>>,
        mut should: Vec<Clause<'a>>,
        must_not: Vec<Clause<'a>>,
    ) -> Option<Clause<'a>> {
        // A union within a union would be probed whole for each candidate of its neighbours.
        while let Some(at) = should.iter().position(Clause::is_union)
            && let Kind::Group(inner) = should.swap_remove(at).kind
        {
            should.extend(inner.should);
        }
        match must.len() + should.len() {
            0 => return None,
            1 if must_not.is_empty() => return must.pop().or_else(|| should.pop()),
            _ => {}
        }
        must.sort_unstable_by_key(|clause| clause.cost);
        should.sort_unstable_by_key(|clause| !clause.bound.to_bits());
        let bound = bound_of(&must) + bound_of(&should);
        let cost = must.first().map_or_else(|| cost_of(&should), |rarest| rarest.cost);
        Some(Clause { bound, cost, kind: Kind::Group(Self { must, should, must_not }) })
    }

    pub fn excluding(mut clause: Clause<'a>, excluded: Clause<'a>) -> Clause<'a> {
        if let Kind::Group(group) = &mut clause.kind {
            group.must_not.push(excluded);
            return clause;
        }
        let Clause { bound, cost, .. } = clause;
        let group = Self { must: vec![clause], should: Vec::new(), must_not: vec![excluded] };
        Clause { bound, cost, kind: Kind::Group(group) }
    }

    pub fn find(&self, batch: &Batch, need: f64, found: &mut Found) {
        let mut left = batch.clone();
        let mut tests = Vec::new();
        arrange(self.must.iter(), self.should.iter(), &mut tests);
        if self.must.is_empty() {
            let mut matched = Mask::CLEAR;
            for test in tests.iter().rev() {
                test.apply(&mut left, need, found, |before, found| {
                    let places = found.places[..found.len].iter();
                    places.for_each(|&place| matched.set(before.offsets[usize::from(place)]));
                });
            }
            left.retain(|offset, _| matched.contains(offset));
        } else {
            apply_all(&tests, &mut left, need, found);
        }
        exclude_all(&self.must_not, &mut left, found);
        found.select(batch, |next, offset, _| {
            (
                (next < left.len) & (left.offsets[next % CAPACITY] == offset),
                left.sums[next % CAPACITY],
            )
        });
    }

    pub fn has_rare_lead(&self) -> bool {
        self.must.first().is_some_and(|rarest| rarest.cost <= RARE)
    }

    pub fn mark(&self, mask: &mut Mask, batch: &mut Batch) {
        if self.must.is_empty() && self.must_not.is_empty() {
            return self.mark_clear(mask, batch);
        }
        let mut own = Mask::CLEAR;
        self.mark_clear(&mut own, batch);
        mask.combine(&own.0, |marked, own| marked | own);
    }

    pub fn count(&self, batch: &mut Batch) -> usize {
        let mut mask = Mask::CLEAR;
        self.mark_clear(&mut mask, batch);
        mask.count()
    }

    /// Unless the group is a plain union, the mask must be clear.
    fn mark_clear(&self, mask: &mut Mask, batch: &mut Batch) {
        let (any, all) = self.must.split_at_checked(1).unwrap_or((&self.should, &[]));
        any.iter().for_each(|clause| clause.mark(mask, batch));
        all.iter().for_each(|clause| clause.narrow(mask, batch));
        for clause in &self.must_not {
            clause.with_words(batch, |words| mask.combine(words, |marked, other| marked & !other));
        }
    }
}

pub fn bound_of(clauses: &[Clause<'_>]) -> f64 {
    clauses.iter().fold(0.0, |sum, clause| sum + clause.bound)
}

pub fn cost_of(clauses: &[Clause<'_>]) -> usize {
    clauses.iter().map(|clause| clause.cost).sum()
}

/// Lists the tests last first, and gives what they can add in all. Bounds are only ever added, so
/// that a huge boost cannot swallow a small one.
pub fn arrange<'c, 'a>(
    required: impl DoubleEndedIterator<Item = &'c Clause<'a>>,
    optional: impl DoubleEndedIterator<Item = &'c Clause<'a>>,
    tests: &mut Vec<Test<'c, 'a>>,
) -> f64 {
    tests.clear();
    let mut ahead = 0.0;
    for clause in optional.rev() {
        tests.push(Test::Raise { clause, ahead });
        ahead += clause.bound;
    }
    for clause in required.rev() {
        tests.push(Test::Require { clause, ahead });
        ahead += clause.bound;
    }
    ahead
}

impl Test<'_, '_> {
    #[inline]
    fn apply(
        &self,
        batch: &mut Batch,
        need: f64,
        found: &mut Found,
        see: impl FnOnce(&Batch, &Found),
    ) {
        let (Self::Require { clause, ahead } | Self::Raise { clause, ahead }) = self;
        clause.find(batch, need - ahead, found);
        see(batch, found);
        match self {
            Self::Require { .. } => batch.require(found, need - ahead),
            Self::Raise { .. } => batch.raise(found, need - ahead),
        }
    }
}

pub fn apply_all(tests: &[Test<'_, '_>], batch: &mut Batch, need: f64, found: &mut Found) {
    for test in tests.iter().rev() {
        if batch.len == 0 {
            return;
        }
        test.apply(batch, need, found, |_, _| {});
    }
}

pub fn exclude_all(clauses: &[Clause<'_>], batch: &mut Batch, found: &mut Found) {
    for clause in clauses {
        if batch.len == 0 {
            return;
        }
        clause.find(batch, f64::NEG_INFINITY, found);
        batch.exclude(found);
    }
}
