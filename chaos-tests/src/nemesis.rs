//! What goes wrong. Faults come a few at a time, last a while, and are then healed.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use tokio::time::Instant;
use ysearch_builder::recover;
use ysearch_service::{
    ServiceResult,
    control::{ControlAdmin, protocol::GroupName},
};

use crate::{
    history::Space,
    workload::name_of,
    world::{BUCKET, BUILDERS, COMPACTOR, World},
};

/// An operator's command is repeated until it works. So many failures mean that it never will.
const ATTEMPTS: usize = 20;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    KillAllControl,
    WipeBuilder,
    /// Nothing gets in or out, which is how a paused process looks to the others.
    Isolate,
    Split,
    /// Some links fail, and some of those one way only.
    CutLinks,
    CutFromBucket,
    BadWeather,
    ClockJump,
    FullDisk,
    Transfer,
    ReplaceMember,
    LoseControl,
}

pub struct Nemesis {
    world: Arc<World>,
    /// Each seed has only some kinds, which lets the rarer ones meet more often.
    faults: Vec<Fault>,
    dead: Vec<String>,
    /// A member whose disk is gone.
    lost_member: Option<u64>,
    has_lost_control: bool,
}

impl Nemesis {
    pub fn new(world: Arc<World>) -> Self {
        use Fault::*;
        let mut faults = vec![
            Kill,
            KillAllControl,
            WipeBuilder,
            Isolate,
            Split,
            CutLinks,
            CutFromBucket,
            BadWeather,
            ClockJump,
            FullDisk,
            Transfer,
            ReplaceMember,
            LoseControl,
        ];
        faults.retain(|_| world.weather.chance(50));
        faults.extend([Kill, Isolate]);
        Self { world, faults, dead: Vec::new(), lost_member: None, has_lost_control: false }
    }

    pub async fn strike_until(mut self, until: Instant) {
        let weather = self.world.weather.clone();
        while Instant::now() < until {
            weather.pause(200..2000).await;
            for _ in 0..weather.roll(1..4) {
                self.strike(weather.pick(&self.faults)).await;
                weather.pause(0..1000).await;
            }
            weather.pause(0..3000).await;
            self.heal().await;
        }
    }

    async fn strike(&mut self, fault: Fault) {
        let world = self.world.clone();
        let (weather, network) = (&world.weather, &world.weather.network);
        let (processes, members) = (world.processes(), world.members.lock().clone());
        let victim = match fault {
            Fault::WipeBuilder | Fault::FullDisk => weather.pick(&BUILDERS).to_owned(),
            _ => weather.pick(&processes),
        };
        let member = weather.pick(&Vec::from_iter(members.keys().copied()));
        let mut cut = Vec::new();
        match fault {
            Fault::Kill => self.kill(&victim).await,
            Fault::KillAllControl => {
                for address in members.values() {
                    self.kill(address).await;
                }
            }
            Fault::WipeBuilder => {
                self.kill(&victim).await;
                world.wipe(&victim).await;
            }
            Fault::Isolate => {
                let others = processes.iter().map(String::as_str).chain([BUCKET, "client"]);
                cut.extend(others.flat_map(|other| [(&*victim, other), (other, &*victim)]));
            }
            Fault::Split => {
                let (left, right): (Vec<_>, Vec<_>) =
                    processes.iter().partition(|_| weather.chance(50));
                for (left, right) in
                    left.iter().flat_map(|left| right.iter().map(move |it| (left, it)))
                {
                    cut.extend([(left.as_str(), right.as_str()), (right, left)]);
                }
            }
            Fault::CutLinks => {
                let pairs = processes
                    .iter()
                    .flat_map(|from| processes.iter().map(move |to| (&**from, &**to)));
                cut.extend(pairs.filter(|_| weather.chance(15)));
            }
            Fault::CutFromBucket => {
                cut.push(weather.pick(&[(&*victim, BUCKET), (BUCKET, &*victim)]))
            }
            Fault::BadWeather => weather.mishaps_percent.store(weather.roll(1..25), Relaxed),
            Fault::ClockJump => {
                let skew_ms = weather.roll(0..60_000) as i64 - 30_000;
                world.machine(&victim).clock.skew_ms.store(skew_ms, Relaxed);
                *world.have_clocks_jumped.lock() = true;
            }
            Fault::FullDisk => {
                world.machine(&victim).spool.set_capacity(Some(weather.roll(0..600) as usize));
            }
            Fault::Transfer => {
                let group = GroupName::Namespace(name_of(weather.pick(&Space::ALL)));
                let (group, control) = (weather.pick(&[GroupName::Root, group]), self.control());
                tokio::spawn(async move { control.transfer_leader(group, member).await });
            }
            Fault::ReplaceMember if self.lost_member.is_none() && !self.has_lost_control => {
                self.kill(&members[&member]).await;
                self.lost_member = Some(member);
            }
            Fault::ReplaceMember => {}
            Fault::LoseControl => self.lose_control().await,
        }
        cut.retain(|(from, to)| from != to);
        cut.iter().for_each(|(from, to)| network.cut(from, to));
        world
            .history
            .note(format_args!("FAULT {fault:?}: {victim} or member {member}; cut {cut:?}"));
    }

    async fn kill(&mut self, address: &str) {
        if !self.dead.iter().any(|dead| dead == address) {
            self.dead.push(address.to_owned());
            self.world.kill(address).await;
        }
    }

    /// The builders stop too, since a batch that is retried across a recovery may be written twice.
    async fn lose_control(&mut self) {
        let members = self.world.members.lock().clone();
        for address in members.values() {
            self.kill(address).await;
            self.world.wipe(address).await;
        }
        for address in BUILDERS.into_iter().chain([COMPACTOR]) {
            self.kill(address).await;
        }
        *self.world.recoveries.lock() += 1;
        (self.has_lost_control, self.lost_member) = (true, None);
    }

    async fn heal(&mut self) {
        let world = self.world.clone();
        world.history.note("HEAL");
        world.weather.network.heal();
        world.weather.mishaps_percent.store(0, Relaxed);
        for process in world.processes() {
            world.machine(&process).spool.set_capacity(None);
        }
        let lost = self.lost_member.take().map(|id| (id, format!("control-{id}")));
        for address in std::mem::take(&mut self.dead) {
            if lost.as_ref().is_none_or(|(_, lost)| *lost != address) {
                world.launch(&address).await;
            }
        }
        if let Some((id, _)) = lost {
            self.replace(id).await;
        }
        if std::mem::take(&mut self.has_lost_control) {
            let (bucket, clock) =
                (world.bucket(&world.life("operator")), world.machine("operator").clock);
            let control = Arc::new(self.control());
            let recovery = insist(|| recover(control.clone(), bucket.clone(), clock.clone())).await;
            world.history.note(format_args!("{recovery:?}"));
            assert_eq!(recovery.failed, [], "recovery: a namespace is damaged");
        }
    }

    async fn replace(&self, old: u64) {
        let (world, control) = (&self.world, self.control());
        let new = world.members.lock().keys().max().map_or(0, |highest| highest + 1);
        let address = format!("control-{new}");
        world.launch(&address).await;
        insist(|| control.add_member(new, &address)).await;
        insist(|| control.remove_member(old)).await;
        let mut members = world.members.lock();
        members.remove(&old);
        members.insert(new, address);
        world.history.note(format_args!("member {new} has replaced member {old}"));
    }

    fn control(&self) -> ysearch_service::control::ControlClient {
        self.world.control(&self.world.life("operator"))
    }
}

async fn insist<T, F: Future<Output = ServiceResult<T>>>(command: impl Fn() -> F) -> T {
    let mut outcome = command().await;
    for _ in 1..ATTEMPTS {
        if outcome.is_err() {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            outcome = command().await;
        }
    }
    outcome.unwrap_or_else(|error| panic!("progress: an operator's command keeps failing: {error}"))
}
