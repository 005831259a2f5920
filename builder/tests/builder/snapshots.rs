//! Snapshots and restores.

use ysearch_model::GenerationNumber;
use ysearch_service::{
    ErrorCode,
    builder::{Builder, Peer, Proposal},
    control::Head,
};

use crate::world::{EAGER_GC, World, document, ns, versioned};

#[tokio::test(start_paused = true)]
async fn a_restore_has_the_old_documents_with_todays_schema_and_marks() {
    let world = World::new().await;
    let node = world.node().await;
    node.push(&versioned("a", "old", 1)).await.unwrap();
    let old = world.latest().await;
    node.push(r#"{"id": "a", "text": "new", "more": 1, "_version": 9}"#).await.unwrap();
    node.compact().await;
    let before = world.latest().await;

    node.builder.restore(&ns(), &old.id.number.to_string()).await.unwrap();
    let after = world.latest().await;
    assert_eq!(world.texts().await, ["a=old"]);
    assert_eq!(
        (&after.schema, &after.state.spool_marks),
        (&before.schema, &before.state.spool_marks)
    );
    assert!(after.descends_from(before.id));
    node.push(&versioned("a", "next", 2)).await.unwrap();
    assert_eq!(world.texts().await, ["a=next"], "the locators went back too");
}

#[tokio::test(start_paused = true)]
async fn a_restore_that_arrives_twice_spares_the_writes_in_between() {
    let world = World::new().await;
    let node = world.node().await;
    node.put("a", "x").await;
    let old = world.latest().await;
    let generation = Head { id: old.id, digest: old.digest(), dropped: false };
    for key in ["b", "c"] {
        node.builder.propose(&ns(), Proposal::Restore { generation, token: 7 }).await.unwrap();
        node.put(key, "x").await;
    }
    assert_eq!(world.texts().await, ["a=x", "b=x", "c=x"]);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_keeps_its_generation_from_sweeps_until_it_is_removed() {
    let world = World::with(&EAGER_GC).await;
    let node = world.node().await;
    node.put("a", "kept").await;
    let kept = node.builder.snapshot(&ns(), "monday", None).await.unwrap();
    for _ in 0..2 {
        node.put("a", "later").await;
        node.compact().await;
        node.sweep().await;
        assert_eq!(world.stored_segments().await, 2);
        node.builder.restore(&ns(), "monday").await.unwrap();
        assert_eq!(world.texts().await, ["a=kept"]);
    }
    node.put("a", "last").await;
    node.compact().await;
    node.builder.remove_snapshot(&ns(), "monday").await.unwrap();
    node.sweep().await;
    assert_eq!(world.stored_segments().await, 1);
    for at in ["monday".to_owned(), kept.to_string()] {
        assert_eq!(node.builder.restore(&ns(), &at).await.unwrap_err().code, ErrorCode::NotFound);
    }
}

#[tokio::test(start_paused = true)]
async fn a_restore_undoes_a_drop_until_the_name_is_created_again() {
    let world = World::new().await;
    let (node, other) = (world.node().await, world.node().await);
    node.put("a", "x").await;
    let kept = node.builder.snapshot(&ns(), "before", None).await.unwrap();
    let receipt = other.spool(&document("from before the drop", "x")).await;
    node.builder.drop_namespace(&ns()).await.unwrap();
    node.builder.restore(&ns(), "before").await.unwrap();
    other.flush(&[receipt]).await.unwrap_err();
    assert_eq!(world.texts().await, ["a=x"]);

    node.builder.drop_namespace(&ns()).await.unwrap();
    node.put("b", "x").await;
    for at in ["before".to_owned(), kept.to_string()] {
        node.builder.restore(&ns(), &at).await.unwrap_err();
    }
    assert_eq!(world.texts().await, ["b=x"]);
}

#[tokio::test(start_paused = true)]
async fn a_bad_name_a_taken_name_and_an_unknown_generation_are_refused() {
    let world = World::new().await;
    let node = world.node().await;
    node.put("a", "x").await;
    let snapshot = async |name, at: Option<u64>| {
        node.builder
            .snapshot(&ns(), name, at.map(GenerationNumber))
            .await
            .map_err(|error| error.code)
    };
    assert_eq!(snapshot("taken", Some(2)).await, Ok(GenerationNumber(2)));
    assert_eq!(snapshot("taken", Some(2)).await, Ok(GenerationNumber(2)));
    assert_eq!(snapshot("taken", None).await, Err(ErrorCode::Conflict));
    assert_eq!(snapshot("new", Some(99)).await, Err(ErrorCode::NotFound));
    for name in ["", "12", "a/b", "\u{1b}[2J"] {
        assert_eq!(snapshot(name, None).await, Err(ErrorCode::Invalid), "{name}");
    }
}
