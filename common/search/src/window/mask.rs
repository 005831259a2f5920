//! A bit for each document of a window.

use fearless_simd::{Level, dispatch};
use ysearch_segment::{PostingsWindow, WINDOW_WORDS};

pub type Words = [u64; WINDOW_WORDS];

#[derive(Clone)]
pub struct Mask(pub Words);

/// The word of an offset. The remainder only spares a bounds check.
#[inline(always)]
pub fn word_of(offset: u16) -> usize {
    usize::from(offset) / 64 % WINDOW_WORDS
}

impl Mask {
    pub const CLEAR: Self = Self([0; WINDOW_WORDS]);

    #[inline(always)]
    pub fn set(&mut self, offset: u16) {
        self.0[word_of(offset)] |= 1 << (offset % 64);
    }

    #[inline(always)]
    pub fn contains(&self, offset: u16) -> bool {
        self.0[word_of(offset)] >> (offset % 64) & 1 == 1
    }

    /// Sets the first `bits`.
    pub fn fill(&mut self, bits: usize) {
        self.0[..bits / 64].fill(u64::MAX);
        if let Some(last) = self.0.get_mut(bits / 64) {
            *last |= (1 << (bits % 64)) - 1;
        }
    }

    /// Sets the bit of each item that passes.
    pub fn set_each<T>(&mut self, items: &[T], test: impl Fn(&T) -> bool) {
        for (word, items) in self.0.iter_mut().zip(items.chunks(64)) {
            *word |= items.iter().rfold(0, |bits, item| bits << 1 | u64::from(test(item)));
        }
    }

    pub fn add(&mut self, postings: &PostingsWindow<'_>) {
        match postings.bitset {
            Some(bitset) => self.combine(&bitset.words, |own, other| own | other),
            None => postings.offsets().iter().for_each(|&offset| self.set(offset)),
        }
    }

    pub fn combine(&mut self, words: &Words, operation: impl Fn(u64, u64) -> u64) {
        dispatch!(Level::new(), _simd => combine(&mut self.0, words, operation));
    }

    pub fn count(&self) -> usize {
        dispatch!(Level::new(), _simd => count(&self.0))
    }

    pub fn offsets(&self) -> impl Iterator<Item = u16> {
        (0..)
            .step_by(64)
            .zip(&self.0)
            .flat_map(|(first, &word): (u16, _)| set_bits(word).map(move |bit| first + bit as u16))
    }
}

#[inline(always)]
pub fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        bit
    })
}

#[inline(always)]
fn combine(own: &mut Words, other: &Words, operation: impl Fn(u64, u64) -> u64) {
    for at in 0..WINDOW_WORDS {
        own[at] = operation(own[at], other[at]);
    }
}

#[inline(always)]
fn count(words: &Words) -> usize {
    let mut count = 0;
    for word in words {
        count += word.count_ones() as usize;
    }
    count
}
