//! Builds a segment from records: keep one copy of each key, invert, order, write.

mod forward_rows;
mod inverter;
mod term_table;

use std::{borrow::Cow, hint::black_box, io};

use bytes::Bytes;
use ysearch_model::{
    DocumentError, DocumentId, KeyEntry, KeyPage, Record, Schema, SegmentId, Value, Vector,
};
use ysearch_proto::storage::SegmentSummary;
use ysearch_store::StoreError;

use self::{forward_rows::ForwardRows, inverter::Inverter};
use crate::{
    container::{BuiltFile, Scratch},
    family::{
        keys::KeyRow,
        stored::{self, StoredRow},
    },
    writer::{SegmentWriter, Written},
};

const ROWS_LOADED_AHEAD: usize = 32;
/// After this many documents, the inverters make room for all at once.
const DOCUMENTS_TO_JUDGE_BY: u32 = 1024;

#[derive(Clone, Debug)]
pub struct BuiltSegment {
    pub summary: SegmentSummary,
    /// The content of `segment.commit`.
    pub commit: Bytes,
    /// What lies in the scratch space. A small segment has no files.
    pub files: Vec<BuiltFile>,
    pub key_run: Vec<KeyPage>,
    /// The records that were left out, since another copy of their key ranks higher.
    pub superseded: Vec<Superseded>,
}

/// Two indexes into the records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Superseded {
    pub loser: usize,
    pub winner: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum SegmentError {
    #[error("document {key:?} does not fit its schema: {cause}")]
    Document { key: String, cause: Box<DocumentError> },
    #[error("could not write the segment: {0}")]
    Io(#[from] io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the merged segment would have more {0} than the format holds")]
    TooLarge(&'static str),
    #[error("document {0} is live in two of the segments to merge")]
    LiveTwice(DocumentId),
}

/// A document that won its key, less what went to the inverters.
struct Kept<'a> {
    record: usize,
    stored: Cow<'a, str>,
    payload: Option<Vec<u8>>,
    vectors: Vec<(usize, Vector)>,
}

#[derive(Default)]
struct Inverters {
    text: Inverter,
    values: Inverter,
}

/// Of two records of equal rank, the later one wins.
pub fn build(
    id: SegmentId,
    schema: &Schema,
    records: &[Record<'_>],
    scratch: &mut dyn Scratch,
) -> Result<BuiltSegment, SegmentError> {
    let (winners, superseded) = choose_winners(id, records);
    let mut in_spool_order: Vec<usize> = winners.iter().map(|&(_, record)| record).collect();
    in_spool_order.sort_unstable();
    let (kept, mut fields) = invert(schema, records, &in_spool_order)?;
    let documents = order_by_length(&kept, &mut fields);

    let rows = kept.iter().map(|document| document.stored.as_bytes());
    let step = stored::sample_step(rows.clone().map(<[u8]>::len).sum());
    let dictionary = step.map(|step| stored::dictionary_of(rows.step_by(step))).unwrap_or_default();
    let highest_stamp = records.iter().map(|record| record.stamp.0).max().unwrap_or(0);
    let mut writer = SegmentWriter::new(id, schema, highest_stamp, (&dictionary, false), scratch)?;
    let tombstones = in_spool_order.into_iter().filter(|&at| records[at].source.is_none());
    let by_ordinal = documents.iter().map(|document| document.record).chain(tombstones);
    let mut ordinals = vec![0; records.len()];
    for (ordinal, at) in by_ordinal.enumerate() {
        if ordinal.is_multiple_of(ROWS_LOADED_AHEAD) {
            load_ahead(documents.iter().skip(ordinal).take(ROWS_LOADED_AHEAD).copied(), records);
        }
        ordinals[at] = ordinal as u32;
        let Record { key, version, .. } = &records[at];
        writer.record(KeyRow { key, version, schema_version: schema.version });
        if let Some(Kept { stored, payload, .. }) = documents.get(ordinal) {
            writer.content(StoredRow { fields: stored.as_bytes(), payload: payload.as_deref() });
        }
    }
    write_vectors(&mut writer, schema, &documents);
    write_fields(&mut writer, schema, fields, documents.len());

    let entry = |(document, at): (DocumentId, usize)| KeyEntry {
        id: document,
        version: records[at].version.clone(),
        stamp: records[at].stamp,
        first_segment: id,
        ordinal: ordinals[at],
        tombstone: records[at].source.is_none(),
    };
    let loaded = winners.chunks(ROWS_LOADED_AHEAD).flat_map(|winners| {
        let touch = |&(_, at): &(_, usize)| {
            records[at].stamp.0 ^ records[at].key.len() as u64 ^ u64::from(ordinals[at])
        };
        black_box(winners.iter().map(touch).fold(0, |all, bits| all ^ bits));
        winners
    });
    let key_run: Vec<_> = KeyPage::paginate(loaded.copied().map(entry)).collect();
    key_run.iter().for_each(|page| writer.key_page(page));
    let Written { summary, commit, files } = writer.finish()?;
    Ok(BuiltSegment { summary, commit, files, key_run, superseded })
}

/// Ordinals jump about in the spool, and copying row by row would wait for memory at each. Loads
/// that depend on nothing wait together.
fn load_ahead<'a>(documents: impl Iterator<Item = &'a Kept<'a>>, records: &[Record<'_>]) {
    let firsts = documents.map(|document| {
        let (row, key) = (document.stored.as_bytes(), records[document.record].key.as_bytes());
        let byte = |bytes: &[u8], at: usize| bytes.get(at).or(bytes.last()).copied().unwrap_or(0);
        [0, 64, 128, 192, 256, 320].iter().fold(byte(key, 0), |all, &at| all ^ byte(row, at))
    });
    black_box(firsts.fold(0, |all, byte| all ^ byte));
}

/// The winning record of each ID, in order of ID, and the losers.
fn choose_winners(
    segment: SegmentId,
    records: &[Record<'_>],
) -> (Vec<(DocumentId, usize)>, Vec<Superseded>) {
    let ids = records.iter().map(|record| DocumentId::of_key(record.key));
    let mut copies: Vec<(DocumentId, usize)> = ids.zip(0..).collect();
    copies.sort_unstable_by_key(|&(id, _)| id);
    let (mut winners, mut superseded) = (Vec::with_capacity(copies.len()), Vec::new());
    for copies in copies.chunk_by_mut(|left, right| left.0 == right.0) {
        copies.sort_unstable_by_key(|&(_, at)| (records[at].rank_in(segment), at));
        if let [losers @ .., (id, winner)] = &*copies {
            winners.push((*id, *winner));
            superseded
                .extend(losers.iter().map(|&(_, loser)| Superseded { loser, winner: *winner }));
        }
    }
    superseded.sort_unstable_by_key(|superseded| superseded.loser);
    (winners, superseded)
}

fn invert<'a>(
    schema: &Schema,
    records: &[Record<'a>],
    winners: &[usize],
) -> Result<(Vec<Kept<'a>>, Vec<Inverters>), SegmentError> {
    let mut fields: Vec<Inverters> = schema.fields.iter().map(|_| <_>::default()).collect();
    let (mut kept, mut sort_key) = (Vec::with_capacity(winners.len()), Vec::new());
    let source_bytes: usize = winners.iter().flat_map(|&at| records[at].source).map(str::len).sum();
    let mut bytes_read = 0;
    for &record in winners {
        let Record { key, source: Some(source), .. } = records[record] else { continue };
        let document = schema
            .read(source)
            .map_err(|cause| SegmentError::Document { key: key.into(), cause: cause.into() })?;
        let number = kept.len() as u32;
        if number == DOCUMENTS_TO_JUDGE_BY {
            let inverters =
                fields.iter_mut().flat_map(|field| [&mut field.text, &mut field.values]);
            inverters.for_each(|inverter| {
                inverter.expect_growth(source_bytes as f64 / bytes_read as f64)
            });
        }
        bytes_read += source.len();
        for (index, value) in &document.values {
            let (field, inverters) = (&schema.fields[*index], &mut fields[*index]);
            if let (true, Value::Text(text)) = (field.indexed, value) {
                inverters.text.add_text(number, field.analyzer, text);
            }
            if field.filterable {
                sort_key.clear();
                value.sort_key(&mut sort_key);
                inverters.values.add_sort_key(number, &sort_key);
            }
        }
        kept.push(Kept {
            record,
            stored: document.stored,
            payload: document.payload,
            vectors: document.vectors,
        });
    }
    Ok((kept, fields))
}

/// Gives out ordinals by the length of the largest text field. A window then holds documents of
/// nearly one length, which makes its score bounds tight.
fn order_by_length<'k, 'a>(
    documents: &'k [Kept<'a>],
    fields: &mut [Inverters],
) -> Vec<&'k Kept<'a>> {
    let tokens = |text: &&Inverter| text.token_counts().map(|(_, n)| u64::from(n)).sum::<u64>();
    let largest = fields.iter().map(|field| &field.text).max_by_key(tokens);
    let lengths =
        largest.map_or_else(|| vec![0; documents.len()], |text| text.lengths(documents.len()));
    let mut numbers: Vec<u32> = (0..documents.len() as u32).collect();
    numbers.sort_by_key(|&number| lengths[number as usize]);
    let mut ordinals = vec![0; numbers.len()];
    (0..).zip(&numbers).for_each(|(ordinal, &number)| ordinals[number as usize] = ordinal);
    for Inverters { text, values } in fields {
        text.renumber(&ordinals);
        values.renumber(&ordinals);
    }
    numbers.into_iter().map(|number| &documents[number as usize]).collect()
}

fn write_vectors(writer: &mut SegmentWriter<'_>, schema: &Schema, documents: &[&Kept<'_>]) {
    for (index, field) in schema.fields.iter().enumerate().filter(|(_, field)| field.dimensions > 0)
    {
        let vectors = documents.iter().map(|document| {
            document.vectors.iter().find(|(at, _)| *at == index).map(|(_, vector)| vector)
        });
        if vectors.clone().any(|vector| vector.is_some()) {
            let mut feed = writer.vector_field(field);
            vectors.for_each(|vector| feed.push(vector));
            feed.finish();
        }
    }
}

fn write_fields(
    writer: &mut SegmentWriter<'_>,
    schema: &Schema,
    fields: Vec<Inverters>,
    documents: usize,
) {
    let texts = fields.iter().map(|field| &field.text);
    let mut forward = schema.matching.then(|| ForwardRows::new(documents, texts));
    for (field, Inverters { text, values }) in schema.fields.iter().zip(fields) {
        if !text.is_empty() {
            let lengths = text.lengths(documents);
            let mut feed = writer.text_field(field.id, &lengths);
            text.into_terms(|term| {
                feed.push(term);
                forward.iter_mut().for_each(|forward| forward.push(term));
            });
            feed.finish();
        }
        let mut feed = writer.value_field(field.id);
        values.into_terms(|value| feed.push(value.term, value.ordinals));
        feed.finish();
    }
    if let Some(forward) = forward {
        forward.write(writer);
    }
}
