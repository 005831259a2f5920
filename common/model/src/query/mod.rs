//! The query tree. Literals stay text until a schema says what their field holds.

mod language;
#[cfg(test)]
mod tests;
mod tree;

use std::ops::Bound;

use crate::{LimitExceeded, Limits};

const MAX_EDIT_DISTANCE: u8 = 2;
const MAX_BOOST: f32 = 1e6;

/// What a query is for, which decides how it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// Adjacent clauses are joined by OR, and an empty query matches everything.
    Query,
    /// Adjacent clauses are joined by AND, and an empty filter is an error.
    Filter,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QueryError {
    /// The column counts characters from 1.
    #[error("syntax error at column {column}: {cause}")]
    Syntax { column: usize, cause: String },
    #[error("invalid query tree: {0}")]
    Tree(String),
    #[error("the filter is empty; leave it out, or write * to match everything")]
    EmptyFilter,
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
}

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

impl Query {
    /// Reads the query language.
    pub fn parse(text: &str, syntax: Syntax, limits: &Limits) -> Result<Self, QueryError> {
        language::parse(text, &mut Reading { syntax, limits, clauses: 0, depth: 0 })
    }

    /// Reads a JSON tree. A string, at its root or anywhere below, is in the query language.
    pub fn from_json(json: &str, syntax: Syntax, limits: &Limits) -> Result<Self, QueryError> {
        tree::parse(json, &mut Reading { syntax, limits, clauses: 0, depth: 0 })
    }

    fn clauses(mut must: Vec<Self>, mut should: Vec<Self>, must_not: Vec<Self>) -> Self {
        match (must.len(), should.len(), must_not.len()) {
            (1, 0, 0) => must.remove(0),
            (0, 1, 0) => should.remove(0),
            _ => Self::Clauses { must, should, must_not },
        }
    }

    fn negated(self) -> Self {
        Self::clauses(Vec::new(), Vec::new(), vec![self])
    }

    fn boosted(self, factor: f32) -> Result<Self, String> {
        if !(0.0..=MAX_BOOST).contains(&factor) {
            return Err(format!("a boost is a number from 0 to {MAX_BOOST}"));
        }
        Ok(Self::Boost { query: Box::new(self), factor })
    }

    fn fuzzy(field: Option<String>, text: String, distance: Option<u32>) -> Result<Self, String> {
        match u8::try_from(distance.unwrap_or(MAX_EDIT_DISTANCE.into())) {
            Ok(distance @ ..=MAX_EDIT_DISTANCE) => Ok(Self::Fuzzy { field, text, distance }),
            _ => Err(format!("an edit distance is at most {MAX_EDIT_DISTANCE}")),
        }
    }
}

/// What one query has used of its limits, across its tree and the strings in it.
struct Reading<'l> {
    syntax: Syntax,
    limits: &'l Limits,
    clauses: usize,
    depth: usize,
}

impl Reading<'_> {
    fn count_clause(&mut self) -> Result<(), LimitExceeded> {
        self.clauses += 1;
        self.limits.check_query_clauses(self.clauses)
    }

    /// Comes before every recursion, so that the limit bounds the stack.
    fn descend(&mut self) -> Result<(), LimitExceeded> {
        self.depth += 1;
        self.limits.check_nesting(self.depth)
    }

    fn ascend(&mut self) {
        self.depth -= 1;
    }
}
