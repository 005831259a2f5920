//! `serve`: the local implementation of every role, behind one coordinator.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use axum::Router;
use futures::{FutureExt, TryFutureExt};
use tokio_util::sync::CancellationToken;
use ysearch_builder::{BucketOwner, LocalBuilder, Schedule, claim_bucket, recover};
use ysearch_control::{Member, SledDatabase};
use ysearch_service::{Listener, builder::NoPeers, control::Control};
use ysearch_store::Bucket;

use super::{
    control::recovery,
    first_run,
    process::{Process, SPOOL_IS_LEFT, ServerOptions, is_inside},
};
use crate::output::{self, counted};

const REPLAY_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Args)]
pub struct Serve {
    /// Fill the namespace that is named after this file, unless it exists
    #[arg(long, value_name = "FILE")]
    load: Option<PathBuf>,
    #[command(flatten)]
    server: ServerOptions,
}

impl Serve {
    pub async fn run(mut self) -> Result<()> {
        let default_store = self.server.data.join("bucket");
        let default_store = default_store.to_str().context("the path of --data must be UTF-8")?;
        let store = self.server.store.get_or_insert_with(|| default_store.to_owned()).clone();
        let (process, mut listener) = Process::start("serve", self.server).await?;
        let _lock = process.lock_data()?;
        let bucket = process.open_bucket()?;
        let owns_folder = is_inside(&store, &process.data);

        let member = open_control(&process, owns_folder).await?;
        let control: Arc<dyn Control> = Arc::new(member.client());
        let mut load = self.load;
        if take_bucket(&process, &control, &bucket, owns_folder).await? == BucketOwner::Another {
            output::note(
                "another control plane has claimed the bucket, so this server only reads; \
                 `cluster recover` takes the bucket over",
            );
            let (routes, recovered) = read_only(&process, &control, &bucket).await?;
            let served = serve(&process, listener, routes, load.take(), &recovered).await;
            if process.stop.is_cancelled() {
                member.shutdown().await;
                return served;
            }
            // The address was allowed when it was first bound.
            listener = Listener::bind(&process.address, true, &process.settings).await?;
        }
        let builder = process.builder(bucket.clone(), control.clone(), Arc::new(NoPeers)).await?;
        publish_spool(&builder).await;
        builder.maintain(Schedule::WhenIdle);
        let readers = process.local_readers(&bucket, Some(control.clone())).await;
        let coordinator =
            process.coordinator(bucket, readers, Some(builder.clone()), Some(control));
        let served = serve(&process, listener, coordinator.routes(), load, &process.stop).await;
        let drained = builder.shutdown().await;
        member.shutdown().await;
        served.and(drained.context(SPOOL_IS_LEFT))
    }
}

async fn serve(
    process: &Process,
    listener: Listener,
    routes: Router,
    load: Option<PathBuf>,
    until: &CancellationToken,
) -> Result<()> {
    let greeting = async {
        let greeted = until.run_until_cancelled(first_run::greet(process, load)).await;
        greeted.unwrap_or(Ok(())).inspect_err(|_| process.stop.cancel())
    };
    tokio::join!(listener.serve(routes, until.cancelled()), greeting).1
}

/// The API without writes, and a token that ends with the process or with a recovery.
async fn read_only(
    process: &Process,
    control: &Arc<dyn Control>,
    bucket: &Bucket,
) -> Result<(Router, CancellationToken)> {
    let readers = process.local_readers(bucket, None).await;
    let coordinator = process.coordinator(bucket.clone(), readers, None, None);
    let recover = recovery(control.clone(), bucket.clone(), process.clock.clone());
    let over = process.stop.child_token();
    let recovered = over.clone();
    coordinator.recover_with(Arc::new(move || {
        let recovered = recovered.clone();
        recover().inspect_ok(move |_| recovered.cancel()).boxed()
    }));
    Ok((coordinator.routes(), over))
}

/// So that the first search after a crash sees every acknowledged write. A namespace that is stuck
/// must not keep the others from being served.
async fn publish_spool(builder: &LocalBuilder) {
    match tokio::time::timeout(REPLAY_PATIENCE, builder.flush_all()).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => output::note(format_args!("the spool is not published yet: {error}")),
        Err(_) => output::note("the spool is still being published"),
    }
}

/// State that is damaged is moved aside, if recovery can then make it again.
async fn open_control(process: &Process, may_recover: bool) -> Result<Member> {
    let folder = process.data.join("control");
    let open = async || -> Result<Member> {
        let database = Arc::new(SledDatabase::open(&folder)?);
        let (clock, entropy) = (process.clock.clone(), process.entropy.clone());
        Ok(Member::alone(database, clock, entropy, process.settings.control.clone()).await?)
    };
    match open().await {
        Err(error) if may_recover && is_damage(&error) => {
            let aside = move_aside(&folder, process.clock.wall_ms())?;
            output::note(format_args!("{error:#}; it is now in {}", aside.display()));
            open().await
        }
        outcome => outcome,
    }
}

fn is_damage(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    let code = error.downcast_ref::<ysearch_service::ServiceError>().map(|error| error.code);
    kind == Some(io::ErrorKind::InvalidData) || code == Some(ysearch_service::ErrorCode::Damaged)
}

fn move_aside(folder: &Path, now_ms: u64) -> Result<PathBuf> {
    let aside = folder.with_extension(format!("damaged-{now_ms}"));
    fs::rename(folder, &aside).with_context(|| format!("cannot move {}", folder.display()))?;
    Ok(aside)
}

/// Recovers only if the control state is new or was cut off in a recovery. State that holds an
/// older claim was deposed on purpose, by `cluster recover`.
async fn take_bucket(
    process: &Process,
    control: &Arc<dyn Control>,
    bucket: &Bucket,
    may_recover: bool,
) -> Result<BucketOwner> {
    let owner = claim_bucket(&**control, bucket).await?;
    let claim = control.ownership().await?.claim;
    if !may_recover || claim.is_some_and(|claim| !claim.recovering) {
        return Ok(owner);
    }
    let recovery = recover(control.clone(), bucket.clone(), process.clock.clone()).await?;
    let recovered = counted(recovery.namespaces.len() as u64, "namespace");
    output::note(format_args!("the control state was lost; recovered {recovered} from the bucket"));
    for (namespace, cause) in recovery.failed {
        output::note(format_args!("namespace {namespace} could not be recovered: {cause}"));
    }
    Ok(BucketOwner::Us)
}
