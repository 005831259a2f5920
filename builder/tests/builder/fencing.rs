//! Leases that change hands, and holders that go on as if they had not.

use std::{sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};
use ysearch_catalog::Follower;
use ysearch_service::{ErrorCode, builder::Builder};
use ysearch_store::{Bucket, Fault, Method, names};

use crate::{
    crashes::{LARGE, before_large_batch, large_batch},
    points::{Call, PUBLICATION, Point, around},
    reading,
    world::{World, document, eventually, many, ns},
};

const GENERATION: Call = Call::Bucket(Method::Put, "catalog/gen/");

/// Pauses the holder at a point of publishing `batch`, lets another take over, and resumes it.
async fn pause_at(
    point: Point,
    conditional_writes: bool,
    before: &str,
    batch: &str,
) -> Vec<String> {
    let bucket = Bucket::in_memory().with_conditional_writes(conditional_writes);
    let world = World::on(bucket, Arc::default()).await;
    let (paused, successor) = (world.node().await, world.node().await);
    let follower =
        Follower::new(world.bucket.clone(), world.clock.clone(), world.settings.following());
    paused.push(before).await.unwrap();

    let gate = paused.stop_at(point);
    let mut seen = Vec::new();
    let mut look = async || {
        seen.push(follower.refresh(&ns()).await.unwrap().generation.id);
        assert!(seen.is_sorted(), "{point:?}: a reader stepped back: {seen:?}");
        world.latest().await.id
    };
    let meanwhile = async {
        timeout(Duration::from_secs(60), gate.reached()).await.unwrap();
        paused.line.freeze();
        let mut named = vec![look().await];
        successor.put("0", "successor").await;
        successor.put("only the successor's", "x").await;
        named.push(look().await);
        gate.open();
        sleep(Duration::from_millis(1)).await;
        named.push(look().await);
        paused.line.thaw();
        named
    };
    let (written, named) = tokio::join!(paused.push(batch), meanwhile);
    written.unwrap();
    let head = world.control().status(&ns()).await.unwrap().head.unwrap().id;
    eventually(async || look().await == head).await;

    let latest = world.latest().await;
    for id in seen.into_iter().chain(named) {
        assert!(latest.descends_from(id), "{point:?}: {id} was never committed");
    }
    assert!(world.control().status(&ns()).await.unwrap().conditions.is_empty());
    world.catalog().verify(&latest).await.unwrap();
    reading::texts(&world.bucket, &latest).await
}

#[tokio::test(start_paused = true)]
async fn a_holder_paused_past_its_lease_at_any_step_loses_no_write_and_misleads_no_reader() {
    let batch = document("0", "paused") + &document("1", "paused");
    let is_small = |call: &Call| ![PUBLICATION[1], Call::SwapRuns].contains(call);
    for conditional_writes in [true, false] {
        for point in around(PUBLICATION.into_iter().filter(is_small)) {
            let texts = pause_at(point, conditional_writes, &many(3, "old"), &batch).await;
            let expected = ["0=successor", "1=paused", "2=old", "only the successor's=x"];
            assert_eq!(texts, expected, "{point:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn nor_does_one_paused_at_its_liveness_object_or_before_its_locators() {
    for conditional_writes in [true, false] {
        for point in [Point::Before(PUBLICATION[1]), Point::Before(Call::SwapRuns)] {
            let texts =
                pause_at(point, conditional_writes, &before_large_batch(), &large_batch()).await;
            let rewritten = texts.iter().filter(|text| text.contains("=new")).count();
            assert_eq!((&*texts[0], rewritten, texts.len()), ("0=successor", LARGE - 1, LARGE + 2));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_next_holder_brings_latest_up_to_the_head() {
    let world = World::new().await;
    let (dying, next) = (world.node().await, world.node().await);
    dying.put("a", "x").await;
    let receipt = dying.spool(&document("b", "x")).await;
    let gate = dying.stop_at(Point::After(Call::CommitHead));
    tokio::select! { _ = dying.flush(&[]) => panic!(), () = gate.reached() => {} }
    dying.kill();
    assert_eq!(world.texts().await, ["a=x"]);
    next.flush(&[receipt]).await.unwrap();
    assert_eq!(world.texts().await, ["a=x", "b=x"]);
}

#[tokio::test(start_paused = true)]
async fn a_fork_ends_with_the_losers_segments_served_and_the_condition_cleared() {
    let world = World::new().await;
    let (loser, winner) = (world.node().await, world.node().await);
    loser.put("a", "x").await;
    let gate = loser.stop_at(Point::After(GENERATION));
    let batch = document("only the loser's", "x");
    tokio::select! { _ = loser.push(&batch) => panic!(), () = gate.reached() => {} }
    // Its spool goes with it, so only the bucket knows of the segment.
    loser.kill();

    let conditions = async || world.control().status(&ns()).await.unwrap().conditions;
    let gate = winner.stop_at(Point::Before(GENERATION));
    tokio::join!(winner.put("b", "x"), async {
        gate.reached().await;
        assert!(conditions().await.contains_key("fork"));
        gate.open();
    });
    assert!(conditions().await.is_empty());
    assert_eq!(world.texts().await, ["a=x", "b=x", "only the loser's=x"]);
    let latest = world.latest().await;
    let listed = world.catalog().list().await.unwrap();
    assert_eq!(
        listed.iter().filter(|id| !latest.descends_from(**id)).count(),
        1,
        "none is deleted"
    );
}

#[tokio::test(start_paused = true)]
async fn a_step_with_an_unknown_outcome_ends_the_epoch() {
    let world = World::new().await;
    let node = world.node().await;
    node.put("a", "x").await;
    let before = world.latest().await.id.fencing_epoch;
    node.store.once(Method::Put, "catalog/gen/", Fault::LoseReply);
    node.store.take_requests();
    node.put("b", "x").await;
    assert!(world.latest().await.id.fencing_epoch > before);
    let requests = node.store.take_requests();
    let puts =
        requests.iter().filter(|put| put.method == Method::Put && put.object.contains("/gen/"));
    let names: Vec<_> = puts.map(|put| &put.object).collect();
    assert!(names.len() == 2 && names[0] != names[1], "{names:?}");
}

#[tokio::test(start_paused = true)]
async fn other_builders_announce_to_the_holder() {
    let world = World::new().await;
    let (holder, other) = (world.node().await, world.node().await);
    holder.put("a", "x").await;
    let epoch = world.latest().await.id.fencing_epoch;
    other.put("b", "x").await;
    other.builder.drop_namespace(&ns()).await.unwrap();
    assert_eq!(world.latest().await.id.fencing_epoch, epoch);
    let wrote = |part| {
        move |put: &ysearch_store::Request| put.method == Method::Put && put.object.contains(part)
    };
    let requests = other.store.take_requests();
    assert!(requests.iter().any(wrote("segments/")) && !requests.iter().any(wrote("catalog/")));
}

#[tokio::test(start_paused = true)]
async fn a_control_plane_restored_from_a_backup_stops_and_says_why() {
    let world = World::new().await;
    let node = world.node().await;
    node.put("a", "x").await;
    node.builder.shutdown().await.unwrap();
    let (backup, live) = (world.database.crash(), world.database.crash());
    World::on(world.bucket.clone(), live).await.node().await.put("b", "x").await;

    let restored = World::on(world.bucket.clone(), backup).await;
    let before = world.bucket.list(&names::generations(&ns())).await.unwrap();
    let error = restored.node().await.push(&document("c", "x")).await.unwrap_err();
    assert_eq!(error.code, ErrorCode::Conflict);
    assert!(error.message.contains("older than the bucket's"), "{error}");
    assert_eq!(world.bucket.list(&names::generations(&ns())).await.unwrap(), before);
    assert!(
        restored.control().status(&ns()).await.unwrap().conditions.contains_key("bucket ahead")
    );
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_cannot_reach_the_bucket_lets_another_publish() {
    let world = World::new().await;
    let (cut_off, other) = (world.node().await, world.node().await);
    cut_off.put("a", "x").await;
    cut_off.store.set_down(true);
    other.put("b", "x").await;
    assert_eq!(world.texts().await, ["a=x", "b=x"]);
}
