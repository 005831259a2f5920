//! Everything that changes a namespace. It may depend on `proto/` and `common/`.
//!
//! - `ingest`: a batch is validated, stamped and spooled; a seal is built, uploaded and announced.
//! - `publish`: the lease holder turns proposals into generations.
//! - `claims`, `recovery`: which control plane owns the bucket, and rebuilding one from it.

mod actors;
mod claims;
mod heads;
mod ingest;
mod local;
mod publish;
mod recovery;
mod steps;
mod upload;

pub use claims::{BucketOwner, claim_bucket};
pub use local::{LocalBuilder, Parts};
pub use recovery::{Recovery, recover};
