//! What belongs to one dictionary entry: in the entry if it is small, and else a block apart.

use std::sync::Arc;

use ysearch_model::{
    Malformed,
    wire::{Reader, Writer},
};
use ysearch_store::{Alias, Attempt, BlockFile, BlockStream, Blocks, Decoded, Extent, StoreError};

use super::{BlockIndex, Family, Output};

/// Most terms are rare, and a block's address and checksum would outweigh their postings.
const INLINE_BYTES: usize = 32;

#[derive(Clone, Copy)]
pub enum Part<'a> {
    Inline(&'a [u8]),
    Apart(Extent),
}

impl<'a> Part<'a> {
    /// Appends the length, doubled and plus one if an offset follows instead of the bytes.
    pub fn write(output: &mut Output<'_>, family: Family, bytes: &[u8], body: &mut Vec<u8>) {
        let is_apart = bytes.len() > INLINE_BYTES;
        body.varint((bytes.len() as u64) << 1 | u64::from(is_apart));
        if is_apart {
            body.varint(output.block(family, bytes).offset);
        } else {
            body.extend_from_slice(bytes);
        }
    }

    pub fn read(body: &mut Reader<'a>) -> Result<Self, Malformed> {
        let tagged: u64 = body.varint()?;
        let length = u32::try_from(tagged >> 1).map_err(|_| Malformed("length"))?;
        Ok(match tagged & 1 {
            0 => Self::Inline(body.take(length as usize)?),
            _ => Self::Apart(Extent { offset: body.varint()?, length }),
        })
    }

    pub async fn stream<T>(
        self,
        stream: &mut BlockStream,
        decode: impl FnOnce(Reader<'_>) -> Result<T, Malformed>,
    ) -> Result<T, StoreError> {
        let outcome = match self {
            Self::Inline(bytes) => decode(Reader(bytes)),
            Self::Apart(at) => decode(Reader(&stream.block(at).await?)),
        };
        stream.check(outcome)
    }

    /// `home` is the dictionary's block that this part was read from.
    pub fn get<T: Decoded>(
        self,
        blocks: &mut Blocks<'_>,
        (file, alias): (&Arc<BlockFile>, Option<Alias>),
        (home, block): (&BlockIndex, usize),
        decode: impl FnOnce(&[u8]) -> Result<T, Malformed>,
    ) -> Attempt<Arc<T>> {
        match self {
            Self::Inline(bytes) => {
                let decoded = home.check(blocks, block, decode(bytes).map(Arc::new))?;
                alias.inspect(|&alias| blocks.keep_as(alias, &decoded));
                Ok(decoded)
            }
            Self::Apart(at) => blocks.get_as(alias, file, at, decode),
        }
    }

    pub fn want(self, blocks: &mut Blocks<'_>, file: &Arc<BlockFile>) {
        if let Self::Apart(at) = self {
            blocks.want(file, at);
        }
    }
}
