//! Claims on the bucket, and control planes rebuilt from it.

use std::sync::Arc;

use ysearch_builder::{BucketOwner, Recovery, claim_bucket, recover};
use ysearch_model::{GenerationId, GenerationNumber};
use ysearch_service::builder::Builder;
use ysearch_store::{Fault, Gate, Interposer, Method, names};

use crate::{
    points::{Call, Point},
    reading,
    world::{World, document, ns, push_of, versioned},
};

async fn successor_of(old: &World) -> (World, Recovery) {
    let new = World::on(old.bucket.clone(), Arc::default()).await;
    assert_eq!(claim_bucket(&*new.control(), &new.bucket).await, Ok(BucketOwner::Another));
    let recovery = recover(new.control(), new.bucket.clone(), new.clock.clone()).await.unwrap();
    assert_eq!(claim_bucket(&*new.control(), &new.bucket).await, Ok(BucketOwner::Us));
    (new, recovery)
}

#[tokio::test(start_paused = true)]
async fn the_bucket_alone_gives_back_every_document_version_and_tombstone() {
    let old = World::new().await;
    let node = old.node().await;
    node.push(&(versioned("kept", "x", 5) + &versioned("deleted", "x", 5))).await.unwrap();
    node.delete("deleted", Some(6)).await.unwrap();
    // Stamps run ahead of the clock, so a control plane that forgot them would give lower ones.
    for _ in 0..2000 {
        old.control().stamp(&ns(), Default::default()).await.unwrap();
    }
    node.put("minted", "old").await;
    let gone = "gone".parse().unwrap();
    node.builder.push(&gone, push_of(&document("a", "x"))).await.unwrap();
    node.builder.drop_namespace(&gone).await.unwrap();
    node.kill();
    let before = old.latest().await;

    let (new, recovery) = successor_of(&old).await;
    assert_eq!((recovery.claim, recovery.namespaces.len(), recovery.failed.len()), (2, 2, 0));
    let after = new.latest().await;
    assert!(after.descends_from(before.id) && after.id.fencing_epoch.claim == 2);
    assert_eq!(reading::live(&new.bucket, &after).await, reading::live(&old.bucket, &before).await);
    assert!(new.control().status(&gone).await.unwrap().head.unwrap().dropped);

    let node = new.node().await;
    let late = node.push(&(versioned("kept", "y", 4) + &versioned("deleted", "y", 5))).await;
    assert_eq!(late.unwrap().superseded, 2);
    node.put("minted", "new").await;
    node.delete("kept", None).await.unwrap();
    node.push(&versioned("kept", "next", 6)).await.unwrap();
    assert_eq!(new.texts().await, ["kept=next", "minted=new"]);
}

#[tokio::test(start_paused = true)]
async fn the_old_control_plane_publishes_nothing_even_with_its_lease_in_hand() {
    let old = World::new().await;
    let node = old.node().await;
    node.put("a", "x").await;
    let head = old.control().status(&ns()).await.unwrap().head;
    let (new, _) = successor_of(&old).await;

    let error = node.push(&document("b", "x")).await.unwrap_err();
    assert!(error.message.contains("the newest is 2"), "{error}");
    assert_eq!(old.control().status(&ns()).await.unwrap().head, head);
    assert_eq!(claim_bucket(&*old.control(), &old.bucket).await, Ok(BucketOwner::Another));
    assert_eq!(new.texts().await, ["a=x"]);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_the_old_plane_acknowledges_during_a_recovery_is_adopted() {
    let old = World::new().await;
    let node = old.node().await;
    node.put("a", "x").await;
    let new = World::on(old.bucket.clone(), Arc::default()).await;
    let (store, gate) = (Interposer::default(), Gate::default());
    store.once(Method::Put, "claims", Fault::PauseBefore(gate.clone()));
    let recovery = recover(new.control(), new.bucket.behind(&store), new.clock.clone());
    let (recovery, ()) = tokio::join!(recovery, async {
        gate.reached().await;
        node.put("b", "x").await;
        let late = "late".parse().unwrap();
        node.builder.push(&late, push_of(&document("a", "x"))).await.unwrap();
        gate.open();
    });
    assert_eq!(recovery.unwrap().namespaces.len(), 2, "one was created just before the claim");
    assert_eq!(new.texts().await, ["a=x", "b=x"]);

    // This one has checked the claims, but `latest` does not name it when the recovery lists.
    let node = new.node().await;
    node.put("c", "x").await;
    let gate = node.stop_at(Point::Before(Call::CommitHead));
    let (_, newest) = tokio::join!(node.put("d", "x"), async {
        gate.reached().await;
        let (newest, _) = successor_of(&new).await;
        gate.open();
        newest
    });
    assert_eq!(newest.texts().await, ["a=x", "b=x", "c=x", "d=x"]);
}

#[tokio::test(start_paused = true)]
async fn of_two_recoveries_at_once_at_most_one_holds() {
    let old = World::new().await;
    old.node().await.put("a", "x").await;
    let store = Interposer::default();
    store.set_latency(std::time::Duration::from_millis(10));
    let rival = async || World::on(old.bucket.clone(), Arc::default()).await;
    let (left, right) = (rival().await, rival().await);
    let run =
        |world: &World| recover(world.control(), world.bucket.behind(&store), world.clock.clone());
    let (first, second) = tokio::join!(run(&left), run(&right));
    assert!(first.is_err() || second.is_err());
    run(&left).await.unwrap();
    left.node().await.put("b", "x").await;
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_recovery_takes_no_write_until_it_is_run_again() {
    let old = World::new().await;
    old.node().await.put("a", "x").await;
    let (new, store) = (World::on(old.bucket.clone(), Arc::default()).await, Interposer::default());
    store.once(Method::Put, "catalog/gen/", Fault::LoseReply);
    recover(new.control(), new.bucket.behind(&store), new.clock.clone()).await.unwrap_err();
    let node = new.node().await;
    assert!(node.push(&document("b", "x")).await.unwrap_err().is_retryable());
    recover(new.control(), new.bucket.clone(), new.clock.clone()).await.unwrap();
    node.put("c", "x").await;
    assert_eq!(new.texts().await, ["a=x", "c=x"]);
}

#[tokio::test(start_paused = true)]
async fn recovery_passes_over_a_torn_generation_but_not_over_an_acknowledged_one() {
    let old = World::new().await;
    old.node().await.put("a", "x").await;
    let torn = GenerationId { number: GenerationNumber(99), ..old.latest().await.id };
    old.bucket.put_once(&names::generation(&ns(), torn), "torn".into()).await.unwrap();
    let (new, _) = successor_of(&old).await;
    assert_eq!(new.texts().await, ["a=x"]);

    let acknowledged = names::generation(&ns(), new.latest().await.id);
    new.bucket.delete(vec![acknowledged.clone()]).await.unwrap();
    let (newest, recovery) = successor_of(&new).await;
    assert!(recovery.failed[0].1.message.contains(acknowledged.as_ref()), "{recovery:?}");
    newest.node().await.push(&document("b", "x")).await.unwrap_err();
    assert_eq!(newest.texts().await, ["a=x"]);
}
