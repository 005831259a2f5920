//! The vocabulary that every role shares: names, IDs, versions, schemas, documents, analyzers and
//! queries. It does no I/O and depends on no other crate of the workspace.

mod analyzer;
mod environment;
mod ids;
mod key_run;
mod namespace;
mod record;
mod value;
mod version;
pub mod wire;

pub use analyzer::{Analyzer, Token, UnknownAnalyzer};
pub use environment::{Clock, Entropy, ManualClock, SeededEntropy, SystemClock, SystemEntropy};
pub use ids::{
    CommitStamp, Digest, DocumentId, FencingEpoch, GenerationId, GenerationNumber, NodeId,
    SegmentId,
};
pub use key_run::KeyPage;
pub use namespace::{InvalidNamespaceName, NamespaceName};
pub use record::{KeyEntry, Locator, Rank, Record};
pub use value::{InvalidValue, Number, Timestamp, Value};
pub use version::{Version, VersionKind};
pub use wire::Malformed;
