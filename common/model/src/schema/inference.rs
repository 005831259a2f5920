//! Working out fields from the documents that hold them.

use foldhash::HashMap;

use super::{Field, FieldKind, Schema, SchemaDraft, SchemaError};
use crate::{
    DocumentError, Limits, Timestamp,
    document::{Scalar, Sighting},
};

/// Text is worth filtering on, as a whole, only if it is no longer than this.
const SHORT_TEXT_BYTES: usize = 256;

/// Gathers the fields that documents hold beyond those of a schema.
#[derive(Debug)]
pub struct Inference {
    base: Schema,
    is_new: bool,
    limits: Limits,
    /// In the order of their first appearance.
    guesses: Vec<(String, Guess)>,
    index_by_name: HashMap<String, usize>,
}

#[derive(Debug, Default)]
struct Guess {
    /// None while only empty strings were seen, which exports write for any missing value.
    kind: Option<FieldKind>,
    repeated: bool,
    is_long: bool,
}

impl Inference {
    /// For a namespace that has no schema yet. The key is `id` unless one is given.
    pub fn first(key: Option<&str>, limits: &Limits) -> Result<Self, SchemaError> {
        let mut draft = SchemaDraft::default();
        draft.key = key.map(str::to_owned);
        let base = Schema { inferred: true, ..draft.try_into()? };
        Ok(Self { is_new: true, ..Self::extending(&base, limits) })
    }

    /// Under an applied schema this finds nothing, and refuses what that schema refuses.
    pub fn extending(schema: &Schema, limits: &Limits) -> Self {
        Self {
            base: schema.clone(),
            is_new: false,
            limits: *limits,
            guesses: Vec::new(),
            index_by_name: HashMap::default(),
        }
    }

    /// Takes note of a document's new fields. If it succeeds, the finished schema reads the
    /// document; if it fails, the document has left no trace.
    pub fn observe(&mut self, json: &str) -> Result<(), DocumentError> {
        let sightings = self.base.sight_unknown_fields(json, &self.limits)?;
        let known = self.guesses.len() + self.base.fields.len();
        let unseen = sightings.keys().filter(|name| !self.index_by_name.contains_key(*name));
        self.limits.check_fields(known + unseen.count())?;
        for (name, Sighting { values, in_array }) in sightings {
            let index = *self.index_by_name.entry(name).or_insert_with_key(|name| {
                self.guesses.push((name.clone(), Guess::default()));
                self.guesses.len() - 1
            });
            let guess = &mut self.guesses[index].1;
            guess.repeated |= in_array;
            values.iter().for_each(|value| guess.widen(value));
        }
        Ok(())
    }

    /// The first version, the next one, or the same schema if there was nothing new.
    pub fn finish(self) -> Schema {
        let mut schema = self.base;
        schema.version += u32::from(!self.is_new && !self.guesses.is_empty());
        for (name, guess) in self.guesses {
            let field = Field::new(schema.next_id(), name, guess.kind.unwrap_or(FieldKind::Text));
            let field = Field { filterable: !guess.is_long, repeated: guess.repeated, ..field };
            schema.push(field, &Limits::NONE).expect("`observe` has checked the limit");
        }
        schema
    }
}

impl Guess {
    fn widen(&mut self, value: &Scalar<'_>) {
        let kind = match value {
            Scalar::Text(text) if text.is_empty() => return,
            Scalar::Text(text) if text.parse::<Timestamp>().is_ok() => FieldKind::Timestamp,
            Scalar::Text(text) => {
                self.is_long |= text.len() > SHORT_TEXT_BYTES;
                FieldKind::Text
            }
            Scalar::Bool(_) => FieldKind::Bool,
            Scalar::Integer(_) | Scalar::Float(_) => FieldKind::Number,
        };
        // Every scalar can be read as text.
        let agrees = self.kind.is_none_or(|earlier| earlier == kind);
        self.kind = Some(if agrees { kind } else { FieldKind::Text });
    }
}
