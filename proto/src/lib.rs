//! The messages that cross the wire or rest in the bucket, generated from the `.proto` files
//! beside this crate. It depends on no other crate of the workspace.

mod json;

/// The public API. A reply serializes, with `serde_json`, as the HTTP API gives it.
pub mod v1 {
    tonic::include_proto!("ysearch.v1");

    /// For gRPC reflection.
    pub const FILE_DESCRIPTOR_SET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/v1.binpb"));
}

/// What the bucket holds.
pub mod storage {
    tonic::include_proto!("ysearch.storage");
}

/// How the control plane's members are reached.
pub mod control {
    tonic::include_proto!("ysearch.control");
}

/// Between coordinators and workers.
pub mod worker {
    tonic::include_proto!("ysearch.worker");
}

/// How matchers are reached.
pub mod matcher {
    tonic::include_proto!("ysearch.matcher");
}

/// How builders are reached.
pub mod builder {
    tonic::include_proto!("ysearch.builder");
}
