//! Where bytes rest: the bucket with its object names, write-once puts and range reads, the cache
//! in front of it, and a process's own disk. It knows no format, and depends only on the model.

mod block;
mod bucket;
mod cache;
mod disk;
mod error;
mod interposed;
pub mod names;

pub use block::{BlockFile, Extent, block_checksum};
pub use bucket::{Bucket, Revision};
pub use cache::{Attempt, BlockCache, Blocks, Decoded, Pending, attempt_all};
pub use disk::{Disk, FolderDisk, MemoryDisk};
pub use error::StoreError;
pub use interposed::{Fault, Gate, Interposer, Method, Request};
pub use object_store::path::Path;
