//! Evaluation within one window of one segment. Opening a window turns the plan's steps into
//! clauses over its postings, without those that match nothing there.

mod batch;
mod clause;
mod group;
mod mask;
mod passes;
mod phrase;
mod probe;
mod sieve;
mod slop;
mod term;

use ysearch_segment::{Postings, WINDOW};

use self::{
    batch::Sink,
    group::GroupClause,
    phrase::{PhraseClause, PhraseTerm},
    term::{Scoring, TermClause},
};
pub use self::{
    batch::{Batch, Found},
    clause::Clause,
    mask::{Mask, set_bits},
};
use crate::{
    bm25::Scorer,
    plan::{Group, Resolved, Step, Text},
    prepare::{Loaded, LoadedTerm},
    set::DocumentSet,
};

#[derive(Clone, Copy)]
pub struct Window<'a> {
    pub plan: &'a Resolved,
    pub segment: &'a Loaded,
    pub number: usize,
    /// One for each of the plan's texts. Without them, clauses only match.
    pub scorers: Option<&'a [Scorer<'a>]>,
}

impl<'a> Window<'a> {
    /// No document here scores more. Nothing if none can match.
    pub fn bound(self) -> Option<f64> {
        self.bound_of(&self.plan.root)
    }

    /// The whole plan, less the dead.
    pub fn open(self) -> Option<Clause<'a>> {
        let root = self.open_step(&self.plan.root)?;
        Some(match self.segment.live.dead.window(self.number) {
            Some(dead) => GroupClause::excluding(root, TermClause::unscored(dead).into_clause(0.0)),
            None => root,
        })
    }

    /// What collecting from [`Self::open`] gives, without a group around each lone term.
    pub fn collect(self, need: f64, batch: &mut Batch, found: &mut Found, sink: &mut Sink<'_>) {
        let Some(root) = self.open_step(&self.plan.root) else { return };
        let dead = self.segment.live.dead.window(self.number);
        root.collect(need, batch, &mut |batch| {
            if let Some(dead) = &dead {
                probe::probe(dead, batch.offsets(), found);
                batch.exclude(found);
            }
            sink(batch)
        });
    }

    /// Far cheaper than opening: most windows get no further.
    fn bound_of(self, step: &Step) -> Option<f64> {
        match step {
            Step::Text(text) => {
                let mut terms = self.plan.needs.texts[*text].terms.iter();
                terms.try_fold(f64::MAX, |least, &term| {
                    let bounds = self.lists(*text, term).map(|list| list.bound());
                    Some(bounds.reduce(|sum, bound| sum + bound)?.min(least))
                })
            }
            Step::Condition { condition, score } => {
                self.segment.sets[*condition].may_match(self.number).then_some(f64::from(*score))
            }
            Step::Group(Group { must, should, .. }) => {
                let required: f64 =
                    must.iter().map(|step| self.bound_of(step)).sum::<Option<_>>()?;
                let optional = should.iter().filter_map(|step| self.bound_of(step));
                match optional.reduce(|sum, bound| sum + bound) {
                    Some(optional) => Some(required + optional),
                    None => (!must.is_empty()).then_some(required),
                }
            }
        }
    }

    pub fn open_step(self, step: &'a Step) -> Option<Clause<'a>> {
        match step {
            Step::Text(text) => self.open_text(*text),
            Step::Condition { condition, score } => {
                let score = if self.scorers.is_some() { f64::from(*score) } else { 0.0 };
                self.open_set(&self.segment.sets[*condition], score)
            }
            Step::Group(Group { must, should, must_not }) => {
                let mut required = Vec::with_capacity(must.len());
                for step in must {
                    required.push(self.open_step(step)?);
                }
                let matters = self.scorers.is_some() || must.is_empty();
                let should = self.open_those_present(if matters { should } else { &[] });
                let must_not = Self { scorers: None, ..self }.open_those_present(must_not);
                GroupClause::open(required, should, must_not)
            }
        }
    }

    fn open_those_present(self, steps: &'a [Step]) -> Vec<Clause<'a>> {
        let mut clauses = Vec::with_capacity(steps.len());
        clauses.extend(steps.iter().filter_map(|step| self.open_step(step)));
        clauses
    }

    fn open_text(self, text: usize) -> Option<Clause<'a>> {
        let Text { terms, slop, .. } = &self.plan.needs.texts[text];
        if let [only] = terms[..] {
            let mut lists = self.lists(text, only).map(|list| list.into_clause(list.bound()));
            return match self.segment.terms[only] {
                LoadedTerm::Spellings(_) => {
                    GroupClause::open(Vec::new(), lists.collect(), Vec::new())
                }
                _ => lists.next(),
            };
        }
        let open = |(&term, place): (&usize, u32)| {
            let LoadedTerm::Positioned(postings, positions) = &self.segment.terms[term] else {
                return None;
            };
            Some(PhraseTerm { term: self.list(text, postings)?, positions, place })
        };
        let terms = terms.iter().zip(0..).map(open).collect::<Option<_>>()?;
        Some(PhraseClause::open(terms, *slop))
    }

    fn open_set(self, set: &'a DocumentSet, score: f64) -> Option<Clause<'a>> {
        if let DocumentSet::Listed(lists) = set
            && let [list] = &lists[..]
        {
            let postings = list.window(self.number)?;
            return Some(
                TermClause { postings, scoring: Scoring::Constant(score) }.into_clause(score),
            );
        }
        let documents = self.segment.live.segment().summary().documents as usize;
        let mut mask = Box::new(Mask::CLEAR);
        set.mark(self.number, WINDOW.min(documents - self.number * WINDOW), &mut mask);
        Clause::masked(mask, score)
    }

    #[inline]
    fn lists(self, text: usize, term: usize) -> impl Iterator<Item = TermClause<'a>> {
        self.segment.terms[term].lists().iter().filter_map(move |list| self.list(text, list))
    }

    #[inline]
    fn list(self, text: usize, postings: &'a Postings) -> Option<TermClause<'a>> {
        let postings = postings.window(self.number)?;
        let Some(scorers) = self.scorers else { return Some(TermClause::unscored(postings)) };
        let lengths = self.segment.lengths[self.plan.needs.texts[text].field].as_deref()?;
        let scoring = Scoring::Bm25 { scorer: scorers[text], lengths, window: self.number };
        Some(TermClause { postings, scoring })
    }
}
