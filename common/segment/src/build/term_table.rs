//! Numbers the distinct terms of a field as they are met.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::encoding::sorted_strings::head;

#[derive(Default)]
pub struct TermTable {
    slots: HashTable<Slot>,
    /// Seeded anew for each table, since terms are users' text. No output depends on it.
    hasher: RandomState,
    ends: Vec<usize>,
    bytes: Vec<u8>,
}

/// Enough to recognize a short term without a look at its bytes.
#[derive(Clone, Copy)]
struct Slot {
    head: u64,
    length: u32,
    number: u32,
}

impl TermTable {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn term(&self, number: u32) -> &[u8] {
        term(&self.ends, &self.bytes, number)
    }

    #[inline]
    pub fn number(&mut self, text: &[u8]) -> u32 {
        let (head, length) = (head(text), text.len() as u32);
        let hash = hash(&self.hasher, head, text);
        let found = self.slots.find(hash, |slot| {
            (slot.head, slot.length) == (head, length)
                && (length <= 8 || self.term(slot.number) == text)
        });
        match found {
            Some(slot) => slot.number,
            None => self.insert(hash, head, text),
        }
    }

    /// The numbers, in the order of their terms.
    pub fn sorted(&self) -> Vec<u32> {
        let mut slots: Vec<Slot> = self.slots.iter().copied().collect();
        slots.sort_unstable_by_key(|slot| slot.head);
        for alike in slots.chunk_by_mut(|left, right| left.head == right.head) {
            alike.sort_unstable_by_key(|slot| self.term(slot.number));
        }
        slots.into_iter().map(|slot| slot.number).collect()
    }

    #[inline(never)]
    fn insert(&mut self, hashed: u64, head: u64, text: &[u8]) -> u32 {
        let Self { slots, hasher, ends, bytes } = self;
        let number = ends.len() as u32;
        bytes.extend_from_slice(text);
        ends.push(bytes.len());
        slots.insert_unique(hashed, Slot { head, length: text.len() as u32, number }, |slot| {
            hash(
                hasher,
                slot.head,
                if slot.length <= 8 { &[] } else { term(ends, bytes, slot.number) },
            )
        });
        number
    }
}

#[inline]
fn term<'a>(ends: &[usize], bytes: &'a [u8], number: u32) -> &'a [u8] {
    let start = number.checked_sub(1).map_or(0, |before| ends[before as usize]);
    &bytes[start..ends[number as usize]]
}

#[inline]
fn hash(hasher: &RandomState, head: u64, text: &[u8]) -> u64 {
    if text.len() <= 8 { hasher.hash_one(head) } else { hasher.hash_one(text) }
}
