//! Documents: JSON objects, read through a schema.

mod conversion;
mod layout;
mod projection;
mod reader;
#[cfg(test)]
mod tests;
mod walk;

use std::{borrow::Cow, fmt::Display};

pub use layout::{Documents, Found, Unreadable};
pub use projection::project;
pub(crate) use {reader::Sighting, walk::Scalar};

use crate::{LimitExceeded, UnknownField, Value, Vector, Version, schema::quoted};

pub(crate) const RESERVED_NAMES: [&str; 3] = ["_version", "_payload", "_deleted"];
/// Of a whole dotted name.
pub(crate) const MAX_NAME_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub struct Document<'a> {
    pub key: Cow<'a, str>,
    pub version: Option<Version>,
    /// A tombstone, which has no values, payload or stored fields.
    pub deleted: bool,
    pub payload: Option<Vec<u8>>,
    /// Each with its field's index in the schema, in the document's order. The values of one field
    /// need not be adjacent: an array of objects interleaves them.
    pub values: Vec<(usize, Value<'a>)>,
    /// Each with its field's index in the schema.
    pub vectors: Vec<(usize, Vector)>,
    /// A JSON object of the key and the stored fields but vectors, as they were pushed.
    pub stored: Cow<'a, str>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DocumentError {
    #[error("invalid JSON: {0}")]
    Syntax(String),
    #[error("a document must be a JSON object")]
    NotAnObject,
    #[error(
        "the key field {} is missing; if another field is the key, name it with --key or ?key=",
        quoted(.0)
    )]
    MissingKey(String),
    #[error(transparent)]
    Field(#[from] FieldError),
    /// Under an inferred schema, the cue for an [`crate::Inference`].
    #[error("{0}. Add it to the schema, or set \"unknown_fields\": \"ignore\"")]
    UnknownField(#[from] UnknownField),
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
}

/// A value that its field does not take.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("field {}: {cause}", quoted(field))]
pub struct FieldError {
    pub field: String,
    pub cause: String,
}

impl FieldError {
    pub(crate) fn new(field: &str, cause: impl Display) -> Self {
        Self { field: field.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn mismatch(field: &str, expected: &str, found: impl Display) -> Self {
        Self::new(field, format_args!("expected {expected}, found {found}"))
    }
}
