//! Ingest: from a request to an announced segment.
//!
//! - `writes`: push, delete and flush, from validation to the answer.
//! - `validation`: a request's documents, checked and encoded as records.
//! - `spool`, `spool_file`: a task for each namespace that syncs batches and seals them.
//! - `seal`: building, uploading and announcing one seal.
//! - `campaigns`: the same way for stored queries, which need no spool.
//! - `losses`: which writes lost, for whoever asks with a receipt.

mod campaigns;
mod losses;
mod seal;
mod spool;
mod spool_file;
mod validation;
mod writes;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

#[cfg(feature = "testing")]
pub use spool_file::decode as decode_spool;
pub use spool_file::node_id;
use tokio::sync::Semaphore;
use ysearch_model::{Entropy, NodeId};
use ysearch_service::{Settings, builder::Peers};
use ysearch_store::Disk;

use self::{losses::Ledger, spool::Message};
use crate::{
    Parts,
    actors::Actors,
    publish::{Press, Publisher},
    reserve::Reserve,
    tasks::Tasks,
};

pub struct Ingest {
    node: NodeId,
    settings: Settings,
    press: Arc<Press>,
    publisher: Arc<Publisher>,
    peers: Arc<dyn Peers>,
    disk: Arc<dyn Disk>,
    scratch: Arc<dyn Disk>,
    entropy: Arc<dyn Entropy>,
    tasks: Tasks,
    spools: Actors<Message>,
    /// Held from reading a large seal to the end of its build, which bounds memory.
    builds: Semaphore,
    ledger: Ledger,
    reserve: Reserve,
    syncs: AtomicU64,
    /// Seals that are open or queued.
    unsettled: AtomicU64,
}

impl Ingest {
    pub fn new(parts: Parts, node: NodeId, publisher: Arc<Publisher>, tasks: Tasks) -> Arc<Self> {
        Arc::new(Self {
            node,
            reserve: Reserve::new(&parts),
            syncs: AtomicU64::new(0),
            unsettled: AtomicU64::new(0),
            builds: Semaphore::new(parts.settings.ingest.parallel_builds),
            settings: parts.settings,
            press: publisher.press.clone(),
            publisher,
            peers: parts.peers,
            disk: parts.spool,
            scratch: parts.scratch,
            entropy: parts.entropy,
            tasks,
            spools: Actors::default(),
            ledger: Ledger::default(),
        })
    }

    /// A count that any write changes, or none while anything is unpublished.
    pub fn idle_mark(&self) -> Option<u64> {
        (self.unsettled.load(Ordering::SeqCst) == 0).then(|| self.syncs.load(Ordering::SeqCst))
    }
}
