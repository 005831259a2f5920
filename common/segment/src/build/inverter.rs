//! Turns one field's documents into its terms. Tokens are noted as a stream of term numbers, and
//! a single counting sort then puts them by term, ordinal and position.

use ysearch_model::Analyzer;

use super::term_table::{Slot, TermTable};
use crate::{
    encoding::packed::pack,
    family::{lengths::encode_length, terms::Occurrences},
};

/// Stands in the stream between two values of one document.
const NEXT_VALUE: u32 = u32::MAX;
/// Keeps a phrase from matching across two values.
const POSITIONS_BETWEEN_VALUES: u32 = 100;

#[derive(Default)]
pub struct Inverter {
    tables: Tables,
    stream: Vec<u32>,
    runs: Vec<Run>,
}

#[derive(Default)]
struct Tables {
    terms: TermTable,
    /// Stemming is slow, so each distinct word is refined once.
    words: TermTable,
    terms_of_words: Vec<u32>,
}

impl Tables {
    /// Words must come in the order in which they were met.
    fn term_of_word(&mut self, analyzer: Analyzer, word: u32) -> u32 {
        if word as usize == self.terms_of_words.len() {
            let text = String::from_utf8_lossy(self.words.term(word));
            let term = analyzer.refine(&text);
            self.terms_of_words.push(self.terms.number(term.as_bytes(), term.len()));
        }
        self.terms_of_words[word as usize]
    }
}

/// One document's stretch of the stream.
#[derive(Clone, Copy)]
struct Run {
    document: u32,
    start: u32,
    end: u32,
    tokens: u32,
}

impl Inverter {
    pub fn add_text(&mut self, document: u32, analyzer: Analyzer, text: &str) {
        let start = self.stream.len();
        let is_plain = analyzer == Analyzer::UnicodeSimpleV1;
        self.add(document, |Tables { terms, words, .. }, stream| {
            let table = if is_plain { terms } else { words };
            Analyzer::split(text, |word| stream.push(table.number(word.onward, word.text.len())));
        });
        if !is_plain {
            let numbers = self.stream[start..].iter_mut().filter(|number| **number != NEXT_VALUE);
            numbers.for_each(|number| *number = self.tables.term_of_word(analyzer, *number));
        }
    }

    pub fn add_sort_key(&mut self, document: u32, key: &[u8]) {
        self.add(document, |tables, stream| stream.push(tables.terms.number(key, key.len())));
    }

    #[inline]
    fn add(&mut self, document: u32, push_tokens: impl FnOnce(&mut Tables, &mut Vec<u32>)) {
        let earlier = self.runs.pop_if(|run| run.document == document);
        if earlier.is_some() {
            self.stream.push(NEXT_VALUE);
        }
        let start = self.stream.len() as u32;
        push_tokens(&mut self.tables, &mut self.stream);
        let run = earlier.unwrap_or(Run { document, start, end: start, tokens: 0 });
        let end = self.stream.len() as u32;
        self.runs.push(Run { end, tokens: run.tokens + (end - start), ..run });
    }

    /// Growing step by step would touch fresh memory twice over.
    pub fn expect_growth(&mut self, factor: f64) {
        let more = |now: usize| (now as f64 * factor * 1.1) as usize - now;
        self.stream.reserve_exact(more(self.stream.len()));
        self.runs.reserve_exact(more(self.runs.len()));
    }

    pub fn is_empty(&self) -> bool {
        self.tables.terms.len() == 0
    }

    /// How many tokens each document with the field has.
    pub fn token_counts(&self) -> impl Iterator<Item = (usize, u32)> {
        self.runs.iter().map(|run| (run.document as usize, run.tokens))
    }

    /// A code for each of `documents`.
    pub fn lengths(&self, documents: usize) -> Vec<u8> {
        let mut lengths = vec![0; documents];
        self.token_counts()
            .for_each(|(document, tokens)| lengths[document] = encode_length(tokens));
        lengths
    }

    /// From here on, documents go by their ordinals.
    pub fn renumber(&mut self, ordinals: &[u32]) {
        // Placing is quicker than sorting, but would take long over many fields that few have.
        if self.runs.len() == ordinals.len() {
            for (run, &document) in self.runs.clone().into_iter().zip(ordinals) {
                self.runs[document as usize] = Run { document, ..run };
            }
        } else {
            self.runs.iter_mut().for_each(|run| run.document = ordinals[run.document as usize]);
            self.runs.sort_unstable_by_key(|run| run.document);
        }
    }

    pub fn into_terms(self, mut emit: impl FnMut(&Occurrences<'_>)) {
        let sorted = self.tables.terms.sorted();
        let (places, ends) = self.sort_tokens(&sorted);
        let (mut columns, mut start) = (Columns::default(), 0);
        for (slot, end) in sorted.into_iter().zip(ends) {
            let room = &mut [0; 16];
            emit(&columns.fill(self.tables.terms.spell(slot, room), &places[start..end as usize]));
            start = end as usize;
        }
    }

    /// Each token's ordinal and position, and where each term's tokens end.
    fn sort_tokens(&self, sorted: &[Slot]) -> (Vec<[u32; 2]>, Vec<u32>) {
        let mut next = vec![0_u32; sorted.len()];
        for &number in &self.stream {
            if let Some(count) = next.get_mut(number as usize) {
                *count += 1;
            }
        }
        let mut tokens = 0;
        let ends = Vec::from_iter(sorted.iter().map(|slot| {
            tokens += std::mem::replace(&mut next[slot.number as usize], tokens);
            tokens
        }));
        let mut places = vec![[0; 2]; tokens as usize];
        for run in &self.runs {
            let mut position = 0;
            for &number in &self.stream[run.start as usize..run.end as usize] {
                let Some(next) = next.get_mut(number as usize) else {
                    position += POSITIONS_BETWEEN_VALUES;
                    continue;
                };
                places[*next as usize] = [run.document, position];
                (*next, position) = (*next + 1, position + 1);
            }
        }
        (places, ends)
    }
}

/// Room for one term's occurrences.
#[derive(Default)]
struct Columns {
    ordinals: Vec<u32>,
    frequencies: Vec<u32>,
    position_gaps: Vec<u32>,
    positions: Vec<u8>,
}

impl Columns {
    fn fill<'a>(&'a mut self, term: &'a [u8], places: &[[u32; 2]]) -> Occurrences<'a> {
        let [ordinals, frequencies, position_gaps] =
            [&mut self.ordinals, &mut self.frequencies, &mut self.position_gaps].map(|column| {
                column.resize(column.len().max(places.len()), 0);
                &mut column[..places.len()]
            });
        // Whether the next token is in the same document is a coin toss, so nothing branches on it.
        let (mut postings, mut frequency, mut previous) = (0, 0, [u32::MAX, 0]);
        for (&[ordinal, position], gap) in places.iter().zip(&mut *position_gaps) {
            let same = u32::from(ordinal == previous[0]);
            postings += (1 - same) as usize;
            frequency = frequency * same + 1;
            (ordinals[postings - 1], frequencies[postings - 1]) = (ordinal, frequency);
            *gap = position - (previous[1] + 1) * same;
            previous = [ordinal, position];
        }
        let (ordinals, frequencies) = (&ordinals[..postings], &frequencies[..postings]);
        self.positions.clear();
        pack(position_gaps, &mut self.positions);
        Occurrences { term, ordinals, frequencies, positions: &self.positions }
    }
}
