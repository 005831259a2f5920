//! The one segment writer. A build or a merge feeds it sorted streams, and it holds no more than
//! a term's postings or a field's column at a time.

use std::io;

use bytes::Bytes;
use prost::Message;
use ysearch_model::{CommitStamp, Digest, FieldId, KeyPage, Schema, SegmentId, Version};
use ysearch_proto::storage::{FieldSummary, SegmentManifest, SegmentSummary};

use crate::{
    container::{BuiltFile, FORMAT, Family, ListWriter, Output, Scratch},
    family::{
        filters::ValueFieldWriter,
        forward::ForwardWriter,
        hashterms, key_run,
        keys::KeysWriter,
        stored::StoredWriter,
        terms::{Occurrences, TextFieldWriter},
    },
};

/// Takes the documents, then the tombstones, then the fields by ID, then the forward rows.
pub struct SegmentWriter<'a> {
    output: Output<'a>,
    summary: SegmentSummary,
    manifest: SegmentManifest,
    keys: KeysWriter,
    stored: StoredWriter,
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
        stored_dictionary: &[u8],
        scratch: &'a mut dyn Scratch,
    ) -> io::Result<Self> {
        let mut output = Output::new(id, scratch);
        let matching = || (ForwardWriter::new(), ListWriter::new(Family::Hashterms));
        Ok(Self {
            stored: StoredWriter::new(&mut output, stored_dictionary)?,
            output,
            summary: SegmentSummary {
                id: id.to_bytes(),
                schema_version: schema.version,
                ..<_>::default()
            },
            manifest: SegmentManifest { format: FORMAT, ..<_>::default() },
            keys: KeysWriter::new(),
            matching: schema.matching.then(matching),
        })
    }

    /// Gives a record the next ordinal. Unless [`Self::content`] follows, it is a tombstone.
    pub fn record(&mut self, key: &str, version: &Version, stamp: CommitStamp, schema: u32) {
        self.keys.push(&mut self.output, key, version, schema);
        self.summary.records += 1;
        self.summary.highest_stamp = self.summary.highest_stamp.max(stamp.0);
    }

    pub fn content(&mut self, stored: &str, payload: Option<&[u8]>) {
        self.stored.push(&mut self.output, stored, payload);
        self.summary.documents += 1;
    }

    /// `feed` hands over the field's terms, ascending. `lengths` has a code for each document.
    pub fn text_field(
        &mut self,
        field: FieldId,
        lengths: &[u8],
        feed: impl FnOnce(&mut dyn FnMut(&Occurrences<'_>)),
    ) {
        let mut writer = TextFieldWriter::new(field, lengths);
        feed(&mut |occurrences| {
            writer.push(&mut self.output, occurrences);
            if let Some((_, hashes)) = &mut self.matching {
                hashterms::push(hashes, &mut self.output, field, occurrences.term);
            }
        });
        let (index, summary) = writer.finish(&mut self.output);
        self.manifest.text_fields.push(index);
        self.summary.fields.push(summary);
    }

    /// `feed` hands over the field's sort keys, ascending, each with its ordinals. A field that
    /// is text too comes right after its terms.
    pub fn value_field(
        &mut self,
        field: FieldId,
        feed: impl FnOnce(&mut dyn FnMut(&[u8], &[u32])),
    ) {
        let mut writer = ValueFieldWriter::new(field);
        feed(&mut |key, ordinals| writer.push(&mut self.output, key, ordinals));
        let (index, bounds) = writer.finish(&mut self.output, self.summary.documents);
        self.manifest.value_fields.push(index);
        let text = self.summary.fields.pop_if(|text| text.field == field.0).unwrap_or_default();
        let FieldSummary { documents, tokens, .. } = text;
        self.summary.fields.push(FieldSummary { documents, tokens, ..bounds });
    }

    /// The next document's terms, if the schema has matching on.
    pub fn forward_row(&mut self, references: &[u32], counts: &[u32]) {
        if let Some((forward, _)) = &mut self.matching {
            forward.push(&mut self.output, references, counts);
        }
    }

    pub fn finish(self, pages: &[KeyPage]) -> io::Result<Written> {
        let Self { mut output, mut summary, mut manifest, keys, stored, matching } = self;
        manifest.keys = Some(keys.finish(&mut output));
        let (rows, dictionary) = stored.finish(&mut output);
        (manifest.stored, manifest.stored_dictionary) = (Some(rows), Some(dictionary));
        let (run, filter) = key_run::write(&mut output, pages, summary.records);
        (manifest.key_run, manifest.key_filter) = (Some(run), Some(filter));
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
