//! Reading what callers send: queries and documents, with their errors in the API's form.

use serde_json::value::RawValue;
use ysearch_model::{Documents, Found, Limits, Query, QueryError, Syntax, Unreadable};
use ysearch_proto::v1::{self, query::Form};
use ysearch_search::PlanError;

use crate::{ServiceError, ServiceResult};

/// A JSON string is in the query language, and anything else is a tree.
pub fn query_of(json: &RawValue) -> ServiceResult<v1::Query> {
    let form = match json.get() {
        text if text.starts_with('"') => {
            Form::Language(serde_json::from_str(text).map_err(ServiceError::invalid)?)
        }
        tree => Form::TreeJson(tree.to_owned()),
    };
    Ok(v1::Query { form: Some(form) })
}

/// Stops at the first that is bad, and names its line.
pub fn each_document<'a, T>(
    documents: Documents<'a>,
    mut read: impl FnMut(&'a str) -> ServiceResult<T>,
) -> ServiceResult<Vec<T>> {
    let one = |found| {
        let (line, text) = match found {
            Ok(Found { line, text }) => (line, text),
            Err(Unreadable { line, cause }) => (line, Err(cause)),
        };
        let outcome = text.map_err(ServiceError::invalid).and_then(&mut read);
        outcome.map_err(|error| error.context(format_args!("line {line}")))
    };
    documents.map(one).collect()
}

pub(crate) fn refusal(error: PlanError) -> ServiceError {
    match error {
        PlanError::Limit(limit) => limit.into(),
        error => ServiceError::invalid(error),
    }
}

pub(crate) fn parse(
    query: Option<&v1::Query>,
    syntax: Syntax,
    limits: &Limits,
) -> ServiceResult<Option<Query>> {
    let parsed = query.map(|query| match &query.form {
        Some(Form::Language(text)) => Query::parse(text, syntax, limits),
        Some(Form::TreeJson(json)) => Query::from_json(json, syntax, limits),
        None => Query::parse("", syntax, limits),
    });
    parsed.transpose().map_err(|error| {
        let error = match error {
            QueryError::Limit(limit) => limit.into(),
            error => ServiceError::invalid(error),
        };
        error.context(if syntax == Syntax::Filter { "filter" } else { "query" })
    })
}
