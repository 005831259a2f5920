//! Rewriting a document's values as the types of another schema, where that loses nothing.

use indexmap::IndexMap;
use serde_json::{Value, value::RawValue};

use crate::{Field, FieldKind, Schema};

impl Schema {
    /// `42` becomes `"42"` for a string field, `"42"` becomes `42` for a number, and `["a"]`
    /// becomes `"a"` for a field that is not repeated. What cannot be converted is left as it is.
    pub fn convert(&self, object: &str) -> serde_json::Result<String> {
        self.convert_value(object.trim_ascii(), None)
    }

    fn convert_value(&self, json: &str, name: Option<&str>) -> serde_json::Result<String> {
        let field = name.and_then(|name| Some(&self.fields[self.index_of(name)?]));
        if json.starts_with('{') {
            let mut members = Vec::new();
            for (member, value) in serde_json::from_str::<IndexMap<String, &RawValue>>(json)? {
                let child = name.map_or_else(|| member.clone(), |name| format!("{name}.{member}"));
                let value = self.convert_value(value.get(), Some(&child))?;
                members.push(format!("{}:{value}", Value::from(member)));
            }
            Ok(format!("{{{}}}", members.join(",")))
        } else if json.starts_with('[') {
            let items = serde_json::from_str::<Vec<&RawValue>>(json)?.into_iter();
            let items = items.map(|item| self.convert_value(item.get(), name));
            Ok(match &items.collect::<Result<Vec<_>, _>>()?[..] {
                [only] if field.is_some_and(|field| !field.repeated) => only.clone(),
                items => format!("[{}]", items.join(",")),
            })
        } else {
            Ok(field.and_then(|field| convert_scalar(field, json)).unwrap_or_else(|| json.into()))
        }
    }
}

fn convert_scalar(field: &Field, json: &str) -> Option<String> {
    match (field.kind, serde_json::from_str::<String>(json).ok()) {
        (FieldKind::Text | FieldKind::Keyword, None) if json != "null" => {
            Some(format!("\"{json}\""))
        }
        (FieldKind::Text | FieldKind::Keyword, _) | (_, None) => None,
        (_, Some(text)) if text.is_empty() => Some("null".to_owned()),
        (FieldKind::Number, Some(text)) => text.parse::<serde_json::Number>().ok().map(|_| text),
        (FieldKind::Bool, Some(text)) => {
            text.to_lowercase().parse::<bool>().ok().map(|value| value.to_string())
        }
        _ => None,
    }
}
