//! A builder loses power at each call of a write, and starts again on what its disk kept.

use std::sync::Arc;

use ysearch_catalog::Change;
use ysearch_service::builder::Builder;
use ysearch_store::{Disk, MemoryDisk, Method, Path};

use crate::{
    points::{Call, PUBLICATION, Point, UPLOAD, around},
    reading,
    world::{World, document, many, ns, push_of},
};

/// Enough for a liveness object, and for locators that need a step of their own.
pub const LARGE: usize = 12_500;

pub fn before_large_batch() -> String {
    many(4200, "old") + &document("spared", "old")
}

/// Rewrites all but one key of [`before_large_batch`], and is too large for one object.
pub fn large_batch() -> String {
    let noise = |key: usize| blake3::hash(&key.to_le_bytes()).to_hex();
    (0..LARGE)
        .map(|key| document(&key.to_string(), &format!("new {}", &noise(key)[..20])))
        .collect()
}

async fn lose_power_at(point: Point) {
    let world = World::new().await;
    let node = world.node().await;
    node.push(&before_large_batch()).await.unwrap();
    let receipt = node.spool(&large_batch()).await;
    let gate = node.stop_at(point);
    let receipts = [receipt];
    tokio::select! {
        flushed = node.flush(&receipts) => panic!("{point:?} was never reached: {flushed:?}"),
        () = gate.reached() => {}
    }
    let node = world.node_on(node.kill()).await;
    node.flush(&receipts).await.unwrap();
    // It would be live twice if the locators lacked the batch.
    node.put("0", "last").await;

    let latest = world.latest().await;
    let texts = reading::texts(&world.bucket, &latest).await;
    let rewritten = texts.iter().filter(|text| text.contains("=new")).count();
    assert_eq!((&*texts[0], rewritten, texts.len()), ("0=last", LARGE - 1, LARGE + 1), "{point:?}");
    assert_eq!(latest.state.segments.len(), 3, "{point:?}");
    world.catalog().verify(&latest).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn no_step_of_an_upload_loses_or_doubles_a_spooled_write() {
    for point in around(UPLOAD) {
        lose_power_at(point).await;
    }
}

#[tokio::test(start_paused = true)]
async fn no_step_of_a_publication_loses_or_doubles_a_spooled_write() {
    // The moment after one call is the moment before the next.
    for call in PUBLICATION {
        lose_power_at(Point::After(call)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_segment_with_its_marker_is_announced_again_and_one_without_is_rebuilt() {
    let marker = Call::Bucket(Method::Put, "segment.commit");
    for point in around([marker]) {
        let world = World::new().await;
        let node = world.node().await;
        node.spool(&document("a", "x")).await;
        let gate = node.stop_at(point);
        tokio::select! { _ = node.flush(&[]) => panic!(), () = gate.reached() => {} }
        let (disk, note) =
            (node.disk.after_kill(), node.disk.read("shop@1.built").unwrap().unwrap());
        node.kill();
        world.node_on(disk).await.flush(&[]).await.unwrap();

        let latest = world.latest().await;
        let changes = world.catalog().changes(latest.id).await.unwrap().unwrap();
        let [Change::Add(added)] = &changes[..] else { panic!("{changes:?}") };
        let is_same = prost::Message::encode_to_vec(&added.summary) == note;
        assert_eq!(is_same, point == Point::After(marker));
        assert_eq!(world.bucket.list(&Path::from("ns/shop/segments")).await.unwrap().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_seal_that_comes_back_after_it_was_published_changes_nothing() {
    let world = World::new().await;
    let node = world.node().await;
    node.spool(&document("a", "old")).await;
    let before_its_removal = node.disk.after_kill();
    node.delete("a", None).await.unwrap();
    let published = world.latest().await.id;
    node.kill();
    world.node_on(before_its_removal).await.flush(&[]).await.unwrap();
    assert_eq!(world.latest().await.id, published);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_spool_is_named_and_stops_only_its_namespace() {
    let world = World::new().await;
    let node = world.node().await;
    node.spool(&document("a", "x")).await;
    node.spool(&document("b", "x")).await;
    let disk: MemoryDisk = node.kill();
    let mut bytes = disk.read("shop@1.spool").unwrap().unwrap();
    bytes[40] ^= 1;
    disk.remove("shop@1.spool").unwrap();
    disk.append_synced("shop@1.spool", &[&bytes]).unwrap();

    let node = Arc::new(world.node_on(disk).await);
    let error = node.flush(&[]).await.unwrap_err();
    assert!(error.message.contains("shop@1.spool is damaged"), "{error}");
    node.builder.push(&"other".parse().unwrap(), push_of(&document("a", "x"))).await.unwrap();
    node.disk.remove("shop@1.spool").unwrap();
    node.builder.flush(&ns(), &[]).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_spool_started_against_the_wrong_bucket_is_kept() {
    let (right, wrong) = (World::new().await, World::new().await);
    let node = right.node().await;
    node.spool(&document("a", "x")).await;
    let node = wrong.node_on(node.kill()).await;
    assert!(node.builder.flush_all().await.unwrap_err().message.contains("check --store"));
    right.node_on(node.kill()).await.flush(&[]).await.unwrap();
    assert_eq!(right.texts().await, ["a=x"]);
}
