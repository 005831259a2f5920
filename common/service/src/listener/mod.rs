//! One port for gRPC and HTTP, with TLS, health, reflection, metrics and a graceful drain.

mod gate;
mod guard;
mod health;

use std::{
    convert::Infallible,
    net::SocketAddr,
    pin::pin,
    sync::{Arc, LazyLock},
    time::Duration,
};

use axum::{
    Router,
    extract::Request,
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use futures::{
    TryFutureExt,
    future::{Either, ready},
};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::{
        conn::auto,
        graceful::{GracefulShutdown, Watcher},
    },
};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream, lookup_host},
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;
use tower::Service;
use tracing::Instrument;

pub use self::health::Readiness;
use self::{gate::Gate, guard::Guard};
use crate::{
    ErrorCode, ServiceError, ServiceResult, Settings,
    access::{CALLER, Credentials},
    telemetry::{self, METRICS},
};

const BACKLOG: u32 = 4096;
/// Also how long an HTTP/1 connection may stay idle.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Histograms keep their samples until then.
const METRICS_UPKEEP: Duration = Duration::from_secs(2);
const PING_INTERVAL: Duration = Duration::from_secs(60);
/// Accepting fails while descriptors are short, and trying again at once would only spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// What every connection is served with.
struct Door {
    protocols: auto::Builder<TokioExecutor>,
    routes: Router,
    guard: Guard,
    gate: Gate,
    credentials: Credentials,
}

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    guard: Guard,
    gate: Gate,
    pub credentials: Credentials,
    readiness: Readiness,
    drain_timeout: Duration,
}

impl Listener {
    /// An address other than loopback needs keys, or `insecure`.
    pub async fn bind(address: &str, insecure: bool, settings: &Settings) -> ServiceResult<Self> {
        let failed = |error| ServiceError::invalid(format!("cannot listen on {address}: {error}"));
        let wanted = lookup_host(address).await.map_err(failed)?.min_by_key(SocketAddr::is_ipv6);
        let wanted = wanted.ok_or_else(|| failed(std::io::ErrorKind::NotFound.into()))?;
        let is_loopback = wanted.ip().to_canonical().is_loopback();
        if !is_loopback && !insecure && settings.auth.keys_file.is_none() {
            return Err(ServiceError::invalid(format!(
                "{address} is not a loopback address, and whoever can reach it could read and \
                 change everything. Set auth.keys_file, or pass --insecure if the network is trusted"
            )));
        }
        LazyLock::force(&METRICS);
        let credentials = Credentials::load(settings)?;
        let (keys, requires_certificate) =
            (credentials.keys.clone(), settings.tls.require_client_certificate);
        let socket = listen(wanted).map_err(failed)?;
        Ok(Self {
            address: socket.local_addr().map_err(failed)?,
            socket,
            guard: Guard::new(is_loopback, &settings.server.allowed_hosts),
            gate: Gate { keys, requires_certificate, clock: <_>::default() },
            credentials,
            readiness: Readiness::default(),
            drain_timeout: settings.server.drain_timeout,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// A server is ready from the moment that it serves, until this says otherwise.
    pub fn readiness(&self) -> Readiness {
        self.readiness.clone()
    }

    /// Serves until `shutdown`, and then until the requests under way have ended or the drain
    /// timeout has passed.
    pub async fn serve(self, routes: Router, shutdown: impl Future<Output = ()>) {
        let routes = (self.readiness.add_routes(routes))
            .route("/metrics", axum::routing::get(|| async { METRICS.render() }))
            .fallback(unknown_route)
            .method_not_allowed_fallback(wrong_method)
            .with_state(());
        let mut protocols = auto::Builder::new(TokioExecutor::new());
        protocols.http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
        (protocols.http2().timer(TokioTimer::new()))
            .keep_alive_interval(PING_INTERVAL)
            .max_concurrent_streams(None);

        let Self { guard, gate, credentials, .. } = self;
        let door = Arc::new(Door { protocols, routes, guard, gate, credentials });
        let _upkeep = AbortOnDropHandle::new(tokio::spawn(async {
            loop {
                tokio::time::sleep(METRICS_UPKEEP).await;
                METRICS.run_upkeep();
            }
        }));
        let (draining, mut connections) = (GracefulShutdown::new(), JoinSet::new());
        let mut shutdown = pin!(shutdown);
        loop {
            let accepted = tokio::select! {
                () = &mut shutdown => break,
                Some(_) = connections.join_next() => continue,
                accepted = self.socket.accept() => accepted,
            };
            let Ok((stream, _)) = accepted else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            connections.spawn(door.clone().serve(stream, draining.watcher()));
        }
        drop(self.socket);
        self.readiness.withdraw("the server is shutting down").await;
        let _ = tokio::time::timeout(self.drain_timeout, draining.shutdown()).await;
    }
}

impl Door {
    async fn serve(self: Arc<Self>, stream: TcpStream, draining: Watcher) {
        let (stream, has_certificate) =
            match self.credentials.tls.as_ref().and_then(|tls| tls.get().server.clone()) {
                None => (tokio_util::either::Either::Left(stream), false),
                Some(config) => {
                    let handshake = TlsAcceptor::from(config).accept(stream);
                    let Ok(Ok(stream)) = tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await
                    else {
                        return;
                    };
                    let has_certificate = stream.get_ref().1.peer_certificates().is_some();
                    (tokio_util::either::Either::Right(Box::new(stream)), has_certificate)
                }
            };
        let door = self.clone();
        let service = service_fn(move |request| door.answer(request, has_certificate));
        let connection = self.protocols.serve_connection(TokioIo::new(stream), service);
        drop(draining.watch(connection.into_owned()).await);
    }

    fn answer(
        &self,
        request: Request<Incoming>,
        has_certificate: bool,
    ) -> impl Future<Output = Result<Response, Infallible>> + use<> {
        let admitted =
            self.guard.check(&request).and_then(|()| self.gate.admit(&request, has_certificate));
        let (caller, status) = match admitted {
            Ok(caller) => (caller, None),
            // The console holds no data, and asks for the token that its calls need.
            Err(error)
                if error.code == ErrorCode::Unauthenticated && request.uri().path() == "/" =>
            {
                (None, Some(StatusCode::UNAUTHORIZED))
            }
            Err(error) => return Either::Right(ready(Ok(refuse(request.headers(), error)))),
        };
        let span = telemetry::span_of(&request);
        let response = CALLER.scope(caller, self.routes.clone().call(request)).instrument(span);
        Either::Left(response.map_ok(move |response| match status {
            Some(status) => (status, response).into_response(),
            None => response,
        }))
    }
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
}

/// In the protocol that the request came in.
fn refuse(headers: &HeaderMap, error: ServiceError) -> Response {
    if is_grpc(headers) { Status::from(error).into_http() } else { error.into_response() }
}

async fn unknown_route(request: Request) -> Response {
    let message = format!("this server has nothing at {}", request.uri().path());
    match is_grpc(request.headers()) {
        true => Status::unimplemented(message).into_http(),
        false => ServiceError::not_found(message).into_response(),
    }
}

async fn wrong_method(request: Request) -> impl IntoResponse {
    let message = format!("{} does not take {}", request.uri().path(), request.method());
    (StatusCode::METHOD_NOT_ALLOWED, ServiceError::invalid(message))
}
