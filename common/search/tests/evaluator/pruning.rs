//! Pruned top-k and counts equal exhaustive scoring, to the bit, on any number of shards.

use ysearch_segment::WINDOW;
use ysearch_store::Bucket;

use crate::{exhaustive::Exhaustive, index::Index, sample::Sample};

async fn check(mut sample: Sample, segment_sizes: &[usize], questions: usize) {
    let segments = segment_sizes.iter().map(|&size| sample.documents(size)).collect();
    let index = Index::new(Bucket::in_memory(), segments).await;
    let (exhaustive, mut pruned) = (Exhaustive::new(&index), 0);
    for _ in 0..questions {
        let question = sample.question();
        let (limit, shards) = (sample.pick(&[1, 3, 10, 10, 300]), sample.pick(&[1, 1, 2, 5]));
        let expected = exhaustive.search(&question, limit);
        assert_eq!(index.search(&question, limit, shards).await, expected, "{question:?}");
        pruned += usize::from(expected.total > Some(limit as u64));
    }
    assert!(pruned > questions / 8, "too few questions had anything to prune");
}

#[tokio::test]
async fn over_small_segments() {
    for seed in 0..6 {
        let mut sample = Sample::new(seed);
        let mut sizes = vec![400];
        sizes.extend((0..sample.pick(&[0, 2, 4])).map(|_| sample.pick(&[1, 64, 129, 700])));
        check(sample, &sizes, 150).await;
    }
}

#[tokio::test]
async fn over_segments_of_several_windows() {
    check(Sample::new(100), &[WINDOW + 3000, 900], 100).await;
}
