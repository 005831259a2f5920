//! A member of the control plane: how it starts and stops, and its ways in.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};
use ysearch_model::{Clock, Entropy};
use ysearch_service::{
    ServiceError, ServiceResult,
    control::{
        Control, ControlClient, Remote, Transport,
        link::{Frame, Frames, Lane, Network, answer_calls, reply},
        protocol::{GroupName, MemberId, Members, Request, Response, decode},
    },
};

use crate::{
    Database, Tuning,
    group::{Group, Groups, Host, IfAbsent},
    peers::{
        Peers,
        identity::{Greeting, Identity},
        message::{GroupMessage, Load, Message},
    },
    storage::Store,
    tuning::Timers,
    upkeep,
};

/// The address of a member that has no peers.
const IN_PROCESS: &str = "this process";

/// All that a member is made of.
pub struct Parts {
    pub id: MemberId,
    /// On their first start, members that are all given the same list form a control plane. A
    /// later member needs one running member in it, and waits to be added.
    pub peers: Members,
    pub database: Arc<dyn Database>,
    pub network: Arc<dyn Network>,
    pub clock: Arc<dyn Clock>,
    pub entropy: Arc<dyn Entropy>,
    pub tuning: Tuning,
}

/// It runs until [`Self::shutdown`], or until it and all its clients are dropped.
#[derive(Clone)]
pub struct Member {
    core: Arc<Core>,
    upkeep: Arc<Mutex<Option<JoinHandle<()>>>>,
    _stop_on_drop: Arc<DropGuard>,
}

pub(crate) struct Core {
    pub host: Arc<Host>,
    pub identity: Arc<Identity>,
    pub groups: Groups,
    /// For what a namespace's group asks of the root group.
    pub client: ControlClient,
    /// As of the last upkeep.
    pub load: Mutex<Load>,
    pub stopping: CancellationToken,
    remote: Remote,
}

impl Member {
    pub async fn start(parts: Parts) -> ServiceResult<Self> {
        let Parts { id, peers: seeds, database, network, clock, entropy, tuning } = parts;
        let raft_config = Arc::new(tuning.raft_config()?);
        let store = Store::open(database).map_err(ServiceError::damaged)?;
        let identity = Arc::new(Identity::open(store.clone(), id, seeds, &*entropy).await?);
        let peers = Arc::new(Peers::new(identity.clone(), network.clone(), tuning.clone()));
        let host = Arc::new(Host {
            id,
            store,
            peers,
            clock,
            entropy,
            tuning,
            raft_config,
            elections_started: 0.into(),
        });
        let core = Arc::new_cyclic(|core: &Weak<Core>| Core {
            groups: Groups::new(host.clone()),
            client: ControlClient::new(
                Arc::new(Own(core.clone())),
                identity.seeds.values().cloned(),
            ),
            load: Mutex::default(),
            stopping: CancellationToken::new(),
            remote: Remote::new(network),
            host,
            identity,
        });
        let upkeep = Arc::new(Mutex::new(Some(tokio::spawn(upkeep::run(core.clone())))));
        Ok(Self { _stop_on_drop: Arc::new(core.stopping.clone().drop_guard()), core, upkeep })
    }

    /// A control plane of one voter, which is ready when this returns.
    pub async fn alone(
        database: Arc<dyn Database>,
        clock: Arc<dyn Clock>,
        entropy: Arc<dyn Entropy>,
        tuning: Tuning,
    ) -> ServiceResult<Self> {
        let (peers, network) = ([(1, IN_PROCESS.to_owned())].into(), Arc::new(NoNetwork));
        let parts = Parts { id: 1, peers, database, network, clock, entropy, tuning };
        let member = Self::start(parts).await?;
        if member.core.identity.founders().as_ref() != Some(&member.core.identity.seeds) {
            member.shutdown().await;
            return Err(ServiceError::invalid("this data folder belongs to a cluster's member"));
        }
        if let Err(error) = member.client().ownership().await {
            member.shutdown().await;
            return Err(error);
        }
        Ok(member)
    }

    /// Calls this member directly, and the others over the network.
    pub fn client(&self) -> ControlClient {
        self.core.client.with_transport(Arc::new(self.clone()))
    }

    /// Answers the calls that arrive on one connection.
    pub fn accept(&self, lane: Lane, requests: Frames) -> Frames {
        let core = self.core.clone();
        let requests = requests.take_until(core.stopping.clone().cancelled_owned()).boxed();
        match lane {
            Lane::Clients => answer_calls(requests, move |body| {
                let core = core.clone();
                async move { reply(async { core.answer(decode(&body)?).await }.await) }
            }),
            Lane::Peers => stream::once(core.accept_peer(requests)).flatten().boxed(),
        }
    }

    /// Returns only if this member can never work again, with the reason.
    pub async fn failed(&self) -> ServiceError {
        let disk_failure = async {
            loop {
                match self.core.host.store.failure() {
                    Some(failure) => break ServiceError::internal(failure),
                    None => tokio::time::sleep(upkeep::INTERVAL).await,
                }
            }
        };
        tokio::select! {
            biased;
            cause = self.core.identity.banished() => cause,
            cause = disk_failure => cause,
        }
    }

    /// Closes every group and connection. The database is free once this member and its clients
    /// are dropped.
    pub async fn shutdown(&self) {
        self.core.stopping.cancel();
        let upkeep = self.upkeep.lock().take();
        if let Some(upkeep) = upkeep {
            // A panic there has already been reported.
            drop(upkeep.await);
        }
    }
}

impl Core {
    pub async fn root(&self) -> ServiceResult<Arc<Group>> {
        let founders = self.identity.founders().ok_or_else(|| {
            ServiceError::unavailable("the control plane is not formed yet: too few members are up")
        })?;
        self.replica(&GroupName::Root, IfAbsent::Found(founders)).await
    }

    pub async fn replica(
        &self,
        name: &GroupName,
        if_absent: IfAbsent,
    ) -> ServiceResult<Arc<Group>> {
        let group = self.groups.open(name, if_absent).await?;
        group.ok_or_else(|| ServiceError::unavailable(format!("this member is not in {name}")))
    }

    /// A peer that is refused still gets a greeting, from which it works out why.
    async fn accept_peer(self: Arc<Self>, mut requests: Frames) -> Frames {
        let Some(Frame { call, body }) = requests.next().await else { return requests };
        let Ok(theirs) = decode::<Greeting>(&body) else { return stream::empty().boxed() };
        let met = self.identity.meet(&theirs).await;
        let body = reply(Ok(self.identity.greeting(theirs.id)));
        let greeting = stream::iter([Frame { call, body }]);
        let replies = answer_calls(requests, move |body| {
            let (core, met) = (self.clone(), met.clone());
            async move {
                let answer = async { met.map(|()| core.answer_peer(body))?.await };
                answer.await.unwrap_or_else(|error| reply::<()>(Err(error)))
            }
        });
        greeting.chain(replies).boxed()
    }

    async fn answer_peer(&self, body: Bytes) -> ServiceResult<Bytes> {
        match decode(&body)? {
            Message::Ping => match self.host.store.failure() {
                Some(failure) => Err(ServiceError::unavailable(failure)),
                None => Ok(reply(Ok(*self.load.lock()))),
            },
            Message::Leads(name) => {
                let group = self.groups.peek(&name).await.filter(|group| group.leads());
                let Some(group) = group else { return Ok(reply(Ok(false))) };
                Ok(reply(Ok(group.confirm().await.is_ok())))
            }
            Message::Group(GroupName::Root, message) => self.root().await?.receive(message).await,
            Message::Group(name, message) => {
                let if_absent = match &message {
                    GroupMessage::Vote { founders: Some(founders), .. } => {
                        IfAbsent::Found(founders.clone())
                    }
                    _ => IfAbsent::Follow,
                };
                self.replica(&name, if_absent).await?.receive(message).await
            }
        }
    }

    async fn send(&self, address: &str, request: &Request) -> ServiceResult<Response> {
        if self.identity.seeds.get(&self.host.id).is_some_and(|own| own == address) {
            self.answer(request.clone()).await
        } else {
            self.remote.send(address, request).await
        }
    }
}

#[async_trait]
impl Transport for Member {
    async fn send(&self, address: &str, request: &Request) -> ServiceResult<Response> {
        self.core.send(address, request).await
    }
}

/// The way in for a member's own client, which must not keep it alive.
struct Own(Weak<Core>);

#[async_trait]
impl Transport for Own {
    async fn send(&self, address: &str, request: &Request) -> ServiceResult<Response> {
        let core = self.0.upgrade().ok_or(ServiceError::unavailable("this member has stopped"))?;
        core.send(address, request).await
    }
}

struct NoNetwork;

#[async_trait]
impl Network for NoNetwork {
    async fn connect(&self, _: &str, _: Lane, _: Frames) -> ServiceResult<Frames> {
        Err(ServiceError::conflict(
            "the control plane of `serve` has one member, and takes no more",
        ))
    }
}
