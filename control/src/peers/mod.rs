//! The other members: one link to each, which all groups share, and whether each is alive.

pub mod identity;
pub mod message;
mod replication;

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use ysearch_service::{
    ServiceError, ServiceResult,
    control::{
        link::{Lane, Link, Network},
        protocol::{MemberId, Members},
    },
};

pub use self::replication::GroupNetwork;
use self::{
    identity::{Greeting, Identity},
    message::{Load, Message},
};
use crate::tuning::{Timers, Tuning};

pub struct Peers {
    identity: Arc<Identity>,
    network: Arc<dyn Network>,
    tuning: Tuning,
    known: Mutex<BTreeMap<(MemberId, String), Arc<Peer>>>,
    /// A greeting from a member that has stopped would pass for a living member's.
    hung_up: CancellationToken,
}

pub struct Peer {
    health: watch::Receiver<Health>,
    _watcher: AbortOnDropHandle<Option<()>>,
}

#[derive(Clone)]
enum Health {
    /// The first attempt to connect is under way.
    Unknown,
    Up(Arc<Link>, Load),
    Down(ServiceError),
}

impl Peers {
    pub fn new(identity: Arc<Identity>, network: Arc<dyn Network>, tuning: Tuning) -> Self {
        Self {
            identity,
            network,
            tuning,
            known: Mutex::default(),
            hung_up: CancellationToken::new(),
        }
    }

    /// Starts to watch the member, unless that is being done.
    pub fn get(&self, id: MemberId, address: &str) -> Arc<Peer> {
        let mut known = self.known.lock();
        let peer = known.entry((id, address.to_owned())).or_insert_with(|| {
            let (report, health) = watch::channel(Health::Unknown);
            let watcher = Watcher {
                id,
                address: address.to_owned(),
                identity: self.identity.clone(),
                network: self.network.clone(),
                tuning: self.tuning.clone(),
                report,
            };
            let watching = self.hung_up.clone().run_until_cancelled_owned(watcher.run());
            Arc::new(Peer { health, _watcher: AbortOnDropHandle::new(tokio::spawn(watching)) })
        });
        peer.clone()
    }

    /// Watches these members, and others only while a group still talks to them.
    pub fn watch_only(&self, members: &Members) {
        self.known.lock().retain(|(id, address), peer| {
            members.get(id) == Some(address) || Arc::strong_count(peer) > 1
        });
        for (&id, address) in members.iter().filter(|(id, _)| **id != self.identity.id) {
            self.get(id, address);
        }
    }

    /// For good, even though work that is still under way asks for a peer.
    pub fn hang_up(&self) {
        self.hung_up.cancel();
        for peer in std::mem::take(&mut *self.known.lock()).into_values() {
            if let Health::Up(link, _) = &*peer.health.borrow() {
                link.end();
            }
        }
    }
}

impl Peer {
    /// It fails at once while the member is down, and as soon as it is found to be.
    pub async fn call<T: DeserializeOwned>(&self, message: &Message) -> ServiceResult<T> {
        self.reach().await?.0.call(message).await
    }

    /// What it last reported, or why it is down.
    pub async fn load(&self) -> ServiceResult<Load> {
        Ok(self.reach().await?.1)
    }

    pub fn is_down(&self) -> bool {
        match &*self.health.borrow() {
            Health::Unknown => false,
            Health::Up(link, _) => link.is_over(),
            Health::Down(_) => true,
        }
    }

    async fn reach(&self) -> ServiceResult<(Arc<Link>, Load)> {
        let mut health = self.health.clone();
        match health.wait_for(|health| !matches!(health, Health::Unknown)).await.as_deref() {
            Ok(Health::Up(link, load)) => Ok((link.clone(), *load)),
            Ok(Health::Down(cause)) => Err(cause.clone()),
            _ => Err(ServiceError::unavailable("this member is shutting down")),
        }
    }
}

/// The failure detector for one member.
struct Watcher {
    id: MemberId,
    address: String,
    identity: Arc<Identity>,
    network: Arc<dyn Network>,
    tuning: Tuning,
    report: watch::Sender<Health>,
}

impl Watcher {
    async fn run(self) {
        loop {
            let cause = match self.in_time(self.connect()).await {
                Ok(link) => self.ping_until_failure(Arc::new(link)).await,
                Err(cause) => cause,
            };
            let before = self.report.send_replace(Health::Down(cause.clone()));
            if !matches!(before, Health::Down(known) if known == cause) {
                tracing::warn!(member = self.id, address = self.address, %cause, "member is down");
            }
            sleep(self.tuning.ping_interval()).await;
        }
    }

    async fn connect(&self) -> ServiceResult<Link> {
        let link = Link::connect(&*self.network, &self.address, Lane::Peers).await?;
        let theirs: Greeting = link.call(&self.identity.greeting(self.id)).await?;
        if theirs.id != self.id {
            let id = theirs.id;
            return Err(ServiceError::conflict(format!("member {id} is at that address")));
        }
        self.identity.meet(&theirs).await?;
        Ok(link)
    }

    async fn ping_until_failure(&self, link: Arc<Link>) -> ServiceError {
        loop {
            match self.in_time(link.call(&Message::Ping)).await {
                Ok(load) => {
                    let before = self.report.send_replace(Health::Up(link.clone(), load));
                    if !matches!(before, Health::Up(..)) {
                        tracing::info!(member = self.id, address = self.address, "member is up");
                    }
                }
                Err(cause) => {
                    link.end();
                    return cause;
                }
            }
            sleep(self.tuning.ping_interval()).await;
        }
    }

    async fn in_time<T>(&self, call: impl Future<Output = ServiceResult<T>>) -> ServiceResult<T> {
        let outcome = timeout(self.tuning.failure_timeout, call).await;
        outcome.unwrap_or_else(|_| Err(ServiceError::unavailable("it does not answer")))
    }
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;
    use ysearch_model::SeededEntropy;
    use ysearch_service::control::link::Frames;

    use super::*;
    use crate::{MemoryDatabase, storage::Store};

    struct Refusing;

    #[async_trait]
    impl Network for Refusing {
        async fn connect(&self, _: &str, _: Lane, _: Frames) -> ServiceResult<Frames> {
            Err(ServiceError::unavailable("it was dialled"))
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_member_that_has_hung_up_dials_nobody() {
        let store = Store::open(Arc::new(MemoryDatabase::default())).unwrap();
        let identity = Identity::open(store, 1, Members::new(), &SeededEntropy::new(1)).await;
        let peers = Peers::new(Arc::new(identity.unwrap()), Arc::new(Refusing), Tuning::default());
        let failure = async |id| peers.get(id, "there").load().await.err().unwrap().message;
        assert!(failure(2).await.contains("it was dialled"));
        peers.hang_up();
        assert_eq!(failure(3).await, "this member is shutting down");
    }
}
