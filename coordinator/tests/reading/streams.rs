//! Streams and cursors keep to one generation.

use futures::{StreamExt, TryStreamExt};
use ysearch_proto::v1::SearchRequest;
use ysearch_service::{ErrorCode, worker::WorkerError};

use crate::world::{SPREAD, World, documents, language, query};

async fn disturb(world: &World, round: u64) {
    world.push(documents(round * 70..round * 70 + 50, round + 1)).await;
    world.delete([2900 - round]).await;
    world.pass(400);
}

#[tokio::test]
async fn a_stream_gives_exactly_its_generation_through_writes_and_the_loss_of_workers() {
    for text in ["*", "w0 w1 w2 w3 w4 w5 w6 w7 w8 w9 w10 w11"] {
        let world = World::with_segments(4, 1200).await;
        let whole = SearchRequest { limit: Some(10_000), ..query(text) };
        let expected = world.reader(1, &[]).search(&whole).await.unwrap();
        let (reader, mut servers) = world.remote_reader(3).await;
        let (mut stream, mut hits, mut end) = (reader.stream(&query(text)).await, Vec::new(), None);
        for round in 0.. {
            let Some(batch) = stream.try_next().await.unwrap() else { break };
            hits.extend(batch.hits);
            end = batch.end;
            disturb(&world, round).await;
            if round % 2 == 1 && servers.len() > 1 {
                servers.remove(0).kill().await;
            }
        }
        let end = end.unwrap();
        assert!(hits == expected.hits && hits.len() > 3000 && servers.len() == 1);
        assert_eq!(
            (Some(end.count), end.total, end.generation),
            (expected.total, expected.total, expected.generation)
        );
    }
}

#[tokio::test]
async fn a_cursor_walk_gives_exactly_its_generation_on_any_node() {
    let world = World::with_segments(4, 100).await;
    let whole = SearchRequest { limit: Some(1000), ..query("w0 w1 w2") };
    let expected = world.reader(1, &[]).search(&whole).await.unwrap();
    let (mut request, mut hits) = (SearchRequest { limit: Some(17), ..whole }, Vec::new());
    for round in 0.. {
        let reader = world.reader(2 + round as usize % 3, &[SPREAD]);
        reader.workers[round as usize % 2].kill();
        let page = reader.search(&request).await.unwrap();
        assert_eq!((page.generation, page.total), (expected.generation, expected.total));
        hits.extend(page.hits);
        request.cursor = page.cursor;
        if request.cursor.is_none() {
            break;
        }
        disturb(&world, round).await;
    }
    assert!(hits == expected.hits && hits.len() > 100);
}

#[tokio::test]
async fn a_cursor_is_bound_to_its_request_and_can_start_a_stream() {
    let world = World::with_segments(2, 30).await;
    let reader = world.reader(1, &[]);
    let cursor = reader.search(&query("*")).await.unwrap().cursor;
    let next = SearchRequest { cursor: cursor.clone(), ..query("*") };
    for changed in [
        SearchRequest { filter: language("n:>1"), ..next.clone() },
        SearchRequest { query: language("w0"), ..next.clone() },
        SearchRequest { cursor: cursor.map(|cursor| cursor[1..].to_owned()), ..next.clone() },
        SearchRequest { cursor: Some(String::new()), ..next.clone() },
    ] {
        assert_eq!(reader.search(&changed).await.unwrap_err().code, ErrorCode::Invalid);
    }
    let all = reader.streamed(&query("*")).await;
    assert_eq!(reader.streamed(&SearchRequest { limit: Some(45), ..next }).await, all[10..55]);
    assert_eq!(reader.streamed(&SearchRequest { limit: Some(0), ..query("*") }).await, []);
}

#[tokio::test]
async fn nothing_is_planned_again_once_a_hit_has_gone_out() {
    let world = World::with_segments(2, 30).await;
    let reader = world.reader(1, &[]);
    let mut stream = reader.stream(&query("*")).await;
    assert!(!stream.try_next().await.unwrap().unwrap().hits.is_empty());
    disturb(&world, 0).await;
    reader.workers[0].take_calls();
    reader.workers[0].fail(Some(WorkerError::Declined));
    assert!(stream.try_next().await.is_err() && stream.next().await.is_none());
    assert_eq!(reader.workers[0].take_calls(), ["fetch"]);
}

#[tokio::test]
async fn a_stream_works_only_while_it_is_read_and_frees_its_place_when_dropped() {
    let world = World::with_segments(2, 300).await;
    let reader = world.reader(1, &["search.namespace_concurrency=1"]);
    let mut stream = reader.stream(&query("*")).await;
    stream.try_next().await.unwrap();
    tokio::time::pause();
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    assert_eq!(reader.workers[0].take_calls(), ["rank", "fetch"]);
    assert_eq!(reader.search(&query("*")).await.unwrap_err().code, ErrorCode::Overloaded);
    drop(stream);
    assert_eq!(reader.workers[0].take_calls(), [""; 0]);
    reader.search(&query("*")).await.unwrap();
}

#[tokio::test]
async fn a_stream_ends_before_its_generation_can_be_collected() {
    let world = World::with_segments(1, 300).await;
    let mut stream = world.reader(1, &[]).stream(&query("*")).await;
    world.pass(24 * 3600);
    stream.try_next().await.unwrap();
    world.pass(1);
    assert!(stream.try_next().await.unwrap_err().message().contains("gc.max_stream_lifetime"));
}
