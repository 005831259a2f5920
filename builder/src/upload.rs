//! A segment's way from the scratch disk into the bucket.

use std::{io, sync::Arc};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use ysearch_model::{Digest, NamespaceName, SegmentId};
use ysearch_segment::{BuiltFile, Scratch, SegmentError};
use ysearch_service::{ServiceError, ServiceResult};
use ysearch_store::{Bucket, Disk, names};

use crate::{
    actors::{blocking, disk_error},
    steps,
};

const PARALLEL_FILES: usize = 4;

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
        let (disk, name) = (self.disk.clone(), self.name(file.name));
        let bytes = blocking(move || match disk.read(&name).map_err(disk_error)? {
            Some(bytes) if Digest::of(&bytes) == file.digest => Ok(bytes),
            _ => Err(ServiceError::unavailable(format!("scratch file {name} has changed"))),
        });
        let object = names::segment_file(namespace, self.segment, file.name);
        Ok(bucket.put_once(&object, bytes.await?.into()).await?)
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
        error => ServiceError::internal(error),
    }
}
