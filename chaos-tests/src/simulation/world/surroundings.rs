//! What one run of a process has around it: a clock, dice, and a way to the others.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use futures::future::BoxFuture;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use ysearch_control::MemoryNetwork;
use ysearch_model::Clock;
use ysearch_service::{
    ServiceError, ServiceResult,
    control::{
        Transport,
        protocol::{Request, Response},
    },
};

use crate::{
    dice::Dice,
    simulation::planted::{self, Planted},
};

const FIRST_WALL_MS: u64 = 1_800_000_000_000;
/// As long as gRPC's keepalive takes to give up on a silent peer.
const CALL_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Debug)]
pub struct SkewedClock {
    started: Instant,
    pub skew_ms: AtomicI64,
}

impl SkewedClock {
    pub fn new(started: Instant) -> Self {
        Self { started, skew_ms: AtomicI64::new(0) }
    }
}

impl Clock for SkewedClock {
    fn wall_ms(&self) -> u64 {
        let true_ms = FIRST_WALL_MS + self.monotonic().as_millis() as u64;
        true_ms.saturating_add_signed(self.skew_ms.load(Relaxed))
    }

    fn monotonic(&self) -> Duration {
        self.started.elapsed()
    }
}

/// What every process shares.
pub struct Weather {
    pub network: MemoryNetwork,
    pub planted: Option<Planted>,
    /// How many calls in a hundred are lost, late or doubled.
    pub mishaps_percent: AtomicU64,
    pub dice: Dice,
}

impl Weather {
    pub fn new(seed: u64, planted: Option<Planted>) -> Self {
        let (network, mishaps_percent) = Default::default();
        Self { network, planted, mishaps_percent, dice: Dice::new(seed) }
    }
}

#[derive(Clone, Copy)]
enum Mishap {
    Lost,
    ReplyLost,
    /// The caller gets an error, and the call arrives much later.
    Abandoned,
    Late,
    Doubled,
}

/// One run of a process, from its start to its death.
#[derive(Clone)]
pub struct Life {
    pub address: String,
    pub weather: Arc<Weather>,
    pub death: CancellationToken,
}

impl Life {
    /// A call that the other side acts on when it arrives, whether or not anyone still waits.
    /// `deliver` runs twice for a doubled one.
    pub async fn call<T: Send + 'static>(
        &self,
        to: &str,
        deliver: impl Fn() -> BoxFuture<'static, T> + Send + Sync + 'static,
    ) -> ServiceResult<T> {
        if self.death.is_cancelled() {
            return std::future::pending().await;
        }
        let (weather, deliver) = (&self.weather, Arc::new(deliver));
        let send = |delay_ms: u64| {
            let (journey, deliver) = (weather.network.travel(&self.address, to), deliver.clone());
            tokio::spawn(async move {
                sleep(Duration::from_millis(delay_ms)).await;
                journey.await;
                deliver().await
            })
        };
        let lost = || ServiceError::unavailable(format!("the connection to {to} was lost"));
        let is_unlucky = weather.dice.chance(weather.mishaps_percent.load(Relaxed));
        let mishaps =
            [Mishap::Lost, Mishap::ReplyLost, Mishap::Abandoned, Mishap::Late, Mishap::Doubled];
        let mishap = is_unlucky.then(|| weather.dice.pick(&mishaps));
        // Copies whose answers nobody hears.
        match mishap {
            Some(Mishap::ReplyLost) => drop(send(0)),
            Some(Mishap::Abandoned | Mishap::Doubled) => drop(send(weather.dice.roll(0..6000))),
            _ => {}
        }
        let sent = match mishap {
            None | Some(Mishap::Doubled) => send(weather.dice.roll(0..4)),
            Some(Mishap::Late) => send(weather.dice.roll(0..1500)),
            Some(_) => {
                weather.dice.pause(1..20).await;
                return Err(lost());
            }
        };
        let answered = async {
            let answer = sent.await;
            weather.network.travel(to, &self.address).await;
            answer
        };
        let answer = timeout(CALL_TIMEOUT, answered).await;
        if self.death.is_cancelled() {
            return std::future::pending().await;
        }
        answer.ok().and_then(Result::ok).ok_or_else(lost)
    }
}

/// A process's way to the control plane, with the weather's mishaps on top of the network's.
pub struct ToControl(pub Life, pub Arc<dyn Transport>);

#[async_trait]
impl Transport for ToControl {
    async fn send(&self, address: &str, request: &Request) -> ServiceResult<Response> {
        let (planted, inner) = (self.0.weather.planted, self.1.clone());
        let (address, request) = (address.to_owned(), request.clone());
        let deliver = move || {
            let (inner, address, request) = (inner.clone(), address.clone(), request.clone());
            Box::pin(async move { planted::send(planted, &inner, &address, request).await }) as _
        };
        // The links under `inner` already cross the network.
        self.0.call(&self.0.address, deliver).await?
    }
}
