//! A schema as people write it, in JSON or TOML, and the checks that make it a [`Schema`].

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{DEFAULT_KEY, Field, FieldId, FieldKind, Schema, SchemaError, UnknownFields, quoted};
use crate::{
    Limits,
    document::{MAX_NAME_BYTES, RESERVED_NAMES},
};

/// Leaves room to count on from the greatest ID that a user chose.
const MAX_FIELD_ID: u32 = (1 << 29) - 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a schema: an object with `fields`")]
pub struct SchemaDraft {
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    matching: Option<bool>,
    #[serde(default)]
    inferred: bool,
    #[serde(default)]
    unknown_fields: UnknownFields,
    fields: Vec<FieldDraft>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a field: an object with `name` and `type`")]
struct FieldDraft {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<FieldId>,
    name: String,
    #[serde(rename = "type")]
    kind: FieldKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    stored: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    indexed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    filterable: Option<bool>,
    #[serde(default)]
    repeated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    weight: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    b: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    analyzer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dimensions: Option<u32>,
}

impl SchemaDraft {
    pub fn from_json(json: &str) -> Result<Self, SchemaError> {
        serde_json::from_str(json).map_err(|error| SchemaError::Invalid(error.to_string()))
    }

    /// Fills in the defaults. A field without an ID takes its namesake's in `current`, or a new one.
    pub(super) fn resolve(
        self,
        current: Option<&Schema>,
        limits: &Limits,
    ) -> Result<Schema, SchemaError> {
        limits.check_fields(self.fields.len())?;
        let given = self.fields.iter().filter_map(|field| field.id);
        let taken = given.chain(current.and_then(|schema| Some(schema.fields.last()?.id)));
        let mut last_id = taken.max().map_or(0, |id| id.0);
        if last_id > MAX_FIELD_ID {
            return Err(SchemaError::Invalid(format!("a field ID is at most {MAX_FIELD_ID}")));
        }
        let mut fields = Vec::new();
        for draft in self.fields {
            let namesake = current.and_then(|old| Some(old.fields[old.index_of(&draft.name)?].id));
            let id = draft.id.or(namesake).unwrap_or_else(|| {
                last_id += 1;
                FieldId(last_id)
            });
            let name = quoted(&draft.name);
            let invalid = |cause| SchemaError::Invalid(format!("field {name}: {cause}"));
            fields.push(draft.resolve(id).map_err(invalid)?);
        }
        fields.sort_by_key(|field| field.id);

        let key = self.key.unwrap_or_else(|| DEFAULT_KEY.to_owned());
        check_name(&key).map_err(|cause| SchemaError::Invalid(format!("key: {cause}")))?;
        let mut schema = Schema {
            version: self.version.unwrap_or(1),
            key,
            message: self.message,
            matching: self.matching.unwrap_or(true),
            inferred: self.inferred,
            unknown_fields: self.unknown_fields,
            fields: Vec::new(),
            index_by_name: HashMap::default(),
            has_vectors: false,
        };
        for field in fields {
            let clash = if schema.index_of(&field.name).is_some() {
                "appears twice"
            } else if schema.field_by_id(field.id).is_some() {
                "has the ID of another field"
            } else if field.kind == FieldKind::Vector && field.name == schema.key {
                "is the key, which cannot be a vector"
            } else {
                schema.push(field, limits)?;
                continue;
            };
            return Err(SchemaError::Invalid(format!("field {} {clash}", quoted(&field.name))));
        }
        Ok(schema)
    }
}

fn check_name(name: &str) -> Result<(), String> {
    if RESERVED_NAMES.contains(&name) {
        Err(format!("the name {name} is reserved"))
    } else if name.len() > MAX_NAME_BYTES {
        Err(format!("a name has at most {MAX_NAME_BYTES} bytes"))
    } else {
        Ok(())
    }
}

impl FieldDraft {
    fn resolve(self, id: FieldId) -> Result<Field, String> {
        check_name(&self.name)?;
        let text_options = [
            ("indexed", self.indexed == Some(true)),
            ("weight", self.weight.is_some()),
            ("b", self.b.is_some()),
            ("analyzer", self.analyzer.is_some()),
        ];
        if self.kind != FieldKind::Text
            && let Some((option, _)) = text_options.iter().find(|(_, given)| *given)
        {
            return Err(format!("`{option}` is for text fields, and this is a {}", self.kind));
        }
        let misfit = match (self.kind, self.dimensions) {
            (FieldKind::Vector, None | Some(0)) => Some("a vector field needs `dimensions`"),
            (FieldKind::Vector, _) if self.repeated || self.filterable == Some(true) => {
                Some("a vector field can be neither `repeated` nor `filterable`")
            }
            (FieldKind::Vector, _) | (_, None) => None,
            _ => Some("`dimensions` is for vector fields"),
        };
        misfit.map_or(Ok(()), Err)?;
        let default = Field::new(id, self.name, self.kind);
        let analyzer = self.analyzer.map_or(Ok(default.analyzer), |name| name.parse());
        let field = Field {
            stored: self.stored.unwrap_or(default.stored),
            indexed: self.indexed.unwrap_or(default.indexed),
            filterable: self.filterable.unwrap_or(default.filterable),
            repeated: self.repeated,
            weight: self.weight.map_or(default.weight, |weight| weight as f32),
            b: self.b.map_or(default.b, |b| b as f32),
            analyzer: analyzer.map_err(|error| error.to_string())?,
            dimensions: self.dimensions.unwrap_or(0),
            ..default
        };
        if !(0.0..=1e6).contains(&field.weight) {
            return Err("`weight` must be from 0 to 1,000,000".to_owned());
        }
        if !(0.0..=1.0).contains(&field.b) {
            return Err("`b` must be from 0 to 1".to_owned());
        }
        Ok(field)
    }
}

impl TryFrom<SchemaDraft> for Schema {
    type Error = SchemaError;

    fn try_from(draft: SchemaDraft) -> Result<Self, SchemaError> {
        draft.resolve(None, &Limits::NONE)
    }
}

impl From<Schema> for SchemaDraft {
    fn from(schema: Schema) -> Self {
        Self {
            version: Some(schema.version),
            key: Some(schema.key),
            message: schema.message,
            matching: Some(schema.matching),
            inferred: schema.inferred,
            unknown_fields: schema.unknown_fields,
            fields: schema.fields.into_iter().map(FieldDraft::from).collect(),
        }
    }
}

impl From<Field> for FieldDraft {
    fn from(field: Field) -> Self {
        let is_text = field.kind == FieldKind::Text;
        // Through decimal, so that 0.6 does not come back as 0.6000000238418579.
        let widen = |value: f32| value.to_string().parse().ok().filter(|_| is_text);
        Self {
            id: Some(field.id),
            name: field.name,
            kind: field.kind,
            stored: Some(field.stored),
            indexed: Some(field.indexed),
            filterable: Some(field.filterable),
            repeated: field.repeated,
            weight: widen(field.weight),
            b: widen(field.b),
            analyzer: is_text.then(|| field.analyzer.name()),
            dimensions: (field.kind == FieldKind::Vector).then_some(field.dimensions),
        }
    }
}
