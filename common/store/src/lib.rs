//! Where bytes rest: the bucket with its object names, write-once puts and range reads, the cache
//! in front of it, and a process's own disk. It knows no format, and depends only on the model.

mod block;
mod bucket;
mod cache;
#[cfg(feature = "cloud")]
mod cloud;
mod disk;
mod error;
mod interposed;
mod location;
pub mod names;
mod observed;
mod room;
#[cfg(feature = "cloud")]
mod stalls;
mod stream;
mod weighed;

pub use block::{BlockFile, Extent, block_checksum};
pub use bucket::{Bucket, Listed, Revision};
pub use cache::{Alias, Attempt, BlockCache, Blocks, Decoded, Pending, SecondTier, attempt_all};
pub use disk::{Disk, FolderDisk, MemoryDisk};
pub use error::StoreError;
pub use interposed::{Fault, Gate, Interposer, Method, Request};
pub use location::{InvalidStore, StoreOptions};
pub use object_store::path::Path;
pub use room::Room;
pub use stream::BlockStream;
pub use weighed::WeighedCache;
