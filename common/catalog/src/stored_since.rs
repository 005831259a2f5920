//! Which stored fields a document predates. It is kept beside each schema, so that a reader needs
//! no earlier one.

use std::sync::Arc;

use ysearch_model::{Field, Schema};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredSince {
    /// For each field of a schema, in order, the version from which it has been stored.
    pub(crate) fields: Arc<[u32]>,
    /// The last earlier version that had a field which was not stored, or 0.
    pub(crate) last_partial_version: u32,
}

impl StoredSince {
    pub(crate) fn of(schema: &Schema, previous: Option<(&Schema, &Self)>) -> Self {
        let since = |field: &Field| {
            let (previous, versions) = previous?;
            let at = previous.index_of(&field.name).filter(|&at| previous.fields[at].stored)?;
            versions.fields.get(at).copied()
        };
        let fields = schema.fields.iter().map(|field| since(field).unwrap_or(schema.version));
        let last_partial_version = previous.map_or(0, |(previous, versions)| {
            let is_whole = previous.fields.iter().all(|field| field.stored);
            if is_whole { versions.last_partial_version } else { previous.version }
        });
        Self { fields: fields.collect(), last_partial_version }
    }

    /// Whether an earlier schema version stored every field that it had.
    pub fn stored_all(&self, version: u32) -> bool {
        version > self.last_partial_version
    }

    /// The stored fields that a document written under `version` cannot have.
    pub fn unavailable<'a>(
        &'a self,
        schema: &'a Schema,
        version: u32,
    ) -> impl Iterator<Item = &'a Field> {
        let fields = if version < schema.version { &schema.fields[..] } else { &[] };
        (fields.iter().zip(self.fields.iter()))
            .filter(move |&(field, &since)| field.stored && since > version)
            .map(|(field, _)| field)
    }
}
