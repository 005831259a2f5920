//! How a process calls another: over TLS or not, with its token and the trace that it is in.

use std::{io, sync::Arc};

use axum::http::Uri;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{self, Endpoint},
};

use crate::{
    access::{Credentials, Reloaded, Tls},
    telemetry,
};

pub type Channel = InterceptedService<transport::Channel, Dialer>;

#[derive(Clone, Default)]
pub struct Dialer {
    /// A server's keys give it the cluster's own credential.
    pub credentials: Credentials,
    /// A client's.
    pub token: Option<Arc<str>>,
}

impl Dialer {
    /// It connects on first use, and again whenever it has to. The endpoint's scheme is `http`
    /// either way, since tonic's own TLS cannot change its certificates.
    pub fn lazy(&self, endpoint: &Endpoint) -> Channel {
        let channel = match self.credentials.tls.clone() {
            Some(tls) => endpoint.connect_with_connector_lazy(tower::service_fn(move |uri| {
                secured(tls.clone(), uri)
            })),
            None => endpoint.connect_lazy(),
        };
        InterceptedService::new(channel, self.clone())
    }

    /// As [`Self::lazy`], but it fails at once if nothing listens.
    pub async fn now(&self, endpoint: &Endpoint) -> Result<Channel, transport::Error> {
        let channel = match self.credentials.tls.clone() {
            Some(tls) => {
                endpoint
                    .connect_with_connector(tower::service_fn(move |uri| secured(tls.clone(), uri)))
                    .await
            }
            None => endpoint.connect().await,
        };
        Ok(InterceptedService::new(channel?, self.clone()))
    }
}

async fn secured(tls: Arc<Reloaded<Tls>>, uri: Uri) -> io::Result<TokioIo<TlsStream<TcpStream>>> {
    let (tls, host) = (tls.get(), uri.host().unwrap_or_default().trim_matches(['[', ']']));
    let name = ServerName::try_from(tls.server_name.as_deref().unwrap_or(host).to_owned());
    let stream = TcpStream::connect((host, uri.port_u16().unwrap_or(443))).await?;
    stream.set_nodelay(true)?;
    let connector = TlsConnector::from(tls.client.clone());
    connector.connect(name.map_err(io::Error::other)?, stream).await.map(TokioIo::new)
}

impl Interceptor for Dialer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let keys = self.credentials.keys.as_ref().map(|keys| keys.get());
        if let Some(token) =
            self.token.as_deref().or(keys.as_ref().map(|keys| &*keys.cluster_token))
        {
            let value = AsciiMetadataValue::try_from(format!("Bearer {token}"));
            let mut value = value.map_err(|_| {
                Status::invalid_argument("the token has a character that none can have")
            })?;
            value.set_sensitive(true);
            request.metadata_mut().insert("authorization", value);
        }
        telemetry::pass_trace_on(request.metadata_mut());
        Ok(request)
    }
}

/// Leaves the token out.
impl std::fmt::Debug for Dialer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Dialer").finish_non_exhaustive()
    }
}
