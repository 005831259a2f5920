//! A search request, planned against the generation that it will read.

use std::sync::Arc;

use ysearch_model::{Limits, Syntax};
use ysearch_proto::v1::{self, SearchRequest};
use ysearch_search::{Aggregations, Operator, Plan, Question, Sort, VectorQuestion};

use super::Pinned;
use crate::{
    ServiceError, ServiceResult,
    question::{parse, refusal},
};

#[derive(Clone, Debug)]
pub struct Job {
    pub pinned: Pinned,
    /// A worker in another process makes the same plan of it.
    pub request: Arc<SearchRequest>,
    pub plan: Plan,
    pub sort: Option<Sort>,
    pub aggregations: Option<Aggregations>,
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
        let schema = &pinned.generation.schema;
        let aggregations = request.aggregations_json.as_deref();
        let aggregations =
            aggregations.map(|json| Aggregations::new(schema, json, limits)).transpose();
        Ok(Self {
            plan: Plan::new(schema, &question, limits).map_err(refusal)?,
            sort: Sort::new(schema, &request.sort)
                .map_err(|error| refusal(error).context("sort"))?,
            aggregations: aggregations.map_err(refusal)?,
            pinned,
            request,
        })
    }

    /// Whether it asks for more than the best hits and their count.
    pub fn has_details(&self) -> bool {
        self.sort.is_some() || self.aggregations.is_some() || self.request.explain
    }

    pub fn retained(&self) -> Self {
        Self { pinned: self.pinned.retained(), ..self.clone() }
    }
}
