use std::time::Duration;

use tokio::time::sleep;
use ysearch_service::{
    ErrorCode::{Conflict, Invalid},
    control::{Control, ControlAdmin},
};

use crate::harness::*;

async fn voters(plane: &Plane) -> Vec<u64> {
    let members = plane.client.cluster_status().await.unwrap().members;
    members.iter().filter(|member| member.voter).map(|member| member.id).collect()
}

#[tokio::test(start_paused = true)]
async fn every_member_is_replaced_under_load_and_idle_groups_move_too() {
    let mut plane = Plane::of(3).await;
    let idle = "idle".parse().unwrap();
    let stamp = plane.client.stamp(&idle, batch("a")).await.unwrap().stamp;
    plane.publish(&plane.lease(1).await, vec![run(1, 0..1000, 1)], &[]).await;
    sleep(Duration::from_secs(35)).await;
    let load = Load::start(&plane.client);
    for old in 1..=3 {
        let new = old + 3;
        plane.start_with(new, &[old, new]).await;
        sleep(Duration::from_secs(1)).await;
        plane.client.add_member(new, &address(new)).await.unwrap();
        plane.client.remove_member(old).await.unwrap();
        plane.kill(old).await;
    }
    load.stop_and_check(&plane.client).await;
    assert_eq!(voters(&plane).await, [4, 5, 6]);
    plane.kill(4).await;
    assert_eq!(plane.client.status(&idle).await.unwrap().stamp, stamp);
    assert_eq!(plane.winners(0..1000).await.len(), 1000);
    plane.client.stamp(&"new".parse().unwrap(), batch("a")).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_member_that_lost_its_disk_is_refused_until_it_takes_a_new_id() {
    let mut plane = Plane::of(3).await;
    let load = Load::start(&plane.client);
    sleep(Duration::from_secs(1)).await;
    plane.kill(2).await;
    plane.disks.remove(&2);
    let cause = plane.start(2).await.failed().await;
    assert!(cause.message.contains("under a new ID"), "{cause}");
    plane.kill(2).await;

    plane.start(4).await;
    plane.client.add_member(4, &address(4)).await.unwrap();
    plane.client.remove_member(2).await.unwrap();
    plane.kill(1).await;
    sleep(Duration::from_secs(1)).await;
    load.stop_and_check(&plane.client).await;
    assert_eq!(voters(&plane).await, [1, 3, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_single_member_grows_into_three() {
    let mut plane = Plane::of(1).await;
    let first = plane.stamp("a").await;
    for id in [2, 3] {
        plane.start(id).await;
        plane.client.add_member(id, &address(id)).await.unwrap();
    }
    plane.kill(1).await;
    assert_eq!(plane.client_of(3).stamp(&books(), batch("a")).await.unwrap().stamp, first.stamp);
}

#[tokio::test(start_paused = true)]
async fn changes_that_would_do_harm_are_refused() {
    let mut plane = Plane::of(3).await;
    let client = plane.client.clone();
    plane.stamp("a").await;
    assert_refused(client.add_member(4, &address(4)).await, Conflict, "refused");
    assert_refused(client.add_member(5, &address(2)).await, Conflict, "member 2 is at");
    plane.start_with(6, &[6]).await;
    assert_refused(client.add_member(6, &address(6)).await, Conflict, "different control planes");
    assert_refused(client.transfer_leader(group(), 7).await, Invalid, "does not vote");
    plane.kill(3).await;
    sleep(Duration::from_secs(1)).await;
    assert_refused(client.transfer_leader(group(), 3).await, Conflict, "is down");
    assert_refused(client.remove_member(1).await, Conflict, "quorum");
    assert_eq!(voters(&plane).await, [1, 2, 3]);
}
