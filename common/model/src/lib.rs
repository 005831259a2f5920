//! The vocabulary that every role shares: names, IDs, versions, schemas, documents, analyzers and
//! queries. It does no I/O and depends on no other crate of the workspace.

mod analyzer;
mod document;
mod environment;
mod ids;
mod key_run;
mod limits;
mod namespace;
mod query;
mod record;
mod schema;
mod value;
mod vector;
mod version;
pub mod wire;

pub use analyzer::{Analyzer, Token, UnknownAnalyzer};
pub use document::{Document, DocumentError, Documents, FieldError, Found, Unreadable, project};
pub use environment::{Clock, Entropy, ManualClock, SeededEntropy, SystemClock, SystemEntropy};
pub use ids::{
    CommitStamp, Digest, DocumentId, FencingEpoch, GenerationId, GenerationNumber, NodeId,
    SegmentId,
};
pub use key_run::KeyPage;
pub use limits::{LimitExceeded, Limits};
pub use namespace::{InvalidNamespaceName, NamespaceName};
pub use query::{Query, QueryError, Syntax};
pub use record::{KeyEntry, Locator, Rank, Record};
pub use schema::{
    DEFAULT_KEY, Field, FieldId, FieldKind, Inference, Schema, SchemaDraft, SchemaError,
    UnknownField, UnknownFields,
};
pub use value::{InvalidValue, Number, Timestamp, Value};
pub use vector::{InvalidVector, Vector};
pub use version::{Version, VersionKind};
pub use wire::Malformed;
