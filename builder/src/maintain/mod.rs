//! Keeping a namespace small and quick over years of writes.
//!
//! - `planner`: what to merge. No I/O.
//! - `merging`: one merge, from its inputs to its publication.
//! - `compaction`: folding after each publication, and passes of the planner.
//! - `garbage`: what may be deleted. No I/O.
//! - `collection`: a pass of garbage collection.
//! - `snapshots`: snapshots and restores.
//! - `schedule`: the background loop over every namespace.

mod collection;
mod compaction;
mod garbage;
mod merging;
mod planner;
mod schedule;
mod snapshots;

use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::Mutex;
pub use schedule::Schedule;
use tokio::sync::{Semaphore, mpsc::UnboundedReceiver};
use ysearch_catalog::Archive;
use ysearch_model::{Entropy, NamespaceName, SegmentId};
use ysearch_service::Settings;
use ysearch_store::Disk;

use crate::{
    Parts,
    publish::{Press, Publisher},
    reserve::Reserve,
    tasks::Tasks,
};

pub struct Maintainer {
    settings: Settings,
    press: Arc<Press>,
    publisher: Arc<Publisher>,
    scratch: Arc<dyn Disk>,
    entropy: Arc<dyn Entropy>,
    reserve: Reserve,
    archive: Archive,
    tasks: Tasks,
    /// The inputs of this process's merges under way.
    busy: Mutex<HashSet<SegmentId>>,
    /// One large fold and one large compaction run at a time, and neither waits for the other.
    folding: Semaphore,
    compacting: Semaphore,
}

impl Maintainer {
    /// Starts to fold the namespaces that `publications` names.
    pub fn start(
        parts: &Parts,
        publisher: Arc<Publisher>,
        publications: UnboundedReceiver<NamespaceName>,
        tasks: &Tasks,
    ) -> Arc<Self> {
        let retention = parts.settings.catalog.retention;
        let maintainer = Arc::new(Self {
            settings: parts.settings.clone(),
            press: publisher.press.clone(),
            publisher,
            scratch: parts.scratch.clone(),
            entropy: parts.entropy.clone(),
            reserve: Reserve::new(parts),
            archive: Archive::new(parts.bucket.clone(), parts.clock.clone(), retention),
            tasks: Tasks(tasks.0.child_token()),
            busy: Mutex::default(),
            folding: Semaphore::new(1),
            compacting: Semaphore::new(1),
        });
        maintainer.tasks.spawn(maintainer.clone().fold_after(publications));
        maintainer
    }

    /// Abandons the work under way, which the next pass does again.
    pub fn stop(&self) {
        self.tasks.0.cancel();
    }
}
