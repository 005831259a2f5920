//! Ruling a segment out by its summary, before any of it is read.

use std::ops::{Bound, RangeBounds};

use ysearch_model::FieldId;
use ysearch_proto::storage::{FieldSummary, SegmentSummary};

use crate::{
    Plan,
    plan::{Condition, Group, Needs, Step},
};

impl Plan {
    /// False only if no document of the segment can match.
    pub fn may_match(&self, segment: &SegmentSummary) -> bool {
        step_may_match(&self.0.root, &self.0.needs, segment)
    }

    /// Whether scores depend on the statistics.
    pub fn is_scored(&self) -> bool {
        !self.0.needs.texts.is_empty()
    }
}

fn step_may_match(step: &Step, needs: &Needs, segment: &SegmentSummary) -> bool {
    let field = |id: FieldId| segment.fields.iter().find(|field| field.field == id.0);
    let has_text = |id| field(id).is_some_and(|field| field.documents > 0);
    let may_match = |step| step_may_match(step, needs, segment);
    match step {
        Step::Text(text) => has_text(needs.fields[needs.texts[*text].field].id),
        Step::Group(Group { must, should, .. }) if must.is_empty() => should.iter().any(may_match),
        Step::Group(Group { must, .. }) => must.iter().all(may_match),
        Step::Condition { condition, .. } => match &needs.conditions[*condition] {
            Condition::Values(id, keys) => field(*id).is_some_and(|field| {
                let first = keys.get(keys.partition_point(|key| key[..] < field.lowest));
                first.is_some_and(|key| overlaps(field, Bound::Included(key), Bound::Unbounded))
            }),
            Condition::Range(id, lower, upper) => {
                field(*id).is_some_and(|field| overlaps(field, lower.as_ref(), upper.as_ref()))
            }
            Condition::HasText(id) | Condition::Prefix(id, _) => has_text(*id),
            _ => true,
        },
    }
}

fn overlaps(field: &FieldSummary, lower: Bound<&Vec<u8>>, upper: Bound<&Vec<u8>>) -> bool {
    let (lower, upper) = (lower.map(Vec::as_slice), upper.map(Vec::as_slice));
    let holds =
        |range: (Bound<&[u8]>, Bound<&[u8]>), key| RangeBounds::<[u8]>::contains(&range, key);
    holds((Bound::Unbounded, upper), &field.lowest[..])
        && (field.highest.is_empty() || holds((lower, Bound::Unbounded), &field.highest[..]))
}
