//! Sequences of integers, bit-packed 128 at a time behind a byte that gives their width. The
//! reader must know how many there are.

use bitpacking::{BitPacker, BitPacker4x};
use ysearch_model::{Malformed, wire::Reader};

const BLOCK: usize = BitPacker4x::BLOCK_LEN;

pub fn pack(values: &[u32], out: &mut Vec<u8>) {
    let (blocks, tail) = values.as_chunks::<BLOCK>();
    for block in blocks {
        let packer = BitPacker4x::new();
        let width = packer.num_bits(block);
        out.push(width);
        let start = out.len();
        out.resize(start + BitPacker4x::compressed_block_size(width), 0);
        packer.compress(block, &mut out[start..], width);
    }
    if !tail.is_empty() {
        pack_tail(tail, out);
    }
}

/// Most sequences are far shorter than a block, and padding them would double the index.
fn pack_tail(values: &[u32], out: &mut Vec<u8>) {
    let width = u32::BITS - values.iter().fold(0, |all, value| all | value).leading_zeros();
    out.push(width as u8);
    let end = out.len() + (values.len() * width as usize).div_ceil(8);
    let (mut pending, mut bits) = (0_u64, 0);
    for &value in values {
        pending |= u64::from(value) << bits;
        bits += width;
        if bits >= 32 {
            out.extend_from_slice(&(pending as u32).to_le_bytes());
            (pending, bits) = (pending >> 32, bits - 32);
        }
    }
    out.extend_from_slice(&(pending as u32).to_le_bytes());
    out.truncate(end);
}

pub fn unpack(reader: &mut Reader<'_>, count: usize) -> Result<Vec<u32>, Malformed> {
    if count / BLOCK > reader.0.len() {
        return Err(Malformed("packed sequence"));
    }
    let mut values = vec![0; count];
    for block in values.chunks_mut(BLOCK) {
        let width = reader.byte()?;
        if width > 32 {
            return Err(Malformed("packed sequence"));
        }
        let bytes = reader.take((block.len() * usize::from(width)).div_ceil(8))?;
        if block.len() == BLOCK {
            BitPacker4x::new().decompress(bytes, block, width);
        } else {
            unpack_tail(bytes, width, block);
        }
    }
    Ok(values)
}

fn unpack_tail(bytes: &[u8], width: u8, values: &mut [u32]) {
    let mut bytes = bytes.iter();
    let (mut pending, mut bits) = (0_u64, 0);
    for value in values {
        while bits < width {
            pending |= bytes.next().map_or(0, |&byte| u64::from(byte)) << bits;
            bits += 8;
        }
        *value = (pending & ((1 << width) - 1)) as u32;
        (pending, bits) = (pending >> width, bits - width);
    }
}

/// Appends how many numbers lie between each of a strictly ascending run and the one before.
pub fn push_gaps(ascending: &[u32], gaps: &mut Vec<u32>) {
    gaps.extend(ascending.first());
    gaps.extend(ascending.array_windows().map(|[before, after]| after - before - 1));
}

/// Undoes [`push_gaps`] in place, and refuses a run that reaches `limit`.
pub fn close_gaps(gaps: &mut [u32], limit: u32) -> Result<(), Malformed> {
    let mut next = 0_u64;
    for gap in gaps {
        next += u64::from(*gap) + 1;
        *gap = (next - 1) as u32;
    }
    if next <= u64::from(limit) { Ok(()) } else { Err(Malformed("ascending sequence")) }
}

/// Where each of some consecutive stretches starts, and then where the last one ends.
pub fn starts(lengths: impl Iterator<Item = u32>) -> Result<Vec<u32>, Malformed> {
    let mut end = 0_u64;
    let ends = lengths.map(|length| {
        end += u64::from(length);
        end as u32
    });
    let starts = [0].into_iter().chain(ends).collect();
    u32::try_from(end).map(|_| starts).map_err(|_| Malformed("count"))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..<_>::default() })]

        #[test]
        fn sequences_of_any_width_and_length_come_back(
            values in prop::collection::vec(any::<u32>(), 0..300),
            shift in 0..=32_u32,
        ) {
            let values: Vec<_> = values.iter().map(|value| value.unbounded_shr(shift)).collect();
            let mut bytes = Vec::new();
            pack(&values, &mut bytes);
            let mut reader = Reader(&bytes);
            prop_assert_eq!(&unpack(&mut reader, values.len())?, &values);
            prop_assert!(reader.is_empty());
            if let Some((_, cut)) = bytes.split_last() {
                prop_assert!(unpack(&mut Reader(cut), values.len()).is_err());
            }
        }
    }
}
