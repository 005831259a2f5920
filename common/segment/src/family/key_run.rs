//! The key run, a page to a block, and a Bloom filter that sets four bits of one word per ID.

use bytes::Bytes;
use ysearch_model::{DocumentId, KeyEntry, KeyPage, Malformed};
use ysearch_proto::storage::{BlockList, BlockPlace};
use ysearch_store::{Attempt, Blocks, Decoded, attempt_all};

use crate::container::{BlockIndex, Family, ListWriter, LoneBlock, Output};

/// About one absent ID in a hundred gets through.
const IDS_PER_WORD: usize = 5;

pub struct KeyRunWriter {
    list: ListWriter,
    filter: Vec<u64>,
}

impl KeyRunWriter {
    pub fn new() -> Self {
        Self { list: ListWriter::new(Family::Meta), filter: vec![0] }
    }

    /// `records` counts those of the whole run.
    pub fn push(&mut self, output: &mut Output<'_>, page: &KeyPage, records: u32) {
        self.filter.resize(records as usize / IDS_PER_WORD + 1, 0);
        for id in page.ids() {
            let (word, bits) = filter_bits(id, self.filter.len());
            self.filter[word] |= bits;
            self.list.count_entry();
        }
        self.list.separate(&page.first_id().0.to_be_bytes());
        self.list.block.extend_from_slice(page.as_bytes());
        self.list.end_block(output);
    }

    pub fn finish(self, output: &mut Output<'_>) -> (BlockList, BlockPlace) {
        let filter: Vec<u8> = self.filter.into_iter().flat_map(u64::to_le_bytes).collect();
        (self.list.finish(output), output.block(Family::Meta, &filter))
    }
}

/// An ID is a hash already.
fn filter_bits(DocumentId(id): DocumentId, words: usize) -> (usize, u64) {
    let bits = (0..4).fold(0, |bits, turn| bits | 1 << (id >> (6 * turn) & 63));
    ((((id >> 64) * words as u128) >> 64) as usize, bits)
}

#[derive(Debug)]
pub struct KeyRun {
    pub pages: BlockIndex,
    pub filter: LoneBlock,
    pub records: u32,
}

struct CachedPage(KeyPage);

impl Decoded for CachedPage {
    fn heap_bytes(&self) -> usize {
        self.0.as_bytes().len()
    }
}

impl KeyRun {
    /// Those of the pages that exist.
    pub fn stretch(
        &self,
        blocks: &mut Blocks<'_>,
        pages: std::ops::Range<usize>,
    ) -> Attempt<Vec<KeyPage>> {
        attempt_all(
            (pages.start..pages.end.min(self.pages.blocks())).map(|block| self.page(blocks, block)),
        )
    }

    /// The entries of those IDs that the run holds, in their order.
    pub fn find(&self, blocks: &mut Blocks<'_>, ids: &[DocumentId]) -> Attempt<Vec<KeyEntry>> {
        let filter = self.filter.get(blocks, |bytes| match bytes.as_chunks() {
            (words @ [_, ..], []) => Ok(words.iter().copied().map(u64::from_le_bytes).collect()),
            _ => Err(Malformed("membership filter")),
        })?;
        let may_hold = |id: &&DocumentId| {
            let (word, bits) = filter_bits(**id, Vec::len(&filter));
            filter[word] & bits == bits
        };
        let found = attempt_all(ids.iter().filter(may_hold).map(|&id| {
            let Some(block) = self.pages.block_of_key(&id.0.to_be_bytes()) else { return Ok(None) };
            let entry = self.page(blocks, block)?.find(id);
            let is_sound = entry.as_ref().is_none_or(|entry| entry.ordinal < self.records);
            self.pages.check(blocks, block, is_sound.then_some(entry).ok_or(Malformed("ordinal")))
        }))?;
        Ok(found.into_iter().flatten().collect())
    }

    fn page(&self, blocks: &mut Blocks<'_>, block: usize) -> Attempt<KeyPage> {
        let decode =
            |bytes: &[u8], _| KeyPage::decode(Bytes::copy_from_slice(bytes)).map(CachedPage);
        Ok(self.pages.get(blocks, block, decode)?.0.clone())
    }
}
