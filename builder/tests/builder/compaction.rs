//! Merges, and what happens to a namespace while they run.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;
use ysearch_builder::{Schedule, recover};
use ysearch_model::DocumentId;
use ysearch_service::builder::{Builder, Compaction};
use ysearch_store::{Method, Room};

use crate::{
    crashes::{LARGE, large_batch},
    points::{Call, PUBLICATION, Point, UPLOAD, around},
    world::{Node, World, document, eventually, many, ns, versioned},
};

pub const MERGE_UPLOAD: Point = Point::Before(UPLOAD[1]);

/// Runs `meanwhile` when `compactor` has merged everything, and has yet to announce it.
pub async fn during_a_merge(compactor: &Node, meanwhile: impl Future) {
    let gate = compactor.stop_at(MERGE_UPLOAD);
    tokio::join!(compactor.compact(), async {
        gate.reached().await;
        meanwhile.await;
        gate.open();
    });
}

async fn segments(world: &World) -> usize {
    world.latest().await.state.segments.len()
}

#[tokio::test(start_paused = true)]
async fn a_tombstone_outlives_a_merge_a_restart_and_a_recovery() {
    let world = World::new().await;
    let node = world.node().await;
    node.push(&versioned("a", "x", 1)).await.unwrap();
    node.delete("a", Some(5)).await.unwrap();
    assert_eq!(node.compact().await.segments_after, 1);
    let node = world.node_on(node.kill()).await;
    assert_eq!(node.push(&versioned("a", "late", 3)).await.unwrap().superseded, 1);
    node.compact().await;
    node.kill();

    let new = World::on(world.bucket.clone(), Arc::default()).await;
    recover(new.control(), new.bucket.clone(), new.clock.clone()).await.unwrap();
    assert_eq!(new.node().await.push(&versioned("a", "later", 4)).await.unwrap().superseded, 1);
    assert!(new.texts().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn merging_a_tombstone_without_the_segment_of_its_document_keeps_it_deleted() {
    let world = World::new().await;
    let node = world.node().await;
    node.push(&many(2000, "x")).await.unwrap();
    let large = world.latest().await.state.segments[0].id;
    node.delete("7", None).await.unwrap();
    for key in ["c", "d", "e"] {
        node.delete(key, None).await.unwrap();
    }
    assert_eq!(node.builder.compact(&ns(), Compaction::default()).await.unwrap().segments_after, 2);
    assert!(world.latest().await.state.segment(large).is_some());
    assert!(!world.texts().await.contains(&"7=x".to_owned()));
    let located = world.control().locate(&ns(), &[DocumentId::of_key("7")]).await.unwrap();
    assert!(located.locators[0].entry.tombstone);
}

#[tokio::test(start_paused = true)]
async fn what_dies_during_a_merge_is_dead_in_its_output() {
    let world = World::new().await;
    let (holder, compactor) = (world.node().await, world.node().await);
    holder.push(&many(3, "old")).await.unwrap();
    holder.put("3", "old").await;
    holder.delete("4", None).await.unwrap();
    during_a_merge(&compactor, async {
        holder.delete("0", None).await.unwrap();
        holder.put("3", "new").await;
        holder.put("4", "new").await;
    })
    .await;
    assert_eq!(segments(&world).await, 4);
    assert_eq!(world.texts().await, ["1=old", "2=old", "3=new", "4=new"]);
    holder.put("1", "new").await;
    assert_eq!(world.texts().await, ["1=new", "2=old", "3=new", "4=new"]);
}

#[tokio::test(start_paused = true)]
async fn a_merge_changes_no_rank() {
    let world = World::new().await;
    let (holder, slow) = (world.node().await, world.node().await);
    holder.push(&versioned("a", "first", 1)).await.unwrap();
    let receipt = slow.spool(&versioned("a", "second", 1)).await;
    holder.put("b", "x").await;
    // The output has the greatest ID and the greatest stamp, and lends neither to its records.
    holder.compact().await;
    assert_eq!(slow.flush(&[receipt]).await.unwrap().superseded, 0);
    assert_eq!(world.texts().await, ["a=second", "b=x"]);
}

#[tokio::test(start_paused = true)]
async fn a_merge_that_left_out_what_a_restore_brought_back_is_done_again() {
    let world = World::new().await;
    let (holder, compactor) = (world.node().await, world.node().await);
    holder.push(&many(2, "x")).await.unwrap();
    holder.builder.snapshot(&ns(), "whole", None).await.unwrap();
    holder.delete("0", None).await.unwrap();
    // Only the first segment holds anything dead, and it is active after the restore too.
    let purge = Compaction { full: false, purge_deleted: true };
    let gate = compactor.stop_at(MERGE_UPLOAD);
    let namespace = ns();
    let (compacted, ()) = tokio::join!(compactor.builder.compact(&namespace, purge), async {
        gate.reached().await;
        holder.builder.restore(&ns(), "whole").await.unwrap();
        gate.open();
    });
    assert_eq!(compacted.unwrap().merges, 0);
    assert_eq!(world.texts().await, ["0=x", "1=x"]);
}

#[tokio::test(start_paused = true)]
async fn a_merge_from_before_a_drop_is_refused_even_if_the_drop_is_undone() {
    let world = World::new().await;
    let (holder, compactor) = (world.node().await, world.node().await);
    holder.put("a", "x").await;
    holder.put("b", "x").await;
    let before = world.latest().await.id.number.to_string();
    during_a_merge(&compactor, async {
        holder.builder.drop_namespace(&ns()).await.unwrap();
        holder.builder.restore(&ns(), &before).await.unwrap();
    })
    .await;
    assert_eq!((segments(&world).await, world.stored_segments().await), (1, 4), "it merged twice");
}

#[tokio::test(start_paused = true)]
async fn two_compactors_at_once_do_no_harm() {
    let world = World::new().await;
    let (left, right) = (world.node().await, world.node().await);
    left.push(&many(2, "old")).await.unwrap();
    left.put("1", "new").await;
    during_a_merge(&left, right.compact()).await;
    assert_eq!(segments(&world).await, 1);
    assert_eq!(world.texts().await, ["0=old", "1=new"]);
}

#[tokio::test(start_paused = true)]
async fn a_purge_that_must_start_over_after_a_write_still_leaves_no_trace() {
    let world = World::new().await;
    let (holder, compactor) = (world.node().await, world.node().await);
    holder.push(&many(3, "x")).await.unwrap();
    holder.delete("0", None).await.unwrap();
    during_a_merge(&compactor, async {
        let full = Compaction { full: true, purge_deleted: false };
        holder.builder.compact(&ns(), full).await.unwrap();
        holder.put("1", "new").await;
    })
    .await;
    assert_eq!(holder.compact().await.merges, 0, "a second purge found more to do");
}

#[tokio::test(start_paused = true)]
async fn a_compactor_killed_at_any_step_loses_nothing_and_the_next_finishes() {
    let calls = [UPLOAD[1], PUBLICATION[2], Call::CommitHead, PUBLICATION[5]];
    for point in around(calls) {
        let world = World::with(&["compaction.min_age=0s"]).await;
        let writer = world.node().await;
        for key in ["a", "b", "c", "d", "a"] {
            writer.put(key, "x").await;
        }
        writer.builder.shutdown().await.unwrap();
        let dying = world.node().await;
        let gate = dying.stop_at(point);
        dying.builder.maintain(Schedule::Always);
        gate.reached().await;
        dying.kill();
        assert_eq!(world.texts().await.len(), 4, "{point:?}");

        let next = world.node().await;
        next.builder.maintain(Schedule::Always);
        eventually(async || segments(&world).await == 1).await;
        next.put("b", "new").await;
        assert_eq!(world.texts().await, ["a=x", "b=new", "c=x", "d=x"], "{point:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_write_waits_for_a_large_merges_locators() {
    // As a compactor has it, which must keep its lease all the same.
    let world = World::with(&["ingest.idle_close=0s"]).await;
    let node = world.node().await;
    node.push(&large_batch()).await.unwrap();
    node.put("a", "x").await;
    let gate = node.stop_at(Point::Before(Call::Stage));
    tokio::join!(node.compact(), async {
        gate.reached().await;
        let epoch = world.control().status(&ns()).await.unwrap().fencing_epoch;
        sleep(Duration::from_millis(50)).await;
        node.put("1", "meanwhile").await;
        assert_eq!(world.latest().await.id.fencing_epoch, epoch);
        gate.open();
    });
    node.put("2", "afterwards").await;
    let texts = world.texts().await;
    assert_eq!((texts.len(), segments(&world).await), (LARGE + 1, 3));
    assert!(["1=meanwhile", "2=afterwards"].iter().all(|text| texts.contains(&text.to_string())));
}

#[tokio::test(start_paused = true)]
async fn the_holder_folds_a_trickle() {
    let world = World::new().await;
    let node = world.node().await;
    for key in 0..100 {
        node.put(&(key % 70).to_string(), "x").await;
        sleep(Duration::from_millis(1)).await;
        assert!(segments(&world).await <= 16);
    }
    assert_eq!(world.texts().await.len(), 70);
    assert!(world.bucket.list(&"ns".into()).await.unwrap().len() < 3 * 100);
}

#[tokio::test(start_paused = true)]
async fn serve_merges_only_when_told_to_and_only_when_idle() {
    for enabled in [false, true] {
        let setting = format!("compaction.enabled={enabled}");
        let world =
            World::with(&[&setting, "compaction.fold_bytes=0", "compaction.min_age=0s"]).await;
        let node = world.node().await;
        node.builder.maintain(Schedule::WhenIdle);
        for key in 0..10 {
            node.put(&key.to_string(), "x").await;
            sleep(Duration::from_secs(45)).await;
        }
        assert_eq!(segments(&world).await, 10);
        sleep(Duration::from_secs(120)).await;
        assert_eq!(segments(&world).await, if enabled { 1 } else { 10 });
    }
}

#[tokio::test(start_paused = true)]
async fn the_compactor_mends_a_namespace_that_nobody_writes_to_and_then_rests() {
    let world = World::with(&["compaction.min_age=0s"]).await;
    let dying = world.node().await;
    dying.put("a", "x").await;
    let gate = dying.stop_at(Point::After(Call::CommitHead));
    let batch = document("b", "x");
    tokio::select! { _ = dying.push(&batch) => panic!(), () = gate.reached() => {} }
    dying.kill();

    let compactor = world.node().await;
    compactor.builder.maintain(Schedule::Always);
    eventually(async || world.texts().await == ["a=x", "b=x"]).await;
    sleep(Duration::from_secs(180)).await;
    assert!(compactor.store.take_requests().iter().any(|request| request.method == Method::Put));
    sleep(Duration::from_secs(600)).await;
    assert_eq!(compactor.store.take_requests(), []);
}

#[tokio::test(start_paused = true)]
async fn a_disk_short_of_bytes_or_inodes_refuses_writes_and_still_merges() {
    let world = World::new().await;
    let node = world.node().await;
    node.put("a", "x").await;
    let room = Room {
        free_bytes: 1 << 30,
        total_bytes: 1 << 40,
        free_inodes: 9999,
        total_inodes: 1 << 20,
    };
    for (short, name) in [
        (Room { free_bytes: 200 << 20, ..room }, "ingest.reserved_bytes"),
        (Room { free_inodes: 1000, ..room }, "inodes"),
    ] {
        node.disk.set_room(Some(room));
        node.put("a", "x").await;
        node.disk.set_room(Some(short));
        let error = node.push(&document("b", "x")).await.unwrap_err();
        assert!(error.is_retryable() && error.message.contains(name), "{error}");
        assert_eq!(node.compact().await.segments_after, 1);
    }
}
