//! A cluster in one thread, whose processes can be killed and started.

mod bucket;
mod calls;
mod clients;
mod surroundings;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use ysearch_builder::{LocalBuilder, Schedule, claim_bucket};
use ysearch_catalog::Follower;
use ysearch_control::{Member, MemoryDatabase};
use ysearch_coordinator::{Coordinator, Workers};
use ysearch_matcher::LocalMatcher;
use ysearch_service::{
    Settings,
    control::{ControlClient, Remote, protocol::Members},
};
use ysearch_store::{BlockCache, Bucket, Disk, MemoryDisk};
use ysearch_worker::LocalWorker;

pub use self::{
    bucket::ADDRESS as BUCKET,
    surroundings::{Life, Weather},
};
use self::{
    bucket::{Reached, Store},
    calls::{OtherBuilders, Running},
    surroundings::{SkewedClock, ToControl},
};
use crate::{
    history::{History, Space},
    simulation::planted::{NeverSynced, Planted},
    workload::SETTINGS,
};

pub const BUILDERS: [&str; 2] = ["builder-1", "builder-2"];
pub const COMPACTOR: &str = "compactor";
pub const READERS: [&str; 2] = ["reader-1", "reader-2"];

pub struct World {
    pub weather: Arc<Weather>,
    pub history: History,
    pub builders: Running<Arc<LocalBuilder>>,
    /// Each with a name that changes when it restarts.
    pub readers: Running<(String, Coordinator)>,
    /// The control members that should be running.
    pub members: Mutex<Members>,
    pub recoveries: Mutex<u64>,
    pub have_clocks_jumped: Mutex<bool>,
    machines: Mutex<BTreeMap<String, Machine>>,
    store: Arc<Store>,
    has_conditional_writes: bool,
    settings: Settings,
    pub started: Instant,
}

/// What outlasts a process.
#[derive(Clone)]
pub struct Machine {
    pub clock: Arc<SkewedClock>,
    pub spool: Arc<MemoryDisk>,
    /// The puts that its builder answered `spooled`, which are as safe as this disk.
    pub spooled: Arc<Mutex<Vec<(Space, String)>>>,
    database: Arc<MemoryDatabase>,
}

impl World {
    pub async fn start(seed: u64, planted: Option<Planted>) -> Arc<Self> {
        let (weather, started) = (Arc::new(Weather::new(seed, planted)), Instant::now());
        weather.network.set_latency(Duration::from_millis(weather.dice.roll(1..4)));
        let mut assignments = Vec::from_iter(SETTINGS.iter().map(|setting| setting.to_string()));
        assignments.push(format!("compaction.fold_bytes={}", weather.dice.pick(&["0", "16MiB"])));
        assignments.push(format!("catalog.retention={}", weather.dice.pick(&["3s", "12s"])));
        let (has_conditional_writes, lies) =
            weather.dice.pick(&[(true, false), (true, true), (false, false)]);
        let world = Arc::new(Self {
            history: History::new(std::io::stdout()),
            builders: Running::default(),
            readers: Running::default(),
            members: Mutex::new((1..=3).map(|id| (id, format!("control-{id}"))).collect()),
            recoveries: Mutex::default(),
            have_clocks_jumped: Mutex::default(),
            machines: Mutex::default(),
            store: Arc::new(Store::new(SkewedClock::new(started), lies)),
            has_conditional_writes,
            settings: Settings::load(None, [], &assignments).expect("the settings are valid"),
            started,
            weather,
        });
        world
            .history
            .note(format_args!("conditional writes: {has_conditional_writes}; they lie: {lies}"));
        for process in world.processes() {
            world.launch(&process).await;
        }
        let (control, bucket) = (world.operator(), world.bucket(&world.life("operator")));
        claim_bucket(&control, &bucket).await.expect("nothing has failed yet");
        world
    }

    pub fn processes(&self) -> Vec<String> {
        let others = BUILDERS.into_iter().chain([COMPACTOR]).chain(READERS).map(String::from);
        self.members.lock().values().cloned().chain(others).collect()
    }

    pub fn life(&self, address: &str) -> Life {
        Life { address: address.into(), weather: self.weather.clone(), death: <_>::default() }
    }

    pub fn machine(&self, address: &str) -> Machine {
        let clock = Arc::new(SkewedClock::new(self.started));
        let new = Machine {
            clock,
            spool: Arc::default(),
            spooled: Arc::default(),
            database: Arc::default(),
        };
        self.machines.lock().entry(address.into()).or_insert(new).clone()
    }

    /// It is told the members anew for each command.
    pub fn operator(&self) -> ControlClient {
        self.control(&self.life("operator"))
    }

    fn control(&self, life: &Life) -> ControlClient {
        let remote = Arc::new(Remote::new(self.weather.network.host(&life.address)));
        let members = self.members.lock().clone().into_values();
        ControlClient::new(Arc::new(ToControl(life.clone(), remote)), members)
    }

    pub fn bucket(&self, life: &Life) -> Bucket {
        Bucket::new(
            Arc::new(Reached(life.clone(), self.store.clone())),
            self.has_conditional_writes,
        )
    }

    pub async fn launch(&self, address: &str) {
        match address.strip_prefix("control-").and_then(|id| id.parse().ok()) {
            Some(id) => self.launch_member(id, address).await,
            None if READERS.contains(&address) => self.launch_reader(address),
            None => self.launch_builder(address).await,
        }
    }

    async fn launch_member(&self, id: u64, address: &str) {
        let Machine { clock, database, .. } = self.machine(address);
        let (peers, network) = (self.members.lock().clone(), self.weather.network.host(address));
        let (entropy, tuning) = (self.weather.dice.entropy(), self.settings.control.clone());
        let parts = ysearch_control::Parts { id, peers, database, network, clock, entropy, tuning };
        let member = Member::start(parts).await.expect("a member starts on what it stored");
        self.weather.network.listen(address, member);
    }

    async fn launch_builder(&self, address: &str) {
        let (life, Machine { clock, spool, .. }) = (self.life(address), self.machine(address));
        spool.set_capacity(None);
        let spool: Arc<dyn Disk> = match self.weather.planted {
            Some(Planted::ReplyBeforeSync) => Arc::new(NeverSynced(spool)),
            _ => spool,
        };
        let parts = ysearch_builder::Parts {
            control: Arc::new(self.control(&life).following_members()),
            bucket: self.bucket(&life),
            spool,
            scratch: Arc::new(MemoryDisk::default()),
            peers: Arc::new(OtherBuilders(life.clone(), self.builders.clone())),
            address: address.into(),
            clock,
            entropy: self.weather.dice.entropy(),
            settings: self.settings.clone(),
        };
        let builder = LocalBuilder::open(parts).await.expect("a builder starts on what it stored");
        if address == COMPACTOR {
            builder.maintain(Schedule::Always);
        }
        self.builders.0.lock().insert(address.into(), (life, Arc::new(builder)));
    }

    /// A coordinator with two workers and a matcher, each with a follower and a cache of its own.
    fn launch_reader(&self, address: &str) {
        let (life, clock) = (self.life(address), self.machine(address).clock);
        let bucket = self.bucket(&life);
        let follower =
            || Arc::new(Follower::new(bucket.clone(), clock.clone(), self.settings.following()));
        let workers = ["a", "b"].map(|name| {
            let cache = BlockCache::new(bucket.clone(), 1 << 20);
            (
                name.to_owned(),
                LocalWorker::start(cache, follower(), clock.clone(), &self.settings) as _,
            )
        });
        let control = Arc::new(self.control(&life).following_members());
        let (cache, entropy) =
            (BlockCache::new(bucket.clone(), 1 << 20), self.weather.dice.entropy());
        let parts =
            ysearch_matcher::Parts { cache, follower: follower(), clock: clock.clone(), entropy };
        let matcher = LocalMatcher::new(parts, &self.settings);
        tokio::spawn(
            life.death.clone().run_until_cancelled_owned(matcher.keep_up(control.clone())),
        );
        let parts = ysearch_coordinator::Parts {
            follower: follower(),
            matcher: Some(matcher),
            workers: Workers::named(workers),
            builder: None,
            control: Some(control),
            entropy: self.weather.dice.entropy(),
            bucket,
            clock,
        };
        let name = format!("{address} since {:?}", self.started.elapsed());
        let reader = (name, Coordinator::start(parts, &self.settings));
        self.readers.0.lock().insert(address.into(), (life, reader));
    }

    /// Cuts the machine's power.
    pub async fn kill(&self, address: &str) {
        let Machine { clock, spool, spooled, database } = self.machine(address);
        let left = Machine {
            clock,
            spooled,
            spool: spool.after_power_loss().into(),
            database: database.crash(),
        };
        self.machines.lock().insert(address.into(), left);
        let builder = self.builders.0.lock().remove(address).map(|(life, _)| life);
        let reader = self.readers.0.lock().remove(address).map(|(life, _)| life);
        builder.or(reader).inspect(|life| life.death.cancel());
        if let Some(member) = self.weather.network.stop_listening(address) {
            member.shutdown().await;
        }
    }

    /// Kills the process, and loses its disk.
    pub async fn wipe(&self, address: &str) {
        self.kill(address).await;
        self.machines.lock().remove(address);
    }
}
