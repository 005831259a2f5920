//! Looks ascending candidates up in one window's postings.

use fearless_simd::{Level, dispatch, prelude::*, u16x32};
use ysearch_segment::{Bitset, PostingsWindow};

use super::{
    batch::{CAPACITY, Found},
    mask::word_of,
};

/// Fills in all of `found` but its sums.
pub fn probe(postings: &PostingsWindow<'_>, offsets: &[u16], found: &mut Found) {
    match postings.bitset {
        Some(bitset) => dispatch!(Level::new(), _simd => probe_bitset(bitset, offsets, found)),
        None => dispatch!(Level::new(), simd => probe_list(simd, postings, offsets, found)),
    }
}

#[inline(always)]
fn probe_bitset(bitset: &Bitset, offsets: &[u16], found: &mut Found) {
    let mut kept = 0;
    for (place, &offset) in offsets.iter().enumerate() {
        let up_to = bitset.words[word_of(offset)] << (63 - offset % 64);
        let rank = bitset.ranks[word_of(offset)] + up_to.count_ones() as u16;
        found.places[kept % CAPACITY] = place as u8;
        found.postings[kept % CAPACITY] = rank.wrapping_sub(1);
        kept += (up_to >> 63) as usize;
    }
    found.len = kept;
}

/// A list without a bitset is short, so a candidate is compared with 32 postings at once.
#[inline(always)]
fn probe_list<S: Simd>(simd: S, postings: &PostingsWindow<'_>, offsets: &[u16], found: &mut Found) {
    let (list, mut kept, mut place) = (postings.padded_offsets(), 0, 0);
    for start in (0..postings.len).step_by(32) {
        let lanes = (postings.len - start).min(32);
        let (stretch, last) =
            (u16x32::from_slice(simd, &list[start..start + 32]), list[start + lanes - 1]);
        while let Some(&offset) = offsets.get(place)
            && offset <= last
        {
            let lane = stretch.simd_eq(offset).to_bitmask().trailing_zeros() as usize;
            found.places[kept % CAPACITY] = place as u8;
            found.postings[kept % CAPACITY] = (start + lane) as u16;
            kept += usize::from(lane < lanes);
            place += 1;
        }
    }
    found.len = kept;
}
