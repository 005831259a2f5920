//! The calls that a builder makes, as points at which to stop it.

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::watch;
use ysearch_service::{
    ServiceResult,
    control::{
        ControlClient, Transport,
        protocol::{FencedChange, NamespaceCall, Request, Response},
    },
};
use ysearch_store::{Fault, Gate, Method};

use crate::world::Node;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Bucket(Method, &'static str),
    Locate,
    CommitHead,
    Stage,
    SwapRuns,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Point {
    Before(Call),
    After(Call),
}

/// The calls of a write that is large enough to need them all, in order.
pub const UPLOAD: [Call; 2] =
    [Call::Bucket(Method::Put, "/meta"), Call::Bucket(Method::Put, "segment.commit")];
pub const PUBLICATION: [Call; 7] = [
    Call::Locate,
    Call::Bucket(Method::Put, "liveness/"),
    Call::Bucket(Method::Put, "catalog/gen/"),
    Call::Bucket(Method::List, "claims"),
    Call::CommitHead,
    Call::Bucket(Method::Put, "latest"),
    Call::SwapRuns,
];

pub fn around(calls: impl IntoIterator<Item = Call>) -> impl Iterator<Item = Point> {
    calls.into_iter().flat_map(|call| [Point::Before(call), Point::After(call)])
}

/// A builder's connection to control.
pub struct Line {
    control: ControlClient,
    is_frozen: watch::Sender<bool>,
    gate: Mutex<Option<(Point, Gate)>>,
}

impl Node {
    /// Holds up the next call that comes to the point.
    pub fn stop_at(&self, point: Point) -> Gate {
        let gate = Gate::default();
        match point {
            Point::Before(Call::Bucket(method, part)) => {
                self.store.once(method, part, Fault::PauseBefore(gate.clone()));
            }
            Point::After(Call::Bucket(method, part)) => {
                self.store.once(method, part, Fault::PauseAfter(gate.clone()));
            }
            _ => *self.line.gate.lock() = Some((point, gate.clone())),
        }
        gate
    }
}

impl Line {
    pub fn to(control: ControlClient) -> Self {
        Self { control, is_frozen: watch::Sender::new(false), gate: Mutex::default() }
    }

    /// The builder renews no lease and answers no peer, like a process that is paused.
    pub fn freeze(&self) {
        self.is_frozen.send_replace(true);
    }

    pub fn thaw(&self) {
        self.is_frozen.send_replace(false);
    }

    pub async fn thawed(&self) {
        self.is_frozen.subscribe().wait_for(|is_frozen| !is_frozen).await.unwrap();
    }

    async fn pass(&self, point: Option<Point>) {
        let gate = self.gate.lock().take_if(|(wanted, _)| Some(*wanted) == point);
        if let Some((_, gate)) = gate {
            gate.pass().await;
        }
    }
}

#[async_trait]
impl Transport for Line {
    async fn send(&self, _: &str, request: &Request) -> ServiceResult<Response> {
        let call = match request {
            Request::Namespace(_, NamespaceCall::Locate(_)) => Some(Call::Locate),
            Request::Namespace(_, NamespaceCall::Change(_, change)) => match change {
                FencedChange::CommitHead(_) => Some(Call::CommitHead),
                FencedChange::Stage(_) => Some(Call::Stage),
                FencedChange::Swap { .. } => Some(Call::SwapRuns),
                _ => None,
            },
            _ => None,
        };
        self.thawed().await;
        self.pass(call.map(Point::Before)).await;
        let response = self.control.call(request.clone()).await;
        self.pass(call.map(Point::After)).await;
        response
    }
}
