//! The workers that a coordinator knows, and which of them answer.

mod placement;
mod team;

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use futures::future::join_all;
use parking_lot::RwLock;
use xxhash_rust::xxh3::xxh3_64;
use ysearch_service::{
    ServiceError, ServiceResult, connect, resolve,
    worker::{Worker, WorkerClient},
};

pub use self::team::{Share, Team};

pub struct Workers {
    /// Each `HOST:PORT`, which may stand for several workers.
    names: Vec<String>,
    /// What each name last stood for. A lookup that fails changes nothing.
    addresses: tokio::sync::Mutex<Vec<BTreeSet<String>>>,
    members: RwLock<Members>,
}

type Members = Arc<[Arc<Member>]>;

struct Member {
    address: String,
    /// What placement knows it by, the same on every coordinator.
    identity: u64,
    worker: Arc<dyn Worker>,
    /// It is asked last, until it has answered a ping.
    is_down: AtomicBool,
}

impl Member {
    fn new(address: String, worker: Arc<dyn Worker>) -> Arc<Self> {
        let identity = xxh3_64(address.as_bytes());
        Arc::new(Self { address, identity, worker, is_down: AtomicBool::new(false) })
    }
}

impl Workers {
    /// The worker of this process.
    pub fn local(worker: Arc<dyn Worker>) -> Self {
        Self::named([("local".to_owned(), worker)])
    }

    /// Placement goes by the names.
    pub fn named(workers: impl IntoIterator<Item = (String, Arc<dyn Worker>)>) -> Self {
        let members = workers.into_iter().map(|(name, worker)| Member::new(name, worker));
        Self {
            names: Vec::new(),
            addresses: <_>::default(),
            members: RwLock::new(members.collect()),
        }
    }

    /// Workers in other processes. A DNS name stands for all its addresses, as they come and go.
    pub fn connect(names: Vec<String>) -> ServiceResult<Self> {
        names.iter().try_for_each(|name| connect(name).map(drop))?;
        let addresses = vec![BTreeSet::new(); names.len()].into();
        Ok(Self { names, addresses, members: RwLock::default() })
    }

    async fn members(&self) -> ServiceResult<Members> {
        if self.members.read().is_empty() {
            Box::pin(self.look_up()).await;
        }
        Some(self.members.read().clone()).filter(|members| !members.is_empty()).ok_or_else(|| {
            ServiceError::unavailable(format!(
                "no worker's name resolves: {}",
                self.names.join(", ")
            ))
        })
    }

    /// Follows DNS, and takes back the workers that answer again.
    pub(crate) async fn look_after(&self) {
        self.look_up().await;
        let members = self.members.read().clone();
        let down = members.iter().filter(|member| member.is_down.load(Ordering::Relaxed));
        join_all(down.map(|member| async {
            member.is_down.store(member.worker.ping().await.is_err(), Ordering::Relaxed);
        }))
        .await;
    }

    async fn look_up(&self) {
        if self.names.is_empty() {
            return;
        }
        let mut addresses = self.addresses.lock().await;
        for (known, found) in addresses.iter_mut().zip(resolve(&self.names).await) {
            if let Some(found) = found {
                *known = found;
            }
        }
        let before = self.members.read().clone();
        let member = |address: &String| match before.iter().find(|known| known.address == *address)
        {
            Some(known) => Some(known.clone()),
            None => {
                Some(Member::new(address.clone(), Arc::new(WorkerClient::connect(address).ok()?)))
            }
        };
        let distinct: BTreeSet<_> = addresses.iter().flatten().collect();
        *self.members.write() = distinct.into_iter().filter_map(member).collect();
    }
}
