//! The roles that run as processes of their own, and reach each other over gRPC.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use ysearch_builder::{LocalBuilder, Schedule};
use ysearch_model::NamespaceName;
use ysearch_service::{
    Settings,
    builder::{BuilderClient, GrpcPeers, grpc_service},
    control::{Control, ControlClient},
};

use super::process::{Process, SPOOL_IS_LEFT, ServerOptions};

#[derive(Debug, clap::Args)]
pub struct ControlledRole {
    /// The members of the control plane
    #[arg(long, value_name = "HOST:PORT,…", value_delimiter = ',', required = true)]
    control: Vec<String>,
    #[command(flatten)]
    server: ServerOptions,
}

impl ControlledRole {
    pub async fn run_builder(self) -> Result<()> {
        self.run_as("builder", |_| {}, |_| {}).await
    }

    /// A compactor is a builder that no coordinator sends writes to. It takes a lease only where
    /// no builder has one, and gives it back at once.
    pub async fn run_compactor(self) -> Result<()> {
        let adjust = |settings: &mut Settings| {
            settings.ingest.idle_close = Duration::ZERO;
            settings.compaction.fold_bytes = <_>::default();
        };
        self.run_as("compactor", adjust, |builder| builder.maintain(Schedule::Always)).await
    }

    pub async fn run_matcher(self) -> Result<()> {
        let (process, listener) = Process::start("matcher", self.server).await?;
        let (bucket, control) = (process.open_bucket()?, ControlClient::connect(self.control)?);
        let matcher = process.matcher(process.cache(&bucket).await, process.follower(&bucket));
        let _upkeep = matcher.keep_up(Arc::new(control));
        process.serve("matcher", listener, matcher.routes()).await;
        Ok(())
    }

    async fn run_as(
        self,
        role: &str,
        adjust: fn(&mut Settings),
        start: fn(&LocalBuilder),
    ) -> Result<()> {
        let (mut process, listener) = Process::start(role, self.server).await?;
        adjust(&mut process.settings);
        process.check_advertised()?;
        let bucket = process.open_bucket()?;
        let _lock = process.lock_data()?;
        let control = Arc::new(ControlClient::connect(self.control)?);
        let builder = process.builder(bucket, control, Arc::new(GrpcPeers::default())).await?;
        start(&builder);
        process.serve(role, listener, grpc_service(builder.clone())).await;
        builder.shutdown().await.context(SPOOL_IS_LEFT)
    }
}

pub async fn run_worker(server: ServerOptions) -> Result<()> {
    let (process, listener) = Process::start("worker", server).await?;
    let bucket = process.open_bucket()?;
    let worker = process.worker(process.cache(&bucket).await, process.follower(&bucket));
    process.serve("worker", listener, worker.routes()).await;
    Ok(())
}

#[derive(Debug, clap::Args)]
pub struct CoordinatorRole {
    /// The workers that answer reads. A DNS name stands for all its addresses
    #[arg(long, value_name = "HOST:PORT,…", value_delimiter = ',', required = true)]
    workers: Vec<String>,
    /// The builders that take writes; without them it only reads
    #[arg(long, value_name = "HOST:PORT,…", value_delimiter = ',')]
    builders: Vec<String>,
    /// The matchers that answer for campaigns; without them those can only be written
    #[arg(long, value_name = "HOST:PORT,…", value_delimiter = ',')]
    matchers: Vec<String>,
    /// The members of the control plane, for strong reads, routing and `cluster` commands
    #[arg(long, value_name = "HOST:PORT,…", value_delimiter = ',')]
    control: Vec<String>,
    #[command(flatten)]
    server: ServerOptions,
}

impl CoordinatorRole {
    pub async fn run(self) -> Result<()> {
        let (process, listener) = Process::start("coordinator", self.server).await?;
        let bucket = process.open_bucket()?;
        let control: Option<Arc<dyn Control>> = match self.control.is_empty() {
            true => None,
            false => Some(Arc::new(ControlClient::connect(self.control)?)),
        };
        let builder = match self.builders.is_empty() {
            true => None,
            false => Some(Arc::new(BuilderClient::new(self.builders, control.clone())) as _),
        };
        let readers = process.remote_readers(&bucket, self.workers, self.matchers)?;
        let routes = process.coordinator(bucket, readers, builder, control).routes();
        process.serve("coordinator", listener, routes).await;
        Ok(())
    }
}

#[derive(Debug, clap::Args)]
pub struct NodeRole {
    namespace: NamespaceName,
    /// The generation to serve, by its number or a snapshot's name [default: the current one]
    #[arg(long, value_name = "GENERATION")]
    at: Option<String>,
    #[command(flatten)]
    server: ServerOptions,
}

impl NodeRole {
    pub async fn run(self) -> Result<()> {
        let (process, listener) = Process::start("node", self.server).await?;
        let bucket = process.open_bucket()?;
        let readers = process.local_readers(&bucket, None).await;
        let coordinator = process.coordinator(bucket, readers, None, None);
        let generation = coordinator.fix(&self.namespace, self.at.as_deref()).await?;
        let (routes, readiness) = (coordinator.routes(), listener.readiness());
        tokio::spawn(async move { readiness.withdraw(coordinator.retention_ended().await).await });
        process
            .serve(&format!("generation {generation} of {}", self.namespace), listener, routes)
            .await;
        Ok(())
    }
}
