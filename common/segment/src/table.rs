//! A match table: one object of blocks with two dictionaries, from an article to its campaigns and
//! from a campaign to its articles. Both are numbers, and each entry is a count and packed gaps.

use std::{collections::BTreeMap, io, sync::Arc};

use bytes::Bytes;
use prost::Message;
use ysearch_model::{Malformed, SegmentId};
use ysearch_proto::storage::{BlockList, TableIndex};
use ysearch_store::{Attempt, BlockCache, BlockFile, Blocks, Extent, Path, StoreError};

use crate::{
    container::{BlockIndex, FAMILY_NAMES, Family, Output, salt},
    encoding::dictionary::{Dictionary, DictionaryWriter},
    family::postings::{PostingsWriter, read_ordinals},
};

const FAMILY: Family = Family::Postings;
const LENGTH_BYTES: u64 = 8;

#[derive(Debug)]
pub struct MatchTable {
    by_article: Dictionary,
    by_campaign: Dictionary,
}

impl MatchTable {
    /// Takes distinct pairs of an article and a campaign, in any order.
    pub fn write(address: u128, mut pairs: Vec<(u32, u32)>) -> io::Result<Bytes> {
        let mut files = BTreeMap::new();
        let mut output = Output::new(SegmentId(address), &mut files);
        let by_article = Some(write_lists(&mut output, &mut pairs));
        pairs.iter_mut().for_each(|pair| *pair = (pair.1, pair.0));
        let by_campaign = Some(write_lists(&mut output, &mut pairs));
        let index = output.block(FAMILY, &TableIndex { by_article, by_campaign }.encode_to_vec());
        let inline = output.finish()?.0.into_iter().flat_map(|file| file.inline);
        let mut bytes = files.pop_first().map_or_else(|| inline.collect(), |(_, spilled)| spilled);
        bytes.extend(u64::from(index.length).to_le_bytes());
        Ok(bytes.into())
    }

    /// Nothing if it has not been written.
    pub async fn open(
        cache: &BlockCache,
        object: Path,
        address: u128,
    ) -> Result<Option<Self>, StoreError> {
        let Some(size) = cache.bucket().size(&object).await? else { return Ok(None) };
        let end = size.saturating_sub(LENGTH_BYTES);
        let length = cache.bucket().get_range(&object, end..size, size).await?;
        let length = length.first_chunk().map_or(u32::MAX, |length| u32::from_le_bytes(*length));
        let offset = end.checked_sub(u64::from(length) + Extent::CHECKSUM_BYTES);
        let at = Extent {
            offset: offset.ok_or_else(|| StoreError::damaged(&object, "it is cut short"))?,
            length,
        };
        let salt = salt(SegmentId(address), FAMILY_NAMES[FAMILY as usize]);
        let file = Arc::new(BlockFile { object, size, identity: address, salt, inline: None });
        let decode = |bytes: &[u8]| {
            let index = TableIndex::decode(bytes).map_err(|_| Malformed("block index"))?;
            let open =
                |list: Option<BlockList>| BlockIndex::new(file.clone(), &list.unwrap_or_default());
            Ok(Self {
                by_article: Dictionary(open(index.by_article)?),
                by_campaign: Dictionary(open(index.by_campaign)?),
            })
        };
        let read = cache.read(|blocks| {
            let bytes = blocks.get(&file, at, |bytes| Ok(bytes.to_vec()))?;
            blocks.check(&file, at, decode(&bytes))
        });
        read.await.map(Some)
    }

    /// Ascending.
    pub fn campaigns_of(&self, blocks: &mut Blocks<'_>, article: u32) -> Attempt<Vec<u32>> {
        read_list(&self.by_article, blocks, article)
    }

    /// Ascending.
    pub fn articles_of(&self, blocks: &mut Blocks<'_>, campaign: u32) -> Attempt<Vec<u32>> {
        read_list(&self.by_campaign, blocks, campaign)
    }

    pub fn blocks(&self) -> usize {
        self.by_article.0.blocks() + self.by_campaign.0.blocks()
    }
}

fn write_lists(output: &mut Output<'_>, pairs: &mut [(u32, u32)]) -> BlockList {
    let (mut dictionary, mut postings) = (DictionaryWriter::new(FAMILY), PostingsWriter::default());
    pairs.sort_unstable();
    for run in pairs.chunk_by(|one, other| one.0 == other.0) {
        let list = Vec::from_iter(run.iter().map(|pair| pair.1));
        dictionary.push(output, &run[0].0.to_be_bytes(), postings.documents(&list));
    }
    dictionary.finish(output)
}

fn read_list(lists: &Dictionary, blocks: &mut Blocks<'_>, number: u32) -> Attempt<Vec<u32>> {
    let Some(entry) = lists.find(blocks, &number.to_be_bytes())? else { return Ok(Vec::new()) };
    lists.0.check(blocks, entry.block, read_ordinals(&mut entry.body(), u32::MAX))
}
