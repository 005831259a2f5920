//! Each record's key, front-coded, its version, and the schema that it was written under. A batch's
//! records share their version, so a block lists each version once and its rows refer to them.

use std::ops::Range;

use ysearch_model::{
    Malformed, Version,
    wire::{Reader, Writer},
};
use ysearch_proto::storage::BlockList;
use ysearch_store::{Attempt, Blocks, Decoded};

use crate::container::{BlockIndex, Family, ListWriter, Output};

const ROWS_PER_BLOCK: u32 = 128;

#[derive(Clone, Copy)]
pub struct KeyRow<'a> {
    pub key: &'a str,
    pub version: &'a Version,
    pub schema_version: u32,
}

pub struct KeysWriter {
    list: ListWriter,
    key: Vec<u8>,
    /// Of the block under way, each with its schema.
    versions: Vec<(Version, u32)>,
    encoded_version: Vec<u8>,
}

impl KeysWriter {
    pub fn new() -> Self {
        let list = ListWriter::new(Family::Meta);
        Self { list, key: Vec::new(), versions: Vec::new(), encoded_version: Vec::new() }
    }

    pub fn push(&mut self, output: &mut Output<'_>, row: KeyRow<'_>) {
        let block = &mut self.list.block;
        block.front_coded(&self.key, row.key.as_bytes());
        row.key.as_bytes().clone_into(&mut self.key);
        // Rows of one length keep their batches' order, so only the last few can match.
        let known =
            self.versions.iter().rev().take(4).position(|(version, schema)| {
                (version, *schema) == (row.version, row.schema_version)
            });
        block.push(known.map_or(0, |back| back as u8 + 1));
        if known.is_none() {
            let previous = std::mem::take(&mut self.encoded_version);
            row.version.encode(&mut self.encoded_version);
            block.front_coded(&previous, &self.encoded_version);
            block.varint(row.schema_version.into());
            self.versions.push((row.version.clone(), row.schema_version));
        }
        self.list.count_entry();
        if self.list.entries_in_block == ROWS_PER_BLOCK {
            self.list.end_block(output);
            self.key.clear();
            self.versions.clear();
            self.encoded_version.clear();
        }
    }

    pub fn finish(self, output: &mut Output<'_>) -> BlockList {
        self.list.finish(output)
    }
}

#[derive(Default)]
pub struct KeysBlock {
    keys: String,
    /// Each row's key in `keys`, and its place in `versions`.
    rows: Vec<(Range<u32>, u32)>,
    versions: Vec<(Version, u32)>,
}

impl KeysBlock {
    pub fn decode(bytes: &[u8], count: usize) -> Result<Self, Malformed> {
        let (mut reader, mut block) = (Reader(bytes), Self::default());
        let (mut key, mut version) = (Vec::new(), Vec::new());
        for _ in 0..count {
            reader.front_coded(&mut key)?;
            let start = block.keys.len() as u32;
            block.keys.push_str(str::from_utf8(&key).map_err(|_| Malformed("key"))?);
            let back = reader.byte()?;
            if back == 0 {
                reader.front_coded(&mut version)?;
                block.versions.push((Version::decode(&version)?, reader.varint()?));
            }
            let place = block.versions.len().checked_sub(back.max(1).into());
            let place = place.ok_or(Malformed("version"))? as u32;
            block.rows.push((start..block.keys.len() as u32, place));
        }
        Ok(block)
    }

    pub fn row(&self, place: usize) -> KeyRow<'_> {
        let (key, version) = &self.rows[place];
        let (version, schema_version) = &self.versions[*version as usize];
        let key = &self.keys[key.start as usize..key.end as usize];
        KeyRow { key, version, schema_version: *schema_version }
    }
}

impl Decoded for KeysBlock {
    fn heap_bytes(&self) -> usize {
        let versions = self.versions.iter().map(|(version, _)| version.as_bytes().len());
        self.keys.capacity()
            + size_of_val(&*self.rows)
            + size_of_val(&*self.versions)
            + versions.sum::<usize>()
    }
}

pub fn read(
    keys: &BlockIndex,
    blocks: &mut Blocks<'_>,
    ordinal: u32,
) -> Attempt<(String, Version, u32)> {
    let (block, place) = keys.place_of_entry(blocks, ordinal)?;
    let block = keys.get(blocks, block, KeysBlock::decode)?;
    let KeyRow { key, version, schema_version } = block.row(place);
    Ok((key.to_owned(), version.clone(), schema_version))
}
