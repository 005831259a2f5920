//! A text field's dictionary. A term's entry holds its postings and then its positions, as parts.

use std::sync::Arc;

use ysearch_model::{FieldId, Malformed};
use ysearch_proto::storage::{FieldSummary, TextFieldIndex};
use ysearch_store::{Attempt, BlockFile, Blocks};

use super::{
    lengths::{self, Lengths},
    positions::Positions,
    postings::{Postings, PostingsWriter},
    stats::{self, StatsWriter, TermStatistics},
};
use crate::{
    container::{BlockIndex, Family, Files, LoneBlock, Output, Part},
    encoding::{
        dictionary::{Dictionary, DictionaryWriter, Entry},
        packed::pack,
    },
};

/// All that is known of one term.
pub struct Occurrences<'a> {
    pub term: &'a [u8],
    pub ordinals: &'a [u32],
    pub frequencies: &'a [u32],
    /// For each document in turn, the gaps between its positions.
    pub position_gaps: &'a [u32],
}

pub struct TextFieldWriter<'a> {
    summary: FieldSummary,
    lengths: &'a [u8],
    dictionary: DictionaryWriter,
    stats: StatsWriter,
    postings: PostingsWriter,
    positions: Vec<u8>,
    body: Vec<u8>,
}

impl<'a> TextFieldWriter<'a> {
    /// `lengths` has a code for each document.
    pub fn new(field: FieldId, lengths: &'a [u8]) -> Self {
        let documents = lengths.iter().filter(|&&code| code != 0).count() as u32;
        Self {
            summary: FieldSummary { field: field.0, documents, ..<_>::default() },
            lengths,
            dictionary: DictionaryWriter::new(Family::Terms),
            stats: StatsWriter::new(),
            postings: PostingsWriter::default(),
            positions: Vec::new(),
            body: Vec::new(),
        }
    }

    /// Terms must ascend.
    pub fn push(&mut self, output: &mut Output<'_>, occurrences: &Occurrences<'_>) {
        let Occurrences { term, ordinals, frequencies, position_gaps } = *occurrences;
        self.body.clear();
        let postings = self.postings.scored(ordinals, frequencies, self.lengths);
        Part::write(output, Family::Postings, postings, &mut self.body);
        self.positions.clear();
        pack(position_gaps, &mut self.positions);
        Part::write(output, Family::Positions, &self.positions, &mut self.body);

        let (documents, occurrences) = (ordinals.len() as u32, position_gaps.len() as u32);
        self.summary.tokens += u64::from(occurrences);
        self.stats.push(TermStatistics { documents, occurrences });
        if self.dictionary.push(output, term, &self.body) {
            self.stats.end_block(output);
        }
    }

    pub fn finish(self, output: &mut Output<'_>) -> (TextFieldIndex, FieldSummary) {
        let index = TextFieldIndex {
            field: self.summary.field,
            lengths: Some(output.block(Family::Meta, &lengths::write(self.lengths))),
            terms: Some(self.dictionary.finish(output)),
            stats: Some(self.stats.finish(output)),
        };
        (index, self.summary)
    }
}

#[derive(Debug)]
pub struct TextField {
    pub id: FieldId,
    documents: u32,
    pub(crate) lengths: LoneBlock,
    pub(crate) terms: Dictionary,
    stats: BlockIndex,
    pub(crate) postings: Arc<BlockFile>,
    pub(crate) positions: Arc<BlockFile>,
}

/// A term that a field holds.
#[derive(Clone, Debug)]
pub struct TermEntry(Entry);

impl TextField {
    pub(crate) fn open(
        index: TextFieldIndex,
        files: &Files,
        documents: u32,
    ) -> Result<Self, Malformed> {
        let terms = files.index(Family::Terms, index.terms)?;
        let stats = files.index(Family::Stats, index.stats)?;
        if !stats.is_parallel_to(&terms) {
            return Err(Malformed("index of statistics"));
        }
        Ok(Self {
            id: FieldId(index.field),
            documents,
            lengths: files.block(Family::Meta, index.lengths)?,
            terms: Dictionary(terms),
            stats,
            postings: files.of(Family::Postings),
            positions: files.of(Family::Positions),
        })
    }

    pub fn lengths(&self, blocks: &mut Blocks<'_>) -> Attempt<Arc<Lengths>> {
        self.lengths.get(blocks, |bytes| Lengths::decode(bytes, self.documents))
    }

    /// The term's statistics come in the same round as its entry.
    pub fn find(&self, blocks: &mut Blocks<'_>, term: &str) -> Attempt<Option<TermEntry>> {
        let Some(block) = self.terms.0.block_of_key(term.as_bytes()) else { return Ok(None) };
        let entry = self.terms.find_in(blocks, block, term.as_bytes());
        Ok(entry.inspect_err(|_| self.stats.want(blocks, block))?.map(TermEntry))
    }

    pub fn statistics(&self, blocks: &mut Blocks<'_>, term: &TermEntry) -> Attempt<TermStatistics> {
        Ok(self.stats.get(blocks, term.0.block, stats::decode)?[term.0.place])
    }

    pub fn postings(&self, blocks: &mut Blocks<'_>, term: &TermEntry) -> Attempt<Arc<Postings>> {
        let [postings, _] = self.parts(blocks, term)?;
        postings.get(blocks, &self.postings, (&self.terms.0, term.0.block), |bytes| {
            Postings::decode_scored(bytes, self.documents)
        })
    }

    /// Both come in one round.
    pub fn postings_with_positions(
        &self,
        blocks: &mut Blocks<'_>,
        term: &TermEntry,
    ) -> Attempt<(Arc<Postings>, Arc<Positions>)> {
        let [_, part] = self.parts(blocks, term)?;
        let postings = self.postings(blocks, term);
        let postings = postings.inspect_err(|_| part.want(blocks, &self.positions))?;
        let positions =
            part.get(blocks, &self.positions, (&self.terms.0, term.0.block), |bytes| {
                Positions::decode(bytes, &postings)
            })?;
        Ok((postings, positions))
    }

    fn parts<'a>(&self, blocks: &mut Blocks<'_>, term: &'a TermEntry) -> Attempt<[Part<'a>; 2]> {
        self.terms.0.check(blocks, term.0.block, Part::read_two(term.0.body()))
    }
}
