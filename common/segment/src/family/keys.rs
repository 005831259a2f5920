//! Each record's key and version, both front-coded, and the schema that it was written under.

use ysearch_model::{Malformed, Version, wire::Writer};
use ysearch_proto::storage::BlockList;
use ysearch_store::{Attempt, Blocks};

use crate::container::{BlockIndex, Family, ListWriter, Output};

/// Every hit reads half a block on average, in order.
const ROWS_PER_BLOCK: u32 = 32;

pub struct KeysWriter {
    list: ListWriter,
    key: Vec<u8>,
    version: Vec<u8>,
    next_version: Vec<u8>,
}

impl KeysWriter {
    pub fn new() -> Self {
        let list = ListWriter::new(Family::Meta);
        Self { list, key: Vec::new(), version: Vec::new(), next_version: Vec::new() }
    }

    pub fn push(&mut self, output: &mut Output<'_>, key: &str, version: &Version, schema: u32) {
        self.next_version.clear();
        version.encode(&mut self.next_version);
        self.list.block.front_coded(&self.key, key.as_bytes());
        self.list.block.front_coded(&self.version, &self.next_version);
        self.list.block.varint(schema.into());
        self.list.count_entry();
        key.as_bytes().clone_into(&mut self.key);
        std::mem::swap(&mut self.version, &mut self.next_version);
        if self.list.entries_in_block == ROWS_PER_BLOCK {
            self.list.end_block(output);
            self.key.clear();
            self.version.clear();
        }
    }

    pub fn finish(self, output: &mut Output<'_>) -> BlockList {
        self.list.finish(output)
    }
}

pub fn read(
    keys: &BlockIndex,
    blocks: &mut Blocks<'_>,
    ordinal: u32,
) -> Attempt<(String, Version, u32)> {
    let (block, place) = keys.place_of_entry(blocks, ordinal)?;
    keys.read(blocks, block, |mut reader| {
        let (mut key, mut version, mut schema) = (Vec::new(), Vec::with_capacity(32), 0);
        for _ in 0..=place {
            reader.front_coded(&mut key)?;
            reader.front_coded(&mut version)?;
            schema = reader.varint()?;
        }
        let key = String::from_utf8(key).map_err(|_| Malformed("key"))?;
        Ok((key, Version::decode(&version)?, schema))
    })
}
