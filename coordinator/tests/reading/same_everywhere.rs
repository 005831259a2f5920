//! Hits, order and scores do not depend on the workers or on their caches.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use ysearch_proto::v1::{SearchRequest, SearchResponse};
use ysearch_service::ErrorCode;

use crate::world::{SPREAD, World, ballast, documents, keys, language, query};

fn request() -> impl Strategy<Value = SearchRequest> {
    let clause = "[+-]?w[0-9]|w1?[0-9]{2}|w[0-9]\\^2|\"w[0-2] w[0-3]\"|\\(w[0-9] AND w[0-9]\\)|\\*";
    let filter = prop::option::of(
        (0..400, 0..400).prop_map(|(from, more)| format!("n:[{from} TO {}]", from + more)),
    );
    (prop::collection::vec(clause, 1..5), filter, 0..40_u64).prop_map(|(clauses, filter, limit)| {
        SearchRequest {
            filter: filter.as_deref().and_then(language),
            limit: Some(limit),
            ..query(&clauses.join(" "))
        }
    })
}

async fn compare(batches: Vec<(u64, u64)>, deleted: Vec<u64>, requests: Vec<SearchRequest>) {
    let world = World::new().await;
    for (at, (start, length)) in (0..).zip(batches) {
        let large = if at % 4 == 0 { ballast(at) } else { String::new() };
        world.push(documents(start..start + length, at) + &large).await;
    }
    world.delete(deleted).await;

    // One worker that has room for everything shows how much there is to cache.
    let cache = ysearch_store::BlockCache::new(world.bucket.clone(), 1 << 30);
    let settings = crate::world::settings(&[]);
    let workers = ysearch_coordinator::Workers::local(world.worker(cache.clone(), &settings));
    let api = world.coordinator(world.bucket.clone(), workers, &settings);
    let reference = crate::world::Reader { api, workers: Vec::new(), store: <_>::default() };
    let mut expected: Vec<SearchResponse> = Vec::new();
    for request in &requests {
        expected.push(reference.search(request).await.unwrap());
    }
    let tenth = format!("cache.memory_bytes={}", cache.used_bytes() / 10);

    let (remote, _servers) = world.remote_reader(2).await;
    let mut readers = vec![remote];
    for workers in [1, 2, 5] {
        readers
            .extend([world.reader(workers, &[SPREAD]), world.reader(workers, &[SPREAD, &tenth])]);
    }
    for reader in &readers {
        for _cold_then_warm in 0..2 {
            for (request, expected) in requests.iter().zip(&expected) {
                assert_eq!(reader.search(request).await.unwrap(), *expected, "{request:?}");
            }
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 6, rng_seed: RngSeed::Fixed(4), max_shrink_iters: 0, failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_number_of_workers_with_any_cache_gives_the_same_reply(
        batches in prop::collection::vec((0..500_u64, 1..120_u64), 1..9),
        deleted in prop::collection::vec(0..500_u64, 1..80),
        requests in prop::collection::vec(request(), 10),
    ) {
        tokio::runtime::Runtime::new().unwrap().block_on(compare(batches, deleted, requests));
    }
}

#[tokio::test]
async fn identical_documents_are_paged_once_each_with_equal_scores() {
    let world = World::new().await;
    for segment in 0..5 {
        let document = |n| format!("{{\"id\":\"{segment}-{n}\",\"body\":\"the same\"}}\n");
        world.push((0..5).map(document).collect()).await;
    }
    let readers = [world.reader(3, &[SPREAD]), world.reader(1, &[]), world.reader(2, &[SPREAD])];
    let (mut request, mut hits) = (query("same"), Vec::new());
    for reader in &readers {
        let page = reader.search(&request).await.unwrap();
        request.cursor = page.cursor;
        hits.extend(page.hits);
    }
    assert_eq!(request.cursor, None);
    assert_eq!(std::collections::BTreeSet::from_iter(keys(&hits)).len(), 25);
    assert!(hits.len() == 25 && hits.iter().all(|hit| hit.score == hits[0].score));
}

#[tokio::test]
async fn a_small_namespace_takes_one_call_and_a_large_one_is_shared_out() {
    let world = World::with_segments(8, 10).await;
    let small = world.reader(4, &[]);
    small.search(&query("w0")).await.unwrap();
    assert_eq!(
        Vec::from_iter(small.workers.iter().flat_map(|worker| worker.take_calls())),
        ["rank"]
    );

    let large = world.reader(4, &[SPREAD]);
    large.search(&SearchRequest { limit: Some(1), ..query("w0") }).await.unwrap();
    let shares: Vec<_> = large.workers.iter().map(|worker| worker.take_ranked()).collect();
    assert!(
        shares.iter().all(|share| share.len() <= 3) && shares.concat().len() == 8,
        "{shares:?}"
    );
    let calls = large.workers.iter().flat_map(|worker| worker.take_calls());
    assert_eq!(calls.filter(|&call| call == "fetch").count(), 1, "only the winner is fetched");
}

#[tokio::test]
async fn segments_that_cannot_match_are_skipped_but_still_count_towards_scores() {
    let world = World::with_segments(6, 20).await;
    let reader = world.reader(1, &[]);
    let all = reader.search(&SearchRequest { limit: Some(200), ..query("w0 w1") }).await.unwrap();
    let number = |key: &str| key[1..].parse::<u64>().unwrap();
    for (filter, segments, numbers) in [
        ("n:[20 TO 40}", vec![1], 20..40),
        ("n:{39 TO 60]", vec![2, 3], 40..61),
        ("n:119", vec![5], 119..120),
        ("n:>119", vec![], 0..0),
    ] {
        reader.workers[0].take_ranked();
        let request =
            SearchRequest { filter: language(filter), limit: Some(200), ..query("w0 w1") };
        let found = reader.search(&request).await.unwrap();
        let expected = all.hits.iter().filter(|hit| numbers.contains(&number(&hit.key)));
        assert_eq!(found.hits, Vec::from_iter(expected.cloned()), "{filter}");
        assert_eq!(found.total, Some(found.hits.len() as u64));
        assert_eq!(reader.workers[0].take_ranked(), segments, "{filter}");
    }
}

#[tokio::test]
async fn a_dead_workers_segments_go_to_the_others_until_none_is_left() {
    let world = World::with_segments(6, 20).await;
    for assignments in [&[SPREAD][..], &[]] {
        let reader = world.reader(3, assignments);
        let expected = reader.search(&query("w0 w5")).await.unwrap();
        for worker in &reader.workers {
            assert_eq!(reader.search(&query("w0 w5")).await.unwrap(), expected);
            worker.kill();
        }
        let error = reader.search(&query("w0 w5")).await.unwrap_err();
        assert_eq!(
            (error.code, &*error.message),
            (ErrorCode::Unavailable, "every worker failed: killed")
        );
        reader.workers[1].fail(None);
        assert_eq!(reader.search(&query("w0 w5")).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_named_statistics_epoch_keeps_scores_as_they_were() {
    let world = World::with_segments(3, 30).await;
    let old = SearchRequest { filter: language("n:<90"), ..query("w1 w7") };
    let before = world.reader(1, &[]).search(&old).await.unwrap();
    world.push(documents(90..200, 0)).await;
    let (remote, _servers) = world.remote_reader(2).await;
    for reader in [world.reader(1, &[]), remote] {
        assert_ne!(reader.search(&old).await.unwrap().hits, before.hits);
        let pinned =
            SearchRequest { statistics_epoch: Some(before.statistics_epoch), ..old.clone() };
        let after = reader.search(&pinned).await.unwrap();
        assert!(after.generation > before.generation);
        assert_eq!(
            (after.hits, after.statistics_epoch),
            (before.hits.clone(), before.statistics_epoch)
        );
        let unknown = SearchRequest { statistics_epoch: Some(99), ..old.clone() };
        assert_eq!(reader.search(&unknown).await.unwrap_err().code, ErrorCode::NotFound);
    }
}
