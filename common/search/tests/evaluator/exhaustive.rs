//! Scores every document from its words, with no index and no bound.

use std::{
    collections::{BTreeSet, HashMap},
    ops::RangeBounds,
};

use strsim::osa_distance;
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
            Query::Word { field, text } => {
                in_fields(field, |at| vec![self.phrase(at, numbers(text), 0, boost)])
            }
            Query::Phrase { field, text, slop } => {
                in_fields(field, |at| vec![self.phrase(at, numbers(text), *slop as usize, boost)])
            }
            Query::Prefix { field, text } => in_fields(field, |at| {
                let words = self.vocabulary(at, |word| word.starts_with(text));
                vec![Box::new(move |document| {
                    let matches = document.texts[at].iter().any(|word| words.contains(word));
                    matches.then(|| (boost * TEXT_FIELDS[at].1).into())
                })]
            }),
            Query::Fuzzy { field, text, distance } => in_fields(field, |at| {
                let near =
                    self.vocabulary(at, |word| osa_distance(word, text) <= (*distance).into());
                let idf =
                    self.idf(at, near.iter().map(|word| self.fields[at].with_word[word]).sum());
                let bm25 = self.bm25(at, idf, boost);
                let spellings: Scorer<'_> = Box::new(move |document| {
                    let words = &document.texts[at];
                    let found: BTreeSet<_> =
                        words.iter().filter(|word| near.contains(word)).collect();
                    let times = |word| words.iter().filter(|&other| other == word).count() as f32;
                    found
                        .into_iter()
                        .filter_map(|word| bm25(times(word), words.len()))
                        .reduce(|sum, score| sum + score)
                });
                let exact = self.vocabulary(at, |word| word == text).into_iter();
                exact.map(|word| self.phrase(at, vec![word], 0, boost)).chain([spellings]).collect()
            }),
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
        }
    }

    fn vocabulary(&self, field: usize, keep: impl Fn(&str) -> bool) -> BTreeSet<u16> {
        self.fields[field]
            .with_word
            .keys()
            .copied()
            .filter(|word| keep(&format!("w{word}")))
            .collect()
    }

    fn idf(&self, field: usize, with: f64) -> f64 {
        let without = (self.fields[field].documents - with).max(0.0);
        f64::from((1.0 + (without + 0.5) / (with + 0.5)).ln() as f32)
    }

    /// From a frequency and a length, as Lucene's `BM25Similarity`, rounding included.
    fn bm25(
        &self,
        field: usize,
        idf: f64,
        boost: f32,
    ) -> impl Fn(f32, usize) -> Option<f64> + use<> {
        let (FieldCounts { documents, tokens, .. }, (_, weight, b)) =
            (&self.fields[field], TEXT_FIELDS[field]);
        let (weight, average) = (boost * weight * idf as f32, (tokens / documents) as f32);
        move |frequency, length| {
            let inverse = 1.0 / (1.2 * ((1.0 - b) + b * rounded(length) as f32 / average));
            (frequency > 0.0).then(|| f64::from(weight - weight / (1.0 + frequency * inverse)))
        }
    }

    fn phrase(&self, field: usize, phrase: Vec<u16>, slop: usize, boost: f32) -> Scorer<'_> {
        let with = |word| self.fields[field].with_word.get(word).copied().unwrap_or(0.0);
        let bm25 =
            self.bm25(field, phrase.iter().map(|word| self.idf(field, with(word))).sum(), boost);
        Box::new(move |document| {
            let words = &document.texts[field];
            let times = |word| words.iter().filter(|&other| other == word).count();
            let most = phrase.iter().map(times).min().filter(|&most| most > 0)?;
            let starts = 1 - phrase.len() as isize..words.len() as isize;
            let spreads = starts.filter_map(|start| {
                let (spread, least) = tightest(words, &phrase, start, slop, &mut Vec::new())?;
                (least == 0).then_some(spread)
            });
            let frequency: f32 = spreads.map(|spread| 1.0 / (1.0 + spread as f32)).sum();
            bm25(frequency.min(most as f32), words.len())
        })
    }
}

/// Tries every way to find the rest of a phrase at most `slop` late each, in positions not yet
/// taken. Gives the greatest and the least lateness of the way that is first in order.
fn tightest(
    words: &[u16],
    phrase: &[u16],
    at: isize,
    slop: usize,
    taken: &mut Vec<isize>,
) -> Option<(usize, usize)> {
    let Some((word, rest)) = phrase.split_first() else { return Some((0, usize::MAX)) };
    (0..=slop).find_map(|late| {
        let position = at + late as isize;
        if words.get(usize::try_from(position).ok()?) != Some(word) || taken.contains(&position) {
            return None;
        }
        taken.push(position);
        let found = tightest(words, rest, at + 1, slop, taken);
        taken.pop();
        found.map(|(most, least)| (most.max(late), least.min(late)))
    })
}

fn in_fields<'a>(field: &Option<String>, scorers: impl Fn(usize) -> Vec<Scorer<'a>>) -> Scorer<'a> {
    let is_meant = |&at: &usize| field.as_ref().is_none_or(|name| name == TEXT_FIELDS[at].0);
    let scorers: Vec<_> = (0..2).filter(is_meant).flat_map(scorers).collect();
    Box::new(move |document| sum_of_any(&scorers, document))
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
