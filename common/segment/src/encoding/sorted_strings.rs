//! Ascending byte strings in memory, laid out so that a search touches few cache lines.

use std::ops::Range;

use ysearch_model::{Malformed, wire::Reader};

const FEW: usize = 96;

#[derive(Debug, Default)]
pub struct SortedStrings {
    heads: Vec<u64>,
    ends: Vec<u32>,
    bytes: Vec<u8>,
}

/// A string's first eight bytes. Where heads differ, they order as their strings do.
#[inline]
fn head(string: &[u8]) -> u64 {
    match string.first_chunk() {
        Some(first) => u64::from_be_bytes(*first),
        None => {
            (0..).zip(string).fold(0, |head, (at, &byte)| head | u64::from(byte) << (56 - 8 * at))
        }
    }
}

impl SortedStrings {
    /// Reads the next string, front-coded against the last.
    pub fn push_from(&mut self, reader: &mut Reader<'_>) -> Result<(), Malformed> {
        let (shared, start): (usize, _) = (reader.varint()?, self.bytes.len());
        let last = self.len().checked_sub(1).map_or(0..0, |last| self.range(last));
        if shared > last.len() {
            return Err(Malformed("shared prefix"));
        }
        self.bytes.extend_from_within(last.start..last.start + shared);
        self.bytes.extend_from_slice(reader.sized()?);
        self.heads.push(head(&self.bytes[start..]));
        self.ends.push(self.bytes.len().try_into().map_err(|_| Malformed("length"))?);
        Ok(())
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// A string's first eight bytes, or fewer, without a visit to the rest.
    #[inline]
    pub fn start<'a>(&self, index: usize, buffer: &'a mut [u8; 8]) -> &'a [u8] {
        *buffer = self.heads[index].to_be_bytes();
        &buffer[..8 - self.heads[index].trailing_zeros() as usize / 8]
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.range(index)]
    }

    /// As [`slice::binary_search`].
    pub fn search(&self, string: &[u8]) -> Result<usize, usize> {
        let wanted = head(string);
        let mut low = match self.heads.len() {
            // These loads miss the cache together, and those of a binary search in turn.
            ..=FEW => self.heads.iter().filter(|&&head| head < wanted).count(),
            _ => self.heads.partition_point(|&head| head < wanted),
        };
        let mut high = match self.heads[low..] {
            [_, second, ..] if second == wanted => {
                self.heads.partition_point(|&head| head <= wanted)
            }
            [first, ..] if first == wanted => low + 1,
            _ => low,
        };
        while low < high {
            let middle = low.midpoint(high);
            match self.get(middle).cmp(string) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Equal => return Ok(middle),
                std::cmp::Ordering::Greater => high = middle,
            }
        }
        Err(low)
    }

    /// The first later string that differs from the one at `index` within so many bytes. Past
    /// eight bytes few strings are alike, and it is just the next.
    #[inline]
    pub fn end_of_prefix(&self, index: usize, bytes: usize) -> usize {
        let Some(ignored) = 8_usize.checked_sub(bytes) else { return index + 1 };
        let last = self.heads[index] | !u64::MAX.unbounded_shl(8 * ignored as u32);
        index + 1 + self.heads[index + 1..].partition_point(|&head| head <= last)
    }

    pub fn heap_bytes(&self) -> usize {
        self.heads.capacity() * 8 + self.ends.capacity() * 4 + self.bytes.capacity()
    }

    #[inline]
    fn range(&self, index: usize) -> Range<usize> {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        start as usize..self.ends[index] as usize
    }
}
