//! One generation, open for reading. Its segments open when they are first asked for, so a worker
//! holds only its own share, and they are shared with the engines before and after it.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use ysearch_catalog::{ActiveSegment, Generation, LiveSet};
use ysearch_model::NamespaceName;
use ysearch_search::LiveSegment;
use ysearch_segment::Segment;
use ysearch_service::{ServiceResult, worker::unknown_segment};
use ysearch_store::{BlockCache, StoreError};

const SEGMENTS_AT_ONCE: usize = 1024;
/// Estimates of what the structures take besides the bytes that they were read from.
const ENGINE_BYTES: u64 = 4 << 10;
const SUMMARY_BYTES: u64 = 1 << 10;
const SEGMENT_BYTES: u64 = 4 << 10;

pub struct Engine {
    pub generation: Arc<Generation>,
    source: Source,
    /// One for each of the generation's segments.
    slots: Vec<Arc<Slot>>,
    _charge: Charge,
}

/// Where an engine reads, and what counts its memory.
#[derive(Clone)]
pub struct Source {
    pub namespace: NamespaceName,
    pub cache: BlockCache,
    pub open_bytes: Arc<AtomicU64>,
}

/// A segment with one state of its liveness.
struct Slot {
    active: Arc<ActiveSegment>,
    segment: Arc<OnceCell<(Arc<Segment>, Charge)>>,
    live: OnceCell<(LiveSegment, Charge)>,
    /// The last one loaded, by this slot or an earlier one, so that only what is new gets read.
    live_set: Mutex<Option<Arc<LiveSet>>>,
}

/// Counts bytes as open for as long as it lives.
struct Charge(Arc<AtomicU64>, u64);

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

impl Source {
    fn charge(&self, bytes: u64) -> Charge {
        self.open_bytes.fetch_add(bytes, Ordering::Relaxed);
        Charge(self.open_bytes.clone(), bytes)
    }
}

impl Engine {
    /// It reads nothing yet. Segments that one of `others` has are reused.
    pub fn new(source: Source, generation: Arc<Generation>, others: &[&Self]) -> Self {
        let slot = |active: &Arc<ActiveSegment>| {
            let known = others.iter().find_map(|other| {
                let place = other.slots.binary_search_by_key(&active.id, |slot| slot.active.id);
                Some(&other.slots[place.ok()?]).filter(|slot| slot.active.summary == active.summary)
            });
            match known {
                Some(slot) if slot.active.liveness == active.liveness => slot.clone(),
                _ => Arc::new(Slot {
                    active: active.clone(),
                    segment: known.map(|slot| slot.segment.clone()).unwrap_or_default(),
                    live: OnceCell::new(),
                    live_set: Mutex::new(known.and_then(|slot| slot.live_set.lock().clone())),
                }),
            }
        };
        let slots: Vec<_> = generation.state.segments.iter().map(slot).collect();
        let _charge = source.charge(ENGINE_BYTES + slots.len() as u64 * SUMMARY_BYTES);
        Self { generation, source, slots, _charge }
    }

    /// With their liveness.
    pub async fn live_segments(&self, places: &[u32]) -> ServiceResult<Vec<LiveSegment>> {
        let opened = |slot: &Slot| slot.live.get().map(|(live, _)| live.clone());
        self.open(places, opened, |slot| slot.live(&self.source)).await
    }

    pub async fn segments(&self, places: &[u32]) -> ServiceResult<Vec<Arc<Segment>>> {
        let opened = |slot: &Slot| slot.segment.get().map(|(segment, _)| segment.clone());
        self.open(places, opened, |slot| slot.segment(&self.source)).await
    }

    /// Opens in one round all that are not open yet.
    async fn open<'a, T: Send, F: Future<Output = Result<T, StoreError>> + Send>(
        &'a self,
        places: &[u32],
        opened: impl Fn(&Slot) -> Option<T>,
        open: impl Fn(&'a Slot) -> F,
    ) -> ServiceResult<Vec<T>> {
        let slot = |&place: &u32| self.slots.get(place as usize).ok_or_else(unknown_segment);
        let mut found = Vec::with_capacity(places.len());
        found.extend(places.iter().map_while(|place| opened(slot(place).ok()?)));
        if found.len() == places.len() {
            return Ok(found);
        }
        let opening = places.iter().map(|place| slot(place).map(|slot| open(slot)));
        let opening: Vec<_> = opening.collect::<Result<_, _>>()?;
        Ok(stream::iter(opening).buffered(SEGMENTS_AT_ONCE).try_collect().await?)
    }
}

impl Slot {
    async fn segment(&self, source: &Source) -> Result<Arc<Segment>, StoreError> {
        let summary = &self.active.summary;
        let opened = self.segment.get_or_try_init(|| async {
            let segment = Segment::open(&source.cache, &source.namespace, summary).await?;
            // A block index is larger decoded, and a small segment's families stay as they came.
            let is_whole = summary.commit_size == summary.bytes;
            let bytes = SEGMENT_BYTES + summary.commit_size * if is_whole { 1 } else { 3 };
            Ok::<_, StoreError>((Arc::new(segment), source.charge(bytes)))
        });
        Ok(opened.await?.0.clone())
    }

    async fn live(&self, source: &Source) -> Result<LiveSegment, StoreError> {
        let opened = self.live.get_or_try_init(|| async {
            let previous = self.live_set.lock().clone();
            let (bucket, namespace) = (source.cache.bucket(), &source.namespace);
            let live_set = LiveSet::load(bucket, namespace, &self.active, previous.as_deref());
            let (segment, live_set) = futures::try_join!(self.segment(source), live_set)?;
            let live = LiveSegment::new(segment, &live_set.documents);
            let dead = u64::from(self.active.liveness.dead_documents);
            let bytes = 2 * (dead + live_set.documents.serialized_size() as u64);
            *self.live_set.lock() = Some(Arc::new(live_set));
            Ok::<_, StoreError>((live, source.charge(bytes)))
        });
        Ok(opened.await?.0.clone())
    }
}
