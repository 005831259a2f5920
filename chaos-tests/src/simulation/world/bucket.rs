//! The bucket, as one process reaches it: across the network, with timestamps in simulated time.

use std::{
    collections::BTreeMap,
    fmt,
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use async_trait::async_trait;
use futures::{
    FutureExt, StreamExt, TryFutureExt, TryStreamExt,
    stream::{self, BoxStream},
};
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult,
    Result, memory::InMemory, path::Path,
};
use parking_lot::Mutex;
use ysearch_model::Clock;

use super::surroundings::{Life, SkewedClock};

pub const ADDRESS: &str = "bucket";

pub struct Store {
    objects: InMemory,
    written_ms: Mutex<BTreeMap<Path, u64>>,
    clock: SkewedClock,
    /// It takes every conditional write, whatever is there.
    lies: bool,
}

#[derive(Clone)]
pub struct Reached(pub Life, pub Arc<Store>);

impl Store {
    pub fn new(clock: SkewedClock, lies: bool) -> Self {
        Self { objects: InMemory::new(), written_ms: Mutex::default(), clock, lies }
    }

    async fn put(&self, at: Path, bytes: PutPayload, mut how: PutOptions) -> Result<PutResult> {
        if self.lies {
            how.mode = PutMode::Overwrite;
        }
        let put = self.objects.put_opts(&at, bytes, how).await?;
        self.written_ms.lock().insert(at, self.clock.wall_ms());
        Ok(put)
    }

    fn dated(&self, meta: ObjectMeta) -> ObjectMeta {
        let written = Duration::from_millis(self.written_ms.lock()[&meta.location]);
        ObjectMeta { last_modified: (UNIX_EPOCH + written).into(), ..meta }
    }
}

impl Reached {
    async fn call<T: Send + 'static, A, F>(
        &self,
        arguments: A,
        act: fn(Arc<Store>, A) -> F,
    ) -> Result<T>
    where
        A: Clone + Send + Sync + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let store = self.1.clone();
        let answer = self.0.call(ADDRESS, move || act(store.clone(), arguments.clone()).boxed());
        answer.await.map_err(|error| Error::Generic { store: "simulated", source: error.into() })?
    }
}

#[async_trait]
impl ObjectStore for Reached {
    async fn put_opts(&self, at: &Path, bytes: PutPayload, how: PutOptions) -> Result<PutResult> {
        let put =
            |store: Arc<Store>, (at, bytes, how)| async move { store.put(at, bytes, how).await };
        self.call((at.clone(), bytes, how), put).await
    }

    async fn put_multipart_opts(
        &self,
        at: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        unreachable!("no object of the simulation is large, and {at} is sent in parts")
    }

    async fn get_opts(&self, at: &Path, how: GetOptions) -> Result<GetResult> {
        let get =
            |store: Arc<Store>, (at, how)| async move { store.objects.get_opts(&at, how).await };
        self.call((at.clone(), how), get).await
    }

    fn delete_stream(
        &self,
        objects: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let this = self.clone();
        let delete =
            |store: Arc<Store>, at| async move { store.objects.delete(&at).await.map(|()| at) };
        let deletes = objects.map_ok(move |at| {
            let this = this.clone();
            async move { this.call(at, delete).await }
        });
        deletes.try_buffered(8).boxed()
    }

    fn list(&self, folder: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (this, folder) = (self.clone(), folder.cloned());
        let list = |store: Arc<Store>, folder: Option<Path>| async move {
            let listed = store.objects.list(folder.as_ref()).map_ok(|meta| Ok(store.dated(meta)));
            listed.try_collect::<Vec<_>>().await
        };
        async move { this.call(folder, list).await.map(stream::iter) }.try_flatten_stream().boxed()
    }

    async fn list_with_delimiter(&self, folder: Option<&Path>) -> Result<ListResult> {
        let list = |store: Arc<Store>, folder: Option<Path>| async move {
            store.objects.list_with_delimiter(folder.as_ref()).await
        };
        self.call(folder.cloned(), list).await
    }

    async fn copy_opts(&self, from: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        unreachable!("the product copies nothing, and here copies {from}")
    }
}

impl fmt::Debug for Reached {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl fmt::Display for Reached {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the bucket, from {}", self.0.address)
    }
}
