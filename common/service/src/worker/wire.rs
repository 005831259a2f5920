//! The messages of the worker service, to and from the types of the trait.

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use tonic::{Code, Status};
use ysearch_model::{Malformed, Version};
use ysearch_proto::worker as proto;
use ysearch_search::{FieldStatistics, Hit, Statistics};

use super::{Content, Pinned, Row, Shard, WorkerError, unknown_segment};
use crate::ServiceResult;

const DECLINED: &str = "declined";
const UNFAMILIAR: &str = "unfamiliar";

/// Asks for the call again, with the generation's state.
pub fn unfamiliar() -> Status {
    Status::aborted(UNFAMILIAR)
}

pub(super) fn is_unfamiliar(status: &Status) -> bool {
    status.code() == Code::Aborted && status.message() == UNFAMILIAR
}

impl From<WorkerError> for Status {
    fn from(error: WorkerError) -> Self {
        match error {
            WorkerError::Declined => Self::aborted(DECLINED),
            WorkerError::Failed(error) => error.into(),
        }
    }
}

pub(super) fn read_error(status: Status) -> WorkerError {
    if status.code() == Code::Aborted { WorkerError::Declined } else { status.into() }
}

pub fn read_content(content: i32) -> Content {
    match proto::Content::try_from(content) {
        Ok(proto::Content::Key) => Content::Key,
        Ok(proto::Content::Fields) => Content::Fields,
        _ => Content::Vectors,
    }
}

pub fn shard(Shard { ranked, skipped }: &Shard) -> Option<proto::Shard> {
    Some(proto::Shard { ranked: ranked.clone(), skipped: skipped.clone() })
}

pub fn read_shard(shard: Option<proto::Shard>) -> Shard {
    let proto::Shard { ranked, skipped } = shard.unwrap_or_default();
    Shard { ranked, skipped }
}

pub fn statistics(Statistics { fields, terms }: &Statistics) -> proto::Statistics {
    proto::Statistics {
        field_documents: fields.iter().map(|field| field.documents).collect(),
        field_tokens: fields.iter().map(|field| field.tokens).collect(),
        term_documents: terms.clone(),
    }
}

pub fn read_statistics(statistics: proto::Statistics) -> Statistics {
    let fields = statistics.field_documents.into_iter().zip(statistics.field_tokens);
    Statistics {
        fields: fields.map(|(documents, tokens)| FieldStatistics { documents, tokens }).collect(),
        terms: statistics.term_documents,
    }
}

pub fn hits(pinned: &Pinned, hits: &[Hit]) -> ServiceResult<Option<proto::Hits>> {
    Ok(Some(proto::Hits {
        segments: hits.iter().map(|hit| pinned.place_of(hit)).collect::<Result<_, _>>()?,
        ordinals: hits.iter().map(|hit| hit.ordinal).collect(),
        scores: hits.iter().map(|hit| hit.score).collect(),
    }))
}

pub fn read_hits(pinned: &Pinned, hits: Option<proto::Hits>) -> ServiceResult<Vec<Hit>> {
    let proto::Hits { segments, ordinals, scores } = hits.unwrap_or_default();
    let hit = |((place, ordinal), score)| {
        let segment = pinned.generation.state.segments.get(place as usize);
        Ok(Hit { segment: segment.ok_or_else(unknown_segment)?.id, ordinal, score })
    };
    segments.into_iter().zip(ordinals).zip(scores).map(hit).collect()
}

pub fn rows(rows: impl IntoIterator<Item = Row>) -> proto::Rows {
    let row = |Row { key, version, schema_version, stored, payload }| {
        let mut encoded = Vec::new();
        version.encode(&mut encoded);
        let (version, payload) = (encoded.into(), payload.map(Into::into));
        proto::Row { key, version, schema_version, stored, payload }
    };
    proto::Rows { rows: rows.into_iter().map(row).collect() }
}

pub fn read_rows(rows: proto::Rows) -> Result<Vec<Row>, Malformed> {
    let row = |proto::Row { key, version, schema_version, stored, payload }| {
        let (version, payload) = (Version::decode(&version)?, payload.map(Into::into));
        Ok(Row { key, version, schema_version, stored, payload })
    };
    rows.rows.into_iter().map(row).collect()
}

/// For the evaluator's own types. It goes by position, and a cursor holds a sort key in this form.
pub fn pack(value: &impl Serialize) -> Bytes {
    postcard::to_vec(value).expect("their lengths are known").into()
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> ServiceResult<T> {
    Ok(postcard::from_bytes(bytes).map_err(|_| Malformed("message"))?)
}
