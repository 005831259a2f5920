use std::time::Duration;

use ysearch_service::{
    ErrorCode::Conflict,
    control::{Control, HeadCommit, LeaseOutcome, NamespaceStatus, RunSwap},
};

use crate::harness::*;

async fn is_held(plane: &Plane) -> bool {
    let outcome = plane.client.acquire_lease(&books(), &holder(9)).await.unwrap();
    matches!(outcome, LeaseOutcome::Held { .. })
}

#[tokio::test(start_paused = true)]
async fn a_lease_is_kept_while_it_is_renewed_and_taken_over_after() {
    let plane = Plane::of(1).await;
    let fence = plane.lease(1).await;
    for _ in 0..3 {
        plane.clock.advance(Duration::from_millis(1500));
        assert!(is_held(&plane).await);
        plane.client.renew_lease(&fence).await.unwrap();
    }
    plane.clock.advance(Duration::from_secs(2));
    assert_eq!(plane.client.status(&books()).await.unwrap().holder, None);
    assert!(plane.lease(2).await.fencing_epoch > fence.fencing_epoch);
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_honours_the_lease_that_the_old_one_granted() {
    let mut plane = Plane::of(3).await;
    let fence = plane.lease(1).await;
    plane.kill(plane.leader().await).await;
    assert!(is_held(&plane).await);
    plane.publish(&fence, vec![], &[]).await;
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_paused_past_its_lease_is_refused_by_its_epoch() {
    let plane = Plane::of(1).await;
    let (client, old) = (&plane.client, plane.lease(1).await);
    plane.clock.advance(Duration::from_secs(3));
    let new = plane.lease(2).await;
    let cause = "not the current one";
    assert_refused(client.renew_lease(&old).await, Conflict, cause);
    assert_refused(client.commit_head(&old, child(&old, None)).await, Conflict, cause);
    assert_refused(client.stage_run(&old, run(1, 0..1, 1)).await, Conflict, cause);
    assert_refused(client.swap_runs(&old, RunSwap::default()).await, Conflict, cause);
    assert_refused(client.set_condition(&old, "fork", Some("!")).await, Conflict, cause);
    client.release_lease(&old, true).await.unwrap();
    client.renew_lease(&new).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_epoch_is_never_granted_twice() {
    let mut plane = Plane::of(1).await;
    let first = plane.lease(1).await;
    plane.restart_all().await;
    assert!(plane.lease(1).await.fencing_epoch > first.fencing_epoch);
}

#[tokio::test(start_paused = true)]
async fn the_head_moves_only_to_a_child_of_the_current_epoch() {
    let plane = Plane::of(1).await;
    let (client, old) = (&plane.client, plane.lease(1).await);
    let head = plane.publish(&old, vec![], &[]).await;
    client.commit_head(&old, child(&old, None)).await.expect("a repeat succeeds");
    let fence = plane.lease(1).await;
    assert_refused(client.commit_head(&fence, child(&fence, None)).await, Conflict, "not a child");
    let misnamed = client.commit_head(&fence, child(&old, Some(head.id))).await;
    assert_refused(misnamed, Conflict, "not of fencing epoch");
    assert_eq!(client.status(&books()).await.unwrap().head, Some(head));
}

#[tokio::test(start_paused = true)]
async fn a_namespace_is_unfinished_until_its_locators_are_complete_and_its_lease_is_released() {
    let plane = Plane::of(3).await;
    let client = &plane.client;
    let standing = async || {
        let entry = client.directory().await.unwrap().pop().unwrap();
        (entry.exists, entry.unfinished)
    };
    let fence = plane.lease(1).await;
    assert_eq!(standing().await, (false, true));
    client.commit_head(&fence, child(&fence, None)).await.unwrap();
    client.release_lease(&fence, true).await.unwrap();
    assert_eq!(standing().await, (true, true));

    let fence = plane.lease(2).await;
    client.swap_runs(&fence, RunSwap::default()).await.unwrap();
    client.release_lease(&fence, true).await.unwrap();
    assert_eq!(standing().await, (true, false));
}

#[tokio::test(start_paused = true)]
async fn asking_about_a_namespace_does_not_create_it() {
    let plane = Plane::of(3).await;
    assert_eq!(plane.client.status(&books()).await.unwrap(), NamespaceStatus::default());
    assert_eq!(plane.winners([1]).await, []);
    assert_eq!(plane.client.directory().await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn a_write_comes_after_a_published_one_that_a_lost_control_plane_stamped() {
    let plane = Plane::of(1).await;
    let (fence, stamp) = (plane.lease(1).await, ysearch_model::CommitStamp(1 << 47));
    let commit = HeadCommit { stamp, has_caller_versions: true, ..child(&fence, None) };
    plane.client.commit_head(&fence, commit).await.unwrap();
    let next = plane.client.stamp(&books(), batch("a")).await.unwrap();
    assert!(next.stamp > stamp && next.has_caller_versions);
}
