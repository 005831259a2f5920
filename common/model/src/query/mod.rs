//! The query tree. Literals stay text until a schema says what their field holds.

use std::ops::Bound;

#[derive(Clone, Debug, PartialEq)]
pub enum Query {
    All,
    /// Without a field it looks in the search fields. In a filter it compares the whole value.
    Word {
        field: Option<String>,
        text: String,
    },
    /// In a filter, and on a field that is not indexed, it compares the whole value.
    Phrase {
        field: Option<String>,
        text: String,
        slop: u32,
    },
    Prefix {
        field: Option<String>,
        text: String,
    },
    /// Within `distance` edits, which is at most 2.
    Fuzzy {
        field: Option<String>,
        text: String,
        distance: u8,
    },
    Range {
        field: String,
        lower: Bound<String>,
        upper: Bound<String>,
    },
    /// The whole value is one of these. An empty set matches nothing.
    In {
        field: String,
        values: Vec<String>,
    },
    Exists {
        field: String,
    },
    /// `factor` is finite and not negative.
    Boost {
        query: Box<Query>,
        factor: f32,
    },
    /// Every `must` and no `must_not`. Without a `must`, at least one `should`; with one, they only
    /// add to the score. Only `must_not` means everything else, and no clause at all, nothing.
    Clauses {
        must: Vec<Query>,
        should: Vec<Query>,
        must_not: Vec<Query>,
    },
}
