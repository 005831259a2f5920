//! A filterable field's dictionary of sort keys. A value's entry holds its documents, as a part.

use std::sync::Arc;

use bytes::Bytes;
use ysearch_model::{FieldId, Malformed};
use ysearch_proto::storage::{FieldSummary, ValueFieldIndex};
use ysearch_store::{Attempt, Blocks};

use super::{
    docvalues::{Column, ColumnWriter},
    postings::{Postings, PostingsWriter},
};
use crate::{
    container::{Family, Files, LoneBlock, Output, Part},
    encoding::dictionary::{Dictionary, DictionaryBlock, DictionaryWriter},
};

/// Every generation repeats a segment's bounds, so they stay short.
const BOUND_BYTES: usize = 32;

pub struct ValueFieldWriter {
    summary: FieldSummary,
    dictionary: DictionaryWriter,
    postings: PostingsWriter,
    body: Vec<u8>,
    last_key: Vec<u8>,
    values: u32,
    documents: u32,
    /// Made for the first value, since most fields of a wide schema have none.
    column: Option<ColumnWriter>,
}

impl ValueFieldWriter {
    pub fn new(field: FieldId, documents: u32) -> Self {
        Self {
            summary: FieldSummary { field: field.0, ..<_>::default() },
            dictionary: DictionaryWriter::new(Family::Filters),
            postings: PostingsWriter::default(),
            body: Vec::new(),
            last_key: Vec::new(),
            values: 0,
            documents,
            column: None,
        }
    }

    /// Sort keys must ascend, and each has at least one document.
    pub fn push(&mut self, output: &mut Output<'_>, key: &[u8], ordinals: &[u32]) {
        if self.values == 0 {
            self.summary.lowest = Bytes::copy_from_slice(&key[..key.len().min(BOUND_BYTES)]);
        }
        key.clone_into(&mut self.last_key);
        let column = self.column.get_or_insert_with(|| ColumnWriter::new(self.documents));
        column.push(self.values, ordinals);
        self.values += 1;
        self.body.clear();
        Part::write(output, Family::Filters, self.postings.documents(ordinals), &mut self.body);
        self.dictionary.push(output, key, &self.body);
    }

    /// Nothing if there was no value.
    pub fn finish(mut self, output: &mut Output<'_>) -> Option<(ValueFieldIndex, FieldSummary)> {
        let column = self.column?.finish();
        if self.last_key.len() <= BOUND_BYTES {
            self.summary.highest = self.last_key.into();
        }
        let index = ValueFieldIndex {
            field: self.summary.field,
            values: Some(self.dictionary.finish(output)),
            column: Some(output.block(Family::Docvalues, &column)),
        };
        Some((index, self.summary))
    }
}

#[derive(Debug)]
pub struct ValueField {
    pub id: FieldId,
    documents: u32,
    pub(crate) values: Dictionary,
    column: LoneBlock,
}

impl ValueField {
    pub(crate) fn open(
        index: ValueFieldIndex,
        files: &Files,
        documents: u32,
    ) -> Result<Self, Malformed> {
        Ok(Self {
            id: FieldId(index.field),
            documents,
            values: Dictionary(files.index(Family::Filters, index.values)?),
            column: files.block(Family::Docvalues, index.column)?,
        })
    }

    pub fn distinct_values(&self) -> u32 {
        self.values.0.entries()
    }

    /// A sort key's number in the column, or the number of the next greater one.
    pub fn search(&self, blocks: &mut Blocks<'_>, key: &[u8]) -> Attempt<Result<u32, u32>> {
        self.values.search(blocks, key)
    }

    /// The numbers of those of some ascending sort keys that are there.
    pub fn numbers(&self, blocks: &mut Blocks<'_>, keys: &[Vec<u8>]) -> Attempt<Vec<u32>> {
        self.values.numbers(blocks, keys)
    }

    /// Shows the sort keys that have these numbers, in turn. Ascending ones share their lookups.
    pub fn keys(
        &self,
        blocks: &mut Blocks<'_>,
        numbers: impl IntoIterator<Item = u32>,
        mut take: impl FnMut(&[u8]),
    ) -> Attempt<()> {
        let (index, mut outcome) = (&self.values.0, Ok(()));
        let (mut held, mut content) = (0..0, None);
        for number in numbers {
            if !held.contains(&number) {
                let (block, _) = index.place_of_entry(blocks, number)?;
                held = index.first_entry(block)
                    ..index.first_entry(block) + index.entries_in(block) as u32;
                let found = index.get(blocks, block, DictionaryBlock::decode);
                content = found.inspect_err(|&pending| outcome = Err(pending)).ok();
            }
            if let (Some(content), Ok(())) = (&content, outcome) {
                take(content.key((number - held.start) as usize));
            }
        }
        outcome
    }

    pub fn documents(&self, blocks: &mut Blocks<'_>, key: &[u8]) -> Attempt<Option<Arc<Postings>>> {
        let Some(entry) = self.values.find(blocks, key)? else { return Ok(None) };
        let index = &self.values.0;
        let part = index.check(blocks, entry.block, Part::read(&mut entry.body()))?;
        let decode = |bytes: &[u8]| Postings::decode_documents(bytes, self.documents);
        part.get(blocks, (&index.file, None), (index, entry.block), decode).map(Some)
    }

    pub fn column(&self, blocks: &mut Blocks<'_>) -> Attempt<Arc<Column>> {
        self.column.get(blocks, |bytes| Column::decode(bytes, self.documents))
    }
}
