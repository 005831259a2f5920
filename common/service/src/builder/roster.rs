//! Which builders there are, and which of them to ask first.

use std::{
    cmp::Reverse,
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

use crate::{ServiceError, ServiceResult, control::Control, peers::Addresses, resolve};

/// How long a holder or a failure is believed.
const MEMORY: Duration = Duration::from_secs(5);
/// Any builder can take any write, so knowing the holder is not worth a wait.
const HOLDER_PATIENCE: Duration = Duration::from_millis(100);
const MAX_HOLDERS: usize = 1 << 14;

pub(super) struct Roster {
    addresses: Addresses,
    control: Option<Arc<dyn Control>>,
    turn: AtomicUsize,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    holders: HashMap<NamespaceName, (Option<String>, Instant)>,
    failures: HashMap<String, Instant>,
}

impl Roster {
    pub fn new(names: Vec<String>, control: Option<Arc<dyn Control>>) -> Self {
        Self {
            addresses: Addresses::new(names),
            control,
            turn: AtomicUsize::new(0),
            known: Mutex::default(),
        }
    }

    /// The holder, then the rest in an order that every coordinator agrees on, and last those
    /// that have just failed. With `spread`, each call starts from another builder.
    pub async fn in_order(
        &self,
        namespace: &NamespaceName,
        spread: bool,
    ) -> ServiceResult<Vec<String>> {
        let mut all = self.addresses.all().await;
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
        let advertised = status.ok().and_then(|status| Some(status.ok()?.holder?.address));
        let holder = resolve(advertised.as_slice()).await.into_iter().flatten().flatten().next();
        let holders = &mut self.known.lock().holders;
        if holders.len() >= MAX_HOLDERS {
            holders.clear();
        }
        holders.insert(namespace.clone(), (holder.clone(), Instant::now()));
        holder
    }
}
