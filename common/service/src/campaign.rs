//! What a campaign says, as it is pushed and as it is stored.

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::value::RawValue;
use ysearch_model::{Limits, Schema, Syntax};
use ysearch_search::{Plan, Question};

use crate::{
    ServiceError, ServiceResult,
    question::{parse, query_of, refusal},
};

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Definition<'a> {
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub query: Option<&'a RawValue>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub filter: Option<&'a RawValue>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub search_fields: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_score: Option<f32>,
    // These are read as a document's are.
    #[serde(default, skip_serializing, rename = "id")]
    _id: IgnoredAny,
    #[serde(default, skip_serializing)]
    _version: IgnoredAny,
    #[serde(default, skip_serializing)]
    _deleted: IgnoredAny,
}

impl<'a> Definition<'a> {
    pub fn read(json: &'a str) -> ServiceResult<Self> {
        let definition: Self = serde_json::from_str(json).map_err(ServiceError::invalid)?;
        if definition.query.is_none() && definition.filter.is_none() {
            return Err(ServiceError::invalid("a campaign needs a `query` or a `filter`"));
        }
        if definition.min_score.is_some_and(|score| !score.is_finite()) {
            return Err(ServiceError::invalid("`min_score` is too large"));
        }
        Ok(definition)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("it has only string keys")
    }

    pub fn plan(&self, schema: &Schema, limits: &Limits) -> ServiceResult<Plan> {
        let read = |json: Option<&RawValue>, syntax| {
            parse(json.map(query_of).transpose()?.as_ref(), syntax, limits)
        };
        let question = Question {
            query: read(self.query, Syntax::Query)?,
            filter: read(self.filter, Syntax::Filter)?,
            search_fields: self.search_fields.clone(),
            ..Question::default()
        };
        Plan::new(schema, &question, limits).map_err(refusal)
    }
}
