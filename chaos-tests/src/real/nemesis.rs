//! What goes wrong with real processes, and how an operator puts it right.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Result, ensure};
use rustix::process::Signal;
use tokio::time::Instant;
use ysearch_proto::v1::{AddMemberRequest, ClusterRequest, RemoveMemberRequest};

use super::{
    clients::{CALL_TIMEOUT, Clients},
    hosts::{Cut, Hosts},
    processes::{BUCKET, Processes, member_id},
};
use crate::{
    history::{Outcome, Space},
    workload::{Client, insist},
};

/// From less than a lease to longer than every timeout between two processes.
const FAULT_MS: std::ops::Range<u64> = 1000..7000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Nemesis {
    /// Two members of three are each alone, so no quorum is left.
    Majority,
    /// A member, and one of each other pair reach only each other and the bucket.
    Minority,
    /// Two halves that reach each other through one member only.
    Bridge,
    /// Some processes cannot call others, which can still call them.
    OneWay,
    BucketCut,
    Pause,
    Kill,
    /// A process loses its disk. A member is then replaced.
    Wipe,
    /// A fourth member joins, and one of the others leaves.
    Membership,
    /// Every member loses its disk, and `cluster recover` follows.
    LoseControl,
}

type Cuts = Vec<(String, String, Cut)>;

pub struct Round {
    pub processes: Processes,
    pub clients: Arc<Clients>,
}

impl Nemesis {
    pub fn can_run_on(self, hosts: Hosts) -> bool {
        let cuts = [Self::Majority, Self::Minority, Self::Bridge, Self::OneWay, Self::BucketCut];
        hosts == Hosts::Namespaces || !cuts.contains(&self)
    }
}

impl Round {
    /// Strikes once, and returns when all is put right.
    pub async fn strike(&mut self, nemesis: Nemesis) -> Result<()> {
        let clients = self.clients.clone();
        let (dice, all) = (&clients.dice, self.processes.names(""));
        let one = |role| dice.pick(&self.processes.names(role));
        let mut some = all.clone();
        some.retain(|_| dice.chance(30));
        some.push(one(dice.pick(&["control", "builder"])));
        some.sort();
        some.dedup();
        let (member, members) = (one("control"), self.processes.names("control"));
        let cuts = match nemesis {
            Nemesis::Majority => {
                let others = members.iter().filter(|other| **other != member);
                others.flat_map(|other| between(std::slice::from_ref(other), &all)).collect()
            }
            Nemesis::Minority => between(
                &[member, one("builder"), one("matcher"), one("worker"), one("coordinator")],
                &all,
            ),
            Nemesis::Bridge => {
                let mut rest = all.clone();
                rest.retain(|name| *name != member);
                // Names are in order of role, so each half gets one of every pair.
                let half = rest.iter().skip(dice.roll(0..2) as usize).step_by(2).cloned();
                between(&Vec::from_iter(half), &rest)
            }
            Nemesis::OneWay => {
                let mut cuts = between(&some, &all);
                let is_outward = dice.chance(50);
                cuts.retain(|(from, ..)| some.contains(from) == is_outward);
                cuts.into_iter().map(|(from, to, _)| (from, to, Cut::Calls)).collect()
            }
            Nemesis::BucketCut => between(&some, &[BUCKET.to_owned()]),
            Nemesis::Pause => return self.pause(&some).await,
            Nemesis::Kill => return self.kill(&some).await,
            Nemesis::Wipe => {
                let victim = one(dice.pick(&["control", "control", "builder", "builder", ""]));
                return self.wipe(&victim).await;
            }
            Nemesis::Membership => {
                clients.history.fault(format_args!("{member} is replaced"));
                return self.replace(&member).await;
            }
            Nemesis::LoseControl => return self.lose_control().await,
        };
        clients.history.fault(format_args!("{nemesis:?}: {cuts:?}"));
        self.cut(&cuts)?;
        dice.pause(FAULT_MS).await;
        self.cut(&Vec::new())
    }

    pub async fn launch(&mut self, name: &str) -> Result<()> {
        if name.starts_with("coordinator") {
            self.clients.connect(name, &self.processes.host(name).address)?;
        }
        self.processes.launch(name).await
    }

    fn cut(&self, cuts: &Cuts) -> Result<()> {
        let processes = &self.processes;
        for name in processes.names("").iter().map(String::as_str).chain([BUCKET]) {
            let own = cuts.iter().filter(|(_, to, _)| to == name);
            let others: Vec<_> = own.map(|(from, _, cut)| (processes.host(from), *cut)).collect();
            processes.host(name).shut_out(&others)?;
        }
        Ok(())
    }

    async fn pause(&self, names: &[String]) -> Result<()> {
        self.clients.history.fault(format_args!("SIGSTOP: {names:?}"));
        names.iter().try_for_each(|name| self.processes.signal(name, Signal::STOP))?;
        self.clients.dice.pause(FAULT_MS).await;
        names.iter().try_for_each(|name| self.processes.signal(name, Signal::CONT))
    }

    async fn kill(&mut self, names: &[String]) -> Result<()> {
        self.clients.history.fault(format_args!("SIGKILL: {names:?}"));
        names.iter().for_each(|name| self.processes.kill(name));
        self.clients.dice.pause(0..FAULT_MS.end).await;
        for name in names {
            self.launch(name).await?;
        }
        Ok(())
    }

    async fn wipe(&mut self, name: &str) -> Result<()> {
        self.clients.history.fault(format_args!("{name} loses its disk"));
        self.processes.wipe(name)?;
        if name.starts_with("builder") {
            self.clients.forget_spooled();
        }
        self.clients.dice.pause(FAULT_MS).await;
        if name.starts_with("control") { self.replace(name).await } else { self.launch(name).await }
    }

    async fn replace(&mut self, old: &str) -> Result<()> {
        let highest = self.processes.names("control").iter().map(|name| member_id(name)).max();
        let id = highest.unwrap_or_default() + 1;
        let new = format!("control-{id}");
        self.processes.add(&new)?;
        self.launch(&new).await?;
        let (clients, address) = (&self.clients, &self.processes.host(&new).address);
        let add = || AddMemberRequest { id, address: address.clone() };
        insist(|| async { Ok(clients.admin().add_member(add()).await?) }).await?;
        let remove = RemoveMemberRequest { id: member_id(old) };
        insist(|| async { Ok(clients.admin().remove_member(remove).await?) }).await?;
        self.processes.remove(old);
        Ok(())
    }

    /// Plain reads must go on throughout, also from a worker and a coordinator that start anew.
    /// It lasts until every call from before has ended, since recovery forgets idempotency keys.
    async fn lose_control(&mut self) -> Result<()> {
        let (clients, members) = (self.clients.clone(), self.processes.names("control"));
        clients.history.fault("every member loses its disk");
        clients.recoveries.fetch_add(1, Relaxed);
        members.iter().try_for_each(|member| self.processes.wipe(member))?;
        for name in ["worker-1", "coordinator-1"] {
            self.processes.wipe(name)?;
            self.launch(name).await?;
        }
        let (reader, until) = (Client(clients.clone()), Instant::now() + CALL_TIMEOUT);
        while Instant::now() < until + Duration::from_secs(1) {
            let outcome = reader.list(clients.dice.pick(&Space::ALL), false, false).await;
            ensure!(matches!(outcome, Outcome::Listed(_)), "available: a read gave {outcome:?}");
            clients.dice.pause(50..100).await;
        }
        for member in &members {
            self.launch(member).await?;
        }
        let recover = || async { Ok(clients.admin().recover(ClusterRequest {}).await?) };
        let failed = insist(recover).await?.into_inner().failed;
        ensure!(failed.is_empty(), "recovery: {failed:?}");
        Ok(())
    }
}

/// Both ways between one side and those of `all` that are not on it.
fn between(side: &[String], all: &[String]) -> Cuts {
    let others = all.iter().filter(|other| !side.contains(other));
    let pairs =
        others.flat_map(|other| side.iter().flat_map(move |own| [(own, other), (other, own)]));
    pairs.map(|(from, to)| (from.clone(), to.clone(), Cut::Everything)).collect()
}
