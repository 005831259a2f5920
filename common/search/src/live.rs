//! A segment as one generation sees it.

use std::sync::Arc;

use roaring::RoaringBitmap;
use ysearch_segment::{Postings, Segment, WINDOW};

/// Clones share it.
#[derive(Clone, Debug)]
pub struct LiveSegment {
    segment: Arc<Segment>,
    /// Excluded like any other list of documents, so windows without deaths cost nothing.
    pub(crate) dead: Arc<Postings>,
}

impl LiveSegment {
    pub fn new(segment: Arc<Segment>, live: &RoaringBitmap) -> Self {
        let mut dead = RoaringBitmap::new();
        dead.insert_range(0..segment.summary().documents);
        let dead: Vec<u32> = (dead - live).iter().collect();
        Self { segment, dead: Arc::new(Postings::from_ordinals(&dead)) }
    }

    /// With its dead as if they lived.
    pub fn whole(segment: Arc<Segment>) -> Self {
        Self { segment, dead: Arc::new(Postings::from_ordinals(&[])) }
    }

    pub fn segment(&self) -> &Arc<Segment> {
        &self.segment
    }

    /// Never for a tombstone.
    pub fn is_live(&self, ordinal: u32) -> bool {
        let (window, offset) = (ordinal as usize / WINDOW, (ordinal as usize % WINDOW) as u16);
        let dead = self.dead.window(window);
        ordinal < self.segment.summary().documents
            && dead.is_none_or(|dead| dead.offsets().binary_search(&offset).is_err())
    }
}
