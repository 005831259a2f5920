//! Which builders there are, and which of them to ask first.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use ysearch_model::{DocumentId, NamespaceName};

use crate::{ServiceError, ServiceResult, control::Control, resolve};

/// How long an address, a holder or a failure is believed.
const MEMORY: Duration = Duration::from_secs(5);
/// Any builder can take any write, so knowing the holder is not worth a wait.
const HOLDER_PATIENCE: Duration = Duration::from_millis(100);
const MAX_HOLDERS: usize = 1 << 14;

pub(super) struct Roster {
    names: Vec<String>,
    control: Option<Arc<dyn Control>>,
    turn: AtomicUsize,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// For each name, as of the last lookup that succeeded.
    addresses: Vec<Option<BTreeSet<String>>>,
    resolved: Option<Instant>,
    holders: HashMap<NamespaceName, (Option<String>, Instant)>,
    failures: HashMap<String, Instant>,
}

impl Roster {
    pub fn new(names: Vec<String>, control: Option<Arc<dyn Control>>) -> Self {
        let known = Known { addresses: vec![None; names.len()], ..Known::default() };
        Self { names, control, turn: AtomicUsize::new(0), known: Mutex::new(known) }
    }

    /// A name that has never resolved stands for itself, so that a call to it fails and says why.
    pub async fn all(&self) -> Vec<String> {
        if self.known.lock().resolved.is_none_or(|at| at.elapsed() >= MEMORY) {
            let found = resolve(&self.names).await;
            let mut known = self.known.lock();
            known.resolved = Some(Instant::now());
            for (kept, found) in known.addresses.iter_mut().zip(found) {
                *kept = found.or(kept.take());
            }
        }
        let known = self.known.lock();
        let each = known.addresses.iter().zip(&self.names);
        let all = each.flat_map(|(found, name)| found.clone().unwrap_or([name.clone()].into()));
        all.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The holder, then the rest in an order that every coordinator agrees on, and last those
    /// that have just failed. With `spread`, each call starts from another builder.
    pub async fn in_order(
        &self,
        namespace: &NamespaceName,
        spread: bool,
    ) -> ServiceResult<Vec<String>> {
        let mut all = self.all().await;
        match all.len() {
            0 => return Err(ServiceError::unavailable("no builder is known")),
            1 => return Ok(all),
            count if spread => all.rotate_left(self.turn.fetch_add(1, Ordering::Relaxed) % count),
            _ => {
                let holder = self.holder(namespace).await;
                all.sort_by_cached_key(|address| {
                    let weight = DocumentId::of_key(&format!("{namespace}@{address}"));
                    Reverse((holder.as_ref() == Some(address), weight))
                });
            }
        }
        let mut known = self.known.lock();
        known.failures.retain(|_, at| at.elapsed() < MEMORY);
        all.sort_by_key(|address| known.failures.get(address).copied());
        Ok(all)
    }

    pub fn note_failure(&self, address: &str) {
        self.known.lock().failures.insert(address.to_owned(), Instant::now());
    }

    async fn holder(&self, namespace: &NamespaceName) -> Option<String> {
        if let Some((holder, at)) = self.known.lock().holders.get(namespace)
            && at.elapsed() < MEMORY
        {
            return holder.clone();
        }
        let status = timeout(HOLDER_PATIENCE, self.control.as_ref()?.status(namespace)).await;
        let holder = status.ok().and_then(|status| Some(status.ok()?.holder?.address));
        let holders = &mut self.known.lock().holders;
        if holders.len() >= MAX_HOLDERS {
            holders.clear();
        }
        holders.insert(namespace.clone(), (holder.clone(), Instant::now()));
        holder
    }
}
