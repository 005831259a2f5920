//! tower layers around a decoded request. They sit inside the protocols, because a gRPC request
//! names its namespace in its body. Dropping a call's future cancels it and frees its place.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    task::{Context, Poll},
    time::Duration,
};

use foldhash::HashMap;
use futures::future::{BoxFuture, Either};
use parking_lot::Mutex;
use tokio::time::Timeout;
use tower::{Layer, Service};
use ysearch_model::NamespaceName;

use crate::{ServiceError, ServiceResult, settings::SearchSettings};

/// A client that ignores `Retry-After` would otherwise keep a processor busy with refusals.
const REFUSAL_DELAY: Duration = Duration::from_millis(100);
/// Each waits for a different part of this too, or they would all come back at the same moment.
const REFUSAL_SPREAD: Duration = Duration::from_millis(300);

/// Sheds load: it refuses a call that would exceed the server's limit or its namespace's.
/// The inner service gets a [`Permit`] to hold for as long as the work lasts.
#[derive(Clone)]
pub struct AdmissionLayer(Arc<Ledger>);

struct Ledger {
    limit: usize,
    namespace_limit: usize,
    refusals: AtomicU32,
    under_way: Mutex<(usize, HashMap<NamespaceName, usize>)>,
}

pub struct Permit {
    ledger: Arc<Ledger>,
    pub namespace: NamespaceName,
}

pub struct Admission<S>(Arc<Ledger>, S);

impl AdmissionLayer {
    pub fn new(settings: &SearchSettings) -> Self {
        let (limit, namespace_limit) = (settings.concurrency, settings.namespace_concurrency);
        Self(Arc::new(Ledger {
            limit,
            namespace_limit,
            refusals: <_>::default(),
            under_way: Mutex::default(),
        }))
    }
}

impl Ledger {
    fn admit(self: &Arc<Self>, namespace: NamespaceName) -> ServiceResult<Permit> {
        let (all, by_namespace) = &mut *self.under_way.lock();
        if *all >= self.limit {
            return Err(ServiceError::overloaded(format!(
                "the server has {all} reads under way (search.concurrency); try again shortly"
            )));
        }
        let own = by_namespace.entry(namespace.clone()).or_default();
        if *own >= self.namespace_limit {
            return Err(ServiceError::overloaded(format!(
                "namespace {namespace} has {own} reads under way (search.namespace_concurrency); \
                 try again shortly"
            )));
        }
        (*all, *own) = (*all + 1, *own + 1);
        Ok(Permit { ledger: self.clone(), namespace })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let (all, by_namespace) = &mut *self.ledger.under_way.lock();
        *all -= 1;
        match by_namespace.get_mut(&self.namespace) {
            Some(own @ 2..) => *own -= 1,
            _ => drop(by_namespace.remove(&self.namespace)),
        }
    }
}

impl<S> Layer<S> for AdmissionLayer {
    type Service = Admission<S>;

    fn layer(&self, inner: S) -> Admission<S> {
        Admission(self.0.clone(), inner)
    }
}

impl<S, R> Service<(NamespaceName, R)> for Admission<S>
where
    S: Service<(Permit, R), Error = ServiceError>,
{
    type Response = S::Response;
    type Error = ServiceError;
    type Future = Either<S::Future, BoxFuture<'static, ServiceResult<S::Response>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<ServiceResult<()>> {
        self.1.poll_ready(context)
    }

    fn call(&mut self, (namespace, request): (NamespaceName, R)) -> Self::Future {
        match self.0.admit(namespace) {
            Ok(permit) => Either::Left(self.1.call((permit, request))),
            Err(refusal) => {
                // Reversed bits of a count fall evenly over the range.
                let part = self.0.refusals.fetch_add(1, Ordering::Relaxed).reverse_bits() >> 24;
                Either::Right(Box::pin(async move {
                    tokio::time::sleep(REFUSAL_DELAY + REFUSAL_SPREAD * part / 256).await;
                    Err(refusal)
                }))
            }
        }
    }
}

/// Cancels a call that takes longer than this, and makes it an error.
#[derive(Clone, Copy)]
pub struct DeadlineLayer(pub Duration);

pub struct Deadline<S>(DeadlineLayer, S);

pin_project_lite::pin_project! {
    pub struct Timed<F> {
        #[pin]
        call: Timeout<F>,
        layer: DeadlineLayer,
    }
}

impl DeadlineLayer {
    pub fn limit<F: Future>(self, call: F) -> Timed<F> {
        Timed { call: tokio::time::timeout(self.0, call), layer: self }
    }

    pub fn expired(self) -> ServiceError {
        ServiceError::timeout(format!("the request did not finish within {:?}", self.0))
    }
}

impl<S> Layer<S> for DeadlineLayer {
    type Service = Deadline<S>;

    fn layer(&self, inner: S) -> Deadline<S> {
        Deadline(*self, inner)
    }
}

impl<S: Service<R, Error = ServiceError>, R> Service<R> for Deadline<S> {
    type Response = S::Response;
    type Error = ServiceError;
    type Future = Timed<S::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<ServiceResult<()>> {
        self.1.poll_ready(context)
    }

    fn call(&mut self, request: R) -> Self::Future {
        self.0.limit(self.1.call(request))
    }
}

impl<T, F: Future<Output = ServiceResult<T>>> Future for Timed<F> {
    type Output = ServiceResult<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        this.call.poll(context).map(|outcome| outcome.map_err(|_| this.layer.expired())?)
    }
}
