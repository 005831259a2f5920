//! The one segment writer. A build or a merge feeds it sorted streams, and it holds no more than
//! a term's postings or a field's column at a time.

use std::io;

use bytes::Bytes;
use prost::Message;
use ysearch_model::{Digest, Field, FieldId, KeyPage, Schema, SegmentId, Vector};
use ysearch_proto::storage::{FieldSummary, SegmentManifest, SegmentSummary};

use crate::{
    container::{BuiltFile, FORMAT, Family, ListWriter, Output, Scratch},
    encoding::dictionary::DictionaryWriter,
    family::{
        filters::ValueFieldWriter,
        forward::ForwardWriter,
        hashterms,
        key_run::KeyRunWriter,
        keys::{KeyRow, KeysWriter},
        stats_diff::{self, Removed},
        stored::{StoredRow, StoredWriter},
        terms::{Occurrences, TextFieldWriter},
        vectors::VectorFieldWriter,
    },
};

/// Takes the documents, the tombstones, the fields by ID, the forward rows, and then the key run.
pub struct SegmentWriter<'a> {
    output: Output<'a>,
    summary: SegmentSummary,
    manifest: SegmentManifest,
    keys: KeysWriter,
    key_run: KeyRunWriter,
    stored: StoredWriter,
    stats_diff: DictionaryWriter,
    matching: Option<(ForwardWriter, ListWriter)>,
}

pub struct Written {
    pub summary: SegmentSummary,
    pub commit: Bytes,
    pub files: Vec<BuiltFile>,
}

impl<'a> SegmentWriter<'a> {
    pub fn new(
        id: SegmentId,
        schema: &Schema,
        highest_stamp: u64,
        (stored_dictionary, is_parallel): (&[u8], bool),
        scratch: &'a mut dyn Scratch,
    ) -> io::Result<Self> {
        let mut output = Output::new(id, scratch);
        let matching = || (ForwardWriter::new(), ListWriter::new(Family::Hashterms));
        Ok(Self {
            stored: StoredWriter::new(&mut output, stored_dictionary, is_parallel)?,
            output,
            summary: SegmentSummary {
                id: id.to_bytes(),
                schema_version: schema.version,
                highest_stamp,
                ..<_>::default()
            },
            manifest: SegmentManifest { format: FORMAT, ..<_>::default() },
            keys: KeysWriter::new(),
            key_run: KeyRunWriter::new(),
            stats_diff: DictionaryWriter::new(Family::StatsDiff),
            matching: schema.matching.then(matching),
        })
    }

    /// Gives a record the next ordinal. Unless [`Self::content`] follows, it is a tombstone.
    pub fn record(&mut self, row: KeyRow<'_>) {
        self.keys.push(&mut self.output, row);
        self.summary.records += 1;
    }

    pub fn content(&mut self, row: StoredRow<'_>) {
        self.stored.push(&mut self.output, row);
        self.summary.documents += 1;
    }

    /// `lengths` has a code for each document.
    pub fn text_field<'w>(&'w mut self, field: FieldId, lengths: &'w [u8]) -> TermFeed<'w, 'a> {
        TermFeed { segment: self, field, terms: TextFieldWriter::new(field, lengths) }
    }

    /// A field that is text too comes right after its terms.
    pub fn value_field<'w>(&'w mut self, field: FieldId) -> ValueFeed<'w, 'a> {
        ValueFeed { values: ValueFieldWriter::new(field, self.summary.documents), segment: self }
    }

    pub fn vector_field<'w>(&'w mut self, field: &Field) -> VectorFeed<'w, 'a> {
        VectorFeed { segment: self, vectors: VectorFieldWriter::new(field) }
    }

    /// The next document's terms, if the schema has matching on.
    pub fn forward_row(&mut self, references: &[u32], counts: &[u32]) {
        if let Some((forward, _)) = &mut self.matching {
            forward.push(&mut self.output, references, counts);
        }
    }

    pub fn key_page(&mut self, page: &KeyPage) {
        self.key_run.push(&mut self.output, page, self.summary.records);
    }

    pub fn finish(self) -> io::Result<Written> {
        let Self {
            mut output,
            mut summary,
            mut manifest,
            keys,
            key_run,
            stored,
            stats_diff,
            matching,
        } = self;
        manifest.keys = Some(keys.finish(&mut output));
        let (rows, dictionary) = stored.finish(&mut output);
        (manifest.stored, manifest.stored_dictionary) = (Some(rows), Some(dictionary));
        let (run, filter) = key_run.finish(&mut output);
        (manifest.key_run, manifest.key_filter) = (Some(run), Some(filter));
        manifest.stats_diff = Some(stats_diff.finish(&mut output));
        if let Some((forward, hashes)) = matching {
            manifest.forward = Some(forward.finish(&mut output));
            manifest.hashterms = Some(hashes.finish(&mut output));
        }
        let files;
        (manifest.files, files) = output.finish()?;

        let commit = Bytes::from(manifest.encode_to_vec());
        summary.commit_size = commit.len() as u64;
        summary.commit_digest = Digest::of(&commit).to_bytes();
        summary.bytes = summary.commit_size + files.iter().map(|file| file.size).sum::<u64>();
        Ok(Written { summary, commit, files })
    }
}

/// Takes a field's terms, ascending.
pub struct TermFeed<'w, 'a> {
    segment: &'w mut SegmentWriter<'a>,
    field: FieldId,
    terms: TextFieldWriter<'w>,
}

impl TermFeed<'_, '_> {
    pub fn push(&mut self, occurrences: &Occurrences<'_>) {
        let SegmentWriter { output, matching, .. } = self.segment;
        self.terms.push(output, occurrences);
        if let Some((_, hashes)) = matching {
            hashterms::push(hashes, output, self.field, occurrences.term);
        }
    }

    /// For a merge. The field's own totals come last.
    pub fn note_removed(&mut self, removed: &Removed) {
        self.segment.summary.names_dead_terms |= removed.term.is_some();
        stats_diff::push(&mut self.segment.stats_diff, &mut self.segment.output, removed);
    }

    pub fn finish(self) {
        let (index, summary) = self.terms.finish(&mut self.segment.output);
        self.segment.manifest.text_fields.push(index);
        self.segment.summary.fields.push(summary);
    }
}

/// Takes a field's sort keys, ascending, each with its ordinals.
pub struct ValueFeed<'w, 'a> {
    segment: &'w mut SegmentWriter<'a>,
    values: ValueFieldWriter,
}

impl ValueFeed<'_, '_> {
    pub fn push(&mut self, key: &[u8], ordinals: &[u32]) {
        self.values.push(&mut self.segment.output, key, ordinals);
    }

    pub fn finish(self) {
        let SegmentWriter { output, summary, manifest, .. } = self.segment;
        let Some((index, bounds)) = self.values.finish(output) else { return };
        let text = summary.fields.pop_if(|text| text.field == index.field).unwrap_or_default();
        let FieldSummary { documents, tokens, .. } = text;
        summary.fields.push(FieldSummary { documents, tokens, ..bounds });
        manifest.value_fields.push(index);
    }
}

/// Takes each document's vector in turn.
pub struct VectorFeed<'w, 'a> {
    segment: &'w mut SegmentWriter<'a>,
    vectors: VectorFieldWriter,
}

impl VectorFeed<'_, '_> {
    pub fn push(&mut self, vector: Option<&Vector>) {
        self.vectors.push(&mut self.segment.output, vector);
    }

    pub fn finish(self) {
        self.segment.manifest.vector_fields.push(self.vectors.finish(&mut self.segment.output));
    }
}
