//! Walks a JSON object once, without building it, and hands each scalar and its dotted name to a
//! [`Reader`].

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize,
    de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{DocumentError, FieldError, reader::Reader};
use crate::schema::quoted;

const EXCERPT_BYTES: usize = 20;

#[derive(Clone, Debug)]
pub(crate) enum Scalar<'a> {
    Text(Cow<'a, str>),
    Integer(i128),
    Float(f64),
    Bool(bool),
}

impl fmt::Display for Scalar<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => formatter.write_str(&quoted(text)),
            Self::Integer(value) => value.fmt(formatter),
            Self::Float(value) => write!(formatter, "{value:?}"),
            Self::Bool(value) => value.fmt(formatter),
        }
    }
}

/// A JSON string, borrowed unless it has escapes.
#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct JsonString<'a>(#[serde(borrow)] pub Cow<'a, str>);

struct Walk<'r, 's, 'a> {
    reader: &'r mut Reader<'s, 'a>,
    /// The names seen in each open object, outermost first.
    names: Vec<Cow<'a, str>>,
    /// Why the walk stopped, since serde's error can only carry text.
    refusal: Option<DocumentError>,
}

/// One place in the document.
struct Node<'w, 'r, 's, 'a> {
    walk: &'w mut Walk<'r, 's, 'a>,
    name: &'w str,
    depth: usize,
    in_array: bool,
}

pub(super) fn walk<'a>(json: &'a str, reader: &mut Reader<'_, 'a>) -> Result<(), DocumentError> {
    if !json.trim_ascii_start().starts_with('{') {
        serde_json::from_str::<de::IgnoredAny>(json).map_err(|error| syntax_error(json, error))?;
        return Err(DocumentError::NotAnObject);
    }
    let mut walk = Walk { reader, names: Vec::with_capacity(16), refusal: None };
    let mut parser = serde_json::Deserializer::from_str(json);
    let root = Node { walk: &mut walk, name: "", depth: 0, in_array: false };
    let outcome = root.deserialize(&mut parser).and_then(|()| parser.end());
    outcome.map_err(|error| walk.refusal.unwrap_or_else(|| syntax_error(json, error)))
}

/// Callers name the line in their own file, so a document's first line goes unmentioned.
pub(super) fn syntax_error(json: &str, error: serde_json::Error) -> DocumentError {
    let line = json.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let rest = &line[line.floor_char_boundary(error.column().saturating_sub(1))..];
    let near = &rest[..rest.floor_char_boundary(EXCERPT_BYTES)];
    let cause = error.to_string().replace(" at line 1 column ", " at column ");
    DocumentError::Syntax(if error.is_eof() { cause } else { format!("{cause}, near {near:?}") })
}

impl<'a> Walk<'_, '_, 'a> {
    #[inline]
    fn check<E: de::Error>(&mut self, step: Result<(), impl Into<DocumentError>>) -> Result<(), E> {
        step.map_err(|error| {
            self.refusal = Some(error.into());
            E::custom("refused")
        })
    }

    /// Forgets the names of the object that has just ended, and returns one that it had twice.
    fn close_object(&mut self, first_name: usize) -> Option<Cow<'a, str>> {
        let names = &mut self.names[first_name..];
        names.sort_unstable_by(|left, right| (left.len(), left).cmp(&(right.len(), right)));
        let twice = names.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0].clone());
        self.names.truncate(first_name);
        twice
    }
}

impl<'a> Node<'_, '_, '_, 'a> {
    #[inline]
    fn scalar<E: de::Error>(self, value: Scalar<'a>) -> Result<(), E> {
        self.walk.reader.take_value(self.name, value, self.in_array);
        Ok(())
    }

    #[inline]
    fn child_name<'n>(&self, member: &'n str) -> Cow<'n, str> {
        if self.depth == 0 { member.into() } else { format!("{}.{member}", self.name).into() }
    }

    fn descend<E: de::Error>(&mut self) -> Result<(), E> {
        let admitted = self.walk.reader.check_container(self.name, self.depth + 1);
        self.walk.check(admitted)
    }
}

impl<'a> DeserializeSeed<'a> for Node<'_, '_, '_, 'a> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Node<'_, '_, '_, 'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.scalar(Scalar::Bool(value))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.scalar(Scalar::Integer(value.into()))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.scalar(Scalar::Integer(value.into()))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.scalar(Scalar::Float(value))
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'a str) -> Result<(), E> {
        self.scalar(Scalar::Text(text.into()))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.scalar(Scalar::Text(text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<(), A::Error> {
        self.descend()?;
        let Self { walk, name, depth, .. } = self;
        let depth = depth + 1;
        while items.next_element_seed(Node { walk, name, depth, in_array: true })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<(), A::Error> {
        self.descend()?;
        let first_name = self.walk.names.len();
        let (depth, in_array) = (self.depth + 1, self.in_array);
        while let Some(JsonString(member)) = members.next_key()? {
            let name = self.child_name(&member);
            if self.walk.reader.is_special(&name) {
                let json = members.next_value::<&RawValue>()?.get();
                let taken = self.walk.reader.take_special(&name, json, in_array);
                self.walk.check(taken)?;
            } else {
                members.next_value_seed(Node { walk: self.walk, name: &name, depth, in_array })?;
            }
            self.walk.names.push(member);
        }
        match self.walk.close_object(first_name) {
            None => Ok(()),
            Some(member) => {
                let error = FieldError::new(&self.child_name(&member), "appears twice");
                self.walk.check(Err(error))
            }
        }
    }
}
