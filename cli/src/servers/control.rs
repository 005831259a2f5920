//! `control`: one member of the control plane.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use ysearch_builder::{Recovery, claim_bucket, recover};
use ysearch_control::{Member, Parts, SledDatabase};
use ysearch_coordinator::Recover;
use ysearch_model::Clock;
use ysearch_proto::v1::{RecoverResponse, RecoveredNamespace, UnrecoveredNamespace};
use ysearch_service::control::{
    Control, GrpcNetwork,
    protocol::{MemberId, Members},
};
use ysearch_store::Bucket;

use super::process::{Process, ServerOptions};

const CLAIM_PAUSE: Duration = Duration::from_millis(250);

#[derive(Debug, clap::Args)]
pub struct ControlRole {
    /// This member's number. A member that has lost its data needs one that was never used
    #[arg(long, value_name = "N")]
    id: MemberId,
    /// The first members, the same list for each. A later member needs one running member in it
    #[arg(long, value_name = "N=HOST:PORT,…", value_parser = parse_peers)]
    peers: Members,
    #[command(flatten)]
    server: ServerOptions,
}

impl ControlRole {
    pub async fn run(self) -> Result<()> {
        let (process, listener) = Process::start("control", self.server).await?;
        let bucket = process.open_bucket()?;
        let _lock = process.lock_data()?;
        let parts = Parts {
            id: self.id,
            peers: self.peers,
            database: Arc::new(SledDatabase::open(process.data.join("control"))?),
            network: Arc::new(GrpcNetwork),
            clock: process.clock.clone(),
            entropy: process.entropy.clone(),
            tuning: process.settings.control.clone(),
        };
        let member = Member::start(parts).await?;
        let control = Arc::new(member.client());
        tokio::spawn(claim_once_formed(control.clone(), bucket.clone()));
        let no_readers = process.remote_readers(&bucket, Vec::new(), Vec::new())?;
        let admin = process.coordinator(bucket, no_readers, None, Some(control));
        let routes = admin.admin_routes().add_service(member.grpc_service());

        // Its peers' connections never end by themselves, so it stops while the listener drains.
        let life = async {
            let failure = process.stop.run_until_cancelled(member.failed()).await;
            process.stop.cancel();
            member.shutdown().await;
            failure.map_or(Ok(()), Err)
        };
        let role = format!("control member {}", self.id);
        let serving = process.serve(&role, listener, routes.into_axum_router());
        let ((), ended) = tokio::join!(serving, life);
        Ok(ended?)
    }
}

/// Without waiting for the first write, before which a `serve` could take the empty bucket.
async fn claim_once_formed(control: Arc<dyn Control>, bucket: Bucket) {
    while claim_bucket(&*control, &bucket).await.is_err_and(|error| error.is_retryable()) {
        tokio::time::sleep(CLAIM_PAUSE).await;
    }
}

fn parse_peers(list: &str) -> Result<Members> {
    let mut peers = Members::new();
    for peer in list.split(',').map(str::trim) {
        let parts =
            peer.split_once('=').and_then(|(id, address)| Some((id.parse().ok()?, address)));
        let (id, address) = parts.with_context(|| format!("{peer:?} is not N=HOST:PORT"))?;
        let port = address.rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
        ensure!(port.is_some_and(|port| port > 0), "{address:?} is not HOST:PORT");
        ensure!(peers.values().all(|other| other != address), "{address} is there twice");
        ensure!(peers.insert(id, address.to_owned()).is_none(), "member {id} is there twice");
    }
    Ok(peers)
}

/// What `cluster recover` runs.
pub fn recovery(control: Arc<dyn Control>, bucket: Bucket, clock: Arc<dyn Clock>) -> Recover {
    Arc::new(move || {
        let recovery = recover(control.clone(), bucket.clone(), clock.clone());
        recovery.map(|recovery| recovery.map(response)).boxed()
    })
}

fn response(Recovery { claim, namespaces, failed }: Recovery) -> RecoverResponse {
    let namespaces = (namespaces.into_iter())
        .map(|(name, number)| RecoveredNamespace { name: name.into(), generation: number.0 });
    let failed = (failed.into_iter())
        .map(|(name, cause)| UnrecoveredNamespace { name: name.into(), cause: cause.message });
    RecoverResponse { claim, namespaces: namespaces.collect(), failed: failed.collect() }
}
