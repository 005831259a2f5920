//! A search request, planned against the generation that it will read.

use std::sync::Arc;

use ysearch_model::{Limits, Query, QueryError, Syntax};
use ysearch_proto::v1::{self, SearchRequest, query::Form};
use ysearch_search::{Operator, Plan, PlanError, Question, VectorQuestion};

use super::Pinned;
use crate::{ServiceError, ServiceResult};

#[derive(Clone, Debug)]
pub struct Job {
    pub pinned: Pinned,
    /// A worker in another process makes the same plan of it.
    pub request: Arc<SearchRequest>,
    pub plan: Plan,
}

impl Job {
    pub fn new(
        pinned: Pinned,
        request: Arc<SearchRequest>,
        limits: &Limits,
    ) -> ServiceResult<Self> {
        let question = Question {
            query: parse(request.query.as_ref(), Syntax::Query, limits)?,
            text: request.text.clone(),
            operator: match v1::Operator::try_from(request.operator) {
                Ok(v1::Operator::Or) => Operator::Or,
                Ok(v1::Operator::And) => Operator::And,
                Err(unknown) => return Err(ServiceError::invalid(unknown).context("operator")),
            },
            prefix_last: request.prefix_last,
            search_fields: request.search_fields.clone(),
            vector: request.vector.clone().map(
                |v1::VectorQuery { field, values, probes, .. }| VectorQuestion {
                    field,
                    values,
                    probes,
                },
            ),
            filter: parse(request.filter.as_ref(), Syntax::Filter, limits)?,
        };
        match Plan::new(&pinned.generation.schema, &question, limits) {
            Ok(plan) => Ok(Self { pinned, request, plan }),
            Err(PlanError::Limit(limit)) => Err(limit.into()),
            Err(error) => Err(ServiceError::invalid(error)),
        }
    }

    pub fn retained(&self) -> Self {
        Self { pinned: self.pinned.retained(), ..self.clone() }
    }
}

fn parse(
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
