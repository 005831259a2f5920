//! One task for each namespace in use, and nothing for the rest.

use std::{cell::Cell, sync::Arc};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;
use ysearch_model::NamespaceName;
use ysearch_service::{ServiceError, ServiceResult};

/// The mailboxes of the running tasks. Every sender waits for its answer, so a mailbox holds no
/// more than the requests under way.
pub struct Actors<M>(Arc<Mutex<HashMap<NamespaceName, UnboundedSender<M>>>>);

pub struct Inbox<M> {
    pub namespace: NamespaceName,
    pub messages: UnboundedReceiver<M>,
    actors: Actors<M>,
}

impl<M> Default for Actors<M> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<M> Actors<M> {
    /// Gives an inbox if the namespace had no task, and the caller must then start one.
    #[must_use]
    pub fn send(&self, namespace: &NamespaceName, message: M) -> Option<Inbox<M>> {
        let mut mailboxes = self.0.lock();
        let message = match mailboxes.get(namespace) {
            Some(mailbox) => mailbox.send(message).err()?.0,
            None => message,
        };
        let (mailbox, messages) = unbounded_channel();
        mailbox.send(message).ok();
        mailboxes.insert(namespace.clone(), mailbox);
        Some(Inbox { namespace: namespace.clone(), messages, actors: Self(self.0.clone()) })
    }

    pub fn namespaces(&self) -> Vec<NamespaceName> {
        self.0.lock().keys().cloned().collect()
    }
}

impl<M> Inbox<M> {
    /// Lets the next message start a new task, unless one has just arrived.
    pub fn try_close(&mut self) -> bool {
        let mut mailboxes = self.actors.0.lock();
        self.messages.is_empty() && mailboxes.remove(&self.namespace).is_some()
    }
}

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

pub fn disk_error(error: std::io::Error) -> ServiceError {
    use std::io::ErrorKind::{QuotaExceeded, StorageFull};
    match error.kind() {
        StorageFull | QuotaExceeded => {
            ServiceError::overloaded(format!("the builder's disk is full: {error}"))
        }
        _ => ServiceError::unavailable(format!("the builder's disk failed: {error}")),
    }
}
