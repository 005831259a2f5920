//! Rankings that other engines got wrong.

use ysearch_store::Bucket;

use crate::{
    exhaustive::Exhaustive,
    index::{Document, Index, question},
};

fn with_body(body: Vec<u16>) -> Document {
    Document { texts: [Vec::new(), body], ..Document::default() }
}

#[tokio::test]
async fn identical_documents_score_alike_and_keep_their_order_on_any_number_of_shards() {
    let segments = [11, 1, 6, 7].map(|size| vec![with_body(vec![1, 2]); size]);
    let index = Index::new(Bucket::in_memory(), segments.into()).await;
    let all = index.search(&question("w1"), 30, 1).await.hits;
    assert_eq!(all.len(), 25);
    assert!(all.iter().all(|hit| hit.score == all[0].score));
    assert!(
        all.is_sorted_by(|one, next| (one.segment, one.ordinal) < (next.segment, next.ordinal))
    );
    for (limit, shards) in [(10, 1), (10, 3), (20, 2), (25, 4)] {
        assert_eq!(index.search(&question("w1"), limit, shards).await.hits, all[..limit]);
    }
}

#[tokio::test]
async fn a_segment_of_short_documents_and_one_of_long_rank_as_one() {
    let segment = |filler: usize, repeats: usize| {
        let body = |n: usize| [vec![1; 1 + n % repeats], vec![2; n % 2], vec![3; filler + n % 7]];
        (0..600).map(|n| with_body(body(n).concat())).collect()
    };
    let index = Index::new(Bucket::in_memory(), vec![segment(1, 3), segment(150, 11)]).await;
    for (query, limit) in [("w1", 10), ("w1", 300), ("w1 w2", 10), ("+w1 +w2", 150)] {
        let expected = Exhaustive::new(&index).search(&question(query), limit);
        assert_eq!(index.search(&question(query), limit, 1).await, expected, "{query}");
    }
}
