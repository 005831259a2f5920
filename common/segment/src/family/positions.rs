//! Where a term stands in each of its documents: one packed sequence of gaps, which start anew
//! with each document.

use ysearch_model::{Malformed, wire::Reader};
use ysearch_store::Decoded;

use super::postings::Postings;
use crate::encoding::packed::{close_gaps, starts, unpack};

#[derive(Debug)]
pub struct Positions {
    /// For each posting, a bit for each of its positions modulo 32. Rotated and intersected, they
    /// rule out most documents for a phrase without a look at the positions.
    pub signatures: Vec<u32>,
    starts: Vec<u32>,
    positions: Vec<u32>,
}

impl Positions {
    pub(crate) fn decode(bytes: &[u8], postings: &Postings) -> Result<Self, Malformed> {
        let starts = starts((0..postings.len()).map(|posting| postings.frequency(posting)))?;
        let mut positions = unpack(&mut Reader(bytes), starts[postings.len()] as usize)?;
        let mut signatures = Vec::with_capacity(postings.len());
        for &[start, end] in starts.array_windows() {
            let positions = &mut positions[start as usize..end as usize];
            close_gaps(positions, i32::MAX as u32)?;
            signatures.push(positions.iter().fold(0, |bits, position| bits | 1 << (position % 32)));
        }
        Ok(Self { signatures, starts, positions })
    }

    /// Ascending, and below 2³¹.
    #[inline]
    pub fn of(&self, posting: usize) -> &[u32] {
        &self.positions[self.starts[posting] as usize..self.starts[posting + 1] as usize]
    }
}

impl Decoded for Positions {
    fn heap_bytes(&self) -> usize {
        self.signatures.heap_bytes() + self.starts.heap_bytes() + self.positions.heap_bytes()
    }
}
