//! An object store with something in between: latency, faults and pauses, and a record of every
//! request. Tests and benchmarks put it around the real thing.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream::BoxStream};
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, path::Path,
};
use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Put,
    Get,
    List,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub method: Method,
    pub object: String,
    /// Sent or received.
    pub bytes: u64,
    /// One more than the highest round that had ended when it began.
    pub round: u32,
}

#[derive(Clone, Debug)]
pub enum Fault {
    /// The request never reaches the store.
    Refuse,
    /// The store acts on it, and the caller gets an error.
    LoseReply,
    PauseBefore(Gate),
    PauseAfter(Gate),
}

/// Holds up whoever arrives, until it is opened.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    reached: watch::Sender<bool>,
    opened: watch::Sender<bool>,
}

impl Gate {
    pub async fn pass(&self) {
        self.reached.send_replace(true);
        self.opened.subscribe().wait_for(|opened| *opened).await.ok();
    }

    /// Waits for somebody to arrive.
    pub async fn reached(&self) {
        self.reached.subscribe().wait_for(|reached| *reached).await.ok();
    }

    pub fn open(&self) {
        self.opened.send_replace(true);
    }
}

/// The controls of one interposed store. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Interposer(Arc<Mutex<Controls>>);

#[derive(Debug, Default)]
struct Controls {
    latency: Duration,
    is_down: bool,
    faults: Vec<(Method, String, Fault)>,
    requests: Vec<Request>,
    rounds_ended: u32,
}

impl Interposer {
    pub fn set_latency(&self, latency: Duration) {
        self.0.lock().latency = latency;
    }

    /// Refuses every request, or stops doing so.
    pub fn set_down(&self, is_down: bool) {
        self.0.lock().is_down = is_down;
    }

    /// Has a fault strike the next such request for an object whose name contains `part`.
    pub fn once(&self, method: Method, part: &str, fault: Fault) {
        self.0.lock().faults.push((method, part.to_owned(), fault));
    }

    /// The requests that ended since the last call. Rounds then count from 1 again.
    pub fn take_requests(&self) -> Vec<Request> {
        let mut controls = self.0.lock();
        controls.rounds_ended = 0;
        std::mem::take(&mut controls.requests)
    }

    pub(crate) fn around(&self, inner: Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore> {
        Arc::new(Interposed { inner, interposer: self.clone() })
    }

    async fn run<T>(
        &self,
        method: Method,
        object: Option<&Path>,
        request: impl Future<Output = Result<T>>,
        bytes: impl FnOnce(&T) -> u64,
    ) -> Result<T> {
        let object = object.map(Path::to_string).unwrap_or_default();
        let (latency, round, fault) = {
            let mut controls = self.0.lock();
            let strikes = |(of, part, _): &(_, String, _)| *of == method && object.contains(part);
            let position = controls.faults.iter().position(strikes);
            let fault = position.map(|position| controls.faults.remove(position).2);
            let fault = controls.is_down.then_some(Fault::Refuse).or(fault);
            (controls.latency, controls.rounds_ended + 1, fault)
        };
        if !latency.is_zero() {
            tokio::time::sleep(latency).await;
        }
        let injected = || Error::Generic { store: "interposed", source: "injected fault".into() };
        let outcome = match fault {
            None => request.await,
            Some(Fault::Refuse) => Err(injected()),
            Some(Fault::LoseReply) => request.await.and(Err(injected())),
            Some(Fault::PauseBefore(gate)) => {
                gate.pass().await;
                request.await
            }
            Some(Fault::PauseAfter(gate)) => {
                let outcome = request.await;
                gate.pass().await;
                outcome
            }
        };
        let mut controls = self.0.lock();
        controls.rounds_ended = controls.rounds_ended.max(round);
        let bytes = outcome.as_ref().map_or(0, bytes);
        controls.requests.push(Request { method, object, bytes, round });
        outcome
    }
}

#[derive(Clone, Debug)]
struct Interposed {
    inner: Arc<dyn ObjectStore>,
    interposer: Interposer,
}

impl fmt::Display for Interposed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Interposed({})", self.inner)
    }
}

#[async_trait]
impl ObjectStore for Interposed {
    async fn put_opts(&self, at: &Path, bytes: PutPayload, how: PutOptions) -> Result<PutResult> {
        let length = bytes.content_length() as u64;
        let put = self.inner.put_opts(at, bytes, how);
        self.interposer.run(Method::Put, Some(at), put, |_| length).await
    }

    async fn put_multipart_opts(
        &self,
        at: &Path,
        how: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let start = self.inner.put_multipart_opts(at, how);
        self.interposer.run(Method::Put, Some(at), start, |_| 0).await
    }

    async fn get_opts(&self, at: &Path, how: GetOptions) -> Result<GetResult> {
        let has_body = !how.head;
        let length = |got: &GetResult| if has_body { got.range.end - got.range.start } else { 0 };
        self.interposer.run(Method::Get, Some(at), self.inner.get_opts(at, how), length).await
    }

    fn delete_stream(
        &self,
        objects: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let interposer = self.interposer.clone();
        let passed = objects.and_then(move |object| {
            let interposer = interposer.clone();
            async move {
                let request = std::future::ready(Ok(object.clone()));
                interposer.run(Method::Delete, Some(&object), request, |_| 0).await
            }
        });
        self.inner.delete_stream(passed.boxed())
    }

    fn list(&self, folder: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (Self { inner, interposer }, folder) = (self.clone(), folder.cloned());
        let listing = async move {
            let list = async { inner.list(folder.as_ref()).try_collect::<Vec<_>>().await };
            let objects = interposer.run(Method::List, folder.as_ref(), list, |_| 0).await?;
            Ok(futures::stream::iter(objects).map(Ok))
        };
        listing.try_flatten_stream().boxed()
    }

    async fn list_with_delimiter(&self, folder: Option<&Path>) -> Result<ListResult> {
        let list = self.inner.list_with_delimiter(folder);
        self.interposer.run(Method::List, folder, list, |_| 0).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, how: CopyOptions) -> Result<()> {
        let copy = self.inner.copy_opts(from, to, how);
        self.interposer.run(Method::Put, Some(to), copy, |()| 0).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Bucket, StoreError};

    #[tokio::test]
    async fn a_put_whose_reply_was_lost_succeeds_when_it_is_sent_again() {
        let interposer = Interposer::default();
        let (bucket, object) = (Bucket::in_memory().behind(&interposer), Path::from("a"));
        interposer.once(Method::Put, "a", Fault::LoseReply);
        let lost = bucket.put_once(&object, "bytes".into()).await;
        std::assert_matches!(lost, Err(StoreError::Unavailable { .. }));
        assert_eq!(bucket.size(&object).await, Ok(Some(5)));
        assert_eq!(bucket.put_once(&object, "bytes".into()).await, Ok(()));
    }

    #[tokio::test]
    async fn requests_that_overlap_count_as_one_round() {
        let interposer = Interposer::default();
        interposer.set_latency(Duration::from_millis(1));
        let (bucket, object) = (Bucket::in_memory().behind(&interposer), Path::from("a"));
        bucket.put_once(&object, "bytes".into()).await.unwrap();
        tokio::try_join!(bucket.get_range(&object, 0..2, 5), bucket.size(&object)).unwrap();
        let requests = interposer.take_requests();
        let mut seen: Vec<_> = requests.iter().map(|seen| (seen.round, seen.bytes)).collect();
        seen.sort_unstable();
        assert_eq!(seen, [(1, 5), (2, 0), (2, 2)]);
    }
}
