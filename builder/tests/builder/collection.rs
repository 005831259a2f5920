//! Garbage collection, and everything that can be under way while it sweeps.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;
use ysearch_builder::{Schedule, recover};
use ysearch_catalog::Archive;
use ysearch_service::{
    builder::{Builder, Peer, Proposal, Verdict},
    control::Head,
};
use ysearch_store::{Method, names};

use crate::{
    compaction::during_a_merge,
    points::{Call, PUBLICATION, Point, UPLOAD, around},
    reading,
    world::{EAGER_GC, Node, World, document, eventually, many, ns},
};

/// Two pushes, and the two rewrites of a purge.
const LITTERED_SEGMENTS: usize = 4;

/// Leaves segments of which the head holds only the last.
async fn litter(node: &Node) {
    node.push(&many(2, "old")).await.unwrap();
    node.put("1", "new").await;
    node.compact().await;
}

fn eager_but(setting: &str) -> Vec<&str> {
    [&EAGER_GC[..], &[setting]].concat()
}

#[tokio::test(start_paused = true)]
async fn a_sweep_leaves_only_what_the_head_needs() {
    let world = World::with(&EAGER_GC).await;
    let node = world.node().await;
    litter(&node).await;
    let reclaimable = world.latest().await.state.reclaimable_bytes;
    let first = node.collect().await;
    assert!(first.swept.objects == 0 && first.proposed.bytes > reclaimable && reclaimable > 0);
    assert_eq!(node.collect().await.swept, first.proposed);

    let latest = world.latest().await;
    assert_eq!((world.stored_segments().await, latest.state.reclaimable_bytes), (1, 0));
    assert_eq!(world.catalog().list().await.unwrap().len(), latest.chain_length());
    assert_eq!(world.texts().await, ["0=old", "1=new"]);
    world.catalog().verify(&latest).await.unwrap();

    let new = World::on(world.bucket.clone(), Arc::default()).await;
    recover(new.control(), new.bucket.clone(), new.clock.clone()).await.unwrap();
    assert_eq!(new.texts().await, ["0=old", "1=new"]);
    assert!(node.builder.collect(&ns()).await.unwrap_err().message.contains("the newest is 2"));
}

#[tokio::test(start_paused = true)]
async fn each_default_alone_keeps_every_segment_and_all_together_delete_nothing() {
    for cautious in [
        "gc.sweep_enabled=false",
        "gc.quarantine_age=1h",
        "gc.min_upload_age=1h",
        "gc.max_stream_lifetime=24h",
        "gc.grace=1h",
        "catalog.retention=24h",
    ] {
        let world = World::with(&eager_but(cautious)).await;
        let node = world.node().await;
        litter(&node).await;
        node.sweep().await;
        assert_eq!(world.stored_segments().await, LITTERED_SEGMENTS, "{cautious}");
    }
    let world = World::new().await;
    let node = world.node().await;
    node.builder.maintain(Schedule::Always);
    litter(&node).await;
    node.builder.drop_namespace(&ns()).await.unwrap();
    node.sweep().await;
    sleep(Duration::from_secs(3600)).await;
    assert!(node.store.take_requests().iter().all(|request| request.method != Method::Delete));
}

#[tokio::test(start_paused = true)]
async fn a_sweep_goes_by_the_more_cautious_of_its_proposal_and_today() {
    for (proposing, sweeping) in [
        (eager_but("gc.quarantine_age=1h"), EAGER_GC.to_vec()),
        (EAGER_GC.to_vec(), eager_but("gc.quarantine_age=1h")),
        (EAGER_GC.to_vec(), eager_but("catalog.retention=1h")),
        (EAGER_GC.to_vec(), eager_but("gc.min_upload_age=1h")),
    ] {
        let mut world = World::with(&proposing).await;
        let node = world.node().await;
        litter(&node).await;
        assert!(node.collect().await.proposed.objects > 2);
        world.set(&sweeping);
        world.node_on(node.kill()).await.sweep().await;
        assert_eq!(world.stored_segments().await, LITTERED_SEGMENTS, "{proposing:?} {sweeping:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_became_reachable_after_its_proposal_is_spared() {
    let mut world = World::new().await;
    let holder = world.node().await;
    litter(&holder).await;
    world.set(&EAGER_GC);
    let sweeper = world.node().await;
    sweeper.collect().await;
    holder.builder.restore(&ns(), "2").await.unwrap();
    sweeper.collect().await;
    assert_eq!(world.texts().await, ["0=old", "1=old"]);
}

#[tokio::test(start_paused = true)]
async fn what_became_reachable_after_a_sweep_began_is_spared() {
    let mut world = World::new().await;
    let holder = world.node().await;
    litter(&holder).await;
    world.set(&EAGER_GC);
    let sweeper = world.node().await;
    sweeper.collect().await;
    let gate = sweeper.stop_at(Point::After(Call::Bucket(Method::Put, ".clock")));
    tokio::join!(sweeper.collect(), async {
        gate.reached().await;
        holder.builder.restore(&ns(), "2").await.unwrap();
        gate.open();
    });
    assert_eq!(world.texts().await, ["0=old", "1=old"]);
}

#[tokio::test(start_paused = true)]
async fn a_merge_that_keeps_failing_does_not_hold_up_the_sweep() {
    let world = World::with(
        &[&EAGER_GC[..], &["compaction.min_age=0s", "compaction.fold_bytes=0"]].concat(),
    )
    .await;
    let node = world.node().await;
    litter(&node).await;
    for key in 0..16 {
        node.put(&format!("k{key}"), "x").await;
    }
    let active = world.latest().await.state.segments.clone();
    let commits = active.iter().map(|segment| names::segment_commit(&ns(), segment.id));
    world.bucket.delete(commits.skip(1).step_by(2).collect()).await.unwrap();
    std::thread::sleep(Duration::from_millis(2));
    node.builder.maintain(Schedule::Always);
    eventually(async || world.stored_segments().await == active.len() - 8).await;
    assert_eq!(world.latest().await.state.segments, active);
}

#[tokio::test(start_paused = true)]
async fn once_the_floor_is_up_nothing_below_it_can_be_restored_or_kept() {
    let world = World::with(&EAGER_GC).await;
    let node = world.node().await;
    node.put("a", "x").await;
    let old = world.latest().await;
    litter(&node).await;
    node.collect().await;
    let gate = node.stop_at(Point::Before(Call::Bucket(Method::Put, ".intent")));
    tokio::join!(node.collect(), async {
        gate.reached().await;
        let generation = Head { id: old.id, digest: old.digest(), dropped: false };
        let snapshot = Proposal::Snapshot { name: "late".into(), generation };
        for proposal in [Proposal::Restore { generation, token: 1 }, snapshot] {
            std::assert_matches!(
                node.builder.propose(&ns(), proposal).await,
                Ok(Verdict::Stale(_))
            );
        }
        gate.open();
    });
    assert_eq!(world.texts().await, ["0=old", "1=new", "a=x"]);
}

#[tokio::test(start_paused = true)]
async fn a_builder_whose_upload_was_swept_builds_its_spool_again() {
    let world = World::with(&EAGER_GC).await;
    let (sweeper, stalled) = (world.node().await, world.node().await);
    sweeper.put("a", "x").await;
    let gate = stalled.stop_at(Point::After(UPLOAD[1]));
    tokio::join!(stalled.put("b", "x"), async {
        gate.reached().await;
        sweeper.sweep().await;
        assert_eq!(world.stored_segments().await, 1);
        gate.open();
    });
    assert_eq!(world.texts().await, ["a=x", "b=x"]);
}

#[tokio::test(start_paused = true)]
async fn a_compactor_that_was_paused_through_a_sweep_redoes_its_work() {
    for (point, rival_merges) in [
        (Point::After(UPLOAD[1]), false),
        (Point::Before(Call::Bucket(Method::Get, "segment.commit")), true),
    ] {
        let world = World::with(&EAGER_GC).await;
        let (sweeper, paused) = (world.node().await, world.node().await);
        sweeper.put("a", "x").await;
        sweeper.put("b", "x").await;
        let gate = paused.stop_at(point);
        let (compacted, ()) = tokio::join!(paused.compact(), async {
            gate.reached().await;
            if rival_merges {
                sweeper.compact().await;
            }
            assert!(sweeper.sweep().await.swept.objects > 0);
            gate.open();
        });
        assert_eq!(compacted.segments_after, 1);
        assert_eq!(world.texts().await, ["a=x", "b=x"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reader_within_its_lifetime_outlasts_a_merge_and_a_sweep() {
    let world = World::with(&eager_but("gc.max_stream_lifetime=1h")).await;
    let node = world.node().await;
    node.push(&many(2, "old")).await.unwrap();
    let pinned = world.latest().await;
    node.put("1", "new").await;
    during_a_merge(&node, node.put("0", "new")).await;
    node.sweep().await;
    assert_eq!(reading::texts(&world.bucket, &pinned).await, ["0=old", "1=old"]);
}

#[tokio::test(start_paused = true)]
async fn no_reader_accepts_a_stalled_publishers_generation_under_a_freed_number() {
    let world = World::with(&EAGER_GC).await;
    let (stalled, next) = (world.node().await, world.node().await);
    stalled.put("a", "x").await;
    let gate = stalled.stop_at(Point::Before(PUBLICATION[2]));
    tokio::join!(stalled.put("1", "stalled"), async {
        gate.reached().await;
        stalled.line.freeze();
        litter(&next).await;
        next.sweep().await;
        let (before, floor) = (world.latest().await, world.latest().await.state.floor);
        gate.open();
        sleep(Duration::from_millis(1)).await;
        let written = world.catalog().list().await.unwrap()[0];
        assert!(written.number < floor.generation && !before.descends_from(written));
        assert_eq!(world.latest().await, before);
        let archive = Archive::new(world.bucket.clone(), world.clock.clone(), Duration::MAX);
        archive.at(&ns(), &before, written.number).await.unwrap_err();
        stalled.line.thaw();
    });
    assert_eq!(world.texts().await, ["0=old", "1=new", "a=x"]);
}

#[tokio::test(start_paused = true)]
async fn a_sweep_killed_at_any_step_loses_nothing_and_the_next_finishes() {
    let put = |part| Call::Bucket(Method::Put, part);
    let deletes =
        [Call::Bucket(Method::Delete, "catalog/"), Call::Bucket(Method::Delete, "segments/")];
    let calls =
        [put(".clock"), Call::CommitHead, put(".intent"), put(".completion"), put(".proposal")];
    for point in around(calls.into_iter().chain(deletes)) {
        let world = World::with(&EAGER_GC).await;
        let node = world.node().await;
        litter(&node).await;
        let gate = node.stop_at(point);
        tokio::select! { _ = node.sweep() => panic!("{point:?}"), () = gate.reached() => {} }
        let node = world.node_on(node.kill()).await;
        assert_eq!(world.texts().await, ["0=old", "1=new"], "{point:?}");
        node.sweep().await;
        assert_eq!(world.stored_segments().await, 1, "{point:?}");
        world.catalog().verify(&*world.latest().await).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn the_compactor_frees_a_dropped_namespace_and_then_rests() {
    let world = World::with(&EAGER_GC).await;
    let node = world.node().await;
    litter(&node).await;
    node.builder.drop_namespace(&ns()).await.unwrap();
    std::thread::sleep(Duration::from_millis(2));
    node.builder.maintain(Schedule::Always);
    eventually(async || world.stored_segments().await == 0).await;
    sleep(Duration::from_secs(600)).await;
    node.store.take_requests();
    sleep(Duration::from_secs(600)).await;
    assert_eq!(node.store.take_requests(), []);
    assert!(world.bucket.list(&names::namespace(&ns())).await.unwrap().len() < 20);
    node.push(&document("a", "x")).await.unwrap();
    assert_eq!(world.texts().await, ["a=x"]);
}
