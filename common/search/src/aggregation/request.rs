//! Aggregations as a request gives them, checked against the schema.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;
use ysearch_model::{Field, FieldKind, Number, Schema};

use super::{Aggregation, Kind, Range, interval::Interval};
use crate::{
    PlanError,
    columns::{filterable, refusal},
};

const DEFAULT_TERMS: usize = 10;
const MAX_AGGREGATIONS: usize = 64;
const MAX_RANGES: usize = 256;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Asked {
    Terms { field: String, limit: Option<usize> },
    Stats { field: String },
    Range { field: String, ranges: Vec<AskedRange> },
    Histogram { field: String, interval: serde_json::Number },
    DateHistogram { field: String, interval: String },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AskedRange {
    from: Option<Json>,
    to: Option<Json>,
}

pub fn read(schema: &Schema, json: &str) -> Result<Vec<Aggregation>, PlanError> {
    let asked: BTreeMap<String, Asked> =
        serde_json::from_str(json).map_err(|error| PlanError::Aggregations(error.to_string()))?;
    if asked.len() > MAX_AGGREGATIONS {
        return Err(PlanError::Aggregations(format!("a request has at most {MAX_AGGREGATIONS}")));
    }
    asked.into_iter().map(|(name, asked)| resolve(schema, name, asked)).collect()
}

fn resolve(schema: &Schema, name: String, asked: Asked) -> Result<Aggregation, PlanError> {
    let (Asked::Terms { field, .. }
    | Asked::Stats { field }
    | Asked::Range { field, .. }
    | Asked::Histogram { field, .. }
    | Asked::DateHistogram { field, .. }) = &asked;
    let field = filterable(schema, field, "aggregated")?;
    let refuse = |cause: &str| refusal(&field.name, cause);
    let kind = match (asked, field.kind) {
        (Asked::Terms { limit, .. }, _) => Kind::Terms { limit: limit.unwrap_or(DEFAULT_TERMS) },
        (Asked::Range { ranges, .. }, _) if ranges.len() > MAX_RANGES => {
            return Err(refuse(&format!("an aggregation has at most {MAX_RANGES} ranges")));
        }
        (Asked::Range { ranges, .. }, _) => {
            let range = |AskedRange { from, to }| {
                Ok(Range { from: bound(field, from)?, to: bound(field, to)? })
            };
            Kind::Ranges(ranges.into_iter().map(range).collect::<Result<_, PlanError>>()?)
        }
        (Asked::Stats { .. }, FieldKind::Number | FieldKind::Timestamp) => Kind::Stats,
        (Asked::Histogram { interval, .. }, FieldKind::Number) => {
            let width =
                interval.to_string().parse::<Number>().ok().filter(|width| width.as_f64() > 0.0);
            Kind::Histogram(Interval::Width(
                width.ok_or_else(|| refuse("an interval is above zero"))?,
            ))
        }
        (Asked::DateHistogram { interval, .. }, FieldKind::Timestamp) => Kind::Histogram(
            Interval::of_time(&interval).ok_or_else(|| refuse(Interval::TIME_FORMS))?,
        ),
        (_, FieldKind::Number) => return Err(refuse("it is a number, so use histogram")),
        (_, FieldKind::Timestamp) => {
            return Err(refuse("it is a timestamp, so use date_histogram"));
        }
        (_, kind) => return Err(refuse(&format!("it is a {kind}, so use terms or range"))),
    };
    Ok(Aggregation { name, field: field.id, values: field.kind, kind })
}

fn bound(field: &Field, given: Option<Json>) -> Result<Option<Vec<u8>>, PlanError> {
    let Some(given) = given else { return Ok(None) };
    let (text, mut key) =
        (given.as_str().map_or_else(|| given.to_string(), str::to_owned), Vec::new());
    field.parse(&text)?.sort_key(&mut key);
    Ok(Some(key))
}
