//! Which stored fields a document predates. It is kept beside each schema, so that a reader needs
//! no earlier one.

use std::sync::Arc;

use ysearch_model::{Field, Schema};

/// For each field of a schema, in order, the version from which it has been stored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredSince(pub(crate) Arc<[u32]>);

impl StoredSince {
    pub(crate) fn of(schema: &Schema, previous: Option<(&Schema, &Self)>) -> Self {
        let since = |field: &Field| {
            let (previous, versions) = previous?;
            let at = previous.index_of(&field.name).filter(|&at| previous.fields[at].stored)?;
            versions.0.get(at).copied()
        };
        Self(schema.fields.iter().map(|field| since(field).unwrap_or(schema.version)).collect())
    }

    /// The stored fields that a document written under `version` cannot have.
    pub fn unavailable<'a>(
        &'a self,
        schema: &'a Schema,
        version: u32,
    ) -> impl Iterator<Item = &'a Field> {
        let fields = if version < schema.version { &schema.fields[..] } else { &[] };
        (fields.iter().zip(self.0.iter()))
            .filter(move |&(field, &since)| field.stored && since > version)
            .map(|(field, _)| field)
    }
}
