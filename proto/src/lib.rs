//! The messages that cross the wire or rest in the bucket, generated from the `.proto` files
//! beside this crate. It depends on no other crate of the workspace.

/// What the bucket holds.
pub mod storage {
    tonic::include_proto!("ysearch.storage");
}
