//! Numbers the distinct terms of a field as they are met.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// A term up to this long is recognized from its slot alone. Nearly all words are.
const SHORT: usize = 11;

#[derive(Default)]
pub struct TermTable {
    slots: HashTable<Slot>,
    /// Seeded anew for each table, since terms are users' text. No output depends on it.
    hasher: RandomState,
    ends: Vec<usize>,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Slot {
    head: u64,
    /// Three more bytes of the term, and then its length, capped at one more than [`SHORT`].
    tail: u32,
    pub number: u32,
}

impl Slot {
    fn is_short(self) -> bool {
        usize::from(self.tail as u8) <= SHORT
    }

    fn order(self) -> u128 {
        u128::from(self.head) << 64 | u128::from(self.tail) << 32
    }
}

/// For each capped length, the bits of a big-endian load that belong to the term.
const MASKS: [u128; SHORT + 2] = {
    let (mut masks, mut length) = ([0; SHORT + 2], 0);
    while length < masks.len() {
        masks[length] = !(u128::MAX >> (8 * if length < SHORT { length } else { SHORT }));
        length += 1;
    }
    masks
};

impl TermTable {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn term(&self, number: u32) -> &[u8] {
        term(&self.ends, &self.bytes, number)
    }

    /// The term is the first `length` bytes. With more behind it, no branch hangs on its length.
    #[inline(always)]
    pub fn number(&mut self, onward: &[u8], length: usize) -> u32 {
        let first = onward.first_chunk().copied().unwrap_or_else(|| padded(onward));
        let capped = length.min(SHORT + 1);
        let bits = u128::from_be_bytes(first) & MASKS[capped];
        let slot = Slot {
            head: (bits >> 64) as u64,
            tail: (bits >> 32) as u32 | capped as u32,
            number: 0,
        };
        if length <= SHORT
            && let Some(known) = self.slots.find(short_hash(&self.hasher, slot), |known| {
                (known.head == slot.head) & (known.tail == slot.tail)
            })
        {
            return known.number;
        }
        self.long_or_new(slot, &onward[..length])
    }

    /// A short term is spelt from its slot, since its bytes lie anywhere in memory.
    #[inline]
    pub fn spell<'a>(&'a self, slot: Slot, room: &'a mut [u8; 16]) -> &'a [u8] {
        *room = slot.order().to_be_bytes();
        if slot.is_short() { &room[..usize::from(slot.tail as u8)] } else { self.term(slot.number) }
    }

    /// In the order of their terms.
    pub fn sorted(&self) -> Vec<Slot> {
        let mut slots: Vec<Slot> = self.slots.iter().copied().collect();
        slots.sort_unstable_by_key(|slot| slot.order());
        for alike in slots.chunk_by_mut(|one, next| one.order() == next.order()) {
            alike.sort_unstable_by_key(|slot| self.term(slot.number));
        }
        slots
    }

    #[inline(never)]
    fn long_or_new(&mut self, slot: Slot, text: &[u8]) -> u32 {
        let Self { slots, hasher, ends, bytes } = self;
        let hash = |slot: Slot, text: &[u8]| {
            if slot.is_short() { short_hash(hasher, slot) } else { hasher.hash_one(text) }
        };
        let is_same =
            |known: &Slot| known.head == slot.head && term(ends, bytes, known.number) == text;
        let hashed = hash(slot, text);
        if let Some(known) = slots.find(hashed, is_same) {
            return known.number;
        }
        let number = ends.len() as u32;
        bytes.extend_from_slice(text);
        ends.push(bytes.len());
        slots.insert_unique(hashed, Slot { number, ..slot }, |&known| {
            hash(known, if known.is_short() { &[] } else { term(ends, bytes, known.number) })
        });
        number
    }
}

#[inline(never)]
fn padded(bytes: &[u8]) -> [u8; 16] {
    let mut padded = [0; 16];
    padded[..bytes.len()].copy_from_slice(bytes);
    padded
}

#[inline]
fn term<'a>(ends: &[usize], bytes: &'a [u8], number: u32) -> &'a [u8] {
    let start = number.checked_sub(1).map_or(0, |before| ends[before as usize]);
    &bytes[start..ends[number as usize]]
}

#[inline(always)]
fn short_hash(hasher: &RandomState, slot: Slot) -> u64 {
    hasher.hash_one((slot.head, slot.tail))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..<_>::default() })]

        #[test]
        fn terms_come_out_distinct_and_sorted_whatever_follows_them(
            terms in prop::collection::vec(("(a{8})?[\\x00a]{0,6}", "[\\x00az]{0,20}"), 0..200),
        ) {
            let mut table = TermTable::default();
            for (term, after) in &terms {
                let number = table.number(format!("{term}{after}").as_bytes(), term.len());
                prop_assert_eq!(table.term(number), term.as_bytes());
            }
            let expected: BTreeSet<_> = terms.iter().map(|(term, _)| term.as_bytes()).collect();
            let spell = |slot| table.spell(slot, &mut [0; 16]).to_vec();
            prop_assert!(table.sorted().into_iter().map(spell).eq(expected));
        }
    }
}
