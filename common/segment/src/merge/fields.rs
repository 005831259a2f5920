//! Each field's terms and values, and what the dead took out of the statistics.

use ysearch_model::{FieldId, Schema};

use super::{
    cursor::Source,
    dictionaries::{Dictionaries, FieldInput},
    order::{Order, length_codes},
    references::References,
};
use crate::{Removed, SegmentError, family::terms::Occurrences, writer::SegmentWriter};

/// The references are empty unless the schema has matching on.
pub async fn merge(
    source: &Source<'_>,
    order: &Order,
    schema: &Schema,
    writer: &mut SegmentWriter<'_>,
) -> Result<References, SegmentError> {
    let mut references = References::new(if schema.matching { source.inputs.len() } else { 0 });
    for field in &schema.fields {
        merge_terms(source, order, field.id, &mut references, writer).await?;
        merge_values(source, order, field.id, writer).await?;
    }
    Ok(references)
}

async fn merge_terms(
    source: &Source<'_>,
    order: &Order,
    field: FieldId,
    references: &mut References,
    writer: &mut SegmentWriter<'_>,
) -> Result<(), SegmentError> {
    let (mut inputs, mut lengths) = (Vec::new(), Vec::new());
    let mut totals = Removed { field, term: None, documents: 0, occurrences: 0 };
    for (input, segment) in source.segments().enumerate() {
        let Some(text) = segment.text_field(field) else { continue };
        let (dictionary, postings, positions) =
            (&text.terms, &text.postings, Some(&text.positions));
        inputs.push(FieldInput { input, dictionary, postings, positions });
        lengths.resize(order.documents as usize, 0);
        let codes = length_codes(source, segment, field).await?;
        for (ordinal, code) in (0..).zip(codes) {
            match order.inputs[input].place(ordinal) {
                None => totals.documents += u64::from(code != 0),
                Some(new) => lengths[new as usize] = code,
            }
        }
    }
    if inputs.is_empty() {
        return Ok(());
    }
    let mut terms = Dictionaries::open(source, order, inputs).await?;
    let mut feed = writer.text_field(field, &lengths);
    while let Some(term) = terms.next().await? {
        let is_live = !term.ordinals.is_empty();
        if is_live {
            feed.push(&Occurrences {
                term: &term.key,
                ordinals: &term.ordinals,
                frequencies: &term.frequencies,
                positions: term.position_gaps.bytes(),
            });
        }
        if term.removed.documents > 0 {
            let (documents, occurrences) =
                (term.removed.documents.into(), term.removed.occurrences.into());
            feed.note_removed(&Removed {
                field,
                term: Some(term.key.clone()),
                documents,
                occurrences,
            });
            totals.occurrences += occurrences;
        }
        references.push(&term.inputs, is_live);
    }
    feed.note_removed(&totals);
    feed.finish();
    Ok(())
}

async fn merge_values(
    source: &Source<'_>,
    order: &Order,
    field: FieldId,
    writer: &mut SegmentWriter<'_>,
) -> Result<(), SegmentError> {
    let inputs = source.segments().enumerate().filter_map(|(input, segment)| {
        let dictionary = &segment.value_field(field)?.values;
        Some(FieldInput { input, dictionary, postings: &dictionary.0.file, positions: None })
    });
    let mut values = Dictionaries::open(source, order, inputs.collect()).await?;
    let mut feed = writer.value_field(field);
    while let Some(value) = values.next().await? {
        if !value.ordinals.is_empty() {
            feed.push(&value.key, &value.ordinals);
        }
    }
    drop(values);
    feed.finish();
    Ok(())
}
