use std::time::Duration;

use tokio::time::sleep;
use ysearch_service::{
    ErrorCode,
    control::{
        Control, ControlAdmin, ControlClient, Remote, Transport,
        protocol::{NamespaceCall, Request, Response},
    },
};

use crate::harness::*;

const A_WHILE: Duration = Duration::from_secs(1);

#[tokio::test(start_paused = true)]
async fn killing_each_leader_in_turn_loses_no_write() {
    let mut plane = Plane::of(3).await;
    let load = Load::start(&plane.client);
    for _ in 0..4 {
        sleep(A_WHILE).await;
        let leader = plane.leader().await;
        plane.kill(leader).await;
        sleep(A_WHILE).await;
        plane.start(leader).await;
    }
    load.stop_and_check(&plane.client).await;
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_is_replaced_and_answers_no_read() {
    let plane = Plane::of(3).await;
    let load = Load::start(&plane.client);
    let old = (plane.stamp("first").await, plane.leader().await).1;
    plane.isolate(old);
    sleep(2 * A_WHILE).await;
    assert_ne!(plane.leader().await, old);
    let read = Request::Namespace(books(), NamespaceCall::Status);
    let stale = Remote::new(plane.network.host("bystander")).send(&address(old), &read).await;
    assert!(!matches!(stale, Ok(Response::Status(_))), "{stale:?}");
    plane.network.heal();
    sleep(A_WHILE).await;
    load.stop_and_check(&plane.client).await;
}

#[tokio::test(start_paused = true)]
async fn a_member_that_cannot_reach_the_leader_does_not_depose_it() {
    let plane = Plane::of(3).await;
    let load = Load::start(&plane.client);
    let leader = (plane.stamp("first").await, plane.leader().await).1;
    let stray = leader % 3 + 1;
    plane.network.cut(&address(leader), &address(stray));
    plane.network.cut(&address(stray), &address(leader));
    sleep(A_WHILE).await;
    assert_eq!(plane.client_of(stray).leader(group()).await.unwrap(), leader);
    plane.network.heal();
    sleep(A_WHILE).await;
    assert_eq!(plane.leader().await, leader);
    load.stop_and_check(&plane.client).await;
}

#[tokio::test(start_paused = true)]
async fn without_a_quorum_a_write_fails_and_says_why() {
    let mut plane = Plane::of(3).await;
    plane.stamp("first").await;
    let leader = plane.leader().await;
    for id in (1..=3).filter(|id| *id != leader % 3 + 1) {
        plane.kill(id).await;
    }
    assert_refused(
        plane.client.stamp(&books(), batch("a")).await,
        ErrorCode::Unavailable,
        "quorum",
    );
    plane.start(leader).await;
    assert!(plane.stamp("first").await.retried);
}

#[tokio::test(start_paused = true)]
async fn a_member_that_fell_behind_the_log_catches_up_from_a_snapshot() {
    let mut plane = Plane::of(3).await;
    let fence = plane.lease(1).await;
    plane.publish(&fence, vec![run(1, 0..10, 1)], &[]).await;
    let behind = plane.leader().await % 3 + 1;
    plane.kill(behind).await;
    plane.publish(&fence, vec![run(2, 5..30_000, 1)], &[1]).await;
    for key in 0..100 {
        plane.stamp(&key.to_string()).await;
    }
    plane.start(behind).await;
    sleep(2 * A_WHILE).await;
    plane.client.transfer_leader(group(), behind).await.unwrap();
    assert_eq!(plane.leader().await, behind);
    assert_eq!(plane.winners(0..30_000).await, [2; 29_995]);
    assert!(plane.stamp("0").await.retried);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_knows_only_a_stale_member_is_led_to_the_others() {
    let mut plane = Plane::of(3).await;
    plane.stamp("first").await;
    let stale = plane.leader().await % 3 + 1;
    plane.kill(stale).await;
    let stamp = plane.stamp("missed").await.stamp;
    sleep(Duration::from_secs(40)).await;
    plane.start(stale).await;
    assert_eq!(plane.client_of(stale).status(&books()).await.unwrap().stamp, stamp);
}

async fn groups(client: &ControlClient) -> Vec<(u64, u64)> {
    let members = client.cluster_status().await.unwrap().members;
    members.iter().map(|member| (member.open_groups, member.led_groups)).collect()
}

#[tokio::test(start_paused = true)]
async fn idle_groups_close_write_nothing_and_open_again() {
    let plane = Plane::of(3).await;
    let first = plane.stamp("first").await;
    assert!(groups(&plane.client).await.iter().any(|(open, _)| *open == 2));
    sleep(Duration::from_secs(35)).await;
    assert!(groups(&plane.client).await.iter().all(|(open, _)| *open == 1), "only the root");
    let commits = || plane.disks.values().map(|disk| disk.commits()).sum::<u64>();
    let before = commits();
    sleep(Duration::from_secs(10)).await;
    assert_eq!(commits(), before);
    assert_eq!(plane.stamp("first").await.stamp, first.stamp);
}

#[tokio::test(start_paused = true)]
async fn leaders_spread_over_the_members_but_stay_where_an_operator_put_them() {
    let plane = Plane::of(3).await;
    let client = plane.client_of(1);
    for number in 0..30 {
        client.stamp(&format!("n{number}").parse().unwrap(), batch("a")).await.unwrap();
    }
    plane.stamp("a").await;
    plane.client.transfer_leader(group(), 1).await.unwrap();
    sleep(5 * A_WHILE).await;
    let groups = groups(&plane.client).await;
    assert!(groups.iter().all(|(_, led)| (9..=12).contains(led)), "{groups:?}");
    assert_eq!(plane.leader().await, 1);
}
