//! A text field's dictionary. A term's entry holds its postings and then its positions, as parts.

use std::sync::Arc;

use ysearch_model::{FieldId, Malformed};
use ysearch_proto::storage::{FieldSummary, TextFieldIndex};
use ysearch_store::{Alias, Attempt, BlockFile, Blocks};

use super::{
    lengths::{self, Lengths},
    positions::Positions,
    postings::{Postings, PostingsWriter},
    stats::{self, StatsWriter, TermStatistics},
};
use crate::{
    container::{BlockIndex, Family, Files, LoneBlock, Output, Part},
    encoding::dictionary::{Dictionary, DictionaryWriter, Entry},
};

/// All that is known of one term.
pub struct Occurrences<'a> {
    pub term: &'a [u8],
    pub ordinals: &'a [u32],
    pub frequencies: &'a [u32],
    /// For each document in turn, the gaps between its positions, packed.
    pub positions: &'a [u8],
}

pub struct TextFieldWriter<'a> {
    summary: FieldSummary,
    lengths: &'a [u8],
    dictionary: DictionaryWriter,
    stats: StatsWriter,
    postings: PostingsWriter,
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
            body: Vec::new(),
        }
    }

    /// Terms must ascend.
    pub fn push(&mut self, output: &mut Output<'_>, occurrences: &Occurrences<'_>) {
        let Occurrences { term, ordinals, frequencies, positions } = *occurrences;
        self.body.clear();
        let postings = self.postings.scored(ordinals, frequencies, self.lengths);
        Part::write(output, Family::Postings, postings, &mut self.body);
        Part::write(output, Family::Positions, positions, &mut self.body);

        let (documents, occurrences) = (ordinals.len() as u32, frequencies.iter().sum());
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
    pub(crate) documents: u32,
    pub(crate) lengths: LoneBlock,
    pub(crate) terms: Dictionary,
    stats: BlockIndex,
    pub(crate) postings: Arc<BlockFile>,
    pub(crate) positions: Arc<BlockFile>,
}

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

    /// Zeros for a term that the field lacks. It takes one round, and reads no postings.
    pub fn statistics(&self, blocks: &mut Blocks<'_>, term: &str) -> Attempt<TermStatistics> {
        let Some(block) = self.terms.0.block_of_key(term.as_bytes()) else {
            return Ok(TermStatistics::default());
        };
        let statistics = self.stats.get(blocks, block, stats::decode);
        let entry = self.terms.find_in(blocks, block, term.as_bytes())?;
        entry.map_or(Ok(TermStatistics::default()), |entry| Ok(statistics?[entry.place]))
    }

    pub fn postings(&self, blocks: &mut Blocks<'_>, term: &str) -> Attempt<Option<Arc<Postings>>> {
        let alias = Alias::new(&self.postings, self.id.0, term.as_bytes());
        if let Some(postings) = alias.and_then(|alias| blocks.by_alias(alias)) {
            return Ok(Some(postings));
        }
        let Some(entry) = self.terms.find(blocks, term.as_bytes())? else { return Ok(None) };
        let [part, _] = self.parts(blocks, &entry)?;
        let decode = |bytes: &[u8]| Postings::decode_scored(bytes, self.documents);
        part.get(blocks, (&self.postings, alias), (&self.terms.0, entry.block), decode).map(Some)
    }

    /// Both come in one round.
    pub fn postings_with_positions(
        &self,
        blocks: &mut Blocks<'_>,
        term: &str,
    ) -> Attempt<Option<(Arc<Postings>, Arc<Positions>)>> {
        let Some(postings) = self.postings(blocks, term).transpose() else { return Ok(None) };
        let alias = Alias::new(&self.positions, self.id.0, term.as_bytes());
        if let Some(positions) = alias.and_then(|alias| blocks.by_alias(alias)) {
            return Ok(Some((postings?, positions)));
        }
        let Some(entry) = self.terms.find(blocks, term.as_bytes())? else { return Ok(None) };
        let [_, part] = self.parts(blocks, &entry)?;
        let postings = postings.inspect_err(|_| part.want(blocks, &self.positions))?;
        let decode = |bytes: &[u8]| Positions::decode(bytes, &postings);
        let positions =
            part.get(blocks, (&self.positions, alias), (&self.terms.0, entry.block), decode)?;
        Ok(Some((postings, positions)))
    }

    fn parts<'a>(&self, blocks: &mut Blocks<'_>, entry: &'a Entry) -> Attempt<[Part<'a>; 2]> {
        let mut body = entry.body();
        let mut next = || self.terms.0.check(blocks, entry.block, Part::read(&mut body));
        Ok([next()?, next()?])
    }
}
