//! What a generation holds, read from the bucket as a worker would.

use std::collections::BTreeMap;

use ysearch_catalog::{Generation, LiveSet};
use ysearch_segment::{Content, Row, Segment, fetch};
use ysearch_store::{BlockCache, Bucket};

use crate::world::ns;

/// The live documents by key. It fails the test if a key has two.
pub async fn live(bucket: &Bucket, generation: &Generation) -> BTreeMap<String, Row> {
    let cache = BlockCache::new(bucket.clone(), 64 << 20);
    let mut rows = BTreeMap::new();
    for active in generation.state.segments.iter().filter(|active| active.live_documents() > 0) {
        let segment = Segment::open(&cache, &ns(), &active.summary).await.unwrap();
        let live = LiveSet::load(bucket, &ns(), active, None).await.unwrap().documents;
        let records: Vec<_> = live.iter().map(|ordinal| (&segment, ordinal)).collect();
        for row in fetch(&cache, &records, Content::Vectors).await.unwrap() {
            assert_eq!(rows.insert(row.key.clone(), row), None, "a key is live twice");
        }
    }
    assert_eq!(rows.len() as u64, generation.state.documents());
    rows
}

/// Each live document as `key=text`.
pub async fn texts(bucket: &Bucket, generation: &Generation) -> Vec<String> {
    let text = |row: Row| {
        let stored: serde_json::Value = serde_json::from_str(&row.stored).unwrap();
        format!("{}={}", row.key, stored["text"].as_str().unwrap_or_default())
    };
    live(bucket, generation).await.into_values().map(text).collect()
}
