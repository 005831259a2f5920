//! What to merge: segments of one size tier, and those that are mostly dead.

use std::{collections::BTreeMap, sync::Arc};

use ysearch_catalog::ActiveSegment;

/// Each tier's segments are this many times the size of the one below.
const TIER_RATIO: u64 = 8;
/// A segment of one short document. All that is smaller shares its tier.
const SMALLEST_BYTES: u64 = 512;
/// A merge reads all its inputs side by side. What a push leaves fills the size cap in one merge.
const MAX_INPUTS: usize = 256;
/// Roughly how many tombstones take the room of one document.
const TOMBSTONES_PER_DOCUMENT: u128 = 16;

pub type Merge = Vec<Arc<ActiveSegment>>;

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// Segments with this much live content, or more, are not merged with others.
    pub input_bytes: u64,
    pub output_bytes: u64,
    /// How many of a tier it takes for a merge. With none, all are merged whatever their tier.
    pub fan_in: Option<usize>,
    pub rewrite: Rewrite,
}

/// Which segments are worth a merge for their dead records alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rewrite {
    None,
    MostlyDead,
    AnyDead,
    /// Also those whose statistics diff names the words of dead documents.
    AnyTrace,
}

impl Policy {
    /// A write is copied once for each tier, and fewer than eight segments stay in each.
    pub fn folding(fold_bytes: u64, max_segment_bytes: u64) -> Self {
        let fan_in = Some(TIER_RATIO as usize);
        Self {
            input_bytes: fold_bytes,
            output_bytes: max_segment_bytes,
            fan_in,
            rewrite: Rewrite::None,
        }
    }

    pub fn tiered(max_segment_bytes: u64) -> Self {
        let (input_bytes, output_bytes) = (max_segment_bytes / 2, max_segment_bytes);
        Self { input_bytes, output_bytes, fan_in: Some(4), rewrite: Rewrite::MostlyDead }
    }

    pub fn full(max_segment_bytes: u64) -> Self {
        Self { input_bytes: max_segment_bytes, fan_in: None, ..Self::tiered(max_segment_bytes) }
    }
}

/// An estimate of what a merge would keep.
pub fn live_bytes(segment: &ActiveSegment) -> u64 {
    let weight = |documents: u32, records: u32| {
        u128::from(documents) * (TOMBSTONES_PER_DOCUMENT - 1) + u128::from(records)
    };
    let whole = weight(segment.summary.documents, segment.summary.records).max(1);
    let live = weight(segment.live_documents(), segment.live_records());
    (u128::from(segment.summary.bytes) * live / whole) as u64
}

/// Merges that share no input, the smallest first. Each leaves fewer segments or fewer dead
/// records, so planning again and again comes to an end.
pub fn plan(segments: impl Iterator<Item = Arc<ActiveSegment>>, policy: Policy) -> Vec<Merge> {
    let mut segments: Vec<_> = segments.collect();
    segments.sort_by_key(|segment| live_bytes(segment));
    let is_wasteful = |segment: &Arc<ActiveSegment>| match policy.rewrite {
        Rewrite::None => false,
        Rewrite::MostlyDead => live_bytes(segment) * 3 < segment.summary.bytes * 2,
        Rewrite::AnyTrace if segment.summary.names_dead_terms => true,
        Rewrite::AnyDead | Rewrite::AnyTrace => segment.live_records() < segment.summary.records,
    };
    let (mut tiers, mut left) = (BTreeMap::<u32, Merge>::new(), Vec::new());
    for segment in segments {
        let bytes = live_bytes(&segment);
        let tier = policy.fan_in.map_or(0, |_| bytes.max(SMALLEST_BYTES).ilog(TIER_RATIO));
        let place =
            if bytes < policy.input_bytes { tiers.entry(tier).or_default() } else { &mut left };
        place.push(segment);
    }
    let mut merges = Vec::new();
    for tier in tiers.into_values() {
        let fan_in = policy.fan_in.unwrap_or(2);
        let (count, groups) = (tier.len(), pack(tier, policy.output_bytes));
        // Near the cap, fewer than the fan-in are all that fit.
        let is_capped = count >= fan_in && groups[0].len() < fan_in;
        for group in groups {
            match group.len() >= if is_capped { 2 } else { fan_in } {
                true => merges.push(group),
                false => left.extend(group),
            }
        }
    }
    left.retain(is_wasteful);
    left.sort_by_key(|segment| live_bytes(segment));
    merges.extend(pack(left, policy.output_bytes));
    merges
}

/// Cuts a list into runs that fit one merge.
fn pack(segments: Merge, output_bytes: u64) -> Vec<Merge> {
    let (mut groups, mut bytes) = (Vec::<Merge>::new(), 0);
    for segment in segments {
        bytes += live_bytes(&segment);
        match groups.last_mut().filter(|group| group.len() < MAX_INPUTS && bytes <= output_bytes) {
            Some(group) => group.push(segment),
            None => {
                bytes = live_bytes(&segment);
                groups.push(vec![segment]);
            }
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use ysearch_catalog::Liveness;
    use ysearch_model::SegmentId;
    use ysearch_proto::storage::SegmentSummary;

    use super::*;

    fn segment(bytes: u64, dead_percent: u32) -> Arc<ActiveSegment> {
        let summary = SegmentSummary { bytes, documents: 100, records: 100, ..Default::default() };
        let liveness = Liveness { dead_documents: dead_percent, ..Liveness::default() };
        Arc::new(ActiveSegment { id: SegmentId(0), summary, liveness })
    }

    fn planned(segments: &[(u64, u32)], policy: Policy) -> Vec<Vec<u64>> {
        let merges = plan(segments.iter().map(|&(bytes, dead)| segment(bytes, dead)), policy);
        merges.iter().map(|merge| merge.iter().map(|input| input.summary.bytes).collect()).collect()
    }

    #[test]
    fn only_a_full_tier_is_merged() {
        let sizes = [600, 700, 800, 900, 5000, 6000, 7000].map(|bytes| (bytes, 0));
        assert_eq!(planned(&sizes, Policy::tiered(1 << 30)), [[600, 700, 800, 900]]);
        assert!(planned(&sizes, Policy::folding(1 << 20, 1 << 30)).is_empty());
        assert!(planned(&[(600, 0); 9], Policy::folding(0, 1 << 30)).is_empty());
    }

    #[test]
    fn no_output_passes_the_cap() {
        let sizes = [(4500, 0); 5];
        assert_eq!(planned(&sizes, Policy::full(10_000)), [[4500, 4500], [4500, 4500]]);
        assert_eq!(planned(&sizes, Policy::tiered(10_000)).len(), 2);
    }

    #[test]
    fn dead_records_alone_can_earn_a_rewrite() {
        let sizes = [(100_000, 1), (200_000, 60), (300_000, 0)];
        assert_eq!(planned(&sizes, Policy::tiered(1 << 30)), [[200_000]]);
        let purge = Policy { rewrite: Rewrite::AnyDead, ..Policy::tiered(1 << 30) };
        assert_eq!(planned(&sizes, purge), [[200_000, 100_000]]);
    }

    #[test]
    fn folding_a_trickle_leaves_a_logarithm_of_it() {
        let (mut segments, mut most, mut copied) = (Vec::new(), 0, 0);
        for _ in 0..20_000 {
            segments.push(segment(1000, 0));
            while let Some(merge) =
                plan(segments.iter().cloned(), Policy::folding(16 << 20, 5 << 30)).pop()
            {
                segments.retain(|kept| !merge.iter().any(|input| Arc::ptr_eq(input, kept)));
                let bytes = merge.iter().map(|input| input.summary.bytes).sum();
                segments.push(segment(bytes, 0));
                copied += bytes;
            }
            most = most.max(segments.len());
        }
        assert!(most <= 7 * 5 && copied <= 5 * 20_000 * 1000, "{most} {copied}");
    }
}
