//! Keeps some of each disk free, so that control can go on and a sweep can make room.

use std::sync::Arc;

use ysearch_service::{ServiceError, ServiceResult};
use ysearch_store::{Bucket, Disk, Room};

use crate::Parts;

const RESERVED_INODES: u64 = 1024;
/// A small disk reserves no more than this part of itself.
const LARGEST_SHARE: u64 = 8;

pub struct Reserve {
    spool: Arc<dyn Disk>,
    bucket: Bucket,
    bytes: u64,
}

impl Reserve {
    pub fn new(parts: &Parts) -> Self {
        let bytes = parts.settings.ingest.reserved_bytes.as_u64();
        Self { spool: parts.spool.clone(), bucket: parts.bucket.clone(), bytes }
    }

    /// Unpublished bytes are in the spool, in scratch files and in the bucket all at once.
    pub fn check_write(&self, unpublished_bytes: u64) -> ServiceResult<()> {
        self.check(unpublished_bytes.saturating_mul(3), 1)
    }

    /// A merge may use half the reserve, since it is the way to make room.
    pub fn check_merge(&self, output_bytes: u64) -> ServiceResult<()> {
        self.check(output_bytes.saturating_mul(2), 2)
    }

    fn check(&self, needed_bytes: u64, share: u64) -> ServiceResult<()> {
        for (disk, room) in [("builder's", self.spool.room()), ("bucket's", self.bucket.room())] {
            let Some(Room { free_bytes, total_bytes, free_inodes, total_inodes }) = room else {
                continue;
            };
            let bytes = self.bytes.min(total_bytes / LARGEST_SHARE) / share;
            let inodes = RESERVED_INODES.min(total_inodes / LARGEST_SHARE) / share;
            let lack = if free_bytes < bytes.saturating_add(needed_bytes) {
                format!(
                    "{free_bytes} bytes are free, {needed_bytes} are needed, and {bytes} are \
                     reserved (ingest.reserved_bytes)"
                )
            } else if free_inodes < inodes {
                format!("{free_inodes} inodes are free, and {inodes} are reserved")
            } else {
                continue;
            };
            return Err(ServiceError::overloaded(format!(
                "the {disk} disk is full: {lack}. Make room, or run `ysearch gc` with \
                 gc.sweep_enabled"
            )));
        }
        Ok(())
    }
}

pub fn disk_error(error: std::io::Error) -> ServiceError {
    use std::io::ErrorKind::{QuotaExceeded, StorageFull};
    match error.kind() {
        StorageFull | QuotaExceeded => {
            ServiceError::overloaded(format!("the builder's disk is full: {error}"))
        }
        _ => ServiceError::unavailable(format!("the builder's disk failed: {error}")),
    }
}
