//! Many concurrent calls over one pair of streams.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
pub use ysearch_proto::control::Frame;

use super::protocol::{decode, encode};
use crate::{ServiceError, ServiceResult};

const UNSENT_FRAMES: usize = 256;
const CALLS_AT_ONCE: usize = 4096;

/// It ends when the connection does.
pub type Frames = BoxStream<'static, Frame>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Clients,
    Peers,
}

/// Connects to control members: gRPC, or a simulation.
#[async_trait]
pub trait Network: Send + Sync + 'static {
    /// Sends `requests` to a member, and returns its replies.
    async fn connect(&self, address: &str, lane: Lane, requests: Frames) -> ServiceResult<Frames>;
}

/// The calling end. Dropping it hangs up.
pub struct Link {
    requests: mpsc::Sender<Frame>,
    calls: Arc<Mutex<Calls>>,
    _reader: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Calls {
    made: u64,
    waiting: HashMap<u64, oneshot::Sender<Bytes>>,
    is_over: bool,
}

struct Waiting<'a>(&'a Mutex<Calls>, u64);

impl Link {
    pub async fn connect(network: &dyn Network, address: &str, lane: Lane) -> ServiceResult<Self> {
        let (requests, mut unsent) = mpsc::channel(UNSENT_FRAMES);
        let unsent = futures::stream::poll_fn(move |context| unsent.poll_recv(context));
        let mut replies = network.connect(address, lane, unsent.boxed()).await?;
        let calls = Arc::<Mutex<Calls>>::default();
        let answered = calls.clone();
        let reader = tokio::spawn(async move {
            while let Some(Frame { call, body }) = replies.next().await {
                if let Some(caller) = answered.lock().waiting.remove(&call) {
                    drop(caller.send(body));
                }
            }
            answered.lock().end();
        });
        Ok(Self { requests, calls, _reader: AbortOnDropHandle::new(reader) })
    }

    /// Requests go out in the order in which their calls are first polled.
    pub async fn call<T: DeserializeOwned>(&self, request: &impl Serialize) -> ServiceResult<T> {
        let lost = || ServiceError::unavailable("the connection was lost");
        let (call, mut reply) = self.calls.lock().begin().ok_or_else(lost)?;
        let _waiting = Waiting(&self.calls, call);
        tokio::select! {
            biased;
            sent = self.requests.send(Frame { call, body: encode(request) }) => {
                sent.map_err(|_| lost())?;
            }
            _ = &mut reply => return Err(lost()),
        }
        decode(&reply.await.map_err(|_| lost())?)?
    }

    pub fn is_over(&self) -> bool {
        self.calls.lock().is_over
    }

    /// Fails every call, now and later.
    pub fn end(&self) {
        self.calls.lock().end();
    }
}

impl Calls {
    fn begin(&mut self) -> Option<(u64, oneshot::Receiver<Bytes>)> {
        if self.is_over {
            return None;
        }
        let (caller, reply) = oneshot::channel();
        self.made += 1;
        self.waiting.insert(self.made, caller);
        Some((self.made, reply))
    }

    fn end(&mut self) {
        self.is_over = true;
        self.waiting.clear();
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.lock().waiting.remove(&self.1);
    }
}

/// The answering end: `answer` gives a reply made by [`reply`]. Calls start in the order of their
/// arrival, and run in a task of their own so that a caller that stops reading blocks nobody else.
pub fn answer_calls<F>(
    requests: Frames,
    mut answer: impl FnMut(Bytes) -> F + Send + 'static,
) -> Frames
where
    F: Future<Output = Bytes> + Send + 'static,
{
    let (replies, mut unsent) = mpsc::unbounded_channel();
    let room = Arc::new(Semaphore::new(CALLS_AT_ONCE));
    let admitted = requests.then(move |request| {
        let room = room.clone();
        async { (request, room.acquire_owned().await) }
    });
    let calls = admitted.for_each_concurrent(None, move |(Frame { call, body }, place)| {
        let (body, replies) = (answer(body), replies.clone());
        async move { drop(replies.send((Frame { call, body: body.await }, place))) }
    });
    tokio::spawn(calls);
    let unsent = futures::stream::poll_fn(move |context| unsent.poll_recv(context));
    unsent.map(|(frame, _place)| frame).boxed()
}

pub fn reply<T: Serialize>(result: ServiceResult<T>) -> Bytes {
    encode(&result)
}
