//! A cursor is all the state of a read, so any matcher can continue it.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use serde::{Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};
use ysearch_service::{ServiceError, ServiceResult};

/// `request` stands for all that a later page must ask for again.
pub fn write(cursor: &impl Serialize, request: &str) -> String {
    let mut bytes = postcard::to_vec(cursor).expect("it holds numbers and text");
    bytes.extend(binding(&bytes, request));
    BASE64.encode(bytes)
}

pub fn read<T: DeserializeOwned>(text: &str, request: &str) -> ServiceResult<T> {
    let bytes = BASE64.decode(text).unwrap_or_default();
    let bound = bytes.split_last_chunk().filter(|(body, found)| **found == binding(body, request));
    let cursor = bound.and_then(|(body, _)| postcard::from_bytes(body).ok());
    cursor.ok_or_else(|| {
        ServiceError::invalid("the cursor is not one that this request gave; send it unchanged")
    })
}

fn binding(cursor: &[u8], request: &str) -> [u8; 8] {
    xxh3_64_with_seed(cursor, xxh3_64(request.as_bytes())).to_le_bytes()
}
