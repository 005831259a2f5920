//! Gathers each document's terms while the terms go by in order, so that no row needs sorting.

use super::inverter::Inverter;
use crate::{family::terms::Occurrences, writer::SegmentWriter};

pub struct ForwardRows {
    /// Each document has room for as many terms as it has tokens.
    starts: Vec<u32>,
    ends: Vec<u32>,
    terms: Vec<[u32; 2]>,
    next_reference: u32,
}

impl ForwardRows {
    pub fn new<'a>(documents: usize, fields: impl Iterator<Item = &'a Inverter>) -> Self {
        let mut starts = vec![0; documents];
        fields.flat_map(Inverter::token_counts).for_each(|(at, tokens)| starts[at] += tokens);
        let mut tokens = 0;
        for start in &mut starts {
            tokens += std::mem::replace(start, tokens);
        }
        let terms = vec![[0; 2]; tokens as usize];
        Self { ends: starts.clone(), starts, terms, next_reference: 0 }
    }

    pub fn push(&mut self, term: &Occurrences<'_>) {
        for (&ordinal, &count) in term.ordinals.iter().zip(term.frequencies) {
            let end = &mut self.ends[ordinal as usize];
            self.terms[*end as usize] = [self.next_reference, count];
            *end += 1;
        }
        self.next_reference += 1;
    }

    pub fn write(self, writer: &mut SegmentWriter<'_>) {
        let (mut references, mut counts) = (Vec::new(), Vec::new());
        for (start, end) in self.starts.into_iter().zip(self.ends) {
            let terms = &self.terms[start as usize..end as usize];
            references.clear();
            references.extend(terms.iter().map(|term| term[0]));
            counts.clear();
            counts.extend(terms.iter().map(|term| term[1]));
            writer.forward_row(&references, &counts);
        }
    }
}
