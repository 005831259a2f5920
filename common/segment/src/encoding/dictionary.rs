//! A sorted map of byte strings, in blocks that the manifest indexes. An entry is its key,
//! front-coded, and then its body behind its length.

use std::sync::Arc;

use ysearch_model::{
    Malformed,
    wire::{Reader, Writer, shared_prefix},
};
use ysearch_proto::storage::BlockList;
use ysearch_store::{Attempt, Blocks, Decoded, attempt_all};

use super::sorted_strings::SortedStrings;
use crate::container::{BlockIndex, Family, ListWriter, Output};

/// A cold query reads a block for each term in each segment, so these are smaller than others.
const BLOCK_BYTES: usize = 2048;

pub struct DictionaryWriter {
    pub list: ListWriter,
    previous: Vec<u8>,
}

impl DictionaryWriter {
    pub fn new(family: Family) -> Self {
        Self { list: ListWriter::new(family), previous: Vec::new() }
    }

    /// Keys must ascend. Says whether this one ended a block.
    pub fn push(&mut self, output: &mut Output<'_>, key: &[u8], body: &[u8]) -> bool {
        if self.list.block.is_empty() {
            let telling = key.len().min(shared_prefix(&self.previous, key) + 1);
            self.list.separate(&key[..telling]);
            self.previous.clear();
        }
        self.list.block.front_coded(&self.previous, key);
        self.list.block.sized(body);
        key.clone_into(&mut self.previous);
        self.list.count_entry();
        let is_full = self.list.block.len() >= BLOCK_BYTES;
        if is_full {
            self.list.end_block(output);
        }
        is_full
    }

    pub fn finish(self, output: &mut Output<'_>) -> BlockList {
        self.list.finish(output)
    }
}

#[derive(Debug)]
pub struct Dictionary(pub BlockIndex);

#[derive(Debug, Default)]
pub struct DictionaryBlock {
    pub keys: SortedStrings,
    /// Where each body starts, and where the last one ends.
    starts: Vec<u32>,
    bodies: Vec<u8>,
}

/// A key that was found.
#[derive(Clone, Debug)]
pub struct Entry {
    content: Arc<DictionaryBlock>,
    pub block: usize,
    pub place: usize,
}

impl Dictionary {
    pub fn find(&self, blocks: &mut Blocks<'_>, key: &[u8]) -> Attempt<Option<Entry>> {
        self.0.block_of_key(key).map_or(Ok(None), |block| self.find_in(blocks, block, key))
    }

    pub fn find_in(
        &self,
        blocks: &mut Blocks<'_>,
        block: usize,
        key: &[u8],
    ) -> Attempt<Option<Entry>> {
        let content = self.0.get(blocks, block, DictionaryBlock::decode)?;
        Ok(content.keys.search(key).ok().map(|place| Entry { content, block, place }))
    }

    /// A key's number among all keys, or the number that it would get.
    pub fn search(&self, blocks: &mut Blocks<'_>, key: &[u8]) -> Attempt<Result<u32, u32>> {
        let Some(block) = self.0.block_of_key(key) else { return Ok(Err(0)) };
        let number = |place| self.0.first_entry(block) + place as u32;
        let content = self.0.get(blocks, block, DictionaryBlock::decode)?;
        Ok(content.keys.search(key).map(number).map_err(number))
    }

    /// The numbers of those of some ascending keys that are there.
    pub fn numbers(&self, blocks: &mut Blocks<'_>, mut keys: &[Vec<u8>]) -> Attempt<Vec<u32>> {
        let by_block = std::iter::from_fn(|| {
            let block = self.0.block_of_key(keys.first()?);
            let alike = keys.partition_point(|key| self.0.block_of_key(key) <= block);
            Some((block, keys.split_off(..alike.max(1))?))
        });
        let found = attempt_all(by_block.map(|(block, keys)| {
            let Some(block) = block else { return Ok(Vec::new()) };
            let content = self.0.get(blocks, block, DictionaryBlock::decode)?;
            let places = keys.iter().filter_map(|key| content.keys.search(key).ok());
            Ok(places.map(|place| self.0.first_entry(block) + place as u32).collect())
        }))?;
        Ok(found.concat())
    }

    pub fn entry(&self, blocks: &mut Blocks<'_>, number: u32) -> Attempt<Entry> {
        let (block, place) = self.0.place_of_entry(blocks, number)?;
        Ok(Entry { content: self.0.get(blocks, block, DictionaryBlock::decode)?, block, place })
    }
}

impl Entry {
    pub fn key(&self) -> &[u8] {
        self.content.key(self.place)
    }

    pub fn body(&self) -> Reader<'_> {
        self.content.body(self.place)
    }
}

impl DictionaryBlock {
    #[inline]
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// That of the first key which is not below this one.
    pub fn place_from(&self, key: &[u8]) -> usize {
        self.keys.search(key).unwrap_or_else(|next| next)
    }

    #[inline]
    pub fn key(&self, place: usize) -> &[u8] {
        self.keys.get(place)
    }

    pub fn body(&self, place: usize) -> Reader<'_> {
        Reader(&self.bodies[self.starts[place] as usize..self.starts[place + 1] as usize])
    }

    pub fn decode(bytes: &[u8], count: usize) -> Result<Self, Malformed> {
        let (mut reader, mut block) = (Reader(bytes), Self { starts: vec![0], ..Self::default() });
        for _ in 0..count {
            block.keys.push_from(&mut reader)?;
            block.bodies.extend_from_slice(reader.sized()?);
            block.starts.push(block.bodies.len() as u32);
        }
        Ok(block)
    }
}

impl Decoded for DictionaryBlock {
    fn heap_bytes(&self) -> usize {
        self.keys.heap_bytes() + self.starts.heap_bytes() + self.bodies.heap_bytes()
    }
}
