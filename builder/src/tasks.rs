//! Where work runs that no caller awaits, or that would hold up an async thread.

use std::cell::Cell;

use tokio_util::sync::CancellationToken;
use ysearch_service::{ServiceError, ServiceResult};

/// Background work, which stops wherever it is when its owner is dropped.
#[derive(Clone, Debug, Default)]
pub struct Tasks(pub CancellationToken);

impl Tasks {
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(task));
    }
}

thread_local! {
    static WORKS_INLINE: Cell<bool> = const { Cell::new(false) };
}

/// For a simulation, which other threads would make unrepeatable: the builders on this thread
/// compute and use their disks right here. Their merges must be small.
#[cfg(feature = "testing")]
pub fn work_inline_on_this_thread() {
    WORKS_INLINE.set(true);
}

/// Runs what computes or waits for a disk.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> ServiceResult<T> + Send + 'static,
) -> ServiceResult<T> {
    if WORKS_INLINE.get() {
        tokio::task::yield_now().await;
        return work();
    }
    tokio::task::spawn_blocking(work).await.map_err(ServiceError::internal)?
}

/// Long work gets a thread that yields to writes and reads, as do the threads that it starts.
pub async fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> ServiceResult<T> + Send + 'static,
) -> ServiceResult<T> {
    let (done, outcome) = tokio::sync::oneshot::channel();
    let thread = std::thread::Builder::new().spawn(move || {
        // Elsewhere it would slow the whole process. Where it fails, the work is merely less polite.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::nice(10);
        drop(done.send(work()));
    });
    thread.map_err(ServiceError::internal)?;
    outcome.await.map_err(ServiceError::internal)?
}

/// For an answer that never came, since its task was stopped.
pub fn stopped<E>(_: E) -> ServiceError {
    ServiceError::unavailable("the builder is shutting down")
}
