//! Which schema may follow which.

use std::fmt::Debug;

use super::{Field, Schema, SchemaDraft, SchemaError, quoted};
use crate::Limits;

impl SchemaDraft {
    /// The schema that a namespace has once this is applied: `current` itself if nothing differs,
    /// and otherwise the next version.
    pub fn apply(self, current: Option<&Schema>, limits: &Limits) -> Result<Schema, SchemaError> {
        let mut next = self.resolve(current, limits)?;
        next.version = current.map_or(0, |schema| schema.version);
        if Some(&next) != current {
            next.version += 1;
            // An inferred schema that is carried to a new namespace must still read its documents.
            next.inferred &= current.is_none();
        }
        current.map_or(Ok(()), |current| current.check_successor(&next))?;
        Ok(next)
    }
}

impl Schema {
    /// Whether segments built under this schema can be served beside those built under `next`.
    fn check_successor(&self, next: &Schema) -> Result<(), SchemaError> {
        let message = |schema: &Schema| schema.message.clone().unwrap_or_default();
        let mut differences = Vec::from_iter(
            [
                difference("key", &self.key, &next.key),
                difference("message", message(self), message(next)),
                difference("matching", self.matching, next.matching),
            ]
            .into_iter()
            .flatten(),
        );
        for old in &self.fields {
            let changes = match (next.field_by_id(old.id), next.index_of(&old.name)) {
                (Some(new), _) => field_differences(old, new),
                (None, Some(at)) => {
                    Vec::from_iter(difference("id", old.id.0, next.fields[at].id.0))
                }
                (None, None) => vec!["removed".to_owned()],
            };
            let name = quoted(&old.name);
            differences.extend(changes.iter().map(|change| format!("field {name}: {change}")));
        }
        if differences.is_empty() {
            Ok(())
        } else {
            Err(SchemaError::Incompatible { version: self.version, differences })
        }
    }

    /// This schema with the fields of `inferred` that it lacks, as the next version if there are
    /// any. Builders infer at the same time, and the publisher takes their fields in turn. An
    /// applied schema takes none.
    pub fn extended(&self, inferred: &Schema, limits: &Limits) -> Result<Schema, SchemaError> {
        let mut next = self.clone();
        for field in &inferred.fields {
            if self.inferred && self.index_of(&field.name).is_none() && field.name != self.key {
                next.push(Field { id: next.next_id(), ..field.clone() }, limits)?;
                next.version = self.version + 1;
            }
        }
        Ok(next)
    }
}

fn field_differences(old: &Field, new: &Field) -> Vec<String> {
    if old.name != new.name {
        return vec![format!("renamed, or its ID {} reused, for {}", old.id.0, quoted(&new.name))];
    }
    if old.kind != new.kind {
        return vec![format!("type {} -> {}", old.kind, new.kind)];
    }
    let differences = [
        difference("stored", old.stored, new.stored).filter(|_| old.stored),
        difference("indexed", old.indexed, new.indexed),
        difference("filterable", old.filterable, new.filterable),
        difference("repeated", old.repeated, new.repeated),
        difference("dimensions", old.dimensions, new.dimensions),
        difference("analyzer", old.analyzer.name(), new.analyzer.name()),
    ];
    differences.into_iter().flatten().collect()
}

fn difference<T: PartialEq + Debug>(option: &str, old: T, new: T) -> Option<String> {
    (old != new).then(|| format!("{option} {old:?} -> {new:?}"))
}
