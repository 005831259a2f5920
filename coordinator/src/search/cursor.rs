//! A cursor: a generation and the last hit of a page, bound to the request that gave them. It is
//! all the state that there is, so any node can continue it.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use bytes::Bytes;
use prost::Message;
use xxhash_rust::xxh3::xxh3_64_with_seed;
use ysearch_model::GenerationNumber;
use ysearch_proto::v1::{SearchRequest, query::Form};
use ysearch_search::{Hit, SortKey};
use ysearch_service::{
    ServiceError, ServiceResult,
    worker::{Pinned, wire},
};

use super::fusion;

#[derive(Clone, Message)]
pub struct Cursor {
    #[prost(uint64, tag = "1")]
    generation: u64,
    /// The start of the generation's digest, which also covers its fencing epoch.
    #[prost(fixed64, tag = "2")]
    digest: u64,
    #[prost(uint32, tag = "3")]
    segment: u32,
    #[prost(uint32, tag = "4")]
    ordinal: u32,
    #[prost(float, tag = "5")]
    score: f32,
    #[prost(bytes = "bytes", tag = "6")]
    sort_key: Bytes,
}

impl Cursor {
    pub fn after(pinned: &Pinned, hit: &Hit, key: Option<&SortKey>) -> ServiceResult<Self> {
        let (generation, segment) = (pinned.generation.id.number.0, pinned.place_of(hit)?);
        Ok(Self {
            generation,
            digest: digest(pinned),
            segment,
            ordinal: hit.ordinal,
            score: hit.score,
            sort_key: key.map(wire::pack).unwrap_or_default(),
        })
    }

    pub fn write(self, request: &SearchRequest) -> String {
        let mut bytes = Vec::with_capacity(self.encoded_len() + 8);
        self.encode_raw(&mut bytes);
        bytes.extend(binding(&bytes, request));
        BASE64.encode(bytes)
    }

    pub fn read(text: &str, request: &SearchRequest) -> ServiceResult<Self> {
        let bytes = BASE64.decode(text).unwrap_or_default();
        let is_bound = |(body, found): &(&[u8], &[u8; 8])| **found == binding(body, request);
        let bound = bytes.split_last_chunk().filter(|parts| is_bound(parts) || cfg!(fuzzing));
        bound.and_then(|(body, _)| Self::decode(body).ok()).ok_or_else(|| {
            ServiceError::invalid(
                "the cursor is not one that this request gave; send it unchanged, with the same \
                 query, text, operator, prefix_last, vector, search_fields, filter, sort and \
                 statistics_epoch",
            )
        })
    }

    pub fn generation(&self) -> GenerationNumber {
        GenerationNumber(self.generation)
    }

    pub fn sort_key(&self) -> ServiceResult<Option<SortKey>> {
        (!self.sort_key.is_empty()).then(|| wire::unpack(&self.sort_key)).transpose()
    }

    pub fn last_hit(&self, pinned: &Pinned) -> ServiceResult<Hit> {
        let segment = pinned.generation.state.segments.get(self.segment as usize);
        let segment = segment.filter(|_| self.digest == digest(pinned)).ok_or_else(|| {
            ServiceError::not_found("the cursor's generation is not of this namespace's lineage")
        })?;
        Ok(Hit { segment: segment.id, ordinal: self.ordinal, score: self.score })
    }
}

fn digest(pinned: &Pinned) -> u64 {
    u64::from_le_bytes(pinned.generation.digest().0.as_chunks().0[0])
}

/// Covers all that decides the order of the hits.
fn binding(cursor: &[u8], request: &SearchRequest) -> [u8; 8] {
    let mut hash = 0;
    let mut add = |tag: u64, bytes: &[u8]| hash = xxh3_64_with_seed(bytes, hash ^ tag);
    add(0, cursor);
    add(1, request.namespace.as_bytes());
    for (tag, query) in [(2, &request.query), (4, &request.filter)] {
        match query.as_ref().and_then(|query| query.form.as_ref()) {
            Some(Form::Language(text)) => add(tag, text.as_bytes()),
            Some(Form::TreeJson(json)) => add(tag + 1, json.as_bytes()),
            None => {}
        }
    }
    request.text.iter().for_each(|text| add(6, text.as_bytes()));
    request.search_fields.iter().for_each(|field| add(7, field.as_bytes()));
    request.statistics_epoch.iter().for_each(|epoch| add(8, &epoch.to_le_bytes()));
    request.sort.iter().for_each(|field| add(10, field.as_bytes()));
    add(9, &request.operator.to_le_bytes());
    add(30, &[request.prefix_last.into()]);
    if let Some(vector) = &request.vector {
        add(31, &vector.encode_to_vec());
        add(32, &fusion::depth(request).unwrap_or(0).to_le_bytes());
    }
    hash.to_le_bytes()
}
