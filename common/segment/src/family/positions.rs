//! Where a term stands in each of its documents: one packed sequence of gaps, which start anew
//! with each document.

use ysearch_model::{
    Malformed,
    wire::{Reader, Writer},
};
use ysearch_store::Decoded;

use super::postings::Postings;
use crate::encoding::packed::unpack;

/// Few documents get past the signatures, so finding one's positions may take a short scan.
const POSTINGS_PER_START: usize = 8;

#[derive(Debug)]
pub struct Positions {
    /// For each posting, a bit for each of its positions modulo 32. Rotated and intersected, they
    /// rule out most documents for a phrase without a look at the positions.
    pub signatures: Vec<u32>,
    starts: Vec<u32>,
    /// For each posting, the varint steps to its positions, which hold no zero byte, and a zero.
    steps: Vec<u8>,
}

impl Positions {
    pub(crate) fn decode(bytes: &[u8], postings: &Postings) -> Result<Self, Malformed> {
        let frequencies = (0..postings.len()).map(|posting| postings.frequency(posting) as usize);
        let gaps = unpack(&mut Reader(bytes), frequencies.clone().sum())?;
        let mut signatures = Vec::with_capacity(postings.len());
        let mut starts = Vec::with_capacity(postings.len().div_ceil(POSTINGS_PER_START));
        let (mut steps, mut gaps) = (Vec::with_capacity(gaps.len() + postings.len()), gaps.iter());
        for (posting, frequency) in frequencies.enumerate() {
            if posting % POSTINGS_PER_START == 0 {
                starts.push(steps.len().try_into().map_err(|_| Malformed("positions"))?);
            }
            let (mut next, mut signature) = (0_u64, 0_u32);
            for step in gaps.by_ref().take(frequency).map(|&gap| u64::from(gap) + 1) {
                next += step;
                signature |= 1 << ((next - 1) % 32);
                steps.varint(step);
            }
            if next > i32::MAX as u64 {
                return Err(Malformed("positions"));
            }
            signatures.push(signature);
            steps.push(0);
        }
        steps.shrink_to_fit();
        Ok(Self { signatures, starts, steps })
    }

    /// Ascending, and below 2³¹.
    #[inline]
    pub fn of(&self, posting: usize) -> impl Iterator<Item = u32> {
        let mut bytes = self.steps[self.starts[posting / POSTINGS_PER_START] as usize..].iter();
        for _ in 0..posting % POSTINGS_PER_START {
            bytes.find(|&&byte| byte == 0);
        }
        let (mut steps, mut next) = (Reader(bytes.as_slice()), 0);
        std::iter::from_fn(move || {
            next += steps.varint::<u32>().ok().filter(|&step| step > 0)?;
            Some(next - 1)
        })
        .fuse()
    }
}

impl Decoded for Positions {
    fn heap_bytes(&self) -> usize {
        self.signatures.heap_bytes() + self.starts.heap_bytes() + self.steps.heap_bytes()
    }
}
