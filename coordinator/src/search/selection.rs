//! What a hit shows of its document.

use std::collections::BTreeSet;

use ysearch_catalog::Generation;
use ysearch_model::{DocumentId, Field, Schema, project};
use ysearch_proto::v1::{FieldNames, Highlight, Hit, Span};
use ysearch_search::Snippet;
use ysearch_service::{
    ServiceError, ServiceResult,
    worker::{Content, Row},
};

const PAYLOAD: &str = "_payload";

pub struct Selection {
    /// Without them, every stored field. The name of an object stands for all that is in it.
    names: Option<BTreeSet<String>>,
    payload: bool,
    content: Content,
}

impl Selection {
    pub const EVERYTHING: Self = Self { names: None, payload: true, content: Content::Vectors };

    pub fn new(asked: Option<&FieldNames>, schema: &Schema) -> ServiceResult<Self> {
        let Some(asked) = asked else {
            return Ok(Self { names: None, payload: false, content: Content::Fields });
        };
        let mut names: BTreeSet<_> = asked.names.iter().cloned().collect();
        let payload = names.remove(PAYLOAD);
        for name in &names {
            let known = schema.fields.iter().filter(|field| field.stored).map(|field| &field.name);
            if known.chain([&schema.key]).any(|known| enclosing(known).any(|outer| outer == name)) {
                continue;
            }
            return Err(match schema.field(name) {
                Ok(_) => ServiceError::invalid(format!("fields: {name:?} is not stored")),
                Err(unknown) => ServiceError::invalid(unknown).context("fields"),
            });
        }
        let is_named = |field: &Field| enclosing(&field.name).any(|outer| names.contains(outer));
        let content = if schema.fields.iter().any(|field| field.dimensions > 0 && is_named(field)) {
            Content::Vectors
        } else if payload || !names.is_empty() {
            Content::Fields
        } else {
            Content::Key
        };
        Ok(Self { names: Some(names), payload, content })
    }

    pub fn content(&self) -> Content {
        self.content
    }

    fn shows(&self, name: &str) -> bool {
        self.names.as_ref().is_none_or(|names| enclosing(name).any(|outer| names.contains(outer)))
    }

    pub fn hit(&self, generation: &Generation, row: Row, score: f32) -> ServiceResult<Hit> {
        let Row { key, version, schema_version, stored, payload } = row;
        let fields_json = match &self.names {
            None => stored,
            Some(names) if names.is_empty() => "{}".to_owned(),
            Some(_) => {
                project(&stored, &|name, _| self.shows(name)).map_err(ServiceError::internal)?
            }
        };
        let unavailable = generation.stored_since.unavailable(&generation.schema, schema_version);
        Ok(Hit {
            id: DocumentId::of_key(&key).to_string(),
            key,
            version: version.to_string(),
            score,
            highlights: Vec::new(),
            explanation_json: None,
            fields_json,
            payload: payload.filter(|_| self.payload).map(Into::into),
            unavailable: unavailable
                .filter(|field| {
                    self.shows(&field.name)
                        && (field.dimensions == 0 || self.content == Content::Vectors)
                })
                .map(|field| field.name.clone())
                .collect(),
        })
    }
}

pub fn highlight(Snippet { field, text, marks }: Snippet) -> Highlight {
    let offsets = marks.iter().map(|mark| Span { start: mark.start as u32, end: mark.end as u32 });
    Highlight { field, text, offsets: offsets.collect() }
}

/// `a`, `a.b` and `a.b.c`, for `a.b.c`.
fn enclosing(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('.').map(|(end, _)| &name[..end]).chain([name])
}
