//! Following `latest`, for the namespaces in use, without ever stepping back.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use ysearch_model::{Clock, Digest, GenerationId, GenerationNumber, NamespaceName};
use ysearch_store::{Bucket, StoreError, names};

use crate::{Catalog, CatalogError, Generation};

/// How long a reader that has a generation waits for a bucket that does not answer.
const CHECK_TIMEOUT: Duration = Duration::from_secs(3);
const LEAST_WAIT: Duration = Duration::from_millis(5);
/// How far into the poll interval a namespace in use is checked ahead of need.
const LOOK_AHEAD_AT: f32 = 0.7;

#[derive(Clone, Copy, Debug)]
pub struct FollowerSettings {
    pub poll_interval: Duration,
    pub max_staleness: Duration,
}

/// It has no task of its own: a reader that finds its knowledge too old checks `latest`, once for
/// all who are waiting.
#[derive(Debug)]
pub struct Follower {
    bucket: Bucket,
    clock: Arc<dyn Clock>,
    settings: FollowerSettings,
    trails: RwLock<HashMap<NamespaceName, Arc<Trail>>>,
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub generation: Arc<Generation>,
    /// Why `latest` could not be read, if it could not.
    pub stale: Option<String>,
}

#[derive(Debug, Default)]
struct Trail {
    knowledge: Mutex<Knowledge>,
    checking: tokio::sync::Mutex<()>,
    /// After each nudge and each check.
    news: tokio::sync::Notify,
}

#[derive(Clone, Debug, Default)]
struct Knowledge {
    generation: Option<Arc<Generation>>,
    /// The highest generation ever seen. It outlives a close.
    highest: Option<(GenerationId, Digest)>,
    checks_started: u64,
    /// Checks up to this number began before a write that a reader must see.
    outdated: u64,
    /// The check after which a look ahead was last begun.
    looked_ahead: u64,
    last_check: Option<Check>,
    /// When the last check that succeeded began.
    confirmed: Duration,
}

#[derive(Clone, Debug)]
struct Check {
    number: u64,
    /// When it began or, if it failed, when it gave up.
    at: Duration,
    failure: Option<StoreError>,
}

struct Finding {
    number: u64,
    began: Duration,
    outcome: Result<Option<Arc<Generation>>, StoreError>,
}

impl Follower {
    pub fn new(bucket: Bucket, clock: Arc<dyn Clock>, settings: FollowerSettings) -> Self {
        Self { bucket, clock, settings, trails: RwLock::default() }
    }

    /// The warm path: the generation, if it was confirmed within the poll interval.
    pub fn fresh(&self, namespace: &NamespaceName) -> Option<Arc<Generation>> {
        let trails = self.trails.read();
        let knowledge = trails.get(namespace)?.knowledge.lock();
        let check = knowledge.last_check.as_ref()?;
        let generation = knowledge.generation.as_ref()?;
        let is_usable = check.failure.is_none() && !generation.state.is_dropped();
        (is_usable && self.is_recent(&knowledge, check)).then(|| generation.clone())
    }

    /// The generation as of at most one poll interval ago.
    pub async fn current(&self, namespace: &NamespaceName) -> Result<Seen, CatalogError> {
        let visit = self.visit(namespace);
        let trail = &visit.trail;
        let knowledge = trail.knowledge.lock().clone();
        let exists = |known: &Knowledge| {
            known.generation.as_ref().is_some_and(|found| !found.state.is_dropped())
        };
        // While the bucket is failing, one reader at a time waits for it.
        let is_settled = |check: &Check| {
            self.is_recent(&knowledge, check)
                || check.failure.is_some() && trail.checking.try_lock().is_err()
        };
        if exists(&knowledge) && knowledge.last_check.as_ref().is_some_and(is_settled) {
            return self.answer(namespace, knowledge);
        }
        self.check(&visit, |known, check| exists(known) && self.is_recent(known, check)).await
    }

    /// The generation as of a check that begins after this call.
    pub async fn refresh(&self, namespace: &NamespaceName) -> Result<Seen, CatalogError> {
        self.check(&self.visit(namespace), |_, _| false).await
    }

    /// Makes the next reader check `latest`, since the namespace has just been written to.
    pub fn nudge(&self, namespace: &NamespaceName) {
        if let Some(trail) = self.trails.read().get(namespace) {
            let mut knowledge = trail.knowledge.lock();
            knowledge.outdated = knowledge.checks_started;
            trail.news.notify_waiters();
        }
    }

    /// True for one caller, once the poll interval is nearly over: it is to [`Self::look_ahead`].
    pub fn claim_look_ahead(&self, namespace: &NamespaceName) -> bool {
        let trails = self.trails.read();
        let Some(trail) = trails.get(namespace) else { return false };
        let Knowledge { last_check: Some(check), looked_ahead, .. } = &mut *trail.knowledge.lock()
        else {
            return false;
        };
        self.age(check) >= self.settings.poll_interval.mul_f32(LOOK_AHEAD_AT)
            && std::mem::replace(looked_ahead, check.number) != check.number
    }

    /// Checks `latest` early, so that no reader has to wait for it. Readers stay on the old
    /// generation while `warm` runs for a new one, but not beyond their poll interval.
    pub async fn look_ahead<F: Future>(
        &self,
        namespace: &NamespaceName,
        warm: impl FnOnce(Arc<Generation>) -> F,
    ) {
        let visit = self.visit(namespace);
        let Ok(_checking) = visit.trail.checking.try_lock() else { return };
        let before = visit.trail.knowledge.lock().clone();
        let finding = self.look(&visit, &before).await;
        if let (Ok(Some(found)), Some(check)) = (&finding.outcome, &before.last_check)
            && before.highest.is_some_and(|(known, _)| known != found.id)
        {
            let time_left = self.settings.poll_interval.saturating_sub(self.age(check));
            let _ = tokio::time::timeout(time_left, warm(found.clone())).await;
        }
        self.record(&visit, finding);
    }

    /// At least the generation that the control plane has as its head, which `latest` may not
    /// name yet.
    pub async fn at_least_head(
        &self,
        namespace: &NamespaceName,
        head: GenerationId,
        digest: Digest,
    ) -> Result<Seen, CatalogError> {
        if let Some(generation) = self.fresh(namespace).filter(|fresh| fresh.id >= head) {
            return Ok(Seen { generation, stale: None });
        }
        match self.refresh(namespace).await {
            Ok(seen) if seen.generation.id >= head => return Ok(seen),
            _ => {}
        }
        let visit = self.visit(namespace);
        let _checking = visit.trail.checking.lock().await;
        let known = visit.trail.knowledge.lock().clone();
        let generation = match known.generation.filter(|known| known.id >= head) {
            Some(generation) => generation,
            None => {
                let (id, digest) = known.highest.unwrap_or_default().max((head, digest));
                let catalog = Catalog::new(self.bucket.clone(), namespace.clone());
                let generation = Arc::new(catalog.load(id, Some(digest)).await?);
                let mut knowledge = visit.trail.knowledge.lock();
                knowledge.highest = Some((id, digest));
                knowledge.generation.insert(generation).clone()
            }
        };
        if generation.state.is_dropped() {
            return Err(CatalogError::NotFound(namespace.clone()));
        }
        Ok(Seen { generation, stale: None })
    }

    /// A generation that has at least the number, as a write's answer gave it.
    pub async fn at_least(
        &self,
        namespace: &NamespaceName,
        wanted: GenerationNumber,
    ) -> Result<Seen, CatalogError> {
        if let Some(generation) = self.fresh(namespace).filter(|fresh| fresh.id.number >= wanted) {
            return Ok(Seen { generation, stale: None });
        }
        let has_reached = |known: &Knowledge, check: &Check| {
            self.is_recent(known, check) && known.highest.is_some_and(|(id, _)| id.number >= wanted)
        };
        let seen = self.check(&self.visit(namespace), has_reached).await?;
        match seen.generation.id.number {
            found if found >= wanted => Ok(seen),
            found => Err(CatalogError::Behind { namespace: namespace.clone(), wanted, found }),
        }
    }

    /// Waits for a generation after this one.
    pub async fn after(
        &self,
        namespace: &NamespaceName,
        known: GenerationId,
    ) -> Result<Seen, CatalogError> {
        let visit = self.visit(namespace);
        loop {
            let news = visit.trail.news.notified();
            let seen = self.current(namespace).await?;
            if seen.generation.id > known {
                return Ok(seen);
            }
            let age = visit.trail.knowledge.lock().last_check.as_ref().map(|check| self.age(check));
            let due = self.settings.poll_interval.saturating_sub(age.unwrap_or_default());
            // Its own check counts as news, so with no poll interval it would spin.
            tokio::time::sleep(LEAST_WAIT).await;
            let _ = tokio::time::timeout(due, news).await;
        }
    }

    /// Lets go of an idle namespace, and remembers only how far it had got.
    pub fn close(&self, namespace: &NamespaceName) {
        if let Some(trail) = self.trails.read().get(namespace) {
            trail.knowledge.lock().generation = None;
        }
    }

    /// Closes every namespace that nobody has asked about for this long.
    pub fn close_idle(&self, idle: Duration) {
        for trail in self.trails.read().values() {
            let mut knowledge = trail.knowledge.lock();
            if knowledge.last_check.as_ref().is_some_and(|check| self.age(check) >= idle) {
                knowledge.generation = None;
            }
        }
    }

    fn visit<'a>(&'a self, namespace: &'a NamespaceName) -> Visit<'a> {
        let trail = self.trails.write().entry(namespace.clone()).or_default().clone();
        Visit { follower: self, namespace, trail }
    }

    fn age(&self, check: &Check) -> Duration {
        self.clock.monotonic().saturating_sub(check.at)
    }

    fn is_recent(&self, knowledge: &Knowledge, check: &Check) -> bool {
        check.number > knowledge.outdated && self.age(check) < self.settings.poll_interval
    }

    /// Reads `latest`, unless a check that ends meanwhile began after this call or `suffices`.
    async fn check(
        &self,
        visit: &Visit<'_>,
        suffices: impl Fn(&Knowledge, &Check) -> bool,
    ) -> Result<Seen, CatalogError> {
        let Trail { knowledge, checking, .. } = &*visit.trail;
        let started_before = knowledge.lock().checks_started;
        let _checking = checking.lock().await;
        let before = knowledge.lock().clone();
        let is_closed = before.generation.is_none() && before.highest.is_some();
        let serves = |check: &Check| check.number > started_before || suffices(&before, check);
        if !is_closed && before.last_check.as_ref().is_some_and(serves) {
            return self.answer(visit.namespace, before);
        }
        let finding = self.look(visit, &before).await;
        self.answer(visit.namespace, self.record(visit, finding))
    }

    /// The caller holds the trail's `checking` until it has recorded the finding.
    async fn look(&self, visit: &Visit<'_>, before: &Knowledge) -> Finding {
        visit.trail.knowledge.lock().checks_started += 1;
        let (number, began) = (before.checks_started + 1, self.clock.monotonic());
        Finding { number, began, outcome: self.read(visit.namespace, before).await }
    }

    fn record(&self, visit: &Visit<'_>, Finding { number, began, outcome }: Finding) -> Knowledge {
        let mut knowledge = visit.trail.knowledge.lock();
        knowledge.last_check = Some(match outcome {
            Ok(generation) => {
                knowledge.highest = generation.as_ref().map(|found| (found.id, found.digest()));
                (knowledge.generation, knowledge.confirmed) = (generation, began);
                Check { number, at: began, failure: None }
            }
            Err(error) => Check { number, at: self.clock.monotonic(), failure: Some(error) },
        });
        visit.trail.news.notify_waiters();
        knowledge.clone()
    }

    async fn read(
        &self,
        namespace: &NamespaceName,
        before: &Knowledge,
    ) -> Result<Option<Arc<Generation>>, StoreError> {
        let catalog = Catalog::new(self.bucket.clone(), namespace.clone());
        let object = || names::latest(namespace).to_string();
        let latest = catalog.latest(before.generation.as_ref());
        let named = match before.generation {
            None => latest.await?,
            Some(_) => tokio::time::timeout(CHECK_TIMEOUT, latest).await.map_err(|_| {
                StoreError::Unavailable { object: object(), cause: "it gave no answer".into() }
            })??,
        };
        let Some((highest, digest)) = before.highest else { return Ok(named) };
        match named {
            Some(named) if named.descends_from(highest) => Ok(Some(named)),
            Some(named) if named.id > highest => {
                let cause = format!("generation {} does not descend from {highest}", named.id);
                Err(StoreError::damaged(object(), cause))
            }
            _ => Ok(Some(Arc::new(catalog.load(highest, Some(digest)).await?))),
        }
    }

    fn answer(&self, namespace: &NamespaceName, known: Knowledge) -> Result<Seen, CatalogError> {
        let generation = known.generation.filter(|generation| !generation.state.is_dropped());
        let age = self.clock.monotonic().saturating_sub(known.confirmed);
        match (generation, known.last_check.and_then(|check| check.failure)) {
            (None, None) => Err(CatalogError::NotFound(namespace.clone())),
            (None, Some(failure)) => Err(failure.into()),
            (Some(_), Some(failure)) if age > self.settings.max_staleness => {
                let (namespace, cause) = (namespace.clone(), failure.to_string());
                Err(CatalogError::TooStale { namespace, cause })
            }
            (Some(generation), failure) => {
                Ok(Seen { generation, stale: failure.map(|failure| failure.to_string()) })
            }
        }
    }
}

/// Leaves no trail behind for a name that has no generation, so that asking costs no memory.
struct Visit<'a> {
    follower: &'a Follower,
    namespace: &'a NamespaceName,
    trail: Arc<Trail>,
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        let mut trails = self.follower.trails.write();
        // With the lock held, no other visit can begin or end.
        let trail = std::mem::take(&mut self.trail);
        if Arc::strong_count(&trail) == 2 && trail.knowledge.lock().highest.is_none() {
            trails.remove(self.namespace);
        }
    }
}
