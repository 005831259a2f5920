//! The worker: engines, their lifetimes, and the search of a shard of segments. It keeps nothing
//! that the bucket does not hold. It depends on `common/` and `proto/`, and on no other role.

mod engine;
mod engines;
mod grpc;
mod lanes;
mod local;

pub use local::LocalWorker;
