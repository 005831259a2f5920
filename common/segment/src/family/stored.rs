//! Stored fields and payloads. A block is its plain length and then a zstd frame of rows. Blocks
//! are small, so that a hit costs little, and a dictionary wins back what that loses.

use std::{cell::RefCell, sync::Arc};

use ysearch_model::{
    Malformed,
    wire::{Reader, Writer},
};
use ysearch_proto::storage::{BlockList, BlockPlace};
use ysearch_store::{Attempt, Blocks, Decoded};
use zstd::{
    bulk::Compressor,
    dict::DecoderDictionary,
    zstd_safe::{CParameter, DCtx},
};

use crate::container::{BLOCK_BYTES, BlockIndex, Family, ListWriter, LoneBlock, Output};
use crate::encoding::compression::{Block, Compression};

/// Higher levels or shorter matches save a few percent of the rows, and cost a build as much in time.
const LEVEL: i32 = 1;
const SHORTEST_MATCH: u32 = 7;
const DICTIONARY_BYTES: usize = 32 << 10;
const MOST_SAMPLE_BYTES: usize = 4096;
/// Below this, a dictionary costs more than it saves.
const LEAST_BYTES_FOR_DICTIONARY: usize = 4 << 20;

#[derive(Clone, Copy)]
pub struct StoredRow<'a> {
    /// A JSON object.
    pub fields: &'a [u8],
    pub payload: Option<&'a [u8]>,
}

/// One row in how many goes into the dictionary. Nothing where the rows are too few for a dictionary.
pub fn sample_step(total_bytes: usize) -> Option<usize> {
    (total_bytes >= LEAST_BYTES_FOR_DICTIONARY).then_some(total_bytes / DICTIONARY_BYTES)
}

/// The samples end to end. Training on them would save 1% of a segment, for 5% of its build time.
pub fn dictionary_of<'a>(samples: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let bytes = samples.flat_map(|row| row.iter().take(MOST_SAMPLE_BYTES));
    bytes.copied().take(2 * DICTIONARY_BYTES).collect()
}

pub struct StoredWriter {
    list: ListWriter,
    dictionary: BlockPlace,
    /// The block under way.
    plain: Block,
    compression: Compression,
}

impl StoredWriter {
    /// `is_parallel` has another thread compress, if the rows are enough for a dictionary.
    pub fn new(
        output: &mut Output<'_>,
        dictionary: &[u8],
        is_parallel: bool,
    ) -> std::io::Result<Self> {
        let mut compressor = Compressor::with_dictionary(LEVEL, dictionary)?;
        compressor.set_parameter(CParameter::MinMatch(SHORTEST_MATCH))?;
        Ok(Self {
            list: ListWriter::new(Family::Stored),
            dictionary: output.block(Family::Stored, dictionary),
            plain: Block::default(),
            compression: Compression::new(compressor, is_parallel && !dictionary.is_empty())?,
        })
    }

    pub fn push(&mut self, output: &mut Output<'_>, StoredRow { fields, payload }: StoredRow<'_>) {
        let bytes = &mut self.plain.bytes;
        bytes.sized(fields);
        bytes.varint(payload.map_or(0, |payload| payload.len() as u64 + 1));
        bytes.extend_from_slice(payload.unwrap_or_default());
        self.plain.rows += 1;
        if bytes.len() >= BLOCK_BYTES {
            self.end_block(output, false);
        }
    }

    pub fn finish(mut self, output: &mut Output<'_>) -> (BlockList, BlockPlace) {
        self.end_block(output, true);
        (self.list.finish(output), self.dictionary)
    }

    fn end_block(&mut self, output: &mut Output<'_>, is_last: bool) {
        let compressed = self.compression.push(&mut self.plain, is_last);
        for Block { bytes, rows } in output.check(compressed) {
            (self.list.block, self.list.entries_in_block) = (bytes, rows);
            self.list.end_block(output);
        }
    }
}

#[derive(Debug)]
pub struct Stored {
    pub rows: BlockIndex,
    pub dictionary: LoneBlock,
}

struct CachedDictionary(DecoderDictionary<'static>);

impl Decoded for CachedDictionary {
    fn heap_bytes(&self) -> usize {
        self.0.as_ddict().sizeof()
    }
}

impl Stored {
    pub fn read(
        &self,
        blocks: &mut Blocks<'_>,
        ordinal: u32,
    ) -> Attempt<(String, Option<Vec<u8>>)> {
        let (number, place) = self.rows.place_of_entry(blocks, ordinal)?;
        let block = self.block(blocks, number)?;
        let StoredRow { fields, payload } = block.row(place);
        let fields = str::from_utf8(fields).map_err(|_| Malformed("stored row"));
        Ok((self.rows.check(blocks, number, fields)?.to_owned(), payload.map(<[u8]>::to_vec)))
    }

    pub fn block(&self, blocks: &mut Blocks<'_>, block: usize) -> Attempt<Arc<StoredBlock>> {
        if let Some(decoded) = self.rows.cached(blocks, block) {
            return Ok(decoded);
        }
        let dictionary =
            self.dictionary.get(blocks, |bytes| dictionary(bytes).map(CachedDictionary));
        let dictionary = dictionary.inspect_err(|_| self.rows.want(blocks, block))?;
        self.rows.get(blocks, block, |bytes, rows| StoredBlock::decode(bytes, rows, &dictionary.0))
    }
}

pub fn dictionary(bytes: &[u8]) -> Result<DecoderDictionary<'static>, Malformed> {
    DecoderDictionary::try_copy(bytes).map_err(|_| Malformed("zstd dictionary"))
}

thread_local! {
    /// Making one takes as long as a block does.
    static CONTEXT: RefCell<DCtx<'static>> = RefCell::default();
}

/// No frame grows more: a run of 128 KiB takes four bytes.
const MAX_EXPANSION: usize = 32 << 10;

#[derive(Default)]
pub struct StoredBlock {
    plain: Vec<u8>,
    starts: Vec<usize>,
}

impl StoredBlock {
    pub fn decode(
        bytes: &[u8],
        rows: usize,
        dictionary: &DecoderDictionary<'_>,
    ) -> Result<Self, Malformed> {
        let mut reader = Reader(bytes);
        let plain_length: u32 = reader.varint()?;
        let mut plain =
            Vec::with_capacity((plain_length as usize).min(bytes.len() * MAX_EXPANSION));
        let decompress = |context: &mut DCtx<'_>| {
            context.decompress_using_ddict(&mut plain, reader.0, dictionary.as_ddict())
        };
        CONTEXT.with_borrow_mut(decompress).map_err(|_| Malformed("zstd frame"))?;
        let mut rest = Reader(&plain);
        let start = |_| {
            let start = plain.len() - rest.0.len();
            next_row(&mut rest).map(|_| start)
        };
        Ok(Self { starts: (0..rows).map(start).collect::<Result<_, _>>()?, plain })
    }

    pub fn row(&self, place: usize) -> StoredRow<'_> {
        next_row(&mut Reader(&self.plain[self.starts[place]..])).expect("each row was read once")
    }

    pub fn rows(&self) -> impl Iterator<Item = StoredRow<'_>> {
        (0..self.starts.len()).map(|place| self.row(place))
    }
}

impl Decoded for StoredBlock {
    fn heap_bytes(&self) -> usize {
        self.plain.heap_bytes() + self.starts.heap_bytes()
    }
}

fn next_row<'a>(rows: &mut Reader<'a>) -> Result<StoredRow<'a>, Malformed> {
    let fields = rows.sized()?;
    let payload = rows.varint::<usize>()?.checked_sub(1).map(|length| rows.take(length));
    Ok(StoredRow { fields, payload: payload.transpose()? })
}
