//! Fetches all that a plan needs of some segments, in two rounds when cold: dictionaries and
//! lengths; then postings, positions and columns.

use std::sync::Arc;

use ysearch_model::LimitExceeded;
use ysearch_segment::{Lengths, Positions, Postings, Segment};
use ysearch_store::{Attempt, BlockCache, Blocks, StoreError, attempt_all};

use crate::{
    FieldStatistics, LiveSegment, Plan, Statistics,
    plan::{Needs, Resolved, Term},
    set::DocumentSet,
};

/// At worst a few milliseconds of work, and mostly far less than a hop between threads.
const LIGHT_POSTINGS: usize = 8 << 20;
/// What a posting costs in a phrase, against one in a word.
const PHRASE_COST: usize = 2;

/// It holds its blocks, whatever the cache does meanwhile.
pub struct Prepared {
    pub(crate) plan: Plan,
    /// In order of ID.
    pub(crate) segments: Vec<Loaded>,
    /// Whether ranking offers its processor to other threads after each window.
    pub gives_way: bool,
}

/// The lists run parallel to those of the plan's [`Needs`].
pub(crate) struct Loaded {
    pub live: LiveSegment,
    pub lengths: Vec<Option<Arc<Lengths>>>,
    pub terms: Vec<LoadedTerm>,
    pub sets: Vec<DocumentSet>,
}

pub(crate) enum LoadedTerm {
    Plain(Arc<Postings>),
    Positioned(Arc<Postings>, Arc<Positions>),
    /// Of a fuzzy term. A term that is absent has none.
    Spellings(Vec<Arc<Postings>>),
}

impl LoadedTerm {
    const ABSENT: Self = Self::Spellings(Vec::new());

    #[inline]
    pub fn lists(&self) -> &[Arc<Postings>] {
        match self {
            Self::Plain(postings) | Self::Positioned(postings, _) => std::slice::from_ref(postings),
            Self::Spellings(lists) => lists,
        }
    }

    fn postings(&self) -> usize {
        self.lists().iter().map(|list| list.len()).sum()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
}

/// Counts the terms that prefixes and typos stand for in one segment.
pub(crate) struct Expansion {
    terms: usize,
    limit: usize,
}

impl Expansion {
    /// Once it says no, the query fails.
    pub fn admits(&mut self, terms: usize) -> bool {
        self.terms += terms;
        self.terms <= self.limit
    }
}

impl Plan {
    pub async fn prepare(
        &self,
        cache: &BlockCache,
        segments: &[LiveSegment],
    ) -> Result<Prepared, ReadError> {
        Ok(cache.read(|blocks| self.try_prepare(blocks, segments)).await??)
    }

    /// One round of [`Self::prepare`], for a read that serves many plans.
    pub fn try_prepare(
        &self,
        blocks: &mut Blocks<'_>,
        segments: &[LiveSegment],
    ) -> Attempt<Result<Prepared, LimitExceeded>> {
        let (Resolved { needs, limits, .. }, mut most_expanded) = (&*self.0, 0);
        let loaded = attempt_all(segments.iter().map(|live| {
            let mut expansion = Expansion { terms: 0, limit: limits.set_values };
            let loaded = load(blocks, needs, live, &mut expansion);
            most_expanded = most_expanded.max(expansion.terms);
            loaded
        }));
        if let Err(excess) = limits.check_set_values(most_expanded) {
            return Ok(Err(excess));
        }
        let mut segments = loaded?;
        segments.sort_unstable_by_key(|loaded| loaded.live.segment().id());
        Ok(Ok(Prepared { plan: self.clone(), segments, gives_way: false }))
    }

    /// What [`Prepared::statistics`] gives, a round sooner and without any postings.
    pub async fn statistics(
        &self,
        cache: &BlockCache,
        segments: &[Arc<Segment>],
    ) -> Result<Statistics, ReadError> {
        Ok(cache.read(|blocks| self.try_statistics(blocks, segments)).await?)
    }

    pub fn try_statistics(
        &self,
        blocks: &mut Blocks<'_>,
        segments: &[Arc<Segment>],
    ) -> Attempt<Statistics> {
        let needs = &self.0.needs;
        let documents = |blocks: &mut Blocks<'_>, segment: &Segment, term: &Term| {
            let Some(field) = segment.text_field(needs.fields[term.field].id) else { return Ok(0) };
            let of = |blocks: &mut Blocks<'_>, text: &str| {
                Ok(u64::from(field.statistics(blocks, text)?.documents))
            };
            let Some(typos) = &term.typos else { return of(blocks, &term.text) };
            let spellings = field.terms_accepted(blocks, typos)?;
            Ok(attempt_all(spellings.iter().map(|text| of(blocks, text)))?.iter().sum())
        };
        let terms = attempt_all(needs.terms.iter().map(|term| {
            let each = segments.iter().map(|segment| documents(blocks, segment, term));
            attempt_all(each).map(|each| each.iter().sum())
        }))?;
        Ok(Statistics { fields: field_statistics(needs, segments.iter()), terms })
    }
}

fn load(
    blocks: &mut Blocks<'_>,
    needs: &Needs,
    live: &LiveSegment,
    expansion: &mut Expansion,
) -> Attempt<Loaded> {
    let segment = live.segment();
    let fields = needs.fields.iter().map(|field| segment.text_field(field.id));
    let lengths =
        attempt_all(fields.map(|field| field.map(|field| field.lengths(blocks)).transpose()));
    let terms = attempt_all(
        needs.terms.iter().map(|term| load_term(blocks, needs, segment, term, expansion)),
    );
    let conditions = needs.conditions.iter();
    let sets = attempt_all(
        conditions.map(|condition| DocumentSet::load(blocks, segment, condition, expansion)),
    );
    Ok(Loaded { lengths: lengths?, terms: terms?, sets: sets?, live: live.clone() })
}

fn load_term(
    blocks: &mut Blocks<'_>,
    needs: &Needs,
    segment: &Segment,
    term: &Term,
    expansion: &mut Expansion,
) -> Attempt<LoadedTerm> {
    let Some(field) = segment.text_field(needs.fields[term.field].id) else {
        return Ok(LoadedTerm::ABSENT);
    };
    let loaded = if let Some(typos) = &term.typos {
        let spellings = field.terms_accepted(blocks, typos)?;
        let admitted = if expansion.admits(spellings.len()) { &spellings[..] } else { &[] };
        let lists = attempt_all(admitted.iter().map(|text| field.postings(blocks, text)))?;
        Some(LoadedTerm::Spellings(lists.into_iter().flatten().collect()))
    } else if term.needs_positions {
        let both = field.postings_with_positions(blocks, &term.text)?;
        both.map(|(postings, positions)| LoadedTerm::Positioned(postings, positions))
    } else {
        field.postings(blocks, &term.text)?.map(LoadedTerm::Plain)
    };
    Ok(loaded.unwrap_or(LoadedTerm::ABSENT))
}

fn field_statistics<'a>(
    needs: &Needs,
    segments: impl Iterator<Item = &'a Arc<Segment>>,
) -> Vec<FieldStatistics> {
    let mut sums = vec![FieldStatistics::default(); needs.fields.len()];
    for segment in segments {
        for (sum, field) in sums.iter_mut().zip(&needs.fields) {
            if let Some(summary) = segment.field_summary(field.id) {
                sum.documents += u64::from(summary.documents);
                sum.tokens += summary.tokens;
            }
        }
    }
    sums
}

impl Prepared {
    /// These segments' share of the statistics epoch.
    pub fn statistics(&self) -> Statistics {
        let needs = &self.plan.0.needs;
        let mut terms = vec![0; needs.terms.len()];
        for loaded in &self.segments {
            for (sum, term) in terms.iter_mut().zip(&loaded.terms) {
                *sum += term.postings() as u64;
            }
        }
        let segments = self.segments.iter().map(|loaded| loaded.live.segment());
        Statistics { fields: field_statistics(needs, segments), terms }
    }

    /// Whether ranking is quick enough to run on the caller's thread.
    pub fn is_light(&self) -> bool {
        let texts = &self.plan.0.needs.texts;
        let work = |loaded: &Loaded| {
            let terms = texts.iter().flat_map(|text| &text.terms);
            let postings = terms.map(|&term| &loaded.terms[term]).map(|term| {
                term.postings()
                    * if matches!(term, LoadedTerm::Positioned(..)) { PHRASE_COST } else { 1 }
            });
            let documents = loaded.live.segment().summary().documents as usize;
            postings.sum::<usize>() + loaded.sets.len() * documents
        };
        self.segments.iter().map(work).sum::<usize>() <= LIGHT_POSTINGS
    }
}
