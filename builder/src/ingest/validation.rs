//! Checks a push against a schema, inferring one where that is allowed. No I/O.

use std::{collections::BTreeMap, sync::Arc};

use ysearch_model::{DocumentError, Documents, Found, Inference, Limits, Schema, Unreadable};
use ysearch_service::{
    ServiceError, ServiceResult,
    builder::{Push, Refused},
};

use super::spool_file::Records;

/// Past this, the answer would be far larger than the request.
const MAX_REFUSED: usize = 250_000;

pub struct Validated {
    /// What the records fit.
    pub schema: Arc<Schema>,
    /// The schema has yet to be minted.
    pub is_inferred: bool,
    pub records: Records,
    pub refused: Vec<Refused>,
}

/// The documents refused so far, by their place in the request.
struct Refusals<'a> {
    push: &'a Push,
    refused: BTreeMap<usize, Refused>,
}

pub fn validate(
    push: &Push,
    current: Option<&Arc<Schema>>,
    limits: &Limits,
) -> ServiceResult<Validated> {
    let mut refusals = Refusals { push, refused: BTreeMap::new() };
    let mut inference = match current {
        None => Inference::first(push.key_field.as_deref(), limits)?,
        Some(schema) => {
            check_key_field(push, schema)?;
            if let Some(records) = refusals.read(schema, limits, schema.inferred)? {
                return Ok(refusals.finish(schema.clone(), false, records));
            }
            Inference::extending(schema, limits)
        }
    };
    refusals.each(|text| inference.observe(text).map(|()| true))?;
    let schema = Arc::new(inference.finish());
    let records = refusals.read(&schema, limits, false)?.unwrap_or_default();
    let is_inferred = records.count > 0 && current != Some(&schema);
    Ok(refusals.finish(schema, is_inferred, records))
}

fn check_key_field(push: &Push, schema: &Schema) -> ServiceResult<()> {
    match &push.key_field {
        Some(key) if *key != schema.key => Err(ServiceError::conflict(format!(
            "the namespace's key is the field {:?}, and cannot change to {key:?}",
            schema.key
        ))),
        _ => Ok(()),
    }
}

impl Refusals<'_> {
    /// Gives none if it meets a new field and `may_infer`.
    fn read(
        &mut self,
        schema: &Schema,
        limits: &Limits,
        may_infer: bool,
    ) -> ServiceResult<Option<Records>> {
        let mut records = Records::with_capacity(self.push.documents.len() / 8 * 9);
        let is_whole = self.each(|text| match schema.read_within(text, limits) {
            Ok(document) => {
                let source = (!document.deleted).then_some(text);
                records.push(&document.key, document.version.as_ref(), source);
                Ok(true)
            }
            Err(DocumentError::UnknownField(_)) if may_infer => Ok(false),
            Err(error) => Err(error),
        })?;
        Ok(is_whole.then_some(records))
    }

    /// Visits the documents that are not refused yet, until `visit` says false.
    fn each(
        &mut self,
        mut visit: impl FnMut(&str) -> Result<bool, DocumentError>,
    ) -> ServiceResult<bool> {
        for (place, found) in Documents::new(&self.push.documents).enumerate() {
            let Found { line, text } = found.map_err(|Unreadable { line, cause }| {
                self.error(line, ServiceError::invalid(cause))
            })?;
            if self.refused.contains_key(&place) {
                continue;
            }
            let visited = text.map_err(ServiceError::invalid).and_then(|text| Ok(visit(text)?));
            match visited {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(error) if !self.push.skip_bad => return Err(self.error(line, error)),
                Err(error) if self.refused.len() >= MAX_REFUSED => {
                    let context = format!("more than {MAX_REFUSED} documents of one batch are bad");
                    return Err(self.error(line, error).context(context));
                }
                Err(error) => {
                    let line = self.push.lines_before.saturating_add(line);
                    self.refused.insert(place, Refused { line, cause: error.message });
                }
            }
        }
        Ok(true)
    }

    fn error(&self, line: u64, error: ServiceError) -> ServiceError {
        error.context(format!("line {}", self.push.lines_before.saturating_add(line)))
    }

    fn finish(self, schema: Arc<Schema>, is_inferred: bool, records: Records) -> Validated {
        Validated { schema, is_inferred, records, refused: self.refused.into_values().collect() }
    }
}
