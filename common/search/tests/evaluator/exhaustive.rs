//! Scores every document from its words, with no index and no bound.

use std::{collections::HashMap, ops::RangeBounds};

use ysearch_model::{Query, SegmentId};
use ysearch_search::{Hit, Partial, Question};

use crate::index::{Document, Index, TEXT_FIELDS};

pub struct Exhaustive<'a> {
    index: &'a Index,
    fields: [FieldCounts; 2],
}

#[derive(Default)]
struct FieldCounts {
    documents: f64,
    tokens: f64,
    with_word: HashMap<u16, f64>,
}

/// A document's score, or nothing where it does not match.
type Scorer<'a> = Box<dyn Fn(&Document) -> Option<f64> + 'a>;

impl<'a> Exhaustive<'a> {
    pub fn new(index: &'a Index) -> Self {
        let count = |field: usize| {
            let mut counts = FieldCounts::default();
            for document in index.documents.iter().flatten() {
                let mut words = document.texts[field].clone();
                counts.documents += f64::from(!words.is_empty());
                counts.tokens += words.len() as f64;
                words.sort_unstable();
                words.dedup();
                words
                    .into_iter()
                    .for_each(|word| *counts.with_word.entry(word).or_default() += 1.0);
            }
            counts
        };
        Self { index, fields: [0, 1].map(count) }
    }

    pub fn search(&self, question: &Question, limit: usize) -> Partial {
        let query = self.scorer(question.query.as_ref().unwrap_or(&Query::All), 1.0);
        let filter = self.scorer(question.filter.as_ref().unwrap_or(&Query::All), 0.0);
        let mut hits = Vec::new();
        for (segment, documents) in (0..).map(SegmentId).zip(&self.index.documents) {
            for (ordinal, document) in (0..).zip(documents).filter(|(_, one)| !one.is_dead) {
                let score = filter(document).and_then(|_| query(document));
                hits.extend(score.map(|score| Hit { segment, ordinal, score: score as f32 }));
            }
        }
        let total = Some(hits.len() as u64);
        hits.sort_by(|left, right| right.score.total_cmp(&left.score));
        hits.truncate(limit);
        Partial { hits, total }
    }

    fn scorer(&self, query: &Query, boost: f32) -> Scorer<'_> {
        let constant = |test: Box<dyn Fn(&Document) -> bool>| -> Scorer<'_> {
            Box::new(move |document| test(document).then_some(boost.into()))
        };
        match query {
            Query::All => constant(Box::new(|_| true)),
            Query::Word { field, text } | Query::Phrase { field, text, slop: 0 } => {
                let in_field =
                    |at: usize| field.as_ref().is_none_or(|name| name == TEXT_FIELDS[at].0);
                let fields = (0..2).filter(|&at| in_field(at));
                let scorers: Vec<_> =
                    fields.map(|at| self.bm25(at, numbers(text), boost)).collect();
                Box::new(move |document| sum_of_any(&scorers, document))
            }
            Query::In { values, .. } => {
                let wanted: Vec<_> = values.iter().flat_map(|value| numbers(value)).collect();
                constant(Box::new(move |one| one.tags.iter().any(|tag| wanted.contains(tag))))
            }
            Query::Range { lower, upper, .. } => {
                let [lower, upper] =
                    [lower, upper].map(|end| end.as_ref().map(|at| numbers(at)[0]));
                constant(Box::new(move |one| {
                    one.year.is_some_and(|at| (lower, upper).contains(&at))
                }))
            }
            Query::Exists { field } => match &**field {
                "title" => constant(Box::new(|one| !one.texts[0].is_empty())),
                _ => constant(Box::new(|one| !one.tags.is_empty())),
            },
            Query::Boost { query, factor } => self.scorer(query, boost * factor),
            Query::Clauses { must, should, must_not } => {
                let [must, should, must_not] = [must, should, must_not]
                    .map(|all| all.iter().map(|one| self.scorer(one, boost)).collect::<Vec<_>>());
                Box::new(move |document| {
                    let required: f64 = must.iter().map(|one| one(document)).sum::<Option<_>>()?;
                    let optional = sum_of_any(&should, document);
                    let is_enough = optional.is_some()
                        || !must.is_empty()
                        || (should.is_empty() && !must_not.is_empty());
                    (is_enough && sum_of_any(&must_not, document).is_none())
                        .then(|| 0.0 + required + optional.unwrap_or(0.0))
                })
            }
            other => unreachable!("no sample has {other:?}"),
        }
    }

    /// As Lucene's `BM25Similarity`, rounding included.
    fn bm25(&self, field: usize, phrase: Vec<u16>, boost: f32) -> Scorer<'_> {
        let (FieldCounts { documents, tokens, with_word }, (_, weight, b)) =
            (&self.fields[field], TEXT_FIELDS[field]);
        let idf = |word| {
            let with = with_word.get(word).copied().unwrap_or(0.0);
            f64::from((1.0 + (documents - with + 0.5) / (with + 0.5)).ln() as f32)
        };
        let weight = boost * weight * phrase.iter().map(idf).sum::<f64>() as f32;
        let average = (tokens / documents) as f32;
        Box::new(move |document| {
            let words = &document.texts[field];
            let frequency = words.windows(phrase.len()).filter(|found| *found == phrase).count();
            let inverse = 1.0 / (1.2 * ((1.0 - b) + b * rounded(words.len()) as f32 / average));
            (frequency > 0).then(|| f64::from(weight - weight / (1.0 + frequency as f32 * inverse)))
        })
    }
}

fn sum_of_any(scorers: &[Scorer<'_>], document: &Document) -> Option<f64> {
    scorers.iter().filter_map(|scorer| scorer(document)).reduce(|sum, score| sum + score)
}

fn numbers(text: &str) -> Vec<u16> {
    text.split(' ').map(|word| word.trim_start_matches('w').parse().unwrap()).collect()
}

/// What is above 24 keeps four significant bits.
fn rounded(length: usize) -> usize {
    let above = length.saturating_sub(24);
    let dropped = (usize::BITS - above.leading_zeros()).saturating_sub(4);
    length.min(24) + (above >> dropped << dropped)
}
