//! A phrase in a window. It occurs no more often than any of its terms, so their frequencies bound
//! its score. Signatures then rule out most of the rest, and only what is left has its positions
//! compared.

use ysearch_segment::Positions;

use super::{
    batch::{Batch, CAPACITY, Found, Sink},
    clause::{Clause, Kind},
    mask::Mask,
    probe::probe,
    slop,
    term::TermClause,
};

/// Up to this many, probing the other terms beats combining their bitsets.
const FEW_POSTINGS: usize = 64;

pub struct PhraseTerm<'a> {
    /// Scored with the whole phrase's weight.
    pub term: TermClause<'a>,
    pub positions: &'a Positions,
    /// Its position in the phrase.
    pub place: u32,
}

pub struct PhraseClause<'a> {
    /// The rarest first.
    terms: Vec<PhraseTerm<'a>>,
    slop: u32,
}

/// Candidates that may still hold the phrase.
struct Survivors {
    len: usize,
    offsets: [u16; CAPACITY],
    places: [u8; CAPACITY],
    /// Where the phrase could start, modulo 32.
    starts: [u32; CAPACITY],
}

impl<'a> PhraseClause<'a> {
    pub fn open(mut terms: Vec<PhraseTerm<'a>>, slop: u32) -> Clause<'a> {
        terms.sort_unstable_by_key(|term| term.term.postings.len);
        let bound = terms.iter().map(|term| term.term.bound()).fold(f64::MAX, f64::min);
        Clause { bound, cost: terms[0].term.postings.len, kind: Kind::Phrase(Self { terms, slop }) }
    }

    pub fn collect(&self, mut need: f64, batch: &mut Batch, sink: &mut Sink<'_>) -> f64 {
        let found = &mut Found::default();
        let (lead_need, sieved) = (need, self.sieve(need, batch));
        let mut complete = |batch: &mut Batch| {
            batch.sums[..batch.len].fill(0.0);
            self.find(batch, need, found);
            batch.require(found, need);
            need = batch.flush(need, sink);
            need
        };
        match sieved {
            Some(mask) => batch.feed_unscored(&mask, |batch| _ = complete(batch)),
            None => _ = self.terms[0].term.collect(lead_need, batch, &mut complete),
        }
        need
    }

    /// The documents with every term, unless frequencies rule more out or the rarest term has few.
    fn sieve(&self, need: f64, batch: &mut Batch) -> Option<Mask> {
        let TermClause { postings, scoring } = self.terms[0].term;
        if postings.len <= FEW_POSTINGS || scoring.score(1.0, postings.offsets()[0]) < need {
            return None;
        }
        let mut mask = Mask::CLEAR;
        mask.add(&postings);
        self.terms[1..].iter().for_each(|it| it.term.into_clause(0.0).narrow(&mut mask, batch));
        Some(mask)
    }

    pub fn find(&self, batch: &Batch, need: f64, found: &mut Found) {
        let survivors = self.screen(batch, found);
        let offsets = &survivors.offsets[..survivors.len];
        let mut postings = Vec::with_capacity(offsets.len() * self.terms.len());
        for term in &self.terms {
            probe(&term.term.postings, offsets, found);
            postings.extend_from_slice(&found.postings[..found.len]);
        }
        found.len = 0;
        let (scoring, starts) = (self.terms[0].term.scoring, &mut Vec::new());
        for (at, (&offset, &place)) in offsets.iter().zip(&survivors.places).enumerate() {
            let of_term = |term: usize| usize::from(postings[term * offsets.len() + at]);
            let terms = self.terms.iter().enumerate();
            let most =
                terms.map(|(number, term)| term.term.postings.frequency(of_term(number))).min();
            let sum = batch.sums[usize::from(place)];
            let most = most.unwrap_or(0) as f32;
            if sum + scoring.score(most, offset) < need {
                continue;
            }
            let frequency = match self.slop {
                0 => self.occurrences(survivors.starts[at], of_term, starts) as f32,
                _ => self.loose_occurrences(of_term).min(most),
            };
            if frequency > 0.0 {
                found.places[found.len] = place;
                found.sums[found.len] = sum + scoring.score(frequency, offset);
                found.len += 1;
            }
        }
    }

    fn screen(&self, batch: &Batch, found: &mut Found) -> Survivors {
        let mut survivors = Survivors {
            len: batch.len,
            offsets: batch.offsets,
            places: std::array::from_fn(|place| place as u8),
            starts: [u32::MAX; CAPACITY],
        };
        let anywhere = if self.slop > 0 { u32::MAX } else { 0 };
        // The candidates mostly come from the rarest term, so it would rule none out by itself.
        for PhraseTerm { term, positions, place } in self.terms[1..].iter().chain(&self.terms[..1])
        {
            let Survivors { len, offsets, places, starts } = &mut survivors;
            probe(&term.postings, &offsets[..*len], found);
            let (signatures, mut kept) = (&positions.signatures[term.postings.first..], 0);
            for (&at, &posting) in found.places[..found.len].iter().zip(&found.postings) {
                let (at, to) = (usize::from(at), kept % CAPACITY);
                let signature = signatures[usize::from(posting)].rotate_right(*place);
                let common = starts[at] & (signature | anywhere);
                (offsets[to], places[to], starts[to]) = (offsets[at], places[at], common);
                kept += usize::from(common != 0);
            }
            *len = kept;
        }
        survivors
    }

    fn loose_occurrences(&self, posting: impl Fn(usize) -> usize) -> f32 {
        let mut words = vec![Vec::new(); self.terms.len()];
        for (number, PhraseTerm { term, positions, place }) in self.terms.iter().enumerate() {
            words[*place as usize].extend(positions.of(term.postings.first + posting(number)));
        }
        slop::frequency(&Vec::from_iter(words.iter().map(Vec::as_slice)), self.slop)
    }

    /// How often the phrase occurs in one document, given each term's posting there.
    fn occurrences(
        &self,
        possible_starts: u32,
        posting: impl Fn(usize) -> usize,
        starts: &mut Vec<u32>,
    ) -> usize {
        let starts_by = |number: usize| {
            let PhraseTerm { term, positions, place } = &self.terms[number];
            let positions = positions.of(term.postings.first + posting(number));
            positions.filter_map(move |position| position.checked_sub(*place))
        };
        starts.clear();
        starts.extend(starts_by(0).filter(|start| possible_starts >> (start % 32) & 1 == 1));
        for number in 1..self.terms.len() {
            let mut others = starts_by(number).peekable();
            starts.retain(|start| {
                while others.next_if(|other| other < start).is_some() {}
                others.peek() == Some(start)
            });
            if starts.is_empty() {
                break;
            }
        }
        starts.len()
    }
}
