//! Stored fields and payloads. A block is its plain length and then a zstd frame of rows. Blocks
//! are small, so that a hit costs little, and a dictionary wins back what that loses.

use ysearch_model::{
    Malformed,
    wire::{Reader, Writer},
};
use ysearch_proto::storage::{BlockList, BlockPlace};
use ysearch_store::{Attempt, Blocks, Decoded};
use zstd::{
    bulk::{Compressor, Decompressor},
    dict::DecoderDictionary,
};

use crate::container::{BlockIndex, Family, ListWriter, LoneBlock, Output};

const LEVEL: i32 = 3;
const DICTIONARY_BYTES: usize = 32 << 10;
/// Training takes time in proportion to this.
const SAMPLE_BYTES: usize = 512 << 10;
/// Below this, a dictionary costs more than it saves.
const LEAST_BYTES_FOR_DICTIONARY: usize = 4 << 20;

/// Empty where the rows are too few, or give nothing to learn.
pub fn train_dictionary<'a>(rows: impl Iterator<Item = &'a str> + Clone) -> Vec<u8> {
    let total: usize = rows.clone().map(str::len).sum();
    if total < LEAST_BYTES_FOR_DICTIONARY {
        return Vec::new();
    }
    let start = |row: &'a str| &row.as_bytes()[..row.len().min(4096)];
    let samples: Vec<_> = rows.step_by(total / SAMPLE_BYTES).map(start).collect();
    zstd::dict::from_samples(&samples, DICTIONARY_BYTES).unwrap_or_default()
}

pub struct StoredWriter {
    list: ListWriter,
    dictionary: BlockPlace,
    compressor: Compressor<'static>,
}

impl StoredWriter {
    pub fn new(output: &mut Output<'_>, dictionary: &[u8]) -> std::io::Result<Self> {
        Ok(Self {
            list: ListWriter::new(Family::Stored),
            dictionary: output.block(Family::Stored, dictionary),
            compressor: Compressor::with_dictionary(LEVEL, dictionary)?,
        })
    }

    pub fn push(&mut self, output: &mut Output<'_>, fields: &str, payload: Option<&[u8]>) {
        let block = &mut self.list.block;
        block.sized(fields.as_bytes());
        block.varint(payload.map_or(0, |payload| payload.len() as u64 + 1));
        block.extend_from_slice(payload.unwrap_or_default());
        self.list.count_entry();
        if self.list.is_full() {
            self.end_block(output);
        }
    }

    pub fn finish(mut self, output: &mut Output<'_>) -> (BlockList, BlockPlace) {
        self.end_block(output);
        (self.list.finish(output), self.dictionary)
    }

    fn end_block(&mut self, output: &mut Output<'_>) {
        let block = &mut self.list.block;
        let (plain_length, frame) = (block.len(), output.check(self.compressor.compress(block)));
        block.clear();
        block.varint(plain_length as u64);
        block.extend_from_slice(&frame);
        self.list.end_block(output);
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
        let (block, place) = self.rows.place_of_entry(blocks, ordinal)?;
        let dictionary = self.dictionary.get(blocks, |bytes| {
            let dictionary = DecoderDictionary::try_copy(bytes);
            dictionary.map(CachedDictionary).map_err(|_| Malformed("zstd dictionary"))
        });
        let dictionary = dictionary.inspect_err(|_| self.rows.want(blocks, block))?;
        self.rows.read(blocks, block, |mut reader| {
            let plain_length: u32 = reader.varint()?;
            let plain = Decompressor::with_prepared_dictionary(&dictionary.0)
                .and_then(|mut context| context.decompress(reader.0, plain_length as usize))
                .map_err(|_| Malformed("zstd frame"))?;
            let mut rows = Reader(&plain);
            for _ in 0..place {
                next_row(&mut rows)?;
            }
            let (fields, payload) = next_row(&mut rows)?;
            let fields = str::from_utf8(fields).map_err(|_| Malformed("stored row"))?;
            Ok((fields.to_owned(), payload.map(<[u8]>::to_vec)))
        })
    }
}

fn next_row<'a>(rows: &mut Reader<'a>) -> Result<(&'a [u8], Option<&'a [u8]>), Malformed> {
    let fields = rows.sized()?;
    let payload = rows.varint::<usize>()?.checked_sub(1).map(|length| rows.take(length));
    Ok((fields, payload.transpose()?))
}
