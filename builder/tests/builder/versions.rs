//! Which copy of a key wins: versions, stamps, retries, tombstones and drops.

use ysearch_model::Version;
use ysearch_service::{
    ErrorCode,
    builder::{Builder, CampaignWrite, Delete, WriteOptions},
};
use ysearch_store::Method;

use crate::{
    points::{Call, Point},
    world::{World, document, keyed, ns, versioned},
};

#[tokio::test(start_paused = true)]
async fn the_later_stamp_wins_whichever_is_published_first() {
    let world = World::new().await;
    let (slow, quick) = (world.node().await, world.node().await);
    let receipt = slow.spool(&(document("minted", "old") + &versioned("given", "old", 1))).await;
    quick.push(&(document("minted", "new") + &versioned("given", "new", 1))).await.unwrap();
    let flushed = slow.flush(&[receipt]).await.unwrap();
    assert_eq!(
        (flushed.superseded, flushed.superseded_keys),
        (2, vec!["minted".into(), "given".into()])
    );
    assert_eq!(world.texts().await, ["given=new", "minted=new"]);
}

#[tokio::test(start_paused = true)]
async fn within_a_batch_the_later_line_wins() {
    let world = World::new().await;
    let batch = document("a", "first") + &document("a", "second");
    let written = world.node().await.push(&batch).await.unwrap();
    assert_eq!((written.accepted, written.superseded), (2, 1));
    assert_eq!(world.texts().await, ["a=second"]);
}

#[tokio::test(start_paused = true)]
async fn a_retry_on_any_builder_cannot_overwrite_a_later_write() {
    let world = World::new().await;
    let (first, second) = (world.node().await, world.node().await);
    let batch = document("a", "old") + &document("b", "old");
    first.push_with(&batch, keyed("k")).await.unwrap();
    first.put("a", "new").await;
    let retried = second.push_with(&batch, keyed("k")).await.unwrap();
    assert_eq!(retried.superseded_keys, ["a"]);
    assert_eq!(world.texts().await, ["a=new", "b=old"]);

    let reused = first.push_with(&document("c", "x"), keyed("k")).await.unwrap_err();
    assert!(reused.message.contains("a different write"), "{reused}");
}

#[tokio::test(start_paused = true)]
async fn losing_to_another_kind_of_version_is_a_conflict_and_the_rest_stands() {
    let world = World::new().await;
    let node = world.node().await;
    node.put("a", "minted").await;
    let error = node.push(&(versioned("a", "x", 5) + &versioned("b", "x", 5))).await.unwrap_err();
    assert_eq!(error.code, ErrorCode::Conflict);
    assert!(error.message.contains("\"a\" (integer against minted)"), "{error}");
    assert_eq!(world.texts().await, ["a=minted", "b=x"]);
}

#[tokio::test(start_paused = true)]
async fn a_delete_without_a_version_beats_a_replay_and_loses_to_the_next_version() {
    let world = World::new().await;
    let node = world.node().await;
    node.push(&versioned("a", "x", 100)).await.unwrap();
    node.delete("a", None).await.unwrap();
    assert_eq!(node.push(&versioned("a", "x", 100)).await.unwrap().superseded, 1);
    assert!(world.texts().await.is_empty());
    node.push(&versioned("a", "back", 101)).await.unwrap();

    node.delete("unknown", None).await.unwrap();
    node.push(&versioned("unknown", "x", 0)).await.unwrap();
    assert_eq!(world.texts().await, ["a=back", "unknown=x"]);
}

#[tokio::test(start_paused = true)]
async fn a_delete_without_a_version_first_flushes_every_builder() {
    let world = World::new().await;
    let (near, far) = (world.node().await, world.node().await);
    near.spool(&versioned("near", "x", 7)).await;
    far.spool(&versioned("far", "x", 7)).await;
    let options = WriteOptions { other_builders: vec![far.address.clone()], ..keyed("k") };
    let delete = Delete { keys: vec!["near".into(), "far".into()], version: None, options };
    near.builder.delete(&ns(), delete.clone()).await.unwrap();
    far.flush(&[]).await.unwrap();
    assert!(world.texts().await.is_empty());

    far.push(&versioned("far", "later", 8)).await.unwrap();
    near.builder.delete(&ns(), delete).await.unwrap();
    assert_eq!(world.texts().await, ["far=later"], "the retry spares a later write");
}

#[tokio::test(start_paused = true)]
async fn a_tombstone_ranks_like_any_copy() {
    let world = World::new().await;
    let node = world.node().await;
    node.push(&versioned("a", "x", 5)).await.unwrap();
    assert_eq!(node.delete("a", Some(4)).await.unwrap().superseded, 1);
    node.push(r#"{"id": "a", "_deleted": true, "_version": 6}"#).await.unwrap();
    assert!(world.texts().await.is_empty());
    let long = Delete {
        keys: vec!["a".into()],
        version: Some(Version::string(&"v".repeat(257))),
        ..Delete::default()
    };
    assert_eq!(node.builder.delete(&ns(), long).await.unwrap_err().code, ErrorCode::LimitExceeded);
}

#[tokio::test(start_paused = true)]
async fn batches_from_before_a_drop_are_refused_and_the_lineage_goes_on() {
    let world = World::new().await;
    let (holder, other) = (world.node().await, world.node().await);
    holder.push_with(&document("published", "x"), keyed("k")).await.unwrap();
    let receipt = other.spool(&document("spooled", "x")).await;
    let dropped = holder.builder.drop_namespace(&ns()).await.unwrap();
    assert!(world.latest().await.state.is_dropped());
    assert_eq!(holder.delete("a", None).await.unwrap_err().code, ErrorCode::NotFound);

    let retry = holder.push_with(&document("published", "x"), keyed("k")).await;
    assert!(retry.unwrap_err().message.contains("was dropped"));
    assert!(world.latest().await.state.is_dropped());

    holder.put("new", "x").await;
    // This builder still knows the namespace as it was before the drop.
    other.put("newer", "x").await;
    assert!(other.flush(&[receipt]).await.unwrap_err().message.contains("was dropped"));
    assert_eq!(world.texts().await, ["new=x", "newer=x"]);
    assert_eq!(world.latest().await.state.incarnation.unwrap().0, dropped.next());
}

#[tokio::test(start_paused = true)]
async fn a_spool_that_is_built_after_a_restart_keeps_its_stamps() {
    let world = World::new().await;
    let (slow, quick) = (world.node().await, world.node().await);
    slow.spool(&versioned("a", "old", 1)).await;
    quick.push(&versioned("a", "new", 1)).await.unwrap();
    world.node_on(slow.kill()).await.flush(&[]).await.unwrap();
    assert_eq!(world.latest().await.state.spool_marks.len(), 2);
    assert_eq!(world.texts().await, ["a=new"]);
}

#[tokio::test(start_paused = true)]
async fn campaigns_from_before_a_drop_are_refused() {
    let world = World::new().await;
    let (holder, slow) = (world.node().await, world.node().await);
    holder.put("a", "x").await;
    let write =
        CampaignWrite { lines: r#"{"id": "c", "query": "x"}"#.into(), idempotency_key: None };
    let (gate, namespace) =
        (slow.stop_at(Point::After(Call::Bucket(Method::Put, "campaigns/"))), ns());
    let (written, ()) = tokio::join!(slow.builder.write_campaigns(&namespace, write), async {
        gate.reached().await;
        holder.builder.drop_namespace(&ns()).await.unwrap();
        holder.put("b", "x").await;
        gate.open();
    });
    assert!(written.unwrap_err().message.contains("was dropped"));
    assert!(world.latest().await.state.campaigns.is_empty());
}
