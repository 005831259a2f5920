//! Prefixes and typos over dictionaries of many blocks, and their limits.

use ysearch_model::Limits;
use ysearch_search::{Operator, Plan, PlanError, Question};
use ysearch_store::Bucket;

use crate::{
    exhaustive::Exhaustive,
    index::{Document, Index, question},
};

/// Each document has three words of its own, and one that a tenth of them share.
async fn index() -> Index {
    let document = |n: u16| Document {
        texts: [Vec::new(), vec![n, n + 4000, 60_000 - 7 * n, n % 10]],
        ..Document::default()
    };
    Index::new(Bucket::in_memory(), vec![(0..3000).map(document).collect()]).await
}

#[tokio::test]
async fn no_term_is_skipped_between_blocks() {
    let index = index().await;
    let exhaustive = Exhaustive::new(&index);
    for query in
        ["w*", "w5*", "w59*", "w9*", "a*", "x*", "w4567~1", "x4567~1", "4567~2", "5w999~1", "w2~2"]
    {
        let expected = exhaustive.search(&question(query), 5000);
        assert_eq!(index.search(&question(query), 5000, 1).await, expected, "{query}");
    }
}

#[tokio::test]
async fn only_an_unfinished_last_word_is_a_prefix_and_a_whole_word_comes_first() {
    let index = index().await;
    let typed = async |text: &str| {
        let (text, operator) = (Some(text.into()), Operator::And);
        let question = Question { text, operator, prefix_last: true, ..Question::default() };
        let partial = index.search(&question, 1, 1).await;
        (partial.total.unwrap(), partial.hits.first().map(|hit| hit.ordinal))
    };
    assert_eq!(typed("w699").await, (11, Some(699)));
    assert_eq!(typed("w699 ").await, (1, Some(699)));
    assert_eq!(typed("w699 w2995").await, (0, None));
    assert_eq!(typed("w2995 w699").await, (1, Some(2995)));
}

#[tokio::test]
async fn an_expansion_past_its_limit_is_an_error() {
    let (index, limits) = (index().await, Limits { set_values: 20, ..Limits::default() });
    for (query, fits) in
        [("w699*", true), ("w69*", false), ("w699* w698*", false), ("w699~2", false)]
    {
        let plan = Plan::new(&index.schema, &question(query), &limits).unwrap();
        let error = plan.prepare(&index.cache, &index.segments).await.err();
        let names_limit = error.map(|error| error.to_string().contains("limits.set_values"));
        assert_eq!(names_limit, (!fits).then_some(true), "{query}");
    }
    let long = question(&format!("{}~2", "x".repeat(600)));
    let error = Plan::new(&index.schema, &long, &Limits::default()).err();
    assert_eq!(error, Some(PlanError::TooFuzzy(512)));
}
