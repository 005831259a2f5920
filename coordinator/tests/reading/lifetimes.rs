//! How long engines live, on a clock that moves only when told.

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use ysearch_catalog::Catalog;
use ysearch_model::Limits;
use ysearch_proto::v1::SearchRequest;
use ysearch_service::{
    ErrorCode,
    worker::{Content, Job, Page, Pinned, Shard, Worker, WorkerError, WorkerResult},
};
use ysearch_store::{Fault, Gate, Method};

use crate::world::{Reader, World, ballast, documents, ns, query};

/// The newest generation, as a coordinator names it in a query's first plan.
async fn head(world: &World) -> Pinned {
    let generation = Catalog::new(world.bucket.clone(), ns()).latest(None).await.unwrap().unwrap();
    Pinned { namespace: ns(), generation, retained: false }
}

fn number(pinned: &Pinned) -> u64 {
    pinned.generation.id.number.0
}

async fn rank(reader: &Reader, pinned: &Pinned) -> WorkerResult<()> {
    let job = Job::new(pinned.clone(), Arc::new(query("w0")), &Limits::default())?;
    let ranked = (0..pinned.generation.state.segments.len() as u32).collect();
    let page = Page {
        statistics: None,
        limit: 1,
        after: None,
        after_key: None,
        count: false,
        content: Some(Content::Fields),
    };
    reader.workers[0].rank(&job, &Shard { ranked, skipped: Vec::new() }, page).await.map(drop)
}

/// A generation that has just been superseded, and the one after it.
async fn two_generations() -> (World, Pinned, Pinned) {
    let world = World::with_segments(1, 20).await;
    let old = head(&world).await;
    world.push(documents(20..40, 0)).await;
    let new = head(&world).await;
    (world, old, new)
}

#[tokio::test]
async fn a_replaced_engine_closes_after_its_grace_unused() {
    let world = World::with_segments(1, 20).await;
    let (reader, old) = (world.reader(1, &[]), head(&world).await);
    reader.generation().await;
    let new = world.push(documents(20..40, 0)).await;
    world.pass(100);
    assert_eq!(reader.generation().await, new);
    world.pass(29);
    assert_eq!(reader.open_generations(), [number(&old), new]);
    rank(&reader, &old).await.unwrap();
    world.pass(29);
    assert_eq!(reader.open_generations(), [number(&old), new]);
    world.pass(1);
    assert_eq!(reader.open_generations(), [new]);
}

#[tokio::test]
async fn an_engine_lives_while_a_fetch_holds_it() {
    let world = World::new().await;
    world.push(documents(0..20, 0) + &ballast(0)).await;
    let (reader, old, gate) = (world.reader(1, &[]), head(&world).await, Gate::default());
    reader.store.once(Method::Get, "stored", Fault::PauseBefore(gate.clone()));
    let mut held = Box::pin(rank(&reader, &old));
    tokio::select! { _ = &mut held => unreachable!(), () = gate.reached() => {} }

    let new = world.push(documents(20..40, 0)).await;
    world.pass(1);
    reader.search(&query("n:30")).await.unwrap();
    world.pass(31);
    assert_eq!(reader.open_generations(), [number(&old), new]);
    gate.open();
    held.await.unwrap();
    world.pass(30);
    assert_eq!(reader.open_generations(), [new]);
}

#[tokio::test]
async fn an_idle_namespace_closes_and_is_not_polled() {
    let world = World::with_segments(2, 20).await;
    let reader = world.reader(1, &[]);
    let generation = reader.generation().await;
    reader.store.take_requests();
    world.pass(599);
    assert_eq!(reader.open_generations(), [generation]);
    world.pass(1);
    assert_eq!((reader.open_generations(), reader.workers[0].inner.open_bytes()), (vec![], 0));
    assert_eq!(reader.store.take_requests(), []);
    assert_eq!(reader.generation().await, generation);
}

#[tokio::test]
async fn a_young_generation_visits_until_the_overlap_is_over_and_replaces_nothing() {
    let (world, old, new) = two_generations().await;
    let reader = world.reader(1, &[]);
    rank(&reader, &new).await.unwrap();
    world.pass(299);
    rank(&reader, &old).await.unwrap();
    assert_eq!(reader.open_generations(), [number(&new), number(&old)]);
    world.pass(1);
    assert_eq!(reader.open_generations(), [number(&new)]);
}

#[tokio::test]
async fn an_old_generation_is_declined_unless_latest_names_it_or_it_is_asked_for_as_retained() {
    let (world, old, new) = two_generations().await;
    world.pass(300);
    let reader = world.reader(1, &[]);
    assert_eq!(rank(&reader, &old).await, Err(WorkerError::Declined));
    rank(&reader, &new).await.unwrap();
    assert_eq!(reader.open_generations(), [number(&new)]);
    rank(&reader, &old.retained()).await.unwrap();
}

#[tokio::test]
async fn many_who_ask_for_an_unfamiliar_generation_share_one_resolve() {
    let (world, old, _) = two_generations().await;
    let reader = world.reader(1, &[]);
    reader.store.set_latency(Duration::from_millis(1));
    tokio::time::pause();
    try_join_all((0..30).map(|_| rank(&reader, &old))).await.unwrap();
    assert_eq!(reader.store.take_requests().len(), 2, "`latest`, and the one segment");

    let at = SearchRequest { at: Some(number(&old).to_string()), ..query("w0") };
    try_join_all((0..30).map(|_| reader.search(&at))).await.unwrap();
    let mut objects: Vec<_> =
        reader.store.take_requests().into_iter().map(|got| got.object).collect();
    objects.sort();
    assert!(objects.len() > 1 && objects.is_sorted_by(|one, next| one < next), "{objects:?}");
}

#[tokio::test]
async fn a_coordinator_that_is_declined_refreshes_and_starts_over_once() {
    let world = World::with_segments(1, 20).await;
    let reader = world.reader(1, &["follower.poll_interval=1h", "follower.idle_close=2h"]);
    // The coordinator learns the generation, and the worker does not.
    reader.search(&query("unknown:field")).await.unwrap_err();
    let new = world.push(documents(20..40, 0)).await;
    world.pass(300);
    assert_eq!(reader.generation().await, new);
    assert_eq!(reader.workers[0].take_calls(), ["rank", "rank"]);

    reader.workers[0].fail(Some(WorkerError::Declined));
    assert_eq!(reader.search(&query("w0")).await.unwrap_err().code, ErrorCode::Unavailable);
    assert_eq!(reader.workers[0].take_calls(), ["rank", "rank"]);
}

#[tokio::test]
async fn a_namespace_in_use_is_warmed_before_queries_move_to_its_new_generation() {
    let world = World::with_segments(1, 20).await;
    let (reader, gate) = (world.reader(1, &["follower.poll_interval=100s"]), Gate::default());
    let old = reader.generation().await;
    let new = world.push(documents(20..40, 0)).await;
    reader.store.once(Method::Get, "segment.commit", Fault::PauseBefore(gate.clone()));
    world.pass(70);
    assert_eq!(reader.generation().await, old);
    gate.reached().await;
    assert_eq!(reader.generation().await, old);
    gate.open();
    while reader.generation().await != new {
        tokio::task::yield_now().await;
    }
    assert_eq!(reader.workers[0].take_calls().iter().filter(|&&call| call == "warm").count(), 1);
}

#[tokio::test]
async fn a_node_keeps_its_generation_and_says_when_retention_has_ended() {
    let world = World::with_segments(1, 20).await;
    let reader = world.reader(1, &[]);
    let fixed = reader.api.fix(&ns(), None).await.unwrap().0;
    let new = world.push(documents(20..40, 0)).await;
    world.pass(24 * 3600);
    assert_eq!(reader.generation().await, fixed);
    let newer = SearchRequest { min_generation: Some(new), ..query("w0") };
    assert_eq!(reader.search(&newer).await.unwrap_err().code, ErrorCode::Conflict);

    tokio::time::pause();
    let ended = || tokio::time::timeout(Duration::from_secs(3), reader.api.retention_ended());
    assert!(ended().await.is_err());
    world.pass(1);
    assert!(ended().await.unwrap().contains("catalog.retention"));
}

#[tokio::test]
async fn a_worker_that_takes_over_opens_a_generation_that_it_would_have_declined() {
    let world = World::with_segments(1, 20).await;
    let reader = world.reader(2, &["follower.poll_interval=1h", "follower.idle_close=2h"]);
    let old = reader.generation().await;
    let (asked, spare): (Vec<_>, Vec<_>) =
        reader.workers.iter().partition(|it| !it.take_calls().is_empty());
    world.push(documents(20..40, 0)).await;
    world.pass(300);
    asked[0].kill();
    assert_eq!(reader.generation().await, old);
    assert_eq!(spare[0].take_calls(), ["rank"]);
}
