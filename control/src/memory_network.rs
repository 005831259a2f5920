//! A network inside one process, whose links can be delayed and cut: for tests and simulations.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};
use ysearch_service::{
    ServiceError, ServiceResult,
    control::link::{Frames, Lane, Network},
};

use crate::Member;

#[derive(Clone, Default)]
pub struct MemoryNetwork {
    listeners: Arc<Mutex<BTreeMap<String, Member>>>,
    conditions: watch::Sender<Conditions>,
}

#[derive(Default)]
struct Conditions {
    latency: Duration,
    /// From, to.
    cuts: BTreeSet<(String, String)>,
}

struct Host {
    network: MemoryNetwork,
    address: String,
}

impl MemoryNetwork {
    /// The network as the process at `address` uses it.
    pub fn host(&self, address: &str) -> Arc<dyn Network> {
        Arc::new(Host { network: self.clone(), address: address.to_owned() })
    }

    pub fn listen(&self, address: &str, member: Member) {
        self.listeners.lock().insert(address.to_owned(), member);
    }

    /// Refuses new connections. Those that exist end when the member shuts down.
    pub fn stop_listening(&self, address: &str) -> Option<Member> {
        self.listeners.lock().remove(address)
    }

    pub fn set_latency(&self, latency: Duration) {
        self.conditions.send_modify(|conditions| conditions.latency = latency);
    }

    /// Holds back all that goes one way, in silence, until [`Self::heal`] delivers it late.
    pub fn cut(&self, from: &str, to: &str) {
        self.conditions.send_modify(|now| _ = now.cuts.insert((from.to_owned(), to.to_owned())));
    }

    pub fn heal(&self) {
        self.conditions.send_modify(|conditions| conditions.cuts.clear());
    }

    /// Returns when something that is sent now has arrived.
    pub fn travel(&self, from: &str, to: &str) -> impl Future<Output = ()> + Send + use<> {
        let (way, mut conditions) = ((from.to_owned(), to.to_owned()), self.conditions.subscribe());
        let latency = conditions.borrow().latency;
        let arrival = Instant::now() + latency;
        async move {
            if !latency.is_zero() {
                sleep_until(arrival).await;
            }
            drop(conditions.wait_for(|now| !now.cuts.contains(&way)).await);
        }
    }

    fn carry(&self, from: &str, to: &str, mut frames: Frames) -> Frames {
        let (network, from, to) = (self.clone(), from.to_owned(), to.to_owned());
        let (sent, mut under_way) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            // The end of the stream travels like a frame.
            while !sent.is_closed() {
                let frame = frames.next().await;
                let is_last = frame.is_none();
                if sent.send((network.travel(&from, &to), frame)).is_err() || is_last {
                    break;
                }
            }
        });
        let under_way = futures::stream::poll_fn(move |context| under_way.poll_recv(context));
        under_way.filter_map(async |(journey, frame)| (journey.await, frame).1).boxed()
    }
}

#[async_trait]
impl Network for Host {
    async fn connect(&self, address: &str, lane: Lane, requests: Frames) -> ServiceResult<Frames> {
        let Self { network, address: own } = self;
        network.travel(own, address).await;
        network.travel(address, own).await;
        let member = network.listeners.lock().get(address).cloned();
        let member = member.ok_or_else(|| ServiceError::unavailable("connection refused"))?;
        Ok(network.carry(address, own, member.accept(lane, network.carry(own, address, requests))))
    }
}
