//! A segment's way from the scratch disk into the bucket.

use std::{io, sync::Arc};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use ysearch_model::{NamespaceName, SegmentId};
use ysearch_segment::{BuiltFile, Scratch, SegmentError};
use ysearch_service::{ServiceError, ServiceResult};
use ysearch_store::{Bucket, Disk, names};

use crate::{reserve::disk_error, steps, tasks::blocking};

const PARALLEL_FILES: usize = 4;
/// Small enough to go up within a request's 30 s on a slow link.
const PART_BYTES: u64 = 16 << 20;

/// One segment's files on the scratch disk. They go when it is dropped.
pub struct ScratchFiles {
    disk: Arc<dyn Disk>,
    segment: SegmentId,
    files: Vec<&'static str>,
}

impl ScratchFiles {
    pub fn new(disk: Arc<dyn Disk>, segment: SegmentId) -> Self {
        Self { disk, segment, files: Vec::new() }
    }

    /// Removes what an earlier process left.
    pub fn clear(disk: &dyn Disk) -> io::Result<()> {
        disk.list()?.iter().try_for_each(|file| disk.remove(file))
    }

    fn name(&self, file: &str) -> String {
        format!("{}.{file}", self.segment)
    }

    /// Puts the files, and only once the store has them all, the marker.
    pub async fn upload(
        self,
        bucket: &Bucket,
        namespace: &NamespaceName,
        files: Vec<BuiltFile>,
        commit: Bytes,
    ) -> ServiceResult<()> {
        let uploads = stream::iter(files).map(|file| self.upload_file(bucket, namespace, file));
        uploads.buffer_unordered(PARALLEL_FILES).try_collect::<()>().await?;
        steps::reached("files uploaded");
        Ok(bucket.put_once(&names::segment_commit(namespace, self.segment), commit).await?)
    }

    async fn upload_file(
        &self,
        bucket: &Bucket,
        namespace: &NamespaceName,
        file: BuiltFile,
    ) -> ServiceResult<()> {
        let object = names::segment_file(namespace, self.segment, file.name);
        let hasher = Arc::new(Mutex::new(blake3::Hasher::new()));
        let read = |start: u64| {
            let (disk, name, hasher) = (self.disk.clone(), self.name(file.name), hasher.clone());
            let end = file.size.min(start + PART_BYTES);
            blocking(move || {
                let part = disk.read_range(&name, start..end).map_err(disk_error)?;
                let mut hasher = hasher.lock();
                hasher.update(&part);
                if end == file.size && hasher.finalize() != file.digest.0 {
                    return Err(ServiceError::unavailable(format!("scratch file {name} changed")));
                }
                Ok(Bytes::from(part))
            })
            .boxed()
        };
        if file.size <= PART_BYTES {
            return Ok(bucket.put_once(&object, read(0).await?).await?);
        }
        let starts = stream::iter((0..file.size).step_by(PART_BYTES as usize));
        bucket.put_parts(&object, starts.then(read).boxed()).await
    }
}

impl Scratch for ScratchFiles {
    fn append(&mut self, file: &'static str, bytes: &[u8]) -> io::Result<()> {
        if !self.files.contains(&file) {
            self.files.push(file);
        }
        self.disk.append(&self.name(file), bytes)
    }
}

impl Drop for ScratchFiles {
    fn drop(&mut self) {
        for file in &self.files {
            if let Err(error) = self.disk.remove(&self.name(file)) {
                tracing::warn!(%error, "a scratch file stays until the next start");
            }
        }
    }
}

pub fn segment_error(error: SegmentError) -> ServiceError {
    match error {
        SegmentError::Io(error) => disk_error(error),
        SegmentError::Store(error) => error.into(),
        error => ServiceError::internal(error),
    }
}
