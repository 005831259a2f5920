//! Fetches all that a plan needs of some segments, in two rounds when cold: dictionaries and
//! lengths; then postings, positions and columns.

use std::sync::Arc;

use ysearch_segment::{Lengths, Positions, Postings, Segment};
use ysearch_store::{Attempt, BlockCache, Blocks, StoreError, attempt_all};

use crate::{
    FieldStatistics, LiveSegment, Plan, Statistics,
    plan::{Needs, Term},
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
}

/// The lists run parallel to those of the plan's [`Needs`].
pub(crate) struct Loaded {
    pub live: LiveSegment,
    pub lengths: Vec<Option<Arc<Lengths>>>,
    pub terms: Vec<Option<LoadedTerm>>,
    pub sets: Vec<DocumentSet>,
}

pub(crate) struct LoadedTerm {
    pub postings: Arc<Postings>,
    pub positions: Option<Arc<Positions>>,
}

impl Plan {
    pub async fn prepare(
        &self,
        cache: &BlockCache,
        segments: &[LiveSegment],
    ) -> Result<Prepared, StoreError> {
        let needs = &self.0.needs;
        let read =
            cache.read(|blocks| attempt_all(segments.iter().map(|live| load(blocks, needs, live))));
        let mut segments = read.await?;
        segments.sort_unstable_by_key(|loaded| loaded.live.segment().id());
        Ok(Prepared { plan: self.clone(), segments })
    }

    /// What [`Prepared::statistics`] gives, a round sooner and without any postings.
    pub async fn statistics(
        &self,
        cache: &BlockCache,
        segments: &[Arc<Segment>],
    ) -> Result<Statistics, StoreError> {
        let needs = &self.0.needs;
        let documents = |blocks: &mut Blocks<'_>, segment: &Segment, term: &Term| {
            let Some(field) = segment.text_field(needs.fields[term.field].id) else { return Ok(0) };
            Ok(u64::from(field.statistics(blocks, &term.text)?.documents))
        };
        let terms = cache.read(|blocks| {
            attempt_all(needs.terms.iter().map(|term| {
                let each = segments.iter().map(|segment| documents(blocks, segment, term));
                attempt_all(each).map(|each| each.iter().sum())
            }))
        });
        let terms = terms.await?;
        Ok(Statistics { fields: field_statistics(needs, segments.iter()), terms })
    }
}

fn load(blocks: &mut Blocks<'_>, needs: &Needs, live: &LiveSegment) -> Attempt<Loaded> {
    let segment = live.segment();
    let fields = needs.fields.iter().map(|field| segment.text_field(field.id));
    let lengths =
        attempt_all(fields.map(|field| field.map(|field| field.lengths(blocks)).transpose()));
    let terms = attempt_all(needs.terms.iter().map(|term| load_term(blocks, needs, segment, term)));
    let conditions = needs.conditions.iter();
    let sets =
        attempt_all(conditions.map(|condition| DocumentSet::load(blocks, segment, condition)));
    Ok(Loaded { lengths: lengths?, terms: terms?, sets: sets?, live: live.clone() })
}

fn load_term(
    blocks: &mut Blocks<'_>,
    needs: &Needs,
    segment: &Segment,
    term: &Term,
) -> Attempt<Option<LoadedTerm>> {
    let Some(field) = segment.text_field(needs.fields[term.field].id) else { return Ok(None) };
    Ok(if term.needs_positions {
        let both = field.postings_with_positions(blocks, &term.text)?;
        both.map(|(postings, positions)| LoadedTerm { postings, positions: Some(positions) })
    } else {
        field.postings(blocks, &term.text)?.map(|postings| LoadedTerm { postings, positions: None })
    })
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
                *sum += term.as_ref().map_or(0, |term| term.postings.len() as u64);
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
            let postings = terms.flat_map(|&term| &loaded.terms[term]).map(|term| {
                term.postings.len() * if term.positions.is_some() { PHRASE_COST } else { 1 }
            });
            let documents = loaded.live.segment().summary().documents as usize;
            postings.sum::<usize>() + loaded.sets.len() * documents
        };
        self.segments.iter().map(work).sum::<usize>() <= LIGHT_POSTINGS
    }
}
