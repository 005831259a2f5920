//! What every server has: its options, its locked data folder, its bucket, its log and its end.

use std::{
    fs::{File, TryLockError},
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use ysearch_builder::LocalBuilder;
use ysearch_catalog::Follower;
use ysearch_coordinator::{Coordinator, Workers};
use ysearch_matcher::LocalMatcher;
use ysearch_model::{Clock, Entropy, SystemClock, SystemEntropy};
use ysearch_service::{
    Dialer, Listener, Settings,
    builder::{Builder, Peers},
    call_peers_with,
    control::Control,
    matcher::{Matcher, MatcherClient},
};
use ysearch_store::{BlockCache, Bucket, FolderDisk, StoreOptions};
use ysearch_worker::{DiskCache, LocalWorker};

use super::{config::SettingsOptions, control::recovery, memory, telemetry::Telemetry};
use crate::output;

pub const SPOOL_IS_LEFT: &str = "the spool stays on disk until the next start";

#[derive(Debug, clap::Args)]
pub struct ServerOptions {
    /// The address for gRPC and HTTP
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7420")]
    listen: String,
    /// The address at which other servers reach this one [default: that of --listen]
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<String>,
    /// The folder for this server's own state
    #[arg(long, value_name = "DIR", default_value = "./ysearch-data")]
    pub data: PathBuf,
    /// The bucket: a path, file://, s3://bucket/prefix, gs:// or az:// [serve: DIR/bucket]
    #[arg(long, value_name = "URL")]
    pub store: Option<String>,
    /// Allow an address other than loopback without auth.keys_file: anyone can then read and write
    #[arg(long)]
    insecure: bool,
    #[command(flatten)]
    settings: SettingsOptions,
}

pub fn run(server: impl Future<Output = Result<()>>) -> Result<()> {
    memory::start_small();
    // Many systems start a process with 1,024, which a few hundred connections and files exceed.
    rlimit::increase_nofile_limit(u64::MAX).ok();
    // Workers rank on all threads but one, which keeps connections and Raft answered.
    let threads = std::thread::available_parallelism().map_or(1, usize::from) + 1;
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    // Each thread has a heap of its own, so tokio's 512 would take more memory than the cache.
    runtime.worker_threads(threads).max_blocking_threads(16 + 2 * threads);
    runtime.enable_all().build()?.block_on(server)
}

pub struct Process {
    pub settings: Settings,
    pub clock: Arc<dyn Clock>,
    pub entropy: Arc<dyn Entropy>,
    pub data: PathBuf,
    /// Where it listens, with the port that the system picked for port 0.
    pub address: String,
    pub advertised: String,
    /// Cancelled by SIGTERM and by Ctrl-C.
    pub stop: CancellationToken,
    store: Option<String>,
    _telemetry: Telemetry,
}

/// What a coordinator reads through.
pub struct Readers {
    follower: Arc<Follower>,
    workers: Workers,
    matcher: Option<Arc<dyn Matcher>>,
}

/// Held while a server runs. The system releases it however the process ends.
pub struct DataLock(#[expect(dead_code, reason = "it is only held")] File);

impl Process {
    pub async fn start(role: &str, options: ServerOptions) -> Result<(Self, Listener)> {
        let mut settings = options.settings.load()?;
        memory::look_after(settings.cache.memory_bytes.as_u64());
        let _telemetry = Telemetry::start(role, &settings.telemetry)?;
        let advertised_host =
            options.advertise.as_ref().and_then(|address| address.rsplit_once(':'));
        settings.server.allowed_hosts.extend(advertised_host.map(|(host, _)| host.to_owned()));
        let listener = Listener::bind(&options.listen, options.insecure, &settings).await?;
        call_peers_with(Dialer { credentials: listener.credentials.clone(), token: None });
        let address = listener.address().to_string();
        let process = Self {
            settings,
            clock: Arc::new(SystemClock::default()),
            entropy: Arc::new(SystemEntropy),
            data: options.data,
            advertised: options.advertise.unwrap_or_else(|| address.clone()),
            address,
            stop: stop_on_signal()?,
            store: options.store,
            _telemetry,
        };
        Ok((process, listener))
    }

    pub fn lock_data(&self) -> Result<DataLock> {
        FolderDisk::open(&self.data)?;
        let path = self.data.join("lock");
        let file = File::create(&path).with_context(|| path.display().to_string())?;
        match file.try_lock() {
            Ok(()) => Ok(DataLock(file)),
            Err(TryLockError::WouldBlock) => bail!(
                "another server is using {}; stop it, or give this one its own --data",
                self.data.display()
            ),
            Err(TryLockError::Error(error)) => Err(error).context(path.display().to_string()),
        }
    }

    pub fn open_bucket(&self) -> Result<Bucket> {
        let url = self.store.as_deref().context("this role needs --store, the cluster's bucket")?;
        let store = &self.settings.store;
        let options = StoreOptions {
            conditional_writes: store.conditional_writes,
            instance_credentials: store.instance_credentials,
        };
        Ok(Bucket::open(url, &options)?)
    }

    pub fn follower(&self, bucket: &Bucket) -> Arc<Follower> {
        Arc::new(Follower::new(bucket.clone(), self.clock.clone(), self.settings.following()))
    }

    pub async fn cache(&self, bucket: &Bucket) -> BlockCache {
        let mut cache = BlockCache::new(bucket.clone(), self.settings.cache.memory_bytes.as_u64());
        let (folder, disk_bytes) =
            (self.data.join("cache"), self.settings.cache.disk_bytes.as_u64());
        let has_own_bucket = self.store.as_ref().is_some_and(|store| is_inside(store, &self.data));
        if disk_bytes > 0 && !has_own_bucket {
            match DiskCache::open(&folder, disk_bytes).await {
                Ok(disk) => cache = cache.with_second_tier(disk),
                Err(error) => output::note(format_args!(
                    "running without a disk cache: {}: {error}",
                    folder.display()
                )),
            }
        }
        cache
    }

    pub fn worker(&self, cache: BlockCache, follower: Arc<Follower>) -> Arc<LocalWorker> {
        LocalWorker::start(cache, follower, self.clock.clone(), &self.settings)
    }

    pub fn matcher(&self, cache: BlockCache, follower: Arc<Follower>) -> Arc<LocalMatcher> {
        let (clock, entropy) = (self.clock.clone(), self.entropy.clone());
        LocalMatcher::new(
            ysearch_matcher::Parts { cache, follower, clock, entropy },
            &self.settings,
        )
    }

    /// A worker and a matcher in this process, on one cache. With `upkeep`, it writes cells too.
    pub async fn local_readers(
        &self,
        bucket: &Bucket,
        upkeep: Option<Arc<dyn Control>>,
    ) -> Readers {
        let (cache, follower) = (self.cache(bucket).await, self.follower(bucket));
        let matcher = self.matcher(cache.clone(), follower.clone());
        if let Some(control) = upkeep {
            tokio::spawn(self.stop.clone().run_until_cancelled_owned(matcher.keep_up(control)));
        }
        let workers = Workers::local(self.worker(cache, follower.clone()));
        Readers { follower, workers, matcher: Some(matcher) }
    }

    pub fn remote_readers(
        &self,
        bucket: &Bucket,
        workers: Vec<String>,
        matchers: Vec<String>,
    ) -> Result<Readers> {
        let matcher =
            (!matchers.is_empty()).then(|| MatcherClient::connect(matchers)).transpose()?;
        let (workers, matcher) = (Workers::connect(workers)?, matcher.map(|it| Arc::new(it) as _));
        Ok(Readers { follower: self.follower(bucket), workers, matcher })
    }

    pub fn coordinator(
        &self,
        bucket: Bucket,
        Readers { follower, workers, matcher }: Readers,
        builder: Option<Arc<dyn Builder>>,
        control: Option<Arc<dyn Control>>,
    ) -> Coordinator {
        let (clock, entropy) = (self.clock.clone(), self.entropy.clone());
        let recover =
            control.clone().map(|control| recovery(control, bucket.clone(), clock.clone()));
        let parts = ysearch_coordinator::Parts {
            bucket,
            follower,
            workers,
            builder,
            matcher,
            control,
            clock,
            entropy,
        };
        let coordinator = Coordinator::start(parts, &self.settings);
        if let Some(recover) = recover {
            coordinator.recover_with(recover);
        }
        coordinator
    }

    /// Others would dial their own machine at `0.0.0.0`.
    pub fn check_advertised(&self) -> Result<()> {
        if self.advertised.parse::<SocketAddr>().is_ok_and(|at| at.ip().is_unspecified()) {
            bail!("other servers cannot reach {}; give --advertise HOST:PORT", self.advertised);
        }
        Ok(())
    }

    pub async fn builder(
        &self,
        bucket: Bucket,
        control: Arc<dyn Control>,
        peers: Arc<dyn Peers>,
    ) -> Result<Arc<LocalBuilder>> {
        let disk = |name: &str| FolderDisk::open(&self.data.join(name)).map(Arc::new);
        let parts = ysearch_builder::Parts {
            control,
            bucket,
            spool: disk("spool")?,
            scratch: disk("scratch")?,
            peers,
            address: self.advertised.clone(),
            clock: self.clock.clone(),
            entropy: self.entropy.clone(),
            settings: self.settings.clone(),
        };
        Ok(Arc::new(LocalBuilder::open(parts).await?))
    }

    /// Returns after a signal, once the requests under way have ended.
    pub async fn serve(&self, role: &str, listener: Listener, routes: axum::Router) {
        self.announce(role);
        listener.serve(routes, self.stop.cancelled()).await;
    }

    /// Scripts and tests wait for this line.
    pub fn announce(&self, role: &str) {
        output::note(format_args!("{role} is ready at {}", self.url()));
    }

    pub fn url(&self) -> String {
        let scheme = if self.settings.tls.cert_file.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.address)
    }
}

/// A second signal ends the process at once. The spool is safe on disk by then, as at any time.
fn stop_on_signal() -> Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let stop = CancellationToken::new();
    let stopper = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            if stopper.is_cancelled() {
                std::process::exit(1);
            }
            output::note("stopping");
            stopper.cancel();
        }
    });
    Ok(stop)
}

/// Whether a `--store` is a folder somewhere under `folder`.
pub fn is_inside(store: &str, folder: &Path) -> bool {
    let store = Path::new(store.strip_prefix("file://").unwrap_or(store)).canonicalize();
    matches!((store, folder.canonicalize()), (Ok(store), Ok(folder)) if store.starts_with(&folder))
}
