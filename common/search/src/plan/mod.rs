//! A question resolved against a schema: fields by ID, words as terms, literals as sort keys.

mod resolve;
mod step;
mod typos;
mod words;

use std::{ops::Bound, sync::Arc};

use ysearch_model::{
    DocumentId, FieldError, FieldId, LimitExceeded, Limits, Query, Schema, UnknownField,
};

use ysearch_segment::Probe;

pub(crate) use step::{Group, Step};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Question {
    pub query: Option<Query>,
    /// Words as an end user typed them. Beside a `query`, both must match.
    pub text: Option<String>,
    pub operator: Operator,
    /// The last word of `text` may be unfinished.
    pub prefix_last: bool,
    /// Where bare words look. If empty, in every indexed field.
    pub search_fields: Vec<String>,
    pub filter: Option<Query>,
    /// With it, what the rest matches is ranked by cosine.
    pub vector: Option<VectorQuestion>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct VectorQuestion {
    pub field: String,
    pub values: Vec<f32>,
    /// How many cells of each segment to scan. Without it the search is exact.
    pub probes: Option<u32>,
}

/// How the words of a `text` are joined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operator {
    #[default]
    Or,
    And,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    #[error(transparent)]
    UnknownField(#[from] UnknownField),
    #[error(transparent)]
    Field(#[from] FieldError),
    #[error("a filter needs a field before each value, as in lang:en")]
    FilterWithoutField,
    #[error("aggregations: {0}")]
    Aggregations(String),
    #[error("the fuzzy words (~) of a query may have {0} characters in all, once for each field")]
    TooFuzzy(usize),
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
}

/// Clones share it.
#[derive(Clone, Debug)]
pub struct Plan(pub(crate) Arc<Resolved>);

/// The steps name everything by its index in one of the lists.
#[derive(Debug)]
pub(crate) struct Resolved {
    pub root: Step,
    pub needs: Needs,
    pub limits: Limits,
    pub direction: Option<Direction>,
}

#[derive(Debug)]
pub(crate) struct Direction {
    pub field: FieldId,
    /// Of length one.
    pub values: Vec<f32>,
    pub probe: Probe,
    pub probes: Option<u32>,
}

#[derive(Debug, Default)]
pub(crate) struct Needs {
    pub fields: Vec<ScoredField>,
    pub terms: Vec<Term>,
    pub texts: Vec<Text>,
    pub conditions: Vec<Condition>,
}

#[derive(Debug)]
pub(crate) struct ScoredField {
    pub id: FieldId,
    pub b: f32,
}

#[derive(Debug)]
pub(crate) struct Term {
    pub field: usize,
    pub text: String,
    pub needs_positions: bool,
    /// With them, it stands for every spelling that they accept.
    pub typos: Option<typos::Typos>,
}

/// A word, or a phrase if it has several terms.
#[derive(Debug)]
pub(crate) struct Text {
    pub field: usize,
    pub terms: Vec<usize>,
    pub slop: u32,
    /// The field's weight times every boost around it.
    pub boost: f32,
}

/// A test that a document passes or fails, with no measure of how well.
#[derive(Debug)]
pub(crate) enum Condition {
    All,
    Keys(Vec<DocumentId>),
    /// Ascending sort keys.
    Values(FieldId, Vec<Vec<u8>>),
    Range(FieldId, Bound<Vec<u8>>, Bound<Vec<u8>>),
    HasText(FieldId),
    /// Some term of the field starts so.
    Prefix(FieldId, String),
}

impl Plan {
    pub fn new(schema: &Schema, question: &Question, limits: &Limits) -> Result<Self, PlanError> {
        resolve::resolve(schema, question, limits).map(Arc::new).map(Self)
    }
}
