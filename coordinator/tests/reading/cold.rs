//! What a query costs in requests to the bucket.

use std::time::Duration;

use ysearch_coordinator::Workers;
use ysearch_store::{BlockCache, Interposer, Request};
use ysearch_worker::DiskCache;

use crate::world::{Reader, SPREAD, World, ballast, documents, query, settings};

async fn large_world(segments: u64) -> World {
    let world = World::new().await;
    for at in 0..segments {
        world.push(documents(at * 300..(at + 1) * 300, 0) + &ballast(at)).await;
    }
    world
}

/// On paused time, so that requests that begin together end together.
async fn requests_of(reader: &Reader, text: &str) -> Vec<Request> {
    tokio::time::pause();
    reader.store.set_latency(Duration::from_millis(5));
    assert_eq!(reader.search(&query(text)).await.unwrap().hits.len(), 10);
    tokio::time::resume();
    reader.store.take_requests()
}

fn rounds(requests: &[Request]) -> u32 {
    requests.iter().map(|request| request.round).max().unwrap_or(0)
}

fn only_polls(requests: &[Request]) -> bool {
    requests.iter().all(|request| request.object.ends_with("latest"))
}

#[tokio::test]
async fn a_cold_query_takes_five_rounds_whatever_its_segments_terms_and_workers() {
    for (segments, workers) in [(1, 1), (8, 1), (8, 3)] {
        let world = large_world(segments).await;
        let reader = world.reader(workers, &[SPREAD]);
        let text = "w0 w17 w150 \"w1 w2\"";
        assert_eq!(rounds(&requests_of(&reader, text).await), 5, "{segments} on {workers}");
        assert_eq!(requests_of(&reader, text).await, []);
        world.pass(1);
        let polled = requests_of(&reader, text).await;
        assert!(polled.len() == 1 && only_polls(&polled), "{polled:?}");
    }
}

#[tokio::test]
async fn a_small_namespace_takes_two_rounds() {
    let world = World::with_segments(100, 3).await;
    assert_eq!(rounds(&requests_of(&world.reader(1, &[]), "w0 w1").await), 2);
}

#[tokio::test]
async fn a_new_generation_reads_only_what_is_new() {
    let world = large_world(2).await;
    let reader = world.reader(1, &[]);
    requests_of(&reader, "w0").await;
    world.push(documents(299..301, 1)).await;
    world.pass(1);
    let mut requests = requests_of(&reader, "w0").await;
    requests.retain(|request| request.object.ends_with("segment.commit"));
    assert_eq!(requests.len(), 1);
}

#[tokio::test]
async fn the_disk_cache_outlives_a_worker_and_its_damage_changes_no_answer() {
    let (world, folder, settings) =
        (large_world(2).await, tempfile::tempdir().unwrap(), settings(&[]));
    let run = async || {
        let (store, disk) =
            (Interposer::default(), DiskCache::open(folder.path(), 16 << 20).await.unwrap());
        let cache = BlockCache::new(world.bucket.behind(&store), 0).with_second_tier(disk.clone());
        let workers = Workers::local(world.worker(cache, &settings));
        let api = world.coordinator(world.bucket.clone(), workers, &settings);
        let reader = Reader { api, workers: Vec::new(), store };
        let reply = reader.search(&query("w0 \"w1 w2\"")).await.unwrap();
        disk.flush().await;
        (reply, only_polls(&reader.store.take_requests()))
    };
    let (expected, was_cached) = run().await;
    assert!(!was_cached);
    assert_eq!(run().await, (expected.clone(), true));

    for file in std::fs::read_dir(folder.path().join("blocks-16777216"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let mut bytes = std::fs::read(&file).unwrap();
        bytes.iter_mut().skip(4200).step_by(61).for_each(|byte| *byte ^= 1);
        std::fs::write(file, bytes).unwrap();
    }
    assert_eq!(run().await, (expected, false));
}
