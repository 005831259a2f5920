//! Sequences of integers, bit-packed 128 at a time behind a byte that gives their width. The
//! reader must know how many there are.

use bitpacking::{BitPacker, BitPacker4x};
use ysearch_model::{Malformed, wire::Reader};

const BLOCK: usize = BitPacker4x::BLOCK_LEN;
const LOT: usize = 8 * BLOCK;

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
    values.chunks_mut(BLOCK).try_for_each(|block| unpack_block(reader, block))?;
    Ok(values)
}

/// The width and the bytes of a block of so many values.
fn take_block<'a>(reader: &mut Reader<'a>, count: usize) -> Result<(u8, &'a [u8]), Malformed> {
    match reader.byte()? {
        width @ ..=32 => Ok((width, reader.take((count * usize::from(width)).div_ceil(8))?)),
        _ => Err(Malformed("packed sequence")),
    }
}

#[inline]
fn unpack_block(reader: &mut Reader<'_>, block: &mut [u32]) -> Result<(), Malformed> {
    let (width, bytes) = take_block(reader, block.len())?;
    if block.len() == BLOCK {
        BitPacker4x::new().decompress(bytes, block, width);
    } else {
        unpack_tail(bytes, width, block);
    }
    Ok(())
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

/// Packs what `fill` makes of each lot of some values, with no room taken for all of them.
#[inline]
pub fn pack_lots(
    values: &[u32],
    room: &mut Vec<u32>,
    out: &mut Vec<u8>,
    mut fill: impl FnMut(&[u32], &mut Vec<u32>),
) {
    for lot in values.chunks(LOT) {
        room.clear();
        fill(lot, room);
        pack(room, out);
    }
}

/// Packs a sequence that comes in pieces.
#[derive(Default)]
pub struct Packer {
    unpacked: Vec<u32>,
    bytes: Vec<u8>,
}

impl Packer {
    #[inline]
    pub fn extend(&mut self, values: &[u32]) {
        self.unpacked.extend_from_slice(values);
        if self.unpacked.len() >= LOT {
            let whole = self.unpacked.len() / BLOCK * BLOCK;
            pack(self.unpacked.drain(..whole).as_slice(), &mut self.bytes);
        }
    }

    /// Ends a sequence. Another may follow it.
    pub fn finish(&mut self) {
        pack(self.unpacked.drain(..).as_slice(), &mut self.bytes);
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn clear(&mut self) {
        self.unpacked.clear();
        self.bytes.clear();
    }
}

/// Goes through a sequence with one block of it unpacked at a time.
#[derive(Default)]
pub struct Unpacker {
    bytes: Vec<u8>,
    count: usize,
    unpacked_bytes: usize,
    unpacked_count: usize,
    block: Vec<u32>,
    /// Of `block`.
    taken: usize,
}

impl Unpacker {
    /// Leaves its sequence for the reader's next.
    pub fn open(&mut self, reader: &mut Reader<'_>, count: usize) -> Result<(), Malformed> {
        let all = reader.0;
        for start in (0..count).step_by(BLOCK) {
            take_block(reader, BLOCK.min(count - start))?;
        }
        let own = &all[..all.len() - reader.0.len()];
        self.bytes.clear();
        self.bytes.reserve_exact(own.len());
        self.bytes.extend_from_slice(own);
        self.count = count;
        self.rewind();
        Ok(())
    }

    /// How many the whole sequence has.
    pub fn values(&self) -> usize {
        self.count
    }

    pub fn rewind(&mut self) {
        (self.unpacked_bytes, self.unpacked_count, self.taken) = (0, 0, self.block.len());
    }

    /// Shows the next values, so many or all that are left, in pieces.
    #[inline]
    pub fn hand_over(&mut self, mut count: usize, mut take: impl FnMut(&[u32])) {
        while count > 0 && (self.taken < self.block.len() || self.refill()) {
            let piece = count.min(self.block.len() - self.taken);
            take(&self.block[self.taken..][..piece]);
            (self.taken, count) = (self.taken + piece, count - piece);
        }
    }

    /// False at the end.
    fn refill(&mut self) -> bool {
        let count = BLOCK.min(self.count - self.unpacked_count);
        if count == 0 {
            return false;
        }
        let mut reader = Reader(&self.bytes[self.unpacked_bytes..]);
        self.block.resize(count, 0);
        unpack_block(&mut reader, &mut self.block).expect("each block was checked on opening");
        self.unpacked_bytes = self.bytes.len() - reader.0.len();
        (self.unpacked_count, self.taken) = (self.unpacked_count + count, 0);
        true
    }
}

impl Iterator for Unpacker {
    type Item = u32;

    #[inline]
    fn next(&mut self) -> Option<u32> {
        let mut next = None;
        self.hand_over(1, |piece| next = Some(piece[0]));
        next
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
                prop_assert!(Unpacker::default().open(&mut Reader(cut), values.len()).is_err());
            }
        }

        #[test]
        fn a_sequence_that_is_copied_in_pieces_keeps_its_bytes(
            values in prop::collection::vec(0..1000_u32, 0..2500),
            piece in 1..300_usize,
        ) {
            let (mut bytes, mut unpacker, mut packer) = <(_, Unpacker, Packer)>::default();
            pack(&values, &mut bytes);
            unpacker.open(&mut Reader(&bytes), values.len())?;
            for _ in values.chunks(piece) {
                unpacker.hand_over(piece, |values| packer.extend(values));
            }
            packer.finish();
            prop_assert_eq!(packer.bytes(), bytes);
            unpacker.rewind();
            prop_assert_eq!(Vec::from_iter(unpacker), values);
        }
    }
}
