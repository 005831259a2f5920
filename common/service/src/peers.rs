//! Reaching another process of the cluster.

use std::{collections::BTreeSet, sync::OnceLock, time::Duration};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::{net::lookup_host, time::Instant};
use tonic::transport::Endpoint;

use crate::{Channel, Dialer, ServiceError, ServiceResult};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A call to a peer that has gone silent fails within the sum of these two.
const PING_INTERVAL: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a lookup is believed.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(5);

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

/// Some `HOST:PORT` names, and what each stood for at its last lookup that succeeded.
pub(crate) struct Addresses {
    names: Vec<String>,
    known: Mutex<(Vec<BTreeSet<String>>, Option<Instant>)>,
}

impl Addresses {
    /// Until a name resolves it stands for itself, so that a call to it fails and says why.
    pub fn new(names: Vec<String>) -> Self {
        let known = Mutex::new((names.iter().map(|name| [name.clone()].into()).collect(), None));
        Self { names, known }
    }

    pub async fn all(&self) -> Vec<String> {
        if self.known.lock().1.is_none_or(|at| at.elapsed() >= LOOKUP_INTERVAL) {
            let found = resolve(&self.names).await;
            let (known, looked_up) = &mut *self.known.lock();
            *looked_up = Some(Instant::now());
            for (kept, found) in known.iter_mut().zip(found) {
                *kept = found.unwrap_or_else(|| std::mem::take(kept));
            }
        }
        Vec::from_iter(BTreeSet::from_iter(self.known.lock().0.iter().flatten().cloned()))
    }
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
