//! Sharing the processors between namespaces. Each namespace ranks in a lane of its own, which is
//! a thread narrower than the runtime. So a flood queues in its lane, where it can be counted and
//! cancelled, and a thread is left to take requests. While other namespaces are in use too, a lane
//! is narrower by another thread, so that their queries find a processor free. A flood's requests
//! and replies would take that one too, so its lane then rests for as long as it has worked.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
};
use ysearch_model::{Clock, NamespaceName};
use ysearch_service::{ServiceError, ServiceResult};

/// For this long after two namespaces ranked one after the other, the worker counts as shared.
const SHARED_FOR: Duration = Duration::from_secs(1);

/// A lane with this many waiting is flooded.
const FLOOD: usize = 32;

pub struct Lanes {
    width: usize,
    clock: Arc<dyn Clock>,
    traffic: Mutex<Traffic>,
    /// For work off the runtime. It is first come, first served, and few of a lane are waiting.
    pool: Arc<Semaphore>,
}

#[derive(Default)]
struct Traffic {
    /// Each namespace's wide lane and its narrow one.
    lanes: HashMap<NamespaceName, [Weak<Semaphore>; 2]>,
    last: Option<NamespaceName>,
    shared_until: Duration,
}

impl Lanes {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        let width = Handle::current().metrics().num_workers().saturating_sub(1).max(1);
        Self { width, clock, traffic: Mutex::default(), pool: Arc::new(Semaphore::new(width)) }
    }

    /// Light work runs on the caller's thread, since a hop would cost more than it does. But on a
    /// shared worker a queue must not hold the threads that others' requests arrive on.
    pub async fn run<T: Send + 'static>(
        &self,
        namespace: &NamespaceName,
        is_light: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> ServiceResult<T> {
        let (lane, is_shared) = self.lane(namespace);
        let is_crowding = is_shared && lane.available_permits() == 0;
        let rests = is_shared && self.is_flooded(namespace);
        let place = enter(lane).await?;
        if is_light && !is_crowding {
            return Ok(work());
        }
        let thread = enter(self.pool.clone()).await?;
        let clock = self.clock.clone();
        let elsewhere = tokio::task::spawn_blocking(move || {
            let (_place, began) = (place, clock.monotonic());
            let done = work();
            drop(thread);
            if rests {
                std::thread::sleep(clock.monotonic().saturating_sub(began));
            }
            done
        });
        elsewhere.await.map_err(ServiceError::internal)
    }

    /// Whether many of the namespace's rankings wait, while others are in use too.
    pub fn is_flooded(&self, namespace: &NamespaceName) -> bool {
        self.traffic
            .lock()
            .lanes
            .get(namespace)
            .is_some_and(|[_, narrow]| narrow.strong_count() > FLOOD)
    }

    fn lane(&self, namespace: &NamespaceName) -> (Arc<Semaphore>, bool) {
        let (now, mut traffic) = (self.clock.monotonic(), self.traffic.lock());
        if traffic.last.replace(namespace.clone()).is_some_and(|last| last != *namespace) {
            traffic.shared_until = now + SHARED_FOR;
        }
        let narrower = usize::from(now < traffic.shared_until);
        let known = &mut traffic.lanes.entry(namespace.clone()).or_default()[narrower];
        let lane = known.upgrade().unwrap_or_else(|| {
            let lane = Arc::new(Semaphore::new((self.width - narrower).max(1)));
            *known = Arc::downgrade(&lane);
            lane
        });
        (lane, narrower == 1)
    }

    pub fn sweep(&self) {
        self.traffic
            .lock()
            .lanes
            .retain(|_, lanes| lanes.iter().any(|lane| lane.strong_count() > 0));
    }
}

async fn enter(semaphore: Arc<Semaphore>) -> ServiceResult<OwnedSemaphorePermit> {
    semaphore.acquire_owned().await.map_err(ServiceError::internal)
}
