//! Schemas: what a namespace's documents hold, and how each field is kept.

mod draft;
mod evolution;
mod field;
mod inference;
#[cfg(test)]
mod tests;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub use self::{
    draft::SchemaDraft,
    field::{Field, FieldId, FieldKind},
    inference::Inference,
};
pub(crate) use field::quoted;

use crate::{LimitExceeded, Limits};

pub const DEFAULT_KEY: &str = "id";

/// A checked schema with every default filled in. It serializes in canonical form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "SchemaDraft", into = "SchemaDraft")]
pub struct Schema {
    pub version: u32,
    pub key: String,
    pub message: Option<String>,
    pub matching: bool,
    /// Grown from documents, not applied. A new field then mints the next version, and a value is
    /// read as its field's type wherever that loses nothing.
    pub inferred: bool,
    pub unknown_fields: UnknownFields,
    /// Sorted by ID.
    pub fields: Vec<Field>,
    index_by_name: HashMap<String, usize>,
    has_vectors: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UnknownFields {
    #[default]
    Error,
    /// Neither searched nor stored.
    Ignore,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SchemaError {
    #[error("invalid schema: {0}")]
    Invalid(String),
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
    #[error(
        "schema version {version} cannot change in this way: {}. `ysearch namespace copy \
         --schema` copies the documents to a namespace that has the new schema",
        differences.join("; ")
    )]
    Incompatible { version: u32, differences: Vec<String> },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the schema has no field {}{}",
    quoted(name),
    nearest.as_ref().map(|name| format!("; the nearest is {}", quoted(name))).unwrap_or_default()
)]
pub struct UnknownField {
    pub name: String,
    pub nearest: Option<String>,
}

impl Schema {
    /// Reads a schema as it stands, such as a stored one. What a user applies goes through
    /// [`SchemaDraft::apply`].
    pub fn from_json(json: &str) -> Result<Self, SchemaError> {
        SchemaDraft::from_json(json)?.try_into()
    }

    /// The canonical form: defaults filled in, fields by ID.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a schema has only string keys")
    }

    /// The field's place in `fields`.
    #[inline]
    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.index_by_name.get(name).copied()
    }

    /// The place in `fields` of a vector field of this name.
    #[inline]
    pub fn vector_index(&self, name: &str) -> Option<usize> {
        let index = self.has_vectors.then(|| self.index_of(name))??;
        (self.fields[index].kind == FieldKind::Vector).then_some(index)
    }

    pub fn field(&self, name: &str) -> Result<&Field, UnknownField> {
        self.index_of(name).map(|index| &self.fields[index]).ok_or_else(|| self.unknown(name))
    }

    pub fn field_by_id(&self, id: FieldId) -> Option<&Field> {
        self.fields.binary_search_by_key(&id, |field| field.id).ok().map(|at| &self.fields[at])
    }

    pub(crate) fn unknown(&self, name: &str) -> UnknownField {
        let start = name[..name.floor_char_boundary(64)].to_lowercase();
        let names = self.fields.iter().map(|field| &field.name).chain([&self.key]);
        let nearest = names.min_by_key(|known| strsim::osa_distance(&known.to_lowercase(), &start));
        UnknownField { name: name.to_owned(), nearest: nearest.cloned() }
    }

    /// Adds a field whose ID is above all others.
    fn push(&mut self, field: Field, limits: &Limits) -> Result<(), LimitExceeded> {
        limits.check_fields(self.fields.len() + 1)?;
        limits.check_dimensions(field.dimensions as usize)?;
        self.has_vectors |= field.kind == FieldKind::Vector;
        self.index_by_name.insert(field.name.clone(), self.fields.len());
        self.fields.push(field);
        Ok(())
    }

    fn next_id(&self) -> FieldId {
        FieldId(self.fields.last().map_or(1, |field| field.id.0 + 1))
    }
}
