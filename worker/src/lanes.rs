//! Sharing the processors between namespaces. Each namespace ranks in a lane of its own, which is
//! a thread narrower than the runtime. So a flood queues in its lane, where it can be counted and
//! cancelled, and a thread is left to take the requests of others.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::Semaphore};
use ysearch_model::NamespaceName;
use ysearch_service::{ServiceError, ServiceResult};

pub struct Lanes {
    width: usize,
    lanes: Mutex<HashMap<NamespaceName, Weak<Semaphore>>>,
    /// For heavy rankings. It is first come, first served, and a lane has only `width` waiting.
    pool: Arc<Semaphore>,
}

impl Lanes {
    pub fn new() -> Self {
        let width = Handle::current().metrics().num_workers().saturating_sub(1).max(1);
        Self { width, lanes: Mutex::default(), pool: Arc::new(Semaphore::new(width)) }
    }

    /// Light work runs on the caller's thread, since a hop would cost more than it does.
    pub async fn run<T: Send + 'static>(
        &self,
        namespace: &NamespaceName,
        is_light: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> ServiceResult<T> {
        let place = self.lane(namespace).acquire_owned().await.map_err(ServiceError::internal)?;
        if is_light {
            return Ok(work());
        }
        let thread = self.pool.clone().acquire_owned().await.map_err(ServiceError::internal)?;
        let heavy = tokio::task::spawn_blocking(move || {
            let _held = (place, thread);
            work()
        });
        heavy.await.map_err(ServiceError::internal)
    }

    fn lane(&self, namespace: &NamespaceName) -> Arc<Semaphore> {
        let mut lanes = self.lanes.lock();
        let known = lanes.entry(namespace.clone()).or_default();
        known.upgrade().unwrap_or_else(|| {
            let lane = Arc::new(Semaphore::new(self.width));
            *known = Arc::downgrade(&lane);
            lane
        })
    }

    pub fn sweep(&self) {
        self.lanes.lock().retain(|_, lane| lane.strong_count() > 0);
    }
}
