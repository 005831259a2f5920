//! Validation, schemas, seals, receipts and back-pressure.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;
use ysearch_service::{
    ErrorCode,
    builder::{Builder, Flush, Push, WriteOptions, WriteState},
    control::Control,
};
use ysearch_store::{Disk, Fault, Method, Path};

use crate::{
    points::{Call, Point},
    world::{World, document, eventually, many, ns, push_of},
};

#[tokio::test(start_paused = true)]
async fn a_first_push_infers_a_schema_and_a_new_field_mints_the_next() {
    let world = World::new().await;
    let node = world.node().await;
    let written = node.put("a", "one").await;
    assert!(written.inferred_schema_json.unwrap().contains("\"text\""));
    assert_eq!(written.state, WriteState::Published(world.latest().await.id.number));
    assert_eq!(node.put("b", "two").await.inferred_schema_json, None);

    node.push(r#"[{"id": "c", "text": "three", "year": 2020}]"#).await.unwrap();
    assert_eq!(world.latest().await.schema.version, 2);
    assert_eq!(world.texts().await, ["a=one", "b=two", "c=three"]);
    assert_eq!(node.disk.list().unwrap().len(), 1, "only the spool's name is left");
}

#[tokio::test(start_paused = true)]
async fn a_bad_document_refuses_its_batch_and_changes_nothing() {
    let world = World::new().await;
    let node = world.node().await;
    let batch = "{\"id\":1,\"n\":1}\n{\"n\":2}\n{\"id\":3,\"n\":3}";
    let push = Push { lines_before: 40, ..push_of(batch) };
    let error = node.builder.push(&ns(), push.clone()).await.unwrap_err();
    assert!(error.message.starts_with("line 42: the key field"), "{error}");
    let dry = Push { dry_run: true, skip_bad: true, ..push.clone() };
    assert_eq!(node.builder.push(&ns(), dry).await.unwrap().accepted, 2);
    assert_eq!(world.bucket.list(&Path::from("ns")).await.unwrap(), []);
    assert_eq!(world.member.client().directory().await.unwrap(), []);

    let written = node.builder.push(&ns(), Push { skip_bad: true, ..push }).await.unwrap();
    assert_eq!((written.accepted, written.refused[0].line), (2, 42));
    let before = world.latest().await.id;
    let error = node.push("{\"id\":4,\"new\":1}\n{\"id\":5,\"n\":\"x\"}").await.unwrap_err();
    assert!(error.message.starts_with("line 2: field \"n\""), "{error}");
    assert_eq!(world.latest().await.id, before, "not even the new field is minted");
}

#[tokio::test(start_paused = true)]
async fn builders_that_infer_at_once_end_with_one_schema() {
    let world = World::new().await;
    let (left, right) = (world.node().await, world.node().await);
    let pushes = tokio::join!(left.push(r#"{"id":1,"a":1}"#), right.push(r#"{"id":2,"b":true}"#));
    assert!(pushes.0.is_ok() && pushes.1.is_ok(), "{pushes:?}");
    let latest = world.latest().await;
    assert_eq!((latest.schema.fields.len(), latest.state.documents()), (2, 2));
}

#[tokio::test(start_paused = true)]
async fn a_schema_applied_elsewhere_holds_for_the_next_batch() {
    let world = World::new().await;
    let (holder, other) = (world.node().await, world.node().await);
    holder.put("a", "one").await;
    other.put("b", "two").await;
    let schema = r#"{"fields": [{"name": "text", "type": "text", "filterable": true}]}"#;
    holder.builder.apply_schema(&ns(), schema).await.unwrap();
    // An inferred schema would read the number as text.
    let error = other.push(r#"{"id": "c", "text": 7}"#).await.unwrap_err();
    assert_eq!(error.code, ErrorCode::Invalid);
    let refused = other.builder.apply_schema(&ns(), r#"{"fields": []}"#).await.unwrap_err();
    assert!(refused.message.contains("removed"), "{refused}");
}

#[tokio::test(start_paused = true)]
async fn a_spool_seals_by_count_by_size_by_age_by_schema_and_at_shutdown() {
    let world = World::with(&["ingest.seal_documents=3", "ingest.seal_bytes=1KiB"]).await;
    let node = world.node().await;
    let published = async |documents| {
        sleep(Duration::from_secs(1)).await;
        assert_eq!(world.latest().await.state.documents(), documents);
    };
    node.spool(&many(2, "x")).await;
    published(0).await;
    node.spool(&document("count", "x")).await;
    published(3).await;
    node.spool(&document("size", &"x".repeat(1024))).await;
    published(4).await;
    node.spool(&document("age", "x")).await;
    sleep(Duration::from_secs(28)).await;
    published(4).await;
    sleep(Duration::from_secs(1)).await;
    published(5).await;
    node.spool(&document("older schema", "x")).await;
    node.spool(r#"{"id": "newer schema", "more": 1}"#).await;
    published(6).await;
    node.builder.shutdown().await.unwrap();
    published(7).await;
    assert_eq!(world.control().status(&ns()).await.unwrap().holder, None);
}

#[tokio::test(start_paused = true)]
async fn concurrent_flushes_share_segments() {
    let world = World::new().await;
    let node = world.node().await;
    node.put("first", "x").await;
    node.store.set_latency(Duration::from_millis(20));
    let put = async |key: u64| {
        sleep(Duration::from_millis(key)).await;
        node.put(&key.to_string(), "x").await
    };
    join_all((0..50).map(put)).await;
    let state = &world.latest().await.state;
    assert_eq!((state.documents(), state.segments.len()), (51, 3));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_waits_is_answered_by_the_ordinary_seal() {
    let world = World::new().await;
    let node = world.node().await;
    let began = tokio::time::Instant::now();
    let options = WriteOptions { flush: Flush::Wait, ..WriteOptions::default() };
    let written = node.push_with(&document("a", "x"), options).await.unwrap();
    std::assert_matches!(written.state, WriteState::Published(_));
    assert!(began.elapsed() >= world.settings.ingest.seal_age);
}

#[tokio::test(start_paused = true)]
async fn a_flush_fails_while_any_receipt_is_not_covered() {
    let world = World::new().await;
    let (near, far) = (world.node().await, world.node().await);
    let receipts = [near.spool(&document("a", "x")).await, far.spool(&document("b", "x")).await];
    let disk = far.kill();
    let error = near.flush(&receipts).await.unwrap_err();
    assert!(error.message.contains(&receipts[1].to_string()), "{error}");

    world.node_on(disk).await.builder.flush_all().await.unwrap();
    near.flush(&receipts).await.unwrap();
    assert_eq!(world.texts().await, ["a=x", "b=x"]);
}

#[tokio::test(start_paused = true)]
async fn a_later_seal_waits_to_be_announced_after_an_earlier_one() {
    let world = World::with(&["ingest.seal_documents=1"]).await;
    let node = world.node().await;
    node.put("first", "x").await;
    let gate = node.stop_at(Point::Before(Call::Bucket(Method::Put, "segment.commit")));
    node.spool(&document("slow", "x")).await;
    gate.reached().await;
    node.spool(&document("quick", "x")).await;
    sleep(Duration::from_secs(1)).await;
    gate.open();
    node.flush(&[]).await.unwrap();
    assert_eq!(world.texts().await, ["first=x", "quick=x", "slow=x"]);
}

#[tokio::test(start_paused = true)]
async fn a_spool_that_opens_again_continues_above_its_mark() {
    let world = World::new().await;
    let node = world.node().await;
    node.put("a", "x").await;
    sleep(world.settings.ingest.idle_close * 2).await;
    assert_eq!(world.control().status(&ns()).await.unwrap().holder, None);
    node.store.take_requests();
    sleep(Duration::from_secs(3600)).await;
    assert_eq!(node.store.take_requests(), []);
    node.put("b", "x").await;
    assert_eq!(world.texts().await, ["a=x", "b=x"]);
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_pushes_back_in_its_own_namespace_and_loses_nothing() {
    let world = World::with(&["ingest.seal_documents=1", "ingest.queue_bytes=1"]).await;
    let node = world.node().await;
    node.put("a", "x").await;
    let gate = node.stop_at(Point::Before(Call::Bucket(Method::Put, "shop/segments")));
    node.spool(&document("b", "x")).await;
    let error = node.push(&document("c", "x")).await.unwrap_err();
    assert_eq!(error.code, ErrorCode::Overloaded);
    assert!(error.message.contains("ingest.queue_bytes"), "{error}");
    node.builder.push(&"other".parse().unwrap(), push_of(&document("d", "x"))).await.unwrap();
    gate.open();
    node.put("e", "x").await;
    assert_eq!(world.texts().await, ["a=x", "b=x", "e=x"]);
}

#[tokio::test(start_paused = true)]
async fn a_full_disk_refuses_a_batch_and_keeps_those_around_it() {
    let world = World::new().await;
    let node = world.node().await;
    node.spool(&document("before", "x")).await;
    node.disk.set_capacity(Some(2000));
    let error = node.push(&many(100, "x")).await.unwrap_err();
    assert_eq!(error.code, ErrorCode::Overloaded);
    assert!(error.message.contains("disk is full"), "{error}");
    node.disk.set_capacity(None);
    node.put("after", "x").await;
    assert_eq!(world.texts().await, ["after=x", "before=x"]);
}

#[tokio::test(start_paused = true)]
async fn while_the_bucket_is_down_a_flush_says_so_and_the_spool_waits() {
    let world = World::new().await;
    let node = world.node().await;
    node.put("a", "x").await;
    node.store.set_down(true);
    let error = node.push(&document("b", "x")).await.unwrap_err();
    assert!(error.is_retryable() && error.message.contains("the bucket failed"), "{error}");
    node.store.set_down(false);
    eventually(async || world.texts().await == ["a=x", "b=x"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_put_whose_reply_is_lost_fails_no_write() {
    for object in ["schema/", "segment.commit", "catalog/gen/", "latest"] {
        let world = World::new().await;
        let node = world.node().await;
        node.store.once(Method::Put, object, Fault::LoseReply);
        node.put("a", "one").await;
        node.store.once(Method::Put, object, Fault::LoseReply);
        node.put("a", "two").await;
        assert_eq!(world.texts().await, ["a=two"], "{object}");
        assert_eq!(world.latest().await.state.segments.len(), 2, "{object}");
    }
}

#[tokio::test(start_paused = true)]
async fn one_write_takes_four_round_trips_and_three_puts() {
    let world = World::new().await;
    let node = world.node().await;
    node.put("a", "one").await;
    node.store.take_requests();
    node.put("a", "two").await;
    let requests = node.store.take_requests();
    let methods: Vec<_> = requests.iter().map(|request| request.method).collect();
    assert_eq!(methods, [Method::Put, Method::Put, Method::List, Method::Put]);
}
