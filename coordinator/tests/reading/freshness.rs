//! Which generation a read sees.

use std::sync::atomic::Ordering;

use bytes::Bytes;
use ysearch_proto::v1::{Consistency, SearchRequest};
use ysearch_service::{ErrorCode, builder::Builder};
use ysearch_store::names;

use crate::world::{World, documents, ns, query};

fn strong() -> SearchRequest {
    SearchRequest { consistency: Consistency::Strong.into(), ..query("*") }
}

async fn latest(world: &World) -> Bytes {
    world.bucket.get_revision(&names::latest(&ns())).await.unwrap().unwrap().bytes
}

async fn set_latest(world: &World, bytes: Bytes) {
    let bucket = world.bucket.clone().with_conditional_writes(false);
    bucket.replace(&names::latest(&ns()), None, bytes).await.unwrap();
}

#[tokio::test]
async fn strong_reads_and_min_generation_see_the_write_before_them_and_plain_ones_may_lag() {
    let world = World::with_segments(1, 1).await;
    let readers @ [plain, by_number, by_head] = &[(); 3].map(|()| world.reader(2, &[]));
    for reader in readers {
        reader.generation().await;
    }
    for n in 1..20 {
        let min_generation = Some(world.push(documents(n..n + 1, 0)).await);
        let found = by_number.search(&SearchRequest { min_generation, ..query("*") }).await;
        assert_eq!(found.unwrap().total, Some(n + 1));
        assert_eq!(plain.search(&query("*")).await.unwrap().total, Some(1));
        assert_eq!(world.control_calls.swap(0, Ordering::SeqCst), 0);
        assert_eq!(by_head.search(&strong()).await.unwrap().total, Some(n + 1));
        assert_eq!(world.control_calls.swap(0, Ordering::SeqCst), 1);
    }
    world.pass(1);
    assert_eq!(plain.search(&query("*")).await.unwrap().total, Some(20));
    assert_eq!(world.control_calls.load(Ordering::SeqCst), 0);
    let unreached = SearchRequest { min_generation: Some(999), ..query("*") };
    assert_eq!(plain.search(&unreached).await.unwrap_err().code, ErrorCode::Conflict);
}

#[tokio::test]
async fn a_strong_read_finds_a_head_that_latest_does_not_name_and_nothing_steps_back() {
    let world = World::with_segments(1, 5).await;
    let old = latest(&world).await;
    let head = world.push(documents(5..9, 0)).await;
    set_latest(&world, old).await;
    let reader = world.reader(1, &[]);
    assert_eq!(reader.generation().await, head - 1);
    assert_eq!(reader.search(&strong()).await.unwrap().generation, head);
    world.pass(3600);
    assert_eq!(reader.generation().await, head);
}

#[tokio::test]
async fn a_rewound_latest_moves_no_reader_back_even_across_an_idle_close() {
    let world = World::with_segments(1, 5).await;
    let old = latest(&world).await;
    let (head, reader) = (world.push(documents(5..9, 0)).await, world.reader(1, &[]));
    assert_eq!(reader.generation().await, head);
    set_latest(&world, old).await;
    for seconds in [1, 3600] {
        world.pass(seconds);
        tokio::time::pause();
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        tokio::time::resume();
        assert_eq!(reader.open_generations().is_empty(), seconds == 3600);
        assert_eq!(reader.generation().await, head);
    }
}

#[tokio::test]
async fn a_corrupt_latest_is_reported_in_replies_and_then_refused_as_too_stale() {
    let world = World::with_segments(1, 5).await;
    let (sound, reader) = (latest(&world).await, world.reader(1, &[]));
    let generation = reader.generation().await;
    set_latest(&world, sound.slice(..sound.len() - 1)).await;
    let error = world.reader(1, &[]).search(&query("*")).await.unwrap_err();
    assert!(
        error.code == ErrorCode::Damaged && error.message.contains("catalog/latest"),
        "{error}"
    );

    world.pass(300);
    let reply = reader.search(&query("*")).await.unwrap();
    assert!(reply.generation == generation && reply.stale.unwrap().contains("catalog/latest"));
    world.pass(1);
    assert_eq!(reader.search(&query("*")).await.unwrap_err().code, ErrorCode::Unavailable);
    set_latest(&world, sound).await;
    world.pass(1);
    assert_eq!(reader.search(&query("*")).await.unwrap().stale, None);
}

#[tokio::test]
async fn at_opens_a_generation_until_its_retention_ends_or_the_namespace_is_dropped() {
    let world = World::new().await;
    let first = world.push(documents(0..5, 0)).await;
    world.pass(100 * 3600);
    let second = world.push(documents(5..9, 0)).await;
    let reader = world.reader(1, &[]);
    let at = async |number: u64| {
        let found =
            reader.search(&SearchRequest { at: Some(number.to_string()), ..query("*") }).await;
        found.map(|found| found.total.unwrap()).map_err(|error| error.code)
    };
    world.pass(24 * 3600);
    assert_eq!(
        [at(first).await, at(second).await, at(99).await],
        [Ok(5), Ok(9), Err(ErrorCode::NotFound)]
    );
    world.pass(1);
    assert_eq!(at(first).await, Err(ErrorCode::NotFound));

    let cursor =
        reader.search(&SearchRequest { limit: Some(1), ..query("*") }).await.unwrap().cursor;
    world.builder.drop_namespace(&ns()).await.unwrap();
    let again = world.push(documents(0..2, 0)).await;
    assert_eq!([at(again).await, at(second).await], [Ok(2), Err(ErrorCode::NotFound)]);
    let error = reader.search(&SearchRequest { cursor, ..query("*") }).await.unwrap_err();
    assert!(error.message.contains("dropped"), "{error}");
}
