//! One field of a schema.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Serialize};

use crate::{Analyzer, Value, document::FieldError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FieldId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum FieldKind {
    Text,
    Keyword,
    Number,
    Bool,
    Timestamp,
    Vector,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub id: FieldId,
    /// Dotted, for a value inside an object.
    pub name: String,
    pub kind: FieldKind,
    pub stored: bool,
    /// Analyzed and scored. Only text is.
    pub indexed: bool,
    pub filterable: bool,
    /// Takes several values. Under an inferred schema every field does, whatever this says.
    pub repeated: bool,
    pub weight: f32,
    pub b: f32,
    pub analyzer: Analyzer,
    /// Zero unless it is a vector.
    pub dimensions: u32,
}

impl Field {
    pub(super) fn new(id: FieldId, name: String, kind: FieldKind) -> Self {
        Self {
            id,
            name,
            kind,
            stored: true,
            indexed: kind == FieldKind::Text,
            filterable: !matches!(kind, FieldKind::Text | FieldKind::Vector),
            repeated: false,
            weight: 1.0,
            b: 0.75,
            analyzer: Analyzer::default(),
            dimensions: 0,
        }
    }

    /// Reads a literal, such as a query's, as a value of this field.
    pub fn parse<'a>(&self, text: &'a str) -> Result<Value<'a>, FieldError> {
        self.parse_text(text.into())
    }

    pub(crate) fn parse_text<'a>(&self, text: Cow<'a, str>) -> Result<Value<'a>, FieldError> {
        let value = match self.kind {
            FieldKind::Text | FieldKind::Keyword => return Ok(Value::Text(text)),
            FieldKind::Number => text.parse().ok().map(Value::Number),
            FieldKind::Bool => text.to_ascii_lowercase().parse().ok().map(Value::Bool),
            FieldKind::Timestamp => text.parse().ok().map(Value::Timestamp),
            FieldKind::Vector => None,
        };
        value.ok_or_else(|| FieldError::mismatch(&self.name, self.kind.expected(), quoted(&text)))
    }
}

/// The start of a user's text, in quotes, for a message.
pub(crate) fn quoted(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(80)];
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}

impl FieldKind {
    const ALL: [Self; 6] =
        [Self::Text, Self::Keyword, Self::Number, Self::Bool, Self::Timestamp, Self::Vector];

    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Keyword => "keyword",
            Self::Number => "number",
            Self::Bool => "bool",
            Self::Timestamp => "timestamp",
            Self::Vector => "vector",
        }
    }

    pub(crate) fn expected(self) -> &'static str {
        match self {
            Self::Text => "a string (type text)",
            Self::Keyword => "a string (type keyword)",
            Self::Number => "a number",
            Self::Bool => "true or false (type bool)",
            Self::Timestamp => "a timestamp, such as 2020-01-31 or 2020-01-31T09:30:00Z",
            Self::Vector => "an array of numbers (type vector)",
        }
    }
}

impl TryFrom<String> for FieldKind {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::ALL.into_iter().find(|kind| kind.name() == name).ok_or_else(|| {
            let types = Self::ALL.map(Self::name).join(", ");
            format!("there is no type {}; the types are: {types}", quoted(&name))
        })
    }
}

impl fmt::Display for FieldKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
