//! Hybrid search: a ranking by words and one by vector, fused by reciprocal rank.

use std::collections::BTreeMap;

use ysearch_proto::v1::SearchRequest;
use ysearch_search::Hit;

const DEFAULT_DEPTH: u64 = 100;
/// Keeps the very first ranks from deciding alone. The value is the one that the method came with.
const DAMPING: f32 = 60.0;

/// How many of each ranking are fused. Nothing unless the request is hybrid.
pub fn depth(request: &SearchRequest) -> Option<u64> {
    let vector =
        request.vector.as_ref().filter(|_| request.query.is_some() || request.text.is_some())?;
    Some(vector.depth.map_or(request.limit.unwrap_or(0).max(DEFAULT_DEPTH), u64::from))
}

/// By words, and by vector. Both keep the filter.
pub fn halves(request: &SearchRequest) -> [SearchRequest; 2] {
    [
        SearchRequest { vector: None, ..request.clone() },
        SearchRequest { query: None, text: None, ..request.clone() },
    ]
}

pub fn fuse(rankings: [Vec<Hit>; 2], depth: usize) -> Vec<Hit> {
    let mut scores = BTreeMap::new();
    for (rank, hit) in rankings.iter().flat_map(|hits| (1..=depth).zip(hits)) {
        *scores.entry((hit.segment, hit.ordinal)).or_insert(0.0) += 1.0 / (DAMPING + rank as f32);
    }
    let hit = |((segment, ordinal), score)| Hit { segment, ordinal, score };
    let mut hits: Vec<_> = scores.into_iter().map(hit).collect();
    hits.sort_by(Hit::order);
    hits
}
