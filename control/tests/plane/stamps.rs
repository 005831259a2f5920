use std::time::Duration;

use futures::future::join_all;
use ysearch_model::{Clock, CommitStamp};
use ysearch_service::{
    ErrorCode,
    control::{Adoption, Batch, Claim, Control},
};

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn stamps_rise_while_the_clock_stands_still_and_across_a_crash() {
    let mut plane = Plane::of(1).await;
    let (first, second) = (plane.stamp("a").await, plane.stamp("b").await);
    plane.restart_all().await;
    let third = plane.stamp("c").await;
    assert_eq!(first.stamp.0, plane.clock.wall_ms());
    assert!(first.stamp < second.stamp && second.stamp < third.stamp);
    assert!(first.minted.as_bytes() < second.minted.as_bytes());
}

#[tokio::test(start_paused = true)]
async fn concurrent_batches_share_a_sync() {
    let plane = Plane::of(1).await;
    plane.stamp("opens the group").await;
    let before = plane.disks[&1].commits();
    let keys: Vec<_> = (0..200).map(|key| key.to_string()).collect();
    let mut stamps = join_all(keys.iter().map(async |key| plane.stamp(key).await.stamp)).await;
    assert!(plane.disks[&1].commits() - before < 20);
    stamps.sort();
    stamps.dedup();
    assert_eq!(stamps.len(), 200);
}

#[tokio::test(start_paused = true)]
async fn a_retried_batch_keeps_its_stamp_version_and_memo_for_ten_minutes() {
    let mut plane = Plane::of(3).await;
    let first = plane.stamp("a").await;
    plane.clock.advance(Duration::from_secs(599));
    plane.stamp("b").await;
    plane.restart_all().await;
    let retry = Batch { memo: "another".into(), ..batch("a") };
    let again = plane.client.stamp(&books(), retry).await.unwrap();
    assert_eq!((again.stamp, again.minted, again.memo), (first.stamp, first.minted, first.memo));
    assert!(again.retried && !first.retried);

    plane.clock.advance(Duration::from_secs(601));
    assert!(!plane.stamp("a").await.retried);
}

#[tokio::test(start_paused = true)]
async fn a_namespace_remembers_that_it_took_a_callers_version() {
    let plane = Plane::of(1).await;
    assert!(!plane.stamp("a").await.has_caller_versions);
    let versioned = Batch { has_caller_versions: true, ..Batch::default() };
    plane.client.stamp(&books(), versioned).await.unwrap();
    assert!(plane.stamp("b").await.has_caller_versions);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_stamped_or_leased_without_a_claim() {
    let plane = Plane::unclaimed(1).await;
    let stamped = plane.client.stamp(&books(), batch("a")).await;
    assert_refused(stamped, ErrorCode::Unavailable, "no claim");
    let leased = plane.client.acquire_lease(&books(), &holder(1)).await;
    assert_refused(leased, ErrorCode::Unavailable, "no claim");
}

#[tokio::test(start_paused = true)]
async fn recovery_holds_stamps_back_until_they_can_start_above_the_buckets() {
    let plane = Plane::of(1).await;
    plane.stamp("a").await;
    let head = child(&plane.lease(1).await, None).head;
    plane.client.record_claim(Claim { number: 2, recovering: true }).await.unwrap();
    let stamped = plane.client.stamp(&books(), batch("b")).await;
    assert_refused(stamped, ErrorCode::Unavailable, "being recovered");

    let (fence, stamp) = (plane.lease(2).await, CommitStamp(u64::from(u32::MAX)));
    let adoption = Adoption { head, stamp, has_caller_versions: true };
    plane.client.adopt_head(&fence, adoption).await.unwrap();
    plane.client.record_claim(Claim { number: 2, recovering: false }).await.unwrap();
    let stamped = plane.stamp("a").await;
    assert!(stamped.stamp > stamp && stamped.has_caller_versions && !stamped.retried);
    assert_eq!(stamped.head, Some(head));

    plane.publish(&fence, vec![], &[]).await;
    let late = plane.client.adopt_head(&fence, adoption).await;
    assert_refused(late, ErrorCode::Conflict, "already committed");
    assert_refused(plane.client.record_claim(FIRST_CLAIM).await, ErrorCode::Conflict, "older");
}
