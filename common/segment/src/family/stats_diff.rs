//! `stats-diff.bin`: what a merge's output lacks of its inputs' statistics, which is what their
//! dead documents held. A dictionary from field ID and term to documents and occurrences.

use ysearch_model::{FieldId, Malformed, wire::Writer};
use ysearch_store::{Attempt, Blocks, attempt_all};

use crate::{
    container::Output,
    encoding::dictionary::{Dictionary, DictionaryWriter, Entry},
};

/// Stands for a whole field. No UTF-8 holds it, so it comes after every term.
const WHOLE_FIELD: &[u8] = &[0xff];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Removed {
    pub field: FieldId,
    /// Nothing for the field's own totals.
    pub term: Option<Vec<u8>>,
    pub documents: u64,
    pub occurrences: u64,
}

pub fn push(dictionary: &mut DictionaryWriter, output: &mut Output<'_>, removed: &Removed) {
    let term = removed.term.as_deref().unwrap_or(WHOLE_FIELD);
    let mut body = Vec::new();
    body.varint(removed.documents);
    body.varint(removed.occurrences);
    dictionary.push(output, &[&removed.field.0.to_be_bytes(), term].concat(), &body);
}

pub fn read_all(dictionary: &Dictionary, blocks: &mut Blocks<'_>) -> Attempt<Vec<Removed>> {
    attempt_all((0..dictionary.0.entries()).map(|number| {
        let entry = dictionary.entry(blocks, number)?;
        dictionary.0.check(blocks, entry.block, decode(&entry))
    }))
}

fn decode(entry: &Entry) -> Result<Removed, Malformed> {
    let (field, term) = entry.key().split_first_chunk().ok_or(Malformed("field ID"))?;
    let mut body = entry.body();
    Ok(Removed {
        field: FieldId(u32::from_be_bytes(*field)),
        term: (term != WHOLE_FIELD).then(|| term.to_vec()),
        documents: body.varint()?,
        occurrences: body.varint()?,
    })
}
