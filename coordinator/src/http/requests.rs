//! Bodies and query parameters, as the gRPC requests that they stand for.

use serde::Deserialize;
use serde_json::value::RawValue;
use ysearch_proto::v1::{self, FieldNames, SearchRequest};
use ysearch_service::{ServiceResult, query_of};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SearchBody<'a> {
    #[serde(borrow)]
    query: Option<&'a RawValue>,
    text: Option<String>,
    operator: Option<Operator>,
    prefix_last: Option<bool>,
    search_fields: Option<Vec<String>>,
    #[serde(borrow)]
    filter: Option<&'a RawValue>,
    vector: Option<VectorBody>,
    limit: Option<u64>,
    fields: Option<Vec<String>>,
    count: Option<bool>,
    cursor: Option<String>,
    min_generation: Option<u64>,
    consistency: Option<Consistency>,
    at: Option<NumberOrText>,
    statistics_epoch: Option<u64>,
    timeout: Option<String>,
    sort: Option<Vec<String>>,
    #[serde(borrow)]
    aggregations: Option<&'a RawValue>,
    highlight: Option<bool>,
    explain: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct VectorBody {
    field: String,
    values: Vec<f32>,
    probes: Option<u32>,
    depth: Option<u32>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Operator {
    #[serde(alias = "OR")]
    Or = v1::Operator::Or as isize,
    #[serde(alias = "AND")]
    And = v1::Operator::And as isize,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Consistency {
    #[default]
    Eventual = v1::Consistency::Eventual as isize,
    Strong = v1::Consistency::Strong as isize,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Flush {
    #[default]
    True = v1::FlushMode::Now as isize,
    False = v1::FlushMode::No as isize,
    Wait = v1::FlushMode::Wait as isize,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    #[default]
    Refuse,
    Skip,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a whole number or a string")]
pub enum NumberOrText {
    Number(u64),
    Text(String),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PushParameters {
    pub flush: Flush,
    pub on_error: OnError,
    pub key: Option<String>,
    pub dry_run: bool,
    pub lines_before: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeleteParameters {
    pub flush: Flush,
    pub version: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeleteBody {
    pub keys: Vec<NumberOrText>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GetParameters {
    pub min_generation: Option<u64>,
    pub consistency: Consistency,
    pub at: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FlushBody {
    pub receipts: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AnalyzeBody {
    pub field: String,
    pub text: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LogParameters {
    pub limit: Option<u64>,
}

impl From<NumberOrText> for String {
    fn from(given: NumberOrText) -> Self {
        match given {
            NumberOrText::Number(number) => number.to_string(),
            NumberOrText::Text(text) => text,
        }
    }
}

impl SearchBody<'_> {
    pub fn into_request(self, namespace: String) -> ServiceResult<SearchRequest> {
        Ok(SearchRequest {
            namespace,
            query: self.query.map(query_of).transpose()?,
            text: self.text,
            operator: self.operator.unwrap_or(Operator::Or) as i32,
            prefix_last: self.prefix_last.unwrap_or_default(),
            search_fields: self.search_fields.unwrap_or_default(),
            filter: self.filter.map(query_of).transpose()?,
            vector: self.vector.map(|VectorBody { field, values, probes, depth }| {
                v1::VectorQuery { field, values, probes, depth }
            }),
            limit: self.limit,
            fields: self.fields.map(|names| FieldNames { names }),
            count: self.count.unwrap_or_default(),
            cursor: self.cursor,
            min_generation: self.min_generation,
            consistency: self.consistency.unwrap_or_default() as i32,
            at: self.at.map(Into::into),
            statistics_epoch: self.statistics_epoch,
            timeout: self.timeout,
            sort: self.sort.unwrap_or_default(),
            aggregations_json: self.aggregations.map(|json| json.get().to_owned()),
            highlight: self.highlight.unwrap_or_default(),
            explain: self.explain.unwrap_or_default(),
        })
    }
}
