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

    /// It reads no block, and looks at no term, that a hopeless prefix rules out.
    pub fn terms_accepted(
        &self,
        blocks: &mut Blocks<'_>,
        judge: impl Fn(&[u8]) -> Verdict,
    ) -> Attempt<Vec<String>> {
        let (index, mut accepted) = (&self.terms.0, Vec::new());
        let has_hope = |&number: &usize| {
            let (low, high) = index.bounds(number);
            !matches!(judge(&low[..shared_prefix(low, high)]), Verdict::Hopeless(_))
        };
        attempt_all((0..index.blocks()).filter(has_hope).map(|number| {
            let (block, mut place) = (index.get(blocks, number, DictionaryBlock::decode)?, 0);
            while place < index.entries_in(number) {
                place = match judge(block.key(place)) {
                    Verdict::Hopeless(bytes) => block.end_of_prefix(place, bytes),
                    Verdict::Rejected => place + 1,
                    Verdict::Accepted => {
                        accepted
                            .push(index.check(blocks, number, text(block.key(place)))?.to_owned());
                        place + 1
                    }
                };
            }
            Ok(())
        }))?;
        Ok(accepted)
    }
}

fn text(term: &[u8]) -> Result<&str, Malformed> {
    str::from_utf8(term).map_err(|_| Malformed("term"))
}
