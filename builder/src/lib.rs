//! Everything that changes a namespace. It may depend on `proto/` and `common/`.
//!
//! - `ingest`: a batch is validated, stamped and spooled; a seal is built, uploaded and announced.
//! - `publish`: the lease holder turns proposals into generations.
//! - `maintain`: merges, garbage collection, snapshots, and the schedules that run them.
//! - `claims`, `recovery`: which control plane owns the bucket, and rebuilding one from it.

mod actors;
mod claims;
mod heads;
mod ingest;
mod local;
mod maintain;
mod publish;
mod recovery;
mod reserve;
mod steps;
mod tasks;
mod upload;

pub use claims::{BucketOwner, claim_bucket};
pub use local::{LocalBuilder, Parts};
pub use maintain::Schedule;
pub use recovery::{Recovery, recover};
#[cfg(feature = "testing")]
pub use {ingest::decode_spool, steps::Lapse, tasks::work_inline_on_this_thread};
