//! One port for gRPC and HTTP, with health, reflection and a graceful drain.

mod guard;
mod health;

use std::{convert::Infallible, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::Request,
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use futures::future::{Either, ready};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::{conn::auto, graceful::GracefulShutdown},
};
use tokio::{
    net::{TcpListener, TcpSocket, lookup_host},
    task::JoinSet,
};
use tonic::Status;
use tower::Service;

use self::guard::Guard;
pub use self::health::Readiness;
use crate::{ServiceError, ServiceResult, Settings};

const BACKLOG: u32 = 4096;
/// Also how long an HTTP/1 connection may stay idle.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);
const PING_INTERVAL: Duration = Duration::from_secs(60);
/// Accepting fails while descriptors are short, and trying again at once would only spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    guard: Arc<Guard>,
    readiness: Readiness,
    drain_timeout: Duration,
}

impl Listener {
    /// An address other than loopback needs `insecure`.
    pub async fn bind(address: &str, insecure: bool, settings: &Settings) -> ServiceResult<Self> {
        let failed = |error| ServiceError::invalid(format!("cannot listen on {address}: {error}"));
        let wanted = lookup_host(address).await.map_err(failed)?.min_by_key(SocketAddr::is_ipv6);
        let wanted = wanted.ok_or_else(|| failed(std::io::ErrorKind::NotFound.into()))?;
        let is_loopback = wanted.ip().to_canonical().is_loopback();
        if !is_loopback && !insecure {
            return Err(ServiceError::invalid(format!(
                "{address} is not a loopback address, and whoever can reach it could read and \
                 change everything. Pass --insecure if the network is trusted"
            )));
        }
        let socket = listen(wanted).map_err(failed)?;
        Ok(Self {
            address: socket.local_addr().map_err(failed)?,
            socket,
            guard: Arc::new(Guard::new(is_loopback, &settings.server.allowed_hosts)),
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
            .fallback(unknown_route)
            .method_not_allowed_fallback(wrong_method)
            .with_state(());
        let mut protocols = auto::Builder::new(TokioExecutor::new());
        protocols.http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
        (protocols.http2().timer(TokioTimer::new()))
            .keep_alive_interval(PING_INTERVAL)
            .max_concurrent_streams(None);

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
            let (guard, routes) = (self.guard.clone(), routes.clone());
            let service =
                service_fn(move |request: Request<Incoming>| match guard.check(&request) {
                    Ok(()) => Either::Left(routes.clone().call(request)),
                    Err(error) => {
                        Either::Right(ready(Ok::<_, Infallible>(refuse(request.headers(), error))))
                    }
                });
            let connection = protocols.serve_connection(TokioIo::new(stream), service);
            connections.spawn(draining.watch(connection.into_owned()));
        }
        drop(self.socket);
        self.readiness.withdraw("the server is shutting down").await;
        let _ = tokio::time::timeout(self.drain_timeout, draining.shutdown()).await;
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
