//! What sorting and aggregating share: a field's column in each segment, and the matches as bits.

use std::sync::Arc;

use ysearch_model::{Field, FieldError, FieldId, Schema};
use ysearch_segment::{Column, WINDOW};
use ysearch_store::{Attempt, Blocks, attempt_all};

use crate::{
    LiveSegment, PlanError, Prepared,
    window::{Batch, Mask, Window, set_bits},
};

/// For each segment, and in it for each field. Nothing where the segment has no such value.
pub type Columns = Vec<Vec<Option<Arc<Column>>>>;

/// `purpose` completes "cannot be …".
pub fn filterable<'a>(
    schema: &'a Schema,
    name: &str,
    purpose: &str,
) -> Result<&'a Field, PlanError> {
    match schema.field(name) {
        Ok(field) if field.filterable => Ok(field),
        Err(unknown) if name != schema.key => Err(unknown.into()),
        _ => Err(refusal(
            name,
            format_args!(
                "it is not filterable, so it cannot be {purpose}; use a keyword, number, bool or \
             timestamp field, or copy the namespace to a schema that has \"filterable\": true"
            ),
        )),
    }
}

pub fn refusal(field: &str, cause: impl std::fmt::Display) -> PlanError {
    FieldError { field: field.to_owned(), cause: cause.to_string() }.into()
}

pub fn load(
    blocks: &mut Blocks<'_>,
    segments: &[LiveSegment],
    fields: &[Option<FieldId>],
) -> Attempt<Columns> {
    attempt_all(segments.iter().map(|live| {
        let fields = fields.iter().map(|&id| live.segment().value_field(id?));
        attempt_all(fields.map(|field| field.map(|field| field.column(blocks)).transpose()))
    }))
}

/// The numbers of a document's values, ascending.
#[inline]
pub fn numbers(column: &Column, ordinal: usize) -> &[u32] {
    match column {
        Column::Single(values) if values[ordinal] == Column::ABSENT => &[],
        Column::Single(values) => &values[ordinal..=ordinal],
        Column::Repeated { starts, values } => {
            &values[starts[ordinal] as usize..starts[ordinal + 1] as usize]
        }
    }
}

/// The live matches of one segment, a bit for each ordinal.
pub struct Matches(pub Vec<u64>);

impl Matches {
    #[inline]
    pub fn for_each(&self, mut take: impl FnMut(usize)) {
        for (at, &word) in self.0.iter().enumerate() {
            match word {
                u64::MAX => (64 * at..64 * (at + 1)).for_each(&mut take),
                word => set_bits(word).for_each(|bit| take(64 * at + bit)),
            }
        }
    }
}

impl Prepared {
    pub(crate) fn matches(&self, index: usize) -> Matches {
        let (segment, batch) = (&self.segments[index], &mut Batch::default());
        let documents = segment.live.segment().summary().documents as usize;
        let mut words = Vec::with_capacity(documents.next_multiple_of(WINDOW) / 64);
        for number in 0..documents.div_ceil(WINDOW) {
            match (Window { plan: &self.plan.0, segment, number, scorers: None }).open() {
                Some(clause) => clause.with_words(batch, |found| words.extend(found)),
                None => words.extend(Mask::CLEAR.0),
            }
        }
        words.truncate(documents.div_ceil(64));
        Matches(words)
    }
}
