//! The bounds on what a caller may send. Each is a setting under `limits`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[serde(with = "size")]
    pub document_bytes: usize,
    #[serde(with = "size")]
    pub request_bytes: usize,
    #[serde(with = "size")]
    pub key_bytes: usize,
    #[serde(with = "size")]
    pub version_bytes: usize,
    /// Fields in a schema.
    pub fields: usize,
    /// Levels in a document or a query.
    pub nesting: usize,
    pub query_clauses: usize,
    /// Values in a set, or terms in an expansion.
    pub set_values: usize,
    /// The greatest `limit` of a search.
    pub hits: usize,
    /// Of a vector.
    pub dimensions: usize,
    /// In the reply to one aggregation.
    pub buckets: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            document_bytes: 16 << 20,
            request_bytes: 256 << 20,
            key_bytes: 1 << 10,
            version_bytes: 256,
            fields: 1024,
            nesting: 64,
            query_clauses: 4096,
            set_values: 1_000_000,
            hits: 10_000,
            dimensions: 8192,
            buckets: 10_000,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{excess}: the limit is {limit} (limits.{setting})")]
pub struct LimitExceeded {
    excess: &'static str,
    limit: usize,
    setting: &'static str,
}

macro_rules! checks {
    ($($check:ident($setting:ident): $excess:literal;)*) => {
        impl Limits {
            /// For what was admitted earlier, perhaps under other settings.
            pub const NONE: Self = Self { $($setting: usize::MAX),* };

            $(#[inline]
            pub fn $check(&self, found: usize) -> Result<(), LimitExceeded> {
                let (limit, setting) = (self.$setting, stringify!($setting));
                if found <= limit { Ok(()) } else { Err(LimitExceeded { excess: $excess, limit, setting }) }
            })*
        }
    };
}

checks! {
    check_document_bytes(document_bytes): "the document has too many bytes";
    check_request_bytes(request_bytes): "the request has too many bytes";
    check_key_bytes(key_bytes): "the key has too many bytes";
    check_version_bytes(version_bytes): "the version has too many bytes";
    check_fields(fields): "the schema would have too many fields";
    check_nesting(nesting): "the nesting is too deep";
    check_query_clauses(query_clauses): "the query has too many clauses";
    check_buckets(buckets): "an aggregation has too many buckets";
    check_set_values(set_values): "a set or an expansion has too many values";
    check_dimensions(dimensions): "a vector field has too many dimensions";
    check_hits(hits): "`limit` asks for too many hits";
}

/// Reads `64MiB` as well as a count of bytes.
mod size {
    use bytesize::ByteSize;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(bytes: &usize, serializer: S) -> Result<S::Ok, S::Error> {
        bytes.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
        ByteSize::deserialize(deserializer).map(|size| size.as_u64() as usize)
    }
}
