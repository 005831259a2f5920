use std::time::Duration;

use ysearch_model::{CommitStamp, DocumentId, KeyEntry, SegmentId};
use ysearch_service::{
    ErrorCode,
    control::{Control, RunSwap},
};

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn the_highest_rank_wins_whatever_the_order_of_publication() {
    let plane = Plane::of(1).await;
    let fence = plane.lease(1).await;
    let later = KeyEntry { stamp: CommitStamp(2), ..entry(1, 2, 5) };
    let tombstone = KeyEntry { tombstone: true, ..entry(1, 4, 6) };
    let first = run_of(1, [entry(1, 1, 6), later, entry(1, 3, 5), tombstone]);
    plane.publish(&fence, vec![first], &[]).await;
    plane.publish(&fence, vec![run(2, 1..6, 5)], &[]).await;
    // By version, by stamp, by first segment, a tombstone, the only copy, and no copy.
    assert_eq!(plane.winners(1..7).await, [1, 1, 2, 1, 2]);
    let located = plane.client.locate(&books(), &[DocumentId(4)]).await.unwrap();
    assert!(located.locators[0].entry.tombstone);
}

#[tokio::test(start_paused = true)]
async fn a_merge_changes_no_rank() {
    let plane = Plane::of(1).await;
    let fence = plane.lease(1).await;
    plane.publish(&fence, vec![run(1, 0..2, 1), run(2, 1..2, 1)], &[]).await;
    plane.publish(&fence, vec![run_of(3, [entry(1, 0, 1), entry(1, 1, 1)])], &[1]).await;
    assert_eq!(plane.winners(0..2).await, [3, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_staged_run_counts_only_once_it_is_swapped_in_within_its_epoch() {
    let plane = Plane::of(1).await;
    let (client, fence) = (&plane.client, plane.lease(1).await);
    let swap = |segment| RunSwap { add_staged: vec![SegmentId(segment)], ..RunSwap::default() };
    for piece in [run(1, 0..500, 1), run(1, 0..500, 1), run(1, 500..900, 1), run(2, 0..9, 2)] {
        client.stage_run(&fence, piece).await.unwrap();
    }
    assert_eq!(plane.winners(0..900).await, []);
    client.swap_runs(&fence, swap(1)).await.unwrap();
    assert_eq!(plane.winners(0..900).await, [1; 900]);

    let swapped = client.swap_runs(&plane.lease(1).await, swap(2)).await;
    assert_refused(swapped, ErrorCode::Conflict, "not staged");
    assert_eq!(client.active_runs(&books()).await.unwrap(), [SegmentId(1)]);
}

#[tokio::test(start_paused = true)]
async fn a_large_run_survives_a_crash() {
    let mut plane = Plane::of(1).await;
    let head = plane.publish(&plane.lease(1).await, vec![run(1, 0..40_000, 1)], &[]).await;
    plane.restart_all().await;
    assert_eq!(plane.winners(0..41_000).await.len(), 40_000);
    assert_eq!(plane.client.status(&books()).await.unwrap().located, Some(head.id));
}

#[tokio::test(start_paused = true)]
async fn storage_stays_bounded_under_steady_writes() {
    let plane = Plane::of(3).await;
    let fence = plane.lease(1).await;
    let mut largest = [0; 3];
    for segment in 0..300 {
        plane.clock.advance(Duration::from_secs(60));
        plane.stamp(&format!("{segment:500}")).await;
        plane.publish(&fence, vec![run(segment + 1, 0..100, 1)], &[segment]).await;
        let size = plane.disks.values().map(|disk| disk.size_bytes()).max().unwrap();
        let third = &mut largest[segment as usize / 100];
        *third = size.max(*third);
    }
    assert!(largest[2] < largest[0] * 5 / 4, "{largest:?}");
}
