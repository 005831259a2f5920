//! Rankings that are easy to get wrong.

use ysearch_store::Bucket;

use crate::{
    exhaustive::Exhaustive,
    index::{Document, Index, question},
    sample::Sample,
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

#[tokio::test]
async fn long_unions_and_dense_intersections_rank_as_if_every_document_were_scored() {
    let mut sample = Sample::new(7);
    let segments = [9000; 3].map(|count| sample.documents(count));
    let index = Index::new(Bucket::in_memory(), segments.into()).await;
    let exhaustive = Exhaustive::new(&index);
    for turn in 0..40 {
        let (required, words) = sample.pick(&[(0, 4), (0, 12), (1, 8), (2, 2), (3, 3), (2, 6)]);
        let word = |at| {
            format!(
                "{}body:w{}",
                if at < required { "+" } else { "" },
                sample.pick(&[1, 2, 3, 4, 5, 7, 9, 12, 16, 25, 40, 90])
            )
        };
        let query = Vec::from_iter((0..words).map(word)).join(" ");
        let (asked, limit) = (question(&query), 1 + turn % 3 * 10);
        assert_eq!(
            index.search(&asked, limit, 1).await,
            exhaustive.search(&asked, limit),
            "{query}"
        );
    }
}
