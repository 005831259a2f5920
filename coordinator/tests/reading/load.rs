//! One tenant cannot starve the rest, and memory is bounded.

use std::time::Duration;

use futures::{StreamExt, future::join_all};
use tonic::Request;
use ysearch_proto::v1::{ExportRequest, SearchRequest, search_server::Search};
use ysearch_service::ErrorCode;

use crate::world::{World, documents, ns, query};

fn of(namespace: impl ToString) -> SearchRequest {
    SearchRequest { namespace: namespace.to_string(), ..query("*") }
}

#[tokio::test]
async fn the_excess_of_one_namespace_is_refused_and_others_are_not() {
    let world = World::new().await;
    for name in ["a", "b", "c"] {
        world.push_to(&name.parse().unwrap(), documents(0..5, 0)).await;
    }
    let reader = world.reader(1, &["search.namespace_concurrency=3", "search.concurrency=5"]);
    reader.store.set_latency(Duration::from_millis(1));
    let requests = ["a", "a", "a", "a", "a", "b", "c", "c"].map(of);
    let outcomes = join_all(requests.iter().map(|request| reader.search(request))).await;
    let refused: Vec<_> = outcomes.iter().map(Result::is_err).collect();
    assert_eq!(refused, [false, false, false, true, true, false, false, true]);
    for (at, setting) in [(3, "search.namespace_concurrency"), (7, "search.concurrency")] {
        let error = outcomes[at].as_ref().unwrap_err();
        assert!(error.code == ErrorCode::Overloaded && error.message.contains(setting), "{error}");
    }
    reader.search(&of("a")).await.unwrap();
}

#[tokio::test]
async fn a_timeout_is_an_error_and_ends_the_work() {
    let world = World::with_segments(1, 5).await;
    let reader = world.reader(1, &["search.namespace_concurrency=1"]);
    tokio::time::pause();
    reader.store.set_latency(Duration::from_millis(40));
    let hurried = SearchRequest { timeout: Some("60ms".into()), ..query("*") };
    assert_eq!(reader.search(&hurried).await.unwrap_err().code, ErrorCode::Timeout);
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(reader.store.take_requests().len(), 1, "only the first round ever ended");
    assert_eq!(reader.search(&hurried).await.unwrap().total, Some(5));
}

#[tokio::test]
async fn many_namespaces_are_served_in_turn_within_the_limit() {
    let world = World::new().await;
    for n in 0..40 {
        world.push_to(&n.to_string().parse().unwrap(), documents(0..n + 1, 0)).await;
    }
    let reader = world.reader(1, &["follower.open_bytes=100000"]);
    for n in (0..40).chain(0..40) {
        assert_eq!(reader.search(&of(n)).await.unwrap().total, Some(n + 1));
        assert!((1..=100_000).contains(&reader.workers[0].inner.open_bytes()));
    }
}

#[tokio::test]
async fn an_export_counts_as_a_read_and_has_a_streams_lifetime() {
    let world = World::with_segments(2, 5).await;
    let reader = world.reader(1, &["search.namespace_concurrency=1", "gc.max_stream_lifetime=1m"]);
    let request = ExportRequest { namespace: ns().to_string(), lossy: true, ..<_>::default() };
    let mut export = reader.api.export(Request::new(request)).await.unwrap().into_inner();
    export.next().await.unwrap().unwrap();
    assert_eq!(reader.search(&query("*")).await.unwrap_err().code, ErrorCode::Overloaded);
    world.pass(61);
    assert!(export.next().await.unwrap().unwrap_err().message().contains("max_stream_lifetime"));
    drop(export);
    reader.search(&query("*")).await.unwrap();
}
