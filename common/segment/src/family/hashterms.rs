//! A 32-bit hash for each term. A term's **reference** is its place here: text fields by ID, and
//! within each the order of its dictionary, which thus says what a hash stands for.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;
use ysearch_model::FieldId;
use ysearch_store::{Attempt, Blocks, attempt_all};

use crate::container::{BLOCK_BYTES, BlockIndex, ListWriter, Output};

pub fn term_hash(field: FieldId, term: &[u8]) -> u32 {
    xxh3_64_with_seed(term, field.0.into()) as u32
}

pub fn push(list: &mut ListWriter, output: &mut Output<'_>, field: FieldId, term: &[u8]) {
    list.block.extend_from_slice(&term_hash(field, term).to_le_bytes());
    list.count_entry();
    if list.is_full() {
        list.end_block(output);
    }
}

pub fn read(hashes: &BlockIndex, blocks: &mut Blocks<'_>, reference: u32) -> Attempt<u32> {
    let (block, place) = hashes.place_of_entry(blocks, reference)?;
    hashes.read(blocks, block, |mut reader| {
        reader.take(place * 4)?;
        reader.array().map(u32::from_le_bytes)
    })
}

/// All of a segment's. Every block but the last is full.
pub struct Hashes(Vec<Arc<Vec<u8>>>);

impl Hashes {
    pub fn read(hashes: &BlockIndex, blocks: &mut Blocks<'_>) -> Attempt<Self> {
        let block = |at| hashes.get(blocks, at, |bytes, _| Ok(bytes.to_vec()));
        attempt_all((0..hashes.blocks()).map(block)).map(Self)
    }

    #[inline]
    pub fn get(&self, reference: u32) -> Option<u32> {
        let at = reference as usize * size_of::<u32>();
        let bytes = self.0.get(at / BLOCK_BYTES)?.get(at % BLOCK_BYTES..)?;
        bytes.first_chunk().map(|bytes| u32::from_le_bytes(*bytes))
    }
}
