//! One task for each namespace in use, and nothing for the rest.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use ysearch_model::NamespaceName;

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
