//! What every kind of clause can do in a window: lead, be probed, and mark.

use super::{
    batch::{Batch, Found, Sink},
    group::GroupClause,
    mask::{Mask, Words},
    phrase::PhraseClause,
    term::TermClause,
};

pub struct Clause<'a> {
    /// No document scores more.
    pub bound: f64,
    /// No more documents match.
    pub cost: usize,
    pub kind: Kind<'a>,
}

pub enum Kind<'a> {
    Term(TermClause<'a>),
    Phrase(PhraseClause<'a>),
    /// Each member scores the bound.
    Masked(Box<Mask>),
    Group(GroupClause<'a>),
}

impl Clause<'_> {
    pub fn masked(mask: Box<Mask>, score: f64) -> Option<Self> {
        let cost = mask.count();
        (cost > 0).then_some(Self { bound: score, cost, kind: Kind::Masked(mask) })
    }

    pub fn is_union(&self) -> bool {
        matches!(&self.kind, Kind::Group(group) if group.must.is_empty() && group.must_not.is_empty())
    }

    /// Hands every match that scores at least `need` to the sink, once, with its score. The sink
    /// may raise `need`, and its last answer is returned. Batches come in no order.
    pub fn collect(&self, need: f64, batch: &mut Batch, sink: &mut Sink<'_>) -> f64 {
        match &self.kind {
            Kind::Term(term) => term.collect(need, batch, sink),
            Kind::Phrase(phrase) => phrase.collect(need, batch, sink),
            Kind::Masked(mask) => batch.feed(mask.offsets().map(|at| (at, self.bound)), need, sink),
            Kind::Group(group) => group.collect(need, batch, sink),
        }
    }

    /// Finds the candidates that match. One whose sum stays below `need` may be missed, or be
    /// given too low a sum.
    pub fn find(&self, batch: &Batch, need: f64, found: &mut Found) {
        match &self.kind {
            Kind::Term(term) => term.find(batch, found),
            Kind::Phrase(phrase) => phrase.find(batch, need, found),
            Kind::Masked(mask) => {
                found.select(batch, |_, offset, sum| (mask.contains(offset), sum + self.bound));
            }
            Kind::Group(group) => group.find(batch, need, found),
        }
    }

    /// Sets the bits of the matches.
    pub fn mark(&self, mask: &mut Mask, batch: &mut Batch) {
        match &self.kind {
            Kind::Term(term) => mask.add(&term.postings),
            Kind::Masked(own) => mask.combine(&own.0, |marked, own| marked | own),
            Kind::Group(group) if !group.has_rare_lead() => group.mark(mask, batch),
            _ => self
                .for_each_batch(batch, |batch| batch.offsets().iter().for_each(|&at| mask.set(at))),
        }
    }

    pub fn count(&self, batch: &mut Batch) -> usize {
        match &self.kind {
            Kind::Term(_) | Kind::Masked(_) => self.cost,
            Kind::Group(group) if !group.has_rare_lead() => group.count(batch),
            _ => {
                let mut count = 0;
                self.for_each_batch(batch, |batch| count += batch.len);
                count
            }
        }
    }

    pub fn for_each_batch(&self, batch: &mut Batch, mut take: impl FnMut(&Batch)) {
        self.collect(f64::NEG_INFINITY, batch, &mut |batch| {
            take(batch);
            f64::NEG_INFINITY
        });
    }

    /// Clears the bits of the documents that do not match.
    pub fn narrow(&self, mask: &mut Mask, batch: &mut Batch) {
        self.with_words(batch, |words| mask.combine(words, |marked, own| marked & own));
    }

    /// Shows the matches as bits, without a copy where they are at hand in that form.
    pub fn with_words(&self, batch: &mut Batch, show: impl FnOnce(&Words)) {
        if let Some(words) = self.words() {
            return show(words);
        }
        let mut mask = Mask::CLEAR;
        self.mark(&mut mask, batch);
        show(&mask.0);
    }

    pub fn words(&self) -> Option<&Words> {
        match &self.kind {
            Kind::Masked(mask) => Some(&mask.0),
            Kind::Term(term) => term.postings.bitset.map(|bitset| &bitset.words),
            _ => None,
        }
    }
}
