//! Finds a group's leader: follows redirects, moves on from a member that fails, and asks a
//! second member while the first is silent.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use futures::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::protocol::{GroupName, Request, Response, RootCall};
use crate::{ServiceError, ServiceResult};

/// Several times what it takes to replace a leader.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long a member may stay silent before another is asked as well.
const HEDGE_AFTER: Duration = Duration::from_millis(100);
const RETRY_PAUSE: Duration = Duration::from_millis(10);
const MEMBERS_INTERVAL: Duration = Duration::from_secs(1);
const MAX_KNOWN_LEADERS: usize = 1 << 16;

/// Carries a request to one member.
#[async_trait]
pub trait Transport: Send + Sync + 'static {
    async fn send(&self, address: &str, request: &Request) -> ServiceResult<Response>;
}

/// The [`Control`](super::Control) and [`ControlAdmin`](super::ControlAdmin) of a control plane,
/// be it in this process or across the network.
#[derive(Clone)]
pub struct ControlClient {
    transport: Arc<dyn Transport>,
    known: Arc<Known>,
    patience: Duration,
}

#[derive(Default)]
struct Known {
    members: Mutex<Vec<Arc<str>>>,
    leaders: Mutex<HashMap<GroupName, Arc<str>>>,
}

impl ControlClient {
    /// Any one live member among `addresses` leads to the others.
    pub fn new(transport: Arc<dyn Transport>, addresses: impl IntoIterator<Item = String>) -> Self {
        let client = Self { transport, known: Arc::default(), patience: PATIENCE };
        for address in addresses {
            client.learn(&address);
        }
        client
    }

    /// Keeps up with the members for as long as a clone lives, so that it still finds them after
    /// all that it was given have been replaced. Those stay, since a name may come to mean another.
    pub fn following_members(self) -> Self {
        let (transport, followed) = (self.transport.clone(), Arc::downgrade(&self.known));
        let given = self.known.members.lock().clone();
        tokio::spawn(async move {
            while let Some(known) = followed.upgrade() {
                let client = Self { transport: transport.clone(), known, patience: PATIENCE };
                if let Ok(Response::Members(members)) =
                    client.call(Request::Root(RootCall::Members)).await
                {
                    let is_current = |known: &str| members.values().any(|member| member == known);
                    client
                        .known
                        .members
                        .lock()
                        .retain(|known| is_current(known) || given.contains(known));
                    members.values().for_each(|member| _ = client.learn(member));
                }
                drop(client);
                tokio::time::sleep(MEMBERS_INTERVAL).await;
            }
        });
        self
    }

    /// The same client, giving up on a call after another time.
    pub fn with_patience(&self, patience: Duration) -> Self {
        Self { patience, ..self.clone() }
    }

    /// A client that shares all that this one has learned and will learn.
    pub fn with_transport(&self, transport: Arc<dyn Transport>) -> Self {
        Self { transport, ..self.clone() }
    }

    /// Adds a member to those that may be asked.
    pub fn learn(&self, address: &str) -> Arc<str> {
        let mut members = self.known.members.lock();
        members.iter().find(|member| ***member == *address).cloned().unwrap_or_else(|| {
            members.push(address.into());
            address.into()
        })
    }

    pub async fn call(&self, request: Request) -> ServiceResult<Response> {
        let group = request.group();
        let deadline = Instant::now() + self.patience;
        let attempt = |address: Arc<str>| async {
            let result = self.transport.send(&address, &request).await;
            (address, result)
        };
        let mut attempts = FuturesUnordered::new();
        let mut asked: Vec<Arc<str>> = Vec::new();
        let leader = self.known.leaders.lock().get(&group).cloned();
        let mut next = leader.or_else(|| self.member(&group, 0, &asked));
        let mut turns = 0;
        let mut causes = BTreeMap::new();
        loop {
            if let Some(address) = next.take().filter(|address| !asked.contains(address)) {
                asked.push(address.clone());
                attempts.push(attempt(address));
            }
            let mut wake = deadline.min(Instant::now() + HEDGE_AFTER);
            while let Some((address, result)) = tokio::select! {
                biased;
                Some(outcome) = attempts.next() => Some(outcome),
                () = sleep_until(wake) => None,
            } {
                asked.retain(|other| *other != address);
                match result {
                    Ok(Response::Redirect(leader)) => {
                        next = Some(self.learn(&leader));
                        causes.insert(address, format!("it does not lead {group}"));
                        // Members that disagree would otherwise be asked in a tight loop.
                        if turns == 0 && next.as_ref().is_some_and(|next| !asked.contains(next)) {
                            break;
                        }
                    }
                    Ok(response) => {
                        self.remember(group, address);
                        return Ok(response);
                    }
                    Err(error) if error.is_retryable() => _ = causes.insert(address, error.message),
                    Err(error) => return Err(error),
                }
                wake = wake.min(Instant::now() + RETRY_PAUSE);
            }
            if Instant::now() >= deadline {
                self.known.leaders.lock().remove(&group);
                // An earlier answer says more than an attempt that the deadline cut short.
                for silent in asked {
                    causes.entry(silent).or_insert_with(|| "no reply".into());
                }
                return Err(unavailable(causes));
            }
            turns += 1;
            if next.as_ref().is_none_or(|address| asked.contains(address)) {
                next = self.member(&group, turns, &asked);
            }
        }
    }

    /// Whoever is asked about a group that has no leader stands for election, so starting each
    /// group at another member spreads the leaders.
    fn member(&self, group: &GroupName, turns: usize, asked: &[Arc<str>]) -> Option<Arc<str>> {
        let members = self.known.members.lock();
        let start = BuildHasherDefault::<DefaultHasher>::default().hash_one(group) as usize;
        let place = start.wrapping_add(turns).checked_rem(members.len())?;
        let mut in_turn = members[place..].iter().chain(&members[..place]);
        in_turn.find(|member| !asked.contains(member)).cloned()
    }

    fn remember(&self, group: GroupName, leader: Arc<str>) {
        let mut leaders = self.known.leaders.lock();
        if leaders.len() >= MAX_KNOWN_LEADERS {
            leaders.clear();
        }
        leaders.insert(group, leader);
    }
}

fn unavailable(causes: BTreeMap<Arc<str>, String>) -> ServiceError {
    let causes: Vec<_> =
        causes.iter().map(|(member, cause)| format!("{member}: {cause}")).collect();
    ServiceError::unavailable(format!("the control plane is not available ({})", causes.join("; ")))
}
