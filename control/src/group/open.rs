//! The groups that are open. A closed group is only its keys in the store.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::Instant;
use ysearch_service::{
    ServiceError, ServiceResult,
    control::protocol::{GroupName, Members},
};

use super::{Group, Host};
use crate::{peers::message::Load, raft::Log, storage::unavailable};

/// With more groups open than this, one counts as idle after [`CROWDED_IDLE`].
const CROWD: usize = 512;
const CROWDED_IDLE: Duration = Duration::from_secs(1);
const CLOSED_AT_ONCE: usize = 16;

/// Locked while its group opens or closes, so that a group never runs twice.
type Slot = Arc<tokio::sync::Mutex<Option<Arc<Group>>>>;

pub struct Groups {
    host: Arc<Host>,
    /// Each with the time of its last use. Nothing once the member has shut down.
    slots: Mutex<Option<BTreeMap<GroupName, (Slot, Instant)>>>,
}

/// What to do about a group of which this member has no log.
pub enum IfAbsent {
    Leave,
    /// Open it empty, for a leader to fill.
    Follow,
    Found(Members),
}

impl Groups {
    pub fn new(host: Arc<Host>) -> Self {
        Self { host, slots: Mutex::new(Some(BTreeMap::new())) }
    }

    pub async fn open(
        &self,
        name: &GroupName,
        if_absent: IfAbsent,
    ) -> ServiceResult<Option<Arc<Group>>> {
        let mut slot = self.use_slot(name)?.lock_owned().await;
        if slot.is_some() {
            return Ok(slot.clone());
        }
        self.use_slot(name)?;
        let (host, name) = (self.host.clone(), name.clone());
        // In a task, so that a caller who gives up leaves no half-started replica.
        let opening = tokio::spawn(async move {
            let log = Log::open(host.store.clone(), &name).await.map_err(unavailable)?;
            match if_absent {
                IfAbsent::Leave if log.is_empty() => return Ok(None),
                IfAbsent::Found(founders) if log.is_empty() => log.found(founders),
                _ => {}
            }
            *slot = Some(Arc::new(Group::start(host, name, log).await?));
            Ok(slot.clone())
        });
        opening.await.map_err(ServiceError::internal)?
    }

    fn use_slot(&self, name: &GroupName) -> ServiceResult<Slot> {
        let mut slots = self.slots.lock();
        let stopped = || ServiceError::unavailable("this control member is shutting down");
        let (slots, now) = (slots.as_mut().ok_or_else(stopped)?, Instant::now());
        if let Some((slot, used_at)) = slots.get_mut(name) {
            *used_at = now;
            return Ok(slot.clone());
        }
        Ok(slots.entry(name.clone()).or_insert((Slot::default(), now)).0.clone())
    }

    /// The group, if it is open. This does not count as a use.
    pub async fn peek(&self, name: &GroupName) -> Option<Arc<Group>> {
        let slot = self.slots.lock().as_ref()?.get(name)?.0.clone();
        slot.lock().await.clone()
    }

    pub fn all(&self) -> Vec<Arc<Group>> {
        let slots = self.slots.lock();
        slots.iter().flatten().filter_map(|(_, (slot, _))| slot.try_lock().ok()?.clone()).collect()
    }

    pub fn load(&self) -> Load {
        let open = self.all();
        let led_groups = open.iter().filter(|group| group.leads()).count() as u64;
        let elections_started = self.host.elections_started.load(Ordering::Relaxed);
        Load { open_groups: open.len() as u64, led_groups, elections_started }
    }

    /// Also closes the groups that have failed, which start afresh on their next use.
    pub async fn close_idle(&self) {
        let mut closing = Vec::new();
        if let Some(slots) = &mut *self.slots.lock() {
            let idle = self.host.tuning.idle_close;
            let idle = if slots.len() > CROWD { idle.min(CROWDED_IDLE) } else { idle };
            slots.retain(|name, (slot, used_at)| {
                let is_wanted = Arc::strong_count(slot) > 1;
                let Ok(slot) = slot.clone().try_lock_owned() else { return true };
                let Some(group) = &*slot else { return is_wanted };
                let is_idle = *name != GroupName::Root && used_at.elapsed() >= idle;
                let is_busy =
                    Arc::strong_count(group) > 1 || group.machine.sending.try_write().is_err();
                if (is_idle && !is_busy) || group.has_failed() {
                    closing.push(slot);
                }
                true
            });
        }
        let close = |mut slot: tokio::sync::OwnedMutexGuard<Option<Arc<Group>>>| async move {
            if let Some(group) = slot.take() {
                group.stop().await;
            }
        };
        stream::iter(closing).for_each_concurrent(CLOSED_AT_ONCE, close).await;
    }

    pub async fn close_all(&self) {
        let slots = self.slots.lock().take();
        for (slot, _) in slots.unwrap_or_default().into_values() {
            if let Some(group) = slot.lock().await.take() {
                group.stop().await;
            }
        }
    }
}
