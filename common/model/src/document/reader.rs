//! Gives each value of a document its meaning under a schema.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use indexmap::IndexMap;

use super::{
    Document, DocumentError, FieldError, MAX_NAME_BYTES, RESERVED_NAMES, project,
    walk::{JsonString, Scalar, syntax_error, walk},
};
use crate::{Field, FieldKind, Limits, Number, Schema, UnknownFields, Value, Vector, Version};

/// What one document holds under a name that the schema lacks.
#[derive(Debug, Default)]
pub(crate) struct Sighting<'a> {
    pub values: Vec<Scalar<'a>>,
    pub in_array: bool,
}

type Sightings<'a> = IndexMap<String, Sighting<'a>, foldhash::fast::RandomState>;

pub(super) struct Reader<'s, 'a> {
    schema: &'s Schema,
    limits: &'s Limits,
    document: Document<'a>,
    /// Whether the stored fields are less than the whole document.
    leaves_out: bool,
    sightings: Option<Sightings<'a>>,
    /// The first value that was refused. It waits for the end, since a tombstone's do not matter.
    refused_value: Option<DocumentError>,
    /// The fields that have a value, a bit each, where a second value is an error.
    filled: Vec<u64>,
}

impl Schema {
    /// Reads a document that [`Self::read_within`] has admitted.
    pub fn read<'a>(&self, json: &'a str) -> Result<Document<'a>, DocumentError> {
        self.read_within(json, &Limits::NONE)
    }

    pub fn read_within<'a>(
        &self,
        json: &'a str,
        limits: &Limits,
    ) -> Result<Document<'a>, DocumentError> {
        let Reader { mut document, leaves_out, .. } = Reader::run(self, json, limits, None)?;
        if document.deleted {
            document.vectors.clear();
            (document.values, document.payload, document.stored) = (Vec::new(), None, "{}".into());
        } else if leaves_out {
            let is_stored =
                |name: &str, value: &str| match self.index_of(name).map(|at| &self.fields[at]) {
                    _ if name == self.key => true,
                    Some(field) => field.stored && field.kind != FieldKind::Vector,
                    // What is empty makes no field, and stays as it does in a document that is stored whole.
                    None => {
                        !name.starts_with('_')
                            && (value == "null"
                                || value.bytes().all(|byte| b"{}[] \t\r\n".contains(&byte)))
                    }
                };
            document.stored =
                project(json, &is_stored).map_err(|error| syntax_error(json, error))?.into();
        }
        Ok(document)
    }

    pub(crate) fn sight_unknown_fields<'a>(
        &self,
        json: &'a str,
        limits: &Limits,
    ) -> Result<Sightings<'a>, DocumentError> {
        let reader = Reader::run(self, json, limits, self.inferred.then(Sightings::default))?;
        Ok(reader.sightings.filter(|_| !reader.document.deleted).unwrap_or_default())
    }
}

impl<'s, 'a> Reader<'s, 'a> {
    #[inline]
    fn run(
        schema: &'s Schema,
        json: &'a str,
        limits: &'s Limits,
        sightings: Option<Sightings<'a>>,
    ) -> Result<Self, DocumentError> {
        limits.check_document_bytes(json.len())?;
        let document = Document {
            key: "".into(),
            version: None,
            deleted: false,
            payload: None,
            values: Vec::with_capacity(schema.fields.len().min(32)),
            vectors: Vec::new(),
            stored: json.trim_ascii().into(),
        };
        let filled = vec![0; if schema.inferred { 0 } else { schema.fields.len().div_ceil(64) }];
        let (leaves_out, refused_value) = (false, None);
        let mut reader =
            Self { schema, limits, document, leaves_out, sightings, refused_value, filled };
        walk(json, &mut reader)?;
        if reader.document.key.is_empty() {
            return Err(DocumentError::MissingKey(schema.key.clone()));
        }
        match reader.refused_value.take() {
            Some(error) if !reader.document.deleted => Err(error),
            _ => Ok(reader),
        }
    }

    #[inline]
    pub(super) fn check_container(&self, name: &str, depth: usize) -> Result<(), DocumentError> {
        check_name(name)?;
        Ok(self.limits.check_nesting(depth)?)
    }

    #[inline]
    pub(super) fn is_special(&self, name: &str) -> bool {
        name == self.schema.key
            || name.starts_with('_') && RESERVED_NAMES.contains(&name)
            || self.schema.vector_index(name).is_some()
    }

    /// Takes the key, a vector or a reserved member from its JSON text, in which no digit is lost.
    pub(super) fn take_special(
        &mut self,
        name: &str,
        json: &'a str,
        in_array: bool,
    ) -> Result<(), DocumentError> {
        let text =
            string_of(json).map_err(|_| FieldError::new(name, "has an invalid \\u escape"))?;
        let mismatch = |expected| {
            let found = &json[..json.floor_char_boundary(80)];
            DocumentError::from(FieldError::mismatch(name, expected, found))
        };
        self.leaves_out |= name != self.schema.key;
        match name {
            _ if json == "null" => {}
            "_deleted" => {
                self.document.deleted = json.parse().map_err(|_| mismatch("true or false"))?;
            }
            "_payload" => {
                let bytes = text.and_then(|text| BASE64_STANDARD.decode(&*text).ok());
                self.document.payload = Some(bytes.ok_or_else(|| mismatch("a base64 string"))?);
            }
            "_version" => {
                let version = match text.filter(|text| !text.is_empty()) {
                    Some(text) => Some((Version::string(&text), 0)),
                    None if json.starts_with('{') => Version::from_json_object(json),
                    None => json.parse().ok().map(|value| (Version::integer(value), 0)),
                };
                let expected = "an integer from 0 to 2^64 - 1, or a string that is not empty";
                let (version, steps) = version.ok_or_else(|| mismatch(expected))?;
                self.limits.check_version_bytes(version.as_bytes().len())?;
                self.limits.check_version_bytes(steps.into())?;
                self.document.version = Some(version.nth_successor(steps.into()));
            }
            _ if let Some(index) = self.schema.vector_index(name) => {
                // A table holds a vector as text.
                let taken = self.take_vector(index, text.as_deref().unwrap_or(json), in_array);
                self.refused_value = self.refused_value.take().or(taken.err().map(Into::into));
            }
            _ if in_array || !self.document.key.is_empty() => {
                return Err(FieldError::new(name, "the key must be a single value").into());
            }
            _ => {
                let key = text.or_else(|| integer_of(json).map(Cow::from));
                let expected = "a key: an integer, or a string that is not empty";
                let key = key.filter(|key| !key.is_empty()).ok_or_else(|| mismatch(expected))?;
                self.limits.check_key_bytes(key.len())?;
                if let Some(index) = self.schema.index_of(name) {
                    let value = self.schema.fields[index].parse_text(key.clone())?;
                    self.document.values.push((index, value));
                }
                self.document.key = key;
            }
        }
        Ok(())
    }

    fn take_vector(&mut self, index: usize, json: &str, in_array: bool) -> Result<(), FieldError> {
        let Field { name, kind, dimensions, .. } = &self.schema.fields[index];
        if in_array || self.document.vectors.iter().any(|(taken, _)| *taken == index) {
            return Err(FieldError::new(name, "a vector field takes one vector"));
        }
        let found = &json[..json.floor_char_boundary(80)];
        let values: Vec<f32> = serde_json::from_str(json)
            .map_err(|_| FieldError::mismatch(name, kind.expected(), found))?;
        let vector =
            Vector::new(&values, *dimensions).map_err(|cause| FieldError::new(name, cause))?;
        self.document.vectors.push((index, vector));
        Ok(())
    }

    #[inline]
    pub(super) fn take_value(&mut self, name: &str, value: Scalar<'a>, in_array: bool) {
        if self.refused_value.is_some() {
            return;
        }
        let taken = match self.schema.index_of(name) {
            Some(index) => self.take_known(index, value, in_array).map_err(DocumentError::from),
            None => self.take_unknown(name, value, in_array),
        };
        if let Err(error) = taken {
            self.refused_value = Some(error);
        }
    }

    #[inline]
    fn take_known(
        &mut self,
        index: usize,
        value: Scalar<'a>,
        in_array: bool,
    ) -> Result<(), FieldError> {
        let field = &self.schema.fields[index];
        if !field.repeated && !self.schema.inferred {
            let (word, bit) = (&mut self.filled[index / 64], 1 << (index % 64));
            if in_array || *word & bit != 0 {
                let cause = "expected one value, as the field is not `repeated`, found";
                let found = if in_array { "an array" } else { "a second" };
                return Err(FieldError::new(&field.name, format_args!("{cause} {found}")));
            }
            *word |= bit;
        }
        self.leaves_out |= !field.stored;
        if let Some(value) = convert(field, value, self.schema.inferred)? {
            self.document.values.push((index, value));
        }
        Ok(())
    }

    fn take_unknown(
        &mut self,
        name: &str,
        value: Scalar<'a>,
        in_array: bool,
    ) -> Result<(), DocumentError> {
        if let Some(sightings) = &mut self.sightings {
            check_name(name)?;
            let sighting = sightings.entry(name.to_owned()).or_default();
            sighting.values.push(value);
            sighting.in_array |= in_array;
            return Ok(self.limits.check_fields(sightings.len())?);
        }
        let mut parents = name.rmatch_indices('.').map(|(dot, _)| &name[..dot]);
        if !self.schema.inferred
            && let Some(index) = parents.find_map(|parent| self.schema.index_of(parent))
        {
            let field = &self.schema.fields[index];
            return Err(
                FieldError::mismatch(&field.name, field.kind.expected(), "an object").into()
            );
        }
        self.leaves_out = true;
        match self.schema.unknown_fields {
            UnknownFields::Ignore => Ok(()),
            UnknownFields::Error => Err(self.schema.unknown(name).into()),
        }
    }
}

fn check_name(name: &str) -> Result<(), FieldError> {
    if name.len() > MAX_NAME_BYTES {
        return Err(FieldError::new(
            name,
            format_args!("a name has at most {MAX_NAME_BYTES} bytes"),
        ));
    }
    Ok(())
}

/// An inferred type was a guess, so under it a value is `lenient`ly read as that type where it can be.
#[inline]
fn convert<'a>(
    field: &Field,
    value: Scalar<'a>,
    lenient: bool,
) -> Result<Option<Value<'a>>, FieldError> {
    use FieldKind::{Bool, Keyword, Text, Timestamp};
    let mismatch = |value| FieldError::mismatch(&field.name, field.kind.expected(), value);
    Ok(Some(match (field.kind, value) {
        (Text | Keyword, Scalar::Text(text)) => Value::Text(text),
        (FieldKind::Number, Scalar::Integer(value)) => Value::Number(Number::from_integer(value)),
        (FieldKind::Number, Scalar::Float(value)) => {
            Value::Number(Number::from_f64(value).map_err(|_| mismatch(Scalar::Float(value)))?)
        }
        (Bool, Scalar::Bool(value)) => Value::Bool(value),
        (_, Scalar::Text(text)) if lenient && text.is_empty() => return Ok(None),
        (kind, Scalar::Text(text)) if lenient || kind == Timestamp => field.parse_text(text)?,
        (Text | Keyword, value) if lenient => Value::Text(value.to_string().into()),
        (_, value) => return Err(mismatch(value)),
    }))
}

/// The text of a JSON value that is a string.
#[inline]
fn string_of(json: &str) -> serde_json::Result<Option<Cow<'_, str>>> {
    match json.strip_circumfix('"', '"') {
        None => Ok(None),
        Some(plain) if !plain.contains('\\') => Ok(Some(plain.into())),
        Some(_) => serde_json::from_str(json).map(|JsonString(text)| Some(text)),
    }
}

/// The digits of a JSON value that is an integer of any size, also one written as `42.0`.
fn integer_of(json: &str) -> Option<&str> {
    let (whole, fraction) = json.split_once('.').unwrap_or((json, ""));
    let is_integer = whole.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    (is_integer && fraction.bytes().all(|byte| byte == b'0')).then_some(whole)
}
