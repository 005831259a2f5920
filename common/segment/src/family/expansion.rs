//! The terms of a field that start alike, or that an automaton accepts.

use std::{ops::Range, sync::Arc};

use ysearch_model::{
    Malformed,
    wire::{Reader, shared_prefix},
};
use ysearch_store::{Attempt, Blocks, attempt_all};

use super::{
    postings::{Postings, read_ordinals},
    terms::TextField,
};
use crate::{container::Part, encoding::dictionary::DictionaryBlock};

/// What an automaton makes of a string.
pub enum Verdict {
    Accepted,
    Rejected,
    /// It rejects every string that shares this many bytes with this one.
    Hopeless(usize),
}

pub trait Automaton {
    fn judge(&self, term: &[u8]) -> Verdict;

    /// Raises a string, but past none that is accepted. False if none is left.
    fn advance(&self, string: &mut Vec<u8>) -> bool;
}

impl TextField {
    /// The numbers of the terms with a prefix.
    pub fn terms_with_prefix(&self, blocks: &mut Blocks<'_>, prefix: &str) -> Attempt<Range<u32>> {
        // No UTF-8 holds the byte 0xff.
        let ends = [prefix.as_bytes(), &[prefix.as_bytes(), &[0xff]].concat()]
            .map(|key| self.terms.search(blocks, key).map(|found| found.unwrap_or_else(|at| at)));
        let [start, end] = ends;
        Ok(start?..end?)
    }

    /// Lists that together hold the documents of some terms. The shortest, which are most, are one.
    pub fn documents_of(
        &self,
        blocks: &mut Blocks<'_>,
        terms: Range<u32>,
    ) -> Attempt<Vec<Arc<Postings>>> {
        let (index, mut rare) = (&self.terms.0, Vec::new());
        let lists = attempt_all(index.blocks_of(terms.clone()).map(|number| {
            let block = index.get(blocks, number, DictionaryBlock::decode)?;
            let first = index.first_entry(number);
            let places = terms.start.max(first) - first
                ..terms.end.min(index.first_entry(number + 1)) - first;
            let mut frequent = Vec::new();
            for place in places.map(|place| place as usize) {
                let read = Part::read(&mut block.body(place)).and_then(|part| {
                    match part {
                        Part::Inline(bytes) => {
                            rare.extend(read_ordinals(&mut Reader(bytes), self.documents)?)
                        }
                        Part::Apart(_) => frequent.push(text(block.key(place))?),
                    }
                    Ok(())
                });
                index.check(blocks, number, read)?;
            }
            attempt_all(frequent.into_iter().map(|term| self.postings(blocks, term)))
        }))?;
        rare.sort_unstable();
        rare.dedup();
        let rare = Arc::new(Postings::from_ordinals(&rare));
        Ok(lists.into_iter().flatten().flatten().chain([rare]).collect())
    }

    /// It reads only the blocks whose bounds have an accepted string between them.
    pub fn terms_accepted(
        &self,
        blocks: &mut Blocks<'_>,
        automaton: &impl Automaton,
    ) -> Attempt<Vec<String>> {
        let (index, mut accepted) = (&self.terms.0, Vec::new());
        let (mut wanted, mut outcome) = (Vec::new(), Ok(()));
        let mut has_more = index.blocks() > 0 && automaton.advance(&mut wanted);
        let mut next_block = 0;
        while has_more {
            let number = index.block_of_key(&wanted).unwrap_or(0).max(next_block);
            let (low, high) = index.bounds(number);
            let scanned = index.get(blocks, number, DictionaryBlock::decode).and_then(|block| {
                // Where first characters vary, nearly every term is a leap's end.
                let shared = low[..shared_prefix(low, high)].utf8_chunks().next();
                let leaps = shared.is_some_and(|shared| !shared.valid().is_empty());
                let found = scan(&block, automaton, leaps.then_some(&mut wanted), &mut accepted);
                index.check(blocks, number, found)
            });
            (outcome, next_block) = (outcome.and(scanned), number + 1);
            if &wanted[..] < high {
                high.clone_into(&mut wanted);
            }
            has_more = next_block < index.blocks() && automaton.advance(&mut wanted);
        }
        outcome.map(|()| accepted)
    }
}

/// With a `wanted` string it leaps from one that could be accepted to the next.
fn scan(
    block: &DictionaryBlock,
    automaton: &impl Automaton,
    mut wanted: Option<&mut Vec<u8>>,
    accepted: &mut Vec<String>,
) -> Result<(), Malformed> {
    let mut place = wanted.as_ref().map_or(0, |wanted| block.place_from(wanted));
    while place < block.len() {
        let mut buffer = [0; 8];
        let mut term = block.keys.start(place, &mut buffer);
        let mut verdict = automaton.judge(term);
        if !matches!(verdict, Verdict::Hopeless(_)) {
            let start = std::mem::replace(&mut term, block.key(place));
            verdict = if start.len() < term.len() { automaton.judge(term) } else { verdict };
        }
        place = match (verdict, &mut wanted) {
            (Verdict::Hopeless(_), Some(wanted)) => {
                term.clone_into(wanted);
                if automaton.advance(wanted) {
                    block.place_from(wanted).max(place + 1)
                } else {
                    break;
                }
            }
            (Verdict::Hopeless(bytes), None) => block.keys.end_of_prefix(place, bytes),
            (Verdict::Rejected, _) => place + 1,
            (Verdict::Accepted, _) => {
                accepted.push(text(term)?.to_owned());
                place + 1
            }
        };
    }
    Ok(())
}

fn text(term: &[u8]) -> Result<&str, Malformed> {
    str::from_utf8(term).map_err(|_| Malformed("term"))
}
