//! Who a member is, which control plane it belongs to, and whom it accepts as a peer.
//!
//! Raft is safe only while a voter remembers its votes and its log. So each database has a random
//! number, members note each other's, and one that comes back with another is refused for good.

use std::{collections::BTreeSet, io};

use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};
use ysearch_model::Entropy;
use ysearch_service::{
    ServiceError, ServiceResult,
    control::protocol::{MemberId, Members, encode},
};

use crate::storage::{Changes, Store, keys, unavailable};

pub struct Identity {
    pub id: MemberId,
    /// The members that it was started with.
    pub seeds: Members,
    disk: u128,
    store: Store,
    /// The root group's first voters, once the control plane is formed.
    founders: watch::Sender<Option<Members>>,
    /// Why this member can never take part, once a peer has said so.
    banishment: watch::Sender<Option<ServiceError>>,
    /// The seeds that were met while they, too, were waiting to form the control plane.
    willing: Mutex<BTreeSet<MemberId>>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    id: MemberId,
    disk: u128,
    founders: Option<Members>,
}

/// The first call on a link between members, and its reply.
#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub id: MemberId,
    disk: u128,
    seeds: Members,
    founders: Option<Members>,
    /// The member that is greeted, and the disk that it was first seen with.
    to: (MemberId, Option<u128>),
}

impl Identity {
    pub async fn open(
        store: Store,
        id: MemberId,
        seeds: Members,
        entropy: &dyn Entropy,
    ) -> ServiceResult<Self> {
        let stored = store.read(&keys::member()).map_err(ServiceError::damaged)?;
        let stored = stored.unwrap_or(Stored { id, disk: entropy.next_u128(), founders: None });
        if stored.id != id {
            let message = format!("this data folder belongs to member {}, not {id}", stored.id);
            return Err(ServiceError::invalid(message));
        }
        let identity = Self {
            id,
            seeds,
            disk: stored.disk,
            store,
            founders: watch::Sender::new(None),
            banishment: watch::Sender::new(None),
            willing: Mutex::default(),
        };
        let founders = stored.founders.or_else(|| identity.agreed(&BTreeSet::new()));
        identity.save(founders).await.map_err(unavailable)?;
        Ok(identity)
    }

    pub fn founders(&self) -> Option<Members> {
        self.founders.borrow().clone()
    }

    pub async fn banished(&self) -> ServiceError {
        let mut banishment = self.banishment.subscribe();
        let cause = banishment.wait_for(Option::is_some).await.ok().and_then(|cause| cause.clone());
        cause.expect("the sender is a field of self")
    }

    pub fn greeting(&self, to: MemberId) -> Greeting {
        Greeting {
            id: self.id,
            disk: self.disk,
            seeds: self.seeds.clone(),
            founders: self.founders(),
            to: (to, self.store.read(&keys::peer_disk(to)).ok().flatten()),
        }
    }

    /// Checks a peer, and learns from it how the control plane was formed.
    pub async fn meet(&self, theirs: &Greeting) -> ServiceResult<()> {
        let mut willing = self.willing.lock().await;
        let known = self.store.read(&keys::peer_disk(theirs.id)).map_err(unavailable)?;
        let founders = self.founders();
        self.check(theirs, known, founders.as_ref())?;
        if known.is_none() {
            let mut changes = Changes::default();
            changes.put(keys::peer_disk(theirs.id), encode(&theirs.disk));
            self.store.commit(changes).await.map_err(unavailable)?;
        }
        if founders.is_some() {
            return Ok(());
        }
        if theirs.seeds == self.seeds && self.seeds.contains_key(&theirs.id) {
            willing.insert(theirs.id);
        }
        match theirs.founders.clone().or_else(|| self.agreed(&willing)) {
            Some(founders) => self.save(Some(founders)).await.map_err(unavailable),
            // Hanging up makes them greet each other again, and so hear when it is formed.
            None => Err(ServiceError::unavailable(
                "no control plane is formed yet: start most of its members with the same --peers",
            )),
        }
    }

    fn check(
        &self,
        theirs: &Greeting,
        known_disk: Option<u128>,
        founders: Option<&Members>,
    ) -> ServiceResult<()> {
        let lost_disk = |id| {
            ServiceError::conflict(format!(
                "member {id} has lost the data that it once had: start it under a new ID, \
                 `cluster add` that, and `cluster remove {id}`"
            ))
        };
        let (greeted, my_disk) = theirs.to;
        if greeted != self.id {
            let id = self.id;
            return Err(ServiceError::conflict(format!("this is member {id}, not {greeted}")));
        }
        if known_disk.is_some_and(|disk| disk != theirs.disk) {
            return Err(lost_disk(theirs.id));
        }
        if my_disk.is_some_and(|disk| disk != self.disk) {
            // A member of a working control plane does not stop for a survivor of an older one.
            if founders.is_none() {
                self.banishment.send_replace(Some(lost_disk(self.id)));
            }
            return Err(lost_disk(self.id));
        }
        if founders.zip(theirs.founders.as_ref()).is_some_and(|(mine, theirs)| mine != theirs) {
            return Err(ServiceError::conflict(format!(
                "members {} and {} belong to different control planes: a new member needs an \
                 empty data folder, and a running member among its --peers",
                self.id, theirs.id
            )));
        }
        self.banishment.borrow().clone().map_or(Ok(()), Err)
    }

    /// A majority of the seeds, all new and all started with the same seeds, found the plane.
    fn agreed(&self, willing: &BTreeSet<MemberId>) -> Option<Members> {
        let is_agreed = self.seeds.contains_key(&self.id) && willing.len() >= self.seeds.len() / 2;
        is_agreed.then(|| self.seeds.clone())
    }

    async fn save(&self, founders: Option<Members>) -> io::Result<()> {
        let stored = Stored { id: self.id, disk: self.disk, founders };
        let mut changes = Changes::default();
        changes.put(keys::member(), encode(&stored));
        self.store.commit(changes).await?;
        self.founders.send_replace(stored.founders);
        Ok(())
    }
}
