//! A running replica of one group.

mod election;
mod membership;
mod open;
mod proposer;
mod receive;
mod reign;

use std::{
    fmt::Display,
    sync::{Arc, atomic::AtomicU64},
};

use openraft::{ReadPolicy, async_runtime::WatchReceiver};
use parking_lot::Mutex;
use tokio::{sync::mpsc, time::Instant};
use ysearch_model::{Clock, Entropy};
use ysearch_service::{
    ServiceError, ServiceResult,
    control::protocol::{GroupName, MemberId, Members},
};

pub use self::{
    election::Leader,
    open::{Groups, IfAbsent},
};
use self::{proposer::Proposer, reign::Reign};
use crate::{
    Tuning,
    peers::{GroupNetwork, Peers},
    raft::{Arrival, Log, Machine, Membership, Raft},
    state::{Command, Outcome},
    storage::{Store, unavailable},
};

/// What all of a member's groups share.
pub struct Host {
    pub id: MemberId,
    pub store: Store,
    pub peers: Arc<Peers>,
    pub clock: Arc<dyn Clock>,
    pub entropy: Arc<dyn Entropy>,
    pub tuning: Tuning,
    pub raft_config: Arc<openraft::Config>,
    pub elections_started: AtomicU64,
}

pub struct Group {
    pub name: GroupName,
    pub machine: Machine,
    host: Arc<Host>,
    raft: Raft,
    log: Log,
    proposer: Proposer,
    reign: Mutex<Reign>,
    stood_at: Mutex<Option<Instant>>,
    /// The snapshot that is on its way in, with its number.
    arrival: tokio::sync::Mutex<Option<(u64, Arrival)>>,
    changing_members: tokio::sync::Mutex<()>,
    machine_released: tokio::sync::Mutex<mpsc::Receiver<()>>,
}

impl Group {
    async fn start(host: Arc<Host>, name: GroupName, log: Log) -> ServiceResult<Self> {
        let machine = Machine::open(host.store.clone(), &name).await.map_err(unavailable)?;
        let network = GroupNetwork {
            peers: host.peers.clone(),
            group: name.clone(),
            log: log.clone(),
            sending: machine.sending.clone(),
        };
        let (lent, released) = machine.lend();
        let raft = Raft::new(host.id, host.raft_config.clone(), network, log.clone(), lent).await;
        let raft = raft.map_err(|error| ServiceError::unavailable(error).context(&name))?;
        // The metrics say nothing of the stored state until the core has run once.
        raft.with_raft_state(|_| ()).await.map_err(ServiceError::unavailable)?;
        Ok(Self {
            name,
            machine,
            host,
            proposer: Proposer::start(raft.clone()),
            raft,
            log,
            reign: Mutex::default(),
            stood_at: Mutex::default(),
            arrival: Default::default(),
            changing_members: Default::default(),
            machine_released: released.into(),
        })
    }

    /// Returns once nothing of this replica can write to the store.
    async fn stop(&self) {
        // A panic there has already been reported.
        drop(self.raft.shutdown().await);
        self.machine_released.lock().await.recv().await;
    }

    fn has_failed(&self) -> bool {
        self.raft.metrics().borrow_watched().running_state.is_err()
    }

    pub fn leads(&self) -> bool {
        self.raft.is_leader()
    }

    /// The latest that this replica has heard of, committed or not.
    pub fn membership(&self) -> Membership {
        self.raft.metrics().borrow_watched().membership_config.membership().clone()
    }

    /// A purge goes no further than the last snapshot, so it may take two calls.
    pub async fn trim_log(&self) {
        if let Some(through) = self.log.excess() {
            // Both fail only once the group has stopped.
            let _ = self.raft.trigger().snapshot().await;
            let _ = self.raft.trigger().purge_log(through).await;
        }
    }

    /// Voters and learners.
    pub fn members(&self) -> Members {
        self.membership().nodes().map(|(id, node)| (*id, node.addr.clone())).collect()
    }

    /// Proves that this replica leads, and that its state has every write acknowledged so far.
    pub async fn confirm(&self) -> ServiceResult<()> {
        let confirmed = self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await;
        confirmed.map(drop).map_err(|cause| self.not_led(cause))
    }

    pub async fn propose(&self, command: &Command) -> ServiceResult<Outcome> {
        match self.proposer.propose(command).await.map_err(|cause| self.not_led(cause))? {
            Outcome::Refused(reason) => Err(ServiceError::conflict(reason)),
            outcome => Ok(outcome),
        }
    }

    fn not_led(&self, cause: impl Display) -> ServiceError {
        tracing::debug!(group = %self.name, %cause, "not served");
        match self.host.store.failure() {
            Some(failure) => ServiceError::unavailable(failure),
            None => ServiceError::unavailable(format!("{} has no leader with a quorum", self.name)),
        }
    }
}
