//! What goes wrong. Faults come a few at a time, last a while, and are then healed.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use clap::ValueEnum;
use tokio::time::Instant;
use ysearch_builder::recover;
use ysearch_service::{
    ServiceError, ServiceResult,
    control::{ControlAdmin, protocol::GroupName},
};

use super::world::{BUCKET, BUILDERS, COMPACTOR, World};
use crate::{
    history::Space,
    workload::{insist, name_of},
};

#[derive(Clone, Copy, Debug, ValueEnum)]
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
        let mut faults = Fault::value_variants().to_vec();
        faults.retain(|_| world.weather.dice.chance(50));
        faults.extend([Fault::Kill, Fault::Isolate]);
        Self { world, faults, dead: Vec::new(), lost_member: None, has_lost_control: false }
    }

    pub async fn strike_until(mut self, until: Instant) -> ServiceResult<()> {
        let dice = &self.world.weather.clone().dice;
        while Instant::now() < until {
            dice.pause(200..2000).await;
            for _ in 0..dice.roll(1..4) {
                self.strike(dice.pick(&self.faults)).await;
                dice.pause(0..1000).await;
            }
            dice.pause(0..3000).await;
            self.heal().await?;
        }
        Ok(())
    }

    async fn strike(&mut self, fault: Fault) {
        let world = self.world.clone();
        let (weather, network, dice) =
            (&world.weather, &world.weather.network, &world.weather.dice);
        let (processes, members) = (world.processes(), world.members.lock().clone());
        let victim = match fault {
            Fault::WipeBuilder | Fault::FullDisk => dice.pick(&BUILDERS).to_owned(),
            _ => dice.pick(&processes),
        };
        let member = dice.pick(&Vec::from_iter(members.keys().copied()));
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
                    processes.iter().partition(|_| dice.chance(50));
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
                cut.extend(pairs.filter(|_| dice.chance(15)));
            }
            Fault::CutFromBucket => cut.push(dice.pick(&[(&*victim, BUCKET), (BUCKET, &*victim)])),
            Fault::BadWeather => weather.mishaps_percent.store(dice.roll(1..25), Relaxed),
            Fault::ClockJump => {
                let skew_ms = dice.roll(0..60_000) as i64 - 30_000;
                world.machine(&victim).clock.skew_ms.store(skew_ms, Relaxed);
                *world.have_clocks_jumped.lock() = true;
            }
            Fault::FullDisk => {
                world.machine(&victim).spool.set_capacity(Some(dice.roll(0..600) as usize));
            }
            Fault::Transfer => {
                let group = GroupName::Namespace(name_of(dice.pick(&Space::ALL)));
                let (group, control) =
                    (dice.pick(&[GroupName::Root, group]), self.world.operator());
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
        world.history.fault(format_args!("{fault:?}: {victim} or member {member}; cut {cut:?}"));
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

    async fn heal(&mut self) -> ServiceResult<()> {
        let world = self.world.clone();
        world.history.heal();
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
            self.replace(id).await?;
        }
        if std::mem::take(&mut self.has_lost_control) {
            let (bucket, clock) =
                (world.bucket(&world.life("operator")), world.machine("operator").clock);
            let control = Arc::new(self.world.operator());
            let recovery =
                insist(|| recover(control.clone(), bucket.clone(), clock.clone())).await?;
            world.history.note(format_args!("{recovery:?}"));
            if let Some((namespace, cause)) = recovery.failed.first() {
                return Err(ServiceError::damaged(format!("recovery: {namespace}: {cause}")));
            }
        }
        Ok(())
    }

    async fn replace(&self, old: u64) -> ServiceResult<()> {
        let (world, control) = (&self.world, self.world.operator());
        let new = world.members.lock().keys().max().map_or(0, |highest| highest + 1);
        let address = format!("control-{new}");
        world.launch(&address).await;
        insist(|| control.add_member(new, &address)).await?;
        insist(|| control.remove_member(old)).await?;
        let mut members = world.members.lock();
        members.remove(&old);
        members.insert(new, address);
        world.history.note(format_args!("member {new} has replaced member {old}"));
        Ok(())
    }
}
