//! Each field's terms and values, and what the dead took out of the statistics.

use ysearch_model::{FieldId, Schema};

use super::{
    cursor::Source,
    dictionaries::{Dictionaries, FieldInput},
    order::{DEAD, Order, length_codes},
};
use crate::{Removed, SegmentError, family::terms::Occurrences, writer::SegmentWriter};

/// With matching on, gives for each input the place in the output of each of its references.
pub async fn merge(
    source: &Source<'_>,
    order: &Order,
    schema: &Schema,
    writer: &mut SegmentWriter<'_>,
) -> Result<Vec<Vec<u32>>, SegmentError> {
    let mut references = References { by_input: Vec::new(), next: 0 };
    if schema.matching {
        let room = |terms| Vec::with_capacity(terms as usize);
        references.by_input.extend(source.segments().map(|input| room(input.hashterms.entries())));
    }
    for field in &schema.fields {
        merge_terms(source, order, field.id, &mut references, writer).await?;
        merge_values(source, order, field.id, writer).await?;
    }
    Ok(references.by_input)
}

struct References {
    by_input: Vec<Vec<u32>>,
    next: u32,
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
        for (code, &new) in codes.into_iter().zip(&order.inputs[input].ordinals) {
            match new {
                DEAD => totals.documents += u64::from(code != 0),
                new => lengths[new as usize] = code,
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
                position_gaps: &term.position_gaps,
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
        for &input in &term.inputs {
            if let Some(places) = references.by_input.get_mut(input) {
                places.push(if is_live { references.next } else { DEAD });
            }
        }
        references.next += u32::from(is_live);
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
