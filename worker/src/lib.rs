//! The worker: engines, their lifetimes, and the search of a shard of segments. It keeps nothing
//! that the bucket does not hold. It depends on `common/` and `proto/`, and on no other role.

mod details;
mod disk_cache;
mod engine;
mod engines;
mod grpc;
mod lanes;
mod local;

pub use disk_cache::DiskCache;
pub use local::LocalWorker;
