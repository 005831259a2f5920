//! An export that is pushed to another namespace.

use std::collections::HashMap;

use ysearch_model::{DocumentError, DocumentId, GenerationId, NamespaceName, Schema, VersionKind};
use ysearch_proto::v1::{CopyRequest, WriteResponse};
use ysearch_segment::Row;
use ysearch_service::{ErrorCode, ServiceError, ServiceResult};

use super::{load::Load, write_record};
use crate::{Coordinator, namespace, pin::Wanted};

impl Coordinator {
    pub(crate) async fn copy_records(&self, request: CopyRequest) -> ServiceResult<WriteResponse> {
        let (builder, destination) = (self.builder()?, namespace(&request.destination)?);
        if request.destination == request.namespace {
            return Err(ServiceError::invalid("a namespace cannot be copied onto itself"));
        }
        let mut records = self.records(&request.namespace, None, request.lossy).await?;
        let schema = records.pinned.generation.schema.clone();
        let head = match self.pin(&destination, Wanted::REFRESHED).await {
            Ok(pin) => Some(pin.pinned.generation),
            Err(error) if error.code == ErrorCode::NotFound => None,
            Err(error) => return Err(error),
        };
        let target = match (request.schema_json, &head) {
            (None, Some(head)) => head.schema.clone(),
            (given, _) => {
                let json = given.unwrap_or_else(|| schema.to_json());
                let applied =
                    self.nudged(&destination, builder.apply_schema(&destination, &json).await)?;
                Schema::from_json(&applied.schema_json)?.into()
            }
        };
        let may_differ = target.fields != schema.fields || target.inferred != schema.inferred;
        // A field that an inferred schema lacks is added to it.
        let is_refused = |json: &str| match target.read(json) {
            Err(DocumentError::UnknownField(_)) => !target.inferred,
            read => read.is_err(),
        };

        let mut load = Load::new(self, &destination, &schema.key);
        while let Some(mut rows) = records.next_batch().await? {
            if let Some(head) = &head {
                self.leave_out_copied(&destination, head.id, &mut rows).await?;
            }
            for row in &mut rows {
                if may_differ && !row.stored.is_empty() && is_refused(&row.stored) {
                    row.stored = target.convert(&row.stored).map_err(ServiceError::internal)?;
                }
                load.add(&row.key, |lines| write_record(lines, &schema, row)).await?;
            }
        }
        load.finish().await
    }

    /// Only a minted version proves that a record is the same: a caller may use one twice.
    async fn leave_out_copied(
        &self,
        destination: &NamespaceName,
        head: GenerationId,
        rows: &mut Vec<Row>,
    ) -> ServiceResult<()> {
        let Some(control) = &self.0.parts.control else { return Ok(()) };
        let minted = rows.iter().filter(|row| row.version.kind() == VersionKind::Minted);
        let mut ids = Vec::from_iter(minted.map(|row| DocumentId::of_key(&row.key)));
        ids.sort_unstable();
        let located = control.locate(destination, &ids).await?;
        if located.generation >= Some(head) {
            let entries = located.locators.into_iter().map(|locator| locator.entry);
            let held: HashMap<_, _> = entries.map(|entry| (entry.id, entry.version)).collect();
            rows.retain(|row| held.get(&DocumentId::of_key(&row.key)) != Some(&row.version));
        }
        Ok(())
    }
}
