//! The few things that are ever done to the object store.

use std::{ops::Range, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt, stream};
use object_store::{
    Error, GetOptions, GetResult, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutResult,
    UpdateVersion, local::LocalFileSystem, memory::InMemory, path::Path,
};
use ysearch_model::Digest;

use crate::{
    Interposer, Room, StoreError,
    observed::{count_bytes, observed},
};

/// Large enough that a remote store's latency is spread thin, small enough to hold several.
const VERIFY_CHUNK_BYTES: u64 = 8 << 20;
const PARALLEL_PARTS: usize = 2;

/// An object store that is read-after-write consistent, listings included. Clones share it.
#[derive(Clone, Debug)]
pub struct Bucket {
    store: Arc<dyn ObjectStore>,
    conditional_writes: bool,
    folder: Option<Arc<std::path::Path>>,
}

/// One content of an object that gets overwritten.
#[derive(Clone, Debug)]
pub struct Revision {
    pub bytes: Bytes,
    version: UpdateVersion,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    pub object: Path,
    pub size: u64,
    /// By the bucket's own clock.
    pub written_ms: u64,
}

impl Bucket {
    /// Conditional writes catch mistakes sooner. No promise rests on them.
    pub fn new(store: Arc<dyn ObjectStore>, conditional_writes: bool) -> Self {
        Self { store, conditional_writes, folder: None }
    }

    pub fn in_memory() -> Self {
        Self::new(Arc::new(InMemory::new()), true)
    }

    /// A local folder, made if need be. A put returns once its bytes and its name are synced.
    pub fn folder(path: &std::path::Path) -> Result<Self, StoreError> {
        std::fs::create_dir_all(path)
            .map_err(|error| StoreError::unavailable(path.display(), error))?;
        let store = LocalFileSystem::new_with_prefix(path)
            .map_err(|error| StoreError::unavailable(path.display(), error))?;
        // An empty folder would keep its inode.
        let store = store.with_fsync(true).with_automatic_cleanup(true);
        Ok(Self { folder: Some(path.into()), ..Self::new(Arc::new(store), true) })
    }

    /// Only a local folder can tell. It blocks.
    pub fn room(&self) -> Option<Room> {
        Room::of(self.folder.as_ref()?)
    }

    /// Removes the files of puts that a crash cut short, which a local folder hides from
    /// listings. It blocks. A put that loses its file fails, and is made again.
    pub fn remove_abandoned(&self, folder: &Path, age: Duration) {
        let Some(root) = &self.folder else { return };
        for file in walkdir::WalkDir::new(root.join(folder.as_ref())).into_iter().flatten() {
            let suffix = file.file_name().to_str().and_then(|name| name.rsplit_once('#'));
            let is_old = || Some(file.metadata().ok()?.modified().ok()?.elapsed().ok()? >= age);
            if suffix.is_some_and(|(_, count)| count.parse::<u64>().is_ok())
                && is_old() == Some(true)
            {
                std::fs::remove_file(file.path()).ok();
                file.path().parent().map(std::fs::remove_dir);
            }
        }
    }

    /// The same bucket, reached through an interposer.
    pub fn behind(&self, interposer: &Interposer) -> Self {
        Self { store: interposer.around(self.store.clone()), ..self.clone() }
    }

    pub fn with_conditional_writes(self, conditional_writes: bool) -> Self {
        Self { conditional_writes, ..self }
    }

    async fn get(&self, object: &Path, range: Option<Range<u64>>) -> Result<GetResult, Error> {
        let request = self.store.get_opts(object, GetOptions::new().with_range(range));
        observed("get", object, request)
            .await
            .inspect(|reply| count_bytes("get", reply.range.end - reply.range.start))
    }

    async fn put(&self, object: &Path, bytes: &Bytes, mode: PutMode) -> Result<PutResult, Error> {
        let request = self.store.put_opts(object, bytes.clone().into(), mode.into());
        observed("put", object, request).await.inspect(|_| count_bytes("put", bytes.len() as u64))
    }

    /// Writes an object that never changes. Finding the same bytes there is success, because a
    /// put whose reply was lost is sent again.
    pub async fn put_once(&self, object: &Path, bytes: Bytes) -> Result<(), StoreError> {
        let mode = if self.conditional_writes { PutMode::Create } else { PutMode::Overwrite };
        match self.put(object, &bytes, mode).await {
            Ok(_) => Ok(()),
            Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => {
                match self.get_revision(object).await? {
                    Some(found) if found.bytes == bytes => Ok(()),
                    Some(_) => Err(StoreError::Collision { object: object.to_string() }),
                    None => Err(StoreError::unavailable(object, "another put is under way")),
                }
            }
            Err(error) => Err(StoreError::unavailable(object, error)),
        }
    }

    /// Writes an object too large to hold, under a name that nothing else will ever use. Every
    /// part but the last must have the same size, of 5 MiB or more.
    pub async fn put_parts<E: From<StoreError>>(
        &self,
        object: &Path,
        parts: impl Stream<Item = Result<Bytes, E>>,
    ) -> Result<(), E> {
        let failed = |error| E::from(StoreError::unavailable(object, error));
        let upload = observed("put", object, self.store.put_multipart(object));
        let mut upload = upload.await.map_err(failed)?;
        let sent = parts.map_ok(|part| {
            count_bytes("put", part.len() as u64);
            observed("put", object, upload.put_part(part.into())).map_err(failed)
        });
        let outcome = match sent.try_buffer_unordered(PARALLEL_PARTS).try_collect::<()>().await {
            Ok(()) => observed("put", object, upload.complete()).await.map(drop).map_err(failed),
            Err(error) => Err(error),
        };
        if outcome.is_err() {
            upload.abort().await.ok();
        }
        outcome
    }

    /// Deletes objects, of which any may be gone already. Only garbage collection does this.
    pub async fn delete(&self, objects: Vec<Path>) -> Result<(), StoreError> {
        let mut deleted = self.store.delete_stream(stream::iter(objects).map(Ok).boxed());
        while let Some(outcome) = deleted.next().await {
            match outcome {
                Ok(_) | Err(Error::NotFound { .. }) => {}
                Err(error) => return Err(StoreError::unavailable("a delete", error)),
            }
        }
        Ok(())
    }

    /// Overwrites an object that was last seen as `seen`. Gives none if the store noticed that it
    /// has changed since, which not every store does.
    pub async fn replace(
        &self,
        object: &Path,
        seen: Option<&Revision>,
        bytes: Bytes,
    ) -> Result<Option<Revision>, StoreError> {
        let mode = match seen {
            _ if !self.conditional_writes => PutMode::Overwrite,
            Some(seen) => PutMode::Update(seen.version.clone()),
            None => PutMode::Create,
        };
        let mut outcome = self.put(object, &bytes, mode).await;
        // A local folder can create on condition, but not update.
        if let Err(Error::NotImplemented { .. }) = outcome {
            outcome = self.put(object, &bytes, PutMode::Overwrite).await;
        }
        match outcome {
            Ok(put) => Ok(Some(Revision { bytes, version: put.into() })),
            Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(None),
            Err(error) => Err(StoreError::unavailable(object, error)),
        }
    }

    /// The whole of an object that nothing vouches for, if it exists.
    pub async fn get_revision(&self, object: &Path) -> Result<Option<Revision>, StoreError> {
        let reply = match self.get(object, None).await {
            Err(Error::NotFound { .. }) => return Ok(None),
            reply => reply.map_err(|error| StoreError::of(object, error))?,
        };
        let version =
            UpdateVersion { e_tag: reply.meta.e_tag.clone(), version: reply.meta.version.clone() };
        let bytes = reply.bytes().await.map_err(|error| StoreError::of(object, error))?;
        Ok(Some(Revision { bytes, version }))
    }

    /// The whole of an object, checked against what names it.
    pub async fn get_verified(
        &self,
        object: &Path,
        size: u64,
        digest: &Digest,
    ) -> Result<Bytes, StoreError> {
        let reply = self.get(object, None).await.map_err(|error| StoreError::of(object, error))?;
        check_size(object, reply.meta.size, size)?;
        let bytes = reply.bytes().await.map_err(|error| StoreError::of(object, error))?;
        check_digest(object, &Digest::of(&bytes), digest)?;
        Ok(bytes)
    }

    /// Part of an object that must be `object_size` long. The caller checks the bytes.
    pub async fn get_range(
        &self,
        object: &Path,
        range: Range<u64>,
        object_size: u64,
    ) -> Result<Bytes, StoreError> {
        if range.start > range.end || range.end > object_size {
            let cause = format!("bytes {range:?} are wanted of its {object_size}");
            return Err(StoreError::damaged(object, cause));
        }
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        match self.get(object, Some(range)).await {
            Ok(reply) => {
                check_size(object, reply.meta.size, object_size)?;
                reply.bytes().await.map_err(|error| StoreError::of(object, error))
            }
            // Stores report a range past the end of a cut object as they do any other failure.
            Err(error) => {
                if let Ok(Some(size)) = self.size(object).await {
                    check_size(object, size, object_size)?;
                }
                Err(StoreError::of(object, error))
            }
        }
    }

    /// Checks an object of any size, a few chunks at a time.
    pub async fn verify(
        &self,
        object: &Path,
        size: u64,
        digest: &Digest,
    ) -> Result<(), StoreError> {
        if size <= VERIFY_CHUNK_BYTES {
            return self.get_verified(object, size, digest).await.map(drop);
        }
        let mut chunks = stream::iter((0..size).step_by(VERIFY_CHUNK_BYTES as usize))
            .map(|start| self.get_range(object, start..size.min(start + VERIFY_CHUNK_BYTES), size))
            .buffered(2);
        let mut hasher = blake3::Hasher::new();
        while let Some(chunk) = chunks.try_next().await? {
            hasher.update(&chunk);
        }
        check_digest(object, &Digest(hasher.finalize().into()), digest)
    }

    /// An object's size, if it exists.
    pub async fn size(&self, object: &Path) -> Result<Option<u64>, StoreError> {
        match observed("head", object, self.store.head(object)).await {
            Ok(meta) => Ok(Some(meta.size)),
            Err(Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(StoreError::of(object, error)),
        }
    }

    /// Every object below a folder, in no order. Readers never list.
    pub async fn list(&self, folder: &Path) -> Result<Vec<Path>, StoreError> {
        Ok(self.list_in_full(folder).await?.into_iter().map(|listed| listed.object).collect())
    }

    /// As [`Self::list`], with sizes and times.
    pub async fn list_in_full(&self, folder: &Path) -> Result<Vec<Listed>, StoreError> {
        let listed = |meta: ObjectMeta| Listed {
            written_ms: meta.last_modified.timestamp_millis().try_into().unwrap_or(0),
            size: meta.size,
            object: meta.location,
        };
        let objects = self.store.list(Some(folder)).map_ok(listed).try_collect();
        observed("list", folder, objects)
            .await
            .map_err(|error| StoreError::unavailable(folder, error))
    }

    /// The folders directly below a folder, in no order.
    pub async fn list_folders(&self, folder: &Path) -> Result<Vec<Path>, StoreError> {
        let listing = observed("list", folder, self.store.list_with_delimiter(Some(folder))).await;
        Ok(listing.map_err(|error| StoreError::unavailable(folder, error))?.common_prefixes)
    }
}

fn check_size(object: &Path, found: u64, expected: u64) -> Result<(), StoreError> {
    if found == expected {
        return Ok(());
    }
    Err(StoreError::damaged(object, format!("it has {found} bytes instead of {expected}")))
}

fn check_digest(object: &Path, found: &Digest, expected: &Digest) -> Result<(), StoreError> {
    if found == expected {
        return Ok(());
    }
    Err(StoreError::damaged(object, "its bytes do not match its digest"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn buckets() -> (tempfile::TempDir, [Bucket; 2]) {
        let folder = tempfile::tempdir().unwrap();
        let buckets = [Bucket::in_memory(), Bucket::folder(folder.path()).unwrap()];
        (folder, buckets)
    }

    #[tokio::test]
    async fn a_second_put_succeeds_only_with_the_same_bytes() {
        let (_folder, buckets) = buckets();
        for bucket in buckets {
            let object = Path::from("a/b");
            bucket.put_once(&object, "first".into()).await.unwrap();
            bucket.put_once(&object, "first".into()).await.unwrap();
            let collision = StoreError::Collision { object: "a/b".into() };
            assert_eq!(bucket.put_once(&object, "other".into()).await, Err(collision));
            assert_eq!(bucket.get_range(&object, 1..3, 5).await.unwrap(), "ir");
        }
    }

    #[tokio::test]
    async fn missing_cut_and_changed_objects_are_named() {
        let (_folder, buckets) = buckets();
        for bucket in buckets {
            let (object, digest) = (Path::from("a/b"), Digest::of(b"0123456789"));
            let missing = StoreError::Missing { object: "a/b".into() };
            assert_eq!(bucket.get_range(&object, 0..1, 10).await, Err(missing.clone()));
            assert_eq!(bucket.verify(&object, 10, &digest).await, Err(missing));

            bucket.put_once(&object, "01234".into()).await.unwrap();
            let cut = StoreError::damaged("a/b", "it has 5 bytes instead of 10");
            assert_eq!(bucket.get_range(&object, 0..2, 10).await, Err(cut.clone()));
            assert_eq!(bucket.get_range(&object, 8..10, 10).await, Err(cut.clone()));
            assert_eq!(bucket.get_verified(&object, 10, &digest).await, Err(cut));
            let changed = bucket.get_verified(&object, 5, &digest).await.unwrap_err();
            assert_eq!(changed, StoreError::damaged("a/b", "its bytes do not match its digest"));
        }
    }

    #[tokio::test]
    async fn a_large_object_is_verified_to_its_last_byte() {
        let (bucket, object) = (Bucket::in_memory(), Path::from("large"));
        let mut bytes = vec![7; 2 * VERIFY_CHUNK_BYTES as usize + 1];
        let size = bytes.len() as u64;
        bucket.put_once(&object, bytes.clone().into()).await.unwrap();
        bucket.verify(&object, size, &Digest::of(&bytes)).await.unwrap();
        bytes[size as usize - 1] = 8;
        assert!(bucket.verify(&object, size, &Digest::of(&bytes)).await.is_err());
    }
}
