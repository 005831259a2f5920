//! Certificates, for the connections that a process takes and for those that it makes.

use std::{fmt::Display, path::Path, sync::Arc};

use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::{ServiceError, ServiceResult, settings::TlsSettings};

pub struct Tls {
    /// None without a certificate of its own.
    pub server: Option<Arc<ServerConfig>>,
    pub client: Arc<ClientConfig>,
    /// The name that other servers' certificates are checked for, if not the address dialled.
    pub server_name: Option<String>,
}

impl Tls {
    pub fn read(settings: &TlsSettings) -> ServiceResult<Self> {
        #[expect(deprecated, reason = "the other provider takes minutes to compile")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let roots = settings.ca_file.as_deref().map(roots).transpose()?;
        let identity = match (&settings.cert_file, &settings.key_file) {
            // What is wrong with a key may quote a part of it.
            (Some(chain), Some(key)) => Some((
                certificates(chain)?,
                PrivateKeyDer::from_pem_file(key)
                    .map_err(|_| failed(key, "it cannot be read as a private key in PEM"))?,
            )),
            (None, None) => None,
            _ => {
                return Err(ServiceError::invalid("a certificate file and a key file go together"));
            }
        };
        let unusable = |error: rustls::Error| ServiceError::invalid(error).context("TLS");
        let client = ClientConfig::builder_with_provider(provider.clone());
        let client = client.with_safe_default_protocol_versions().map_err(unusable)?;
        let client = match roots.clone() {
            Some(roots) => client.with_root_certificates(roots),
            None => client.with_platform_verifier().map_err(unusable)?,
        };
        let mut client = match &identity {
            Some((chain, key)) => {
                client.with_client_auth_cert(chain.clone(), key.clone_key()).map_err(unusable)?
            }
            None => client.with_no_client_auth(),
        };
        client.alpn_protocols = vec![b"h2".into()];
        let verifier = match (settings.require_client_certificate, roots) {
            (false, _) => WebPkiClientVerifier::no_client_auth(),
            // Health probes have none, so the listener refuses the other requests.
            (true, Some(roots)) => {
                WebPkiClientVerifier::builder_with_provider(roots, provider.clone())
                    .allow_unauthenticated()
                    .build()
                    .map_err(ServiceError::invalid)?
            }
            (true, None) => {
                return Err(ServiceError::invalid(
                    "tls.require_client_certificate needs tls.ca_file",
                ));
            }
        };
        let server = |(chain, key)| {
            let mut server = ServerConfig::builder_with_provider(provider)
                .with_safe_default_protocol_versions()?
                .with_client_cert_verifier(verifier)
                .with_single_cert(chain, key)?;
            server.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
            Ok(Arc::new(server))
        };
        let server = identity.map(server).transpose().map_err(unusable)?;
        Ok(Self { server, client: Arc::new(client), server_name: settings.server_name.clone() })
    }
}

fn certificates(file: &Path) -> ServiceResult<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if !found.is_empty() => Ok(found),
        Err(rustls::pki_types::pem::Error::Io(error)) => Err(failed(file, error)),
        _ => Err(failed(file, "it holds no certificate in PEM")),
    }
}

fn roots(file: &Path) -> ServiceResult<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    certificates(file)?
        .into_iter()
        .try_for_each(|root| roots.add(root))
        .map_err(|error| failed(file, error))?;
    Ok(Arc::new(roots))
}

fn failed(file: &Path, cause: impl Display) -> ServiceError {
    ServiceError::invalid(cause).context(file.display())
}
