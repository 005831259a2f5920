//! Reaching another process of the cluster.

use std::{collections::BTreeSet, sync::OnceLock, time::Duration};

use futures::future::join_all;
use tokio::net::lookup_host;
use tonic::transport::Endpoint;

use crate::{Channel, Dialer, ServiceError, ServiceResult};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A call to a peer that has gone silent fails within the sum of these two.
const PING_INTERVAL: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(3);

static DIALER: OnceLock<Dialer> = OnceLock::new();

/// For the rest of the process, whose roles all belong to one cluster.
pub fn call_peers_with(dialer: Dialer) {
    DIALER.get_or_init(|| dialer);
}

/// A channel to `HOST:PORT`. It connects on first use, and again whenever it has to.
pub fn connect(address: &str) -> ServiceResult<Channel> {
    let endpoint = Endpoint::from_shared(format!("http://{address}")).ok();
    let endpoint =
        endpoint.filter(|endpoint| endpoint.uri().port().is_some()).ok_or_else(|| {
            ServiceError::invalid(format!("{address:?} is not an address of the form HOST:PORT"))
        })?;
    let endpoint = endpoint
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT);
    Ok(DIALER.get().cloned().unwrap_or_default().lazy(&endpoint))
}

/// For each `HOST:PORT`, all the addresses that it stands for, or none if the lookup fails. A name
/// with IPv4 addresses stands only for those, so that no process counts twice.
pub async fn resolve(names: &[String]) -> Vec<Option<BTreeSet<String>>> {
    join_all(names.iter().map(|name| async move {
        let found: Vec<_> = lookup_host(name).await.ok()?.collect();
        let has_ipv4 = found.iter().any(|address| address.is_ipv4());
        let kept = found.iter().filter(|address| address.is_ipv4() == has_ipv4);
        Some(kept.map(ToString::to_string).collect())
    }))
    .await
}
