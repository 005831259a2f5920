//! Sorts, aggregations and explanations, against a naive reading of the same documents.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
};

use serde_json::{Value, json};
use ysearch_model::{Entropy, SeededEntropy};
use ysearch_proto::v1::{Hit, SearchRequest};
use ysearch_service::{ErrorCode, builder::Builder};

use crate::world::{Reader, SPREAD, World, keys, ns, query};

const SCHEMA: &str = r#"{"fields": [
    {"name": "body", "type": "text"}, {"name": "n", "type": "number"}, {"name": "rare", "type": "number"},
    {"name": "tags", "type": "keyword", "repeated": true}, {"name": "sizes", "type": "number", "repeated": true},
    {"name": "at", "type": "timestamp"}]}"#;
const QUERIES: [&str; 5] = ["*", "w0 w3^2 (w1 AND w2)", "+w1 -w2", "\"w0 w1\" w*", "n:[0 TO 9] w4"];

/// Overlapping batches and deletes, with values that are missing, shared and repeated.
async fn random_world(seed: u64) -> World {
    let (world, entropy) = (World::new().await, SeededEntropy::new(seed));
    let below = |bound: u64| entropy.next_u64() % bound;
    world.builder.apply_schema(&ns(), SCHEMA).await.unwrap();
    for batch in 0..2 + below(5) {
        let document = |_| {
            let words = Vec::from_iter((0..1 + below(6)).map(|_| format!("w{}", below(6))));
            json!({
                "id": format!("d{}", below(500)),
                "body": words.join(" "),
                "n": (below(8) > 0).then(|| below(60) as i64 - 30),
                "rare": (batch == 1).then(|| below(1000) as f64 / 4.0),
                "tags": Vec::from_iter((0..below(3)).map(|_| "t".repeat(below(7) as usize))),
                "sizes": Vec::from_iter((0..below(4)).map(|_| below(30))),
                "at": format!("{}-{:02}-{:02}T00:00:00Z", 1969 + below(2), 1 + below(12), 1 + below(28)),
            })
        };
        world.push(Value::from_iter((0..20 + below(200)).map(document)).to_string()).await;
    }
    world.delete((0..40).map(|_| below(500))).await;
    world
}

fn values(hit: &Hit, field: &str) -> Vec<Value> {
    let mut values = match serde_json::from_str::<Value>(&hit.fields_json).unwrap()[field].take() {
        _ if field == "_score" => vec![(-hit.score).into()],
        Value::Array(values) => values,
        Value::Null => Vec::new(),
        value => vec![value],
    };
    values.sort_by(compare);
    values.dedup();
    values
}

fn compare(one: &Value, other: &Value) -> Ordering {
    (one.as_f64(), one.as_str()).partial_cmp(&(other.as_f64(), other.as_str())).unwrap()
}

async fn all(reader: &Reader, request: SearchRequest) -> Vec<Hit> {
    reader.search(&SearchRequest { limit: Some(1000), ..request }).await.unwrap().hits
}

#[tokio::test]
async fn a_sort_equals_sorting_all_hits_through_pages_streams_and_any_workers() {
    for seed in 0..3 {
        let world = random_world(seed).await;
        let (one, (remote, _servers)) = (world.reader(1, &[]), world.remote_reader(2).await);
        let readers = [&one, &remote, &world.reader(5, &[SPREAD])];
        let places = all(&one, query("*")).await;
        let sorts =
            ["n", "-n", "-rare", "rare,-n", "-tags,at", "sizes", "-n,_score", "_score,tags", "-at"];
        for (turn, sort) in sorts.into_iter().enumerate() {
            let text = QUERIES[(turn + seed as usize) % QUERIES.len()];
            let criteria = || {
                sort.split(',').map(|name| (name.trim_start_matches('-'), name.starts_with('-')))
            };
            let leading = |hit: &Hit| -> Vec<_> {
                criteria()
                    .map(|(field, descends)| {
                        values(hit, field)
                            .into_iter()
                            .reduce(|first, next| if descends { next } else { first })
                    })
                    .collect()
            };
            let mut expected = Vec::from_iter(
                all(&one, query(text)).await.into_iter().map(|hit| (leading(&hit), hit)),
            );
            expected.sort_by_cached_key(|(_, hit)| {
                places.iter().position(|place| place.key == hit.key)
            });
            expected.sort_by(|(one, _), (other, _)| {
                let orders =
                    one.iter().zip(other).zip(criteria()).map(|(pair, (_, descends))| match pair {
                        (Some(one), Some(other)) if descends => compare(other, one),
                        (Some(one), Some(other)) => compare(one, other),
                        (one, other) => one.is_none().cmp(&other.is_none()),
                    });
                orders.fold(Ordering::Equal, Ordering::then)
            });
            let expected = Vec::from_iter(expected.into_iter().map(|(_, hit)| hit));

            let mut request =
                SearchRequest { sort: sort.split(',').map(Into::into).collect(), ..query(text) };
            assert!(remote.streamed(&request).await == expected, "{text} by {sort}");
            let mut paged = Vec::new();
            for (page, reader) in readers.iter().cycle().enumerate() {
                request.limit = Some([3, 40][page % 2]);
                let reply = reader.search(&request).await.unwrap();
                paged.extend(reply.hits);
                request.cursor = reply.cursor;
                if request.cursor.is_none() {
                    break;
                }
            }
            assert_eq!(keys(&paged), keys(&expected), "{text} by {sort}");
            assert!(paged == expected && paged.len() > 5);
        }
    }
}

fn buckets<K: Ord + Into<Value>>(
    hits: &[Hit],
    field: &str,
    bucket: impl Fn(&Value) -> K,
) -> Vec<Value> {
    let mut counts = BTreeMap::<K, u64>::new();
    for key in
        hits.iter().flat_map(|hit| BTreeSet::from_iter(values(hit, field).iter().map(&bucket)))
    {
        *counts.entry(key).or_default() += 1;
    }
    counts.into_iter().map(|(key, count)| json!({"value": key.into(), "count": count})).collect()
}

#[tokio::test]
async fn aggregations_equal_counting_all_hits_on_any_workers() {
    let asked = json!({
        "tags": {"terms": {"field": "tags", "limit": 4}},
        "n": {"stats": {"field": "n"}},
        "by 7": {"histogram": {"field": "n", "interval": 7}},
        "sizes": {"histogram": {"field": "sizes", "interval": 10}},
        "ranges": {"range": {"field": "sizes", "ranges": [{"to": 12}, {"from": 5, "to": 20}, {"from": 99}]}},
        "months": {"date_histogram": {"field": "at", "interval": "month"}},
    });
    for seed in 0..3 {
        let world = random_world(seed).await;
        let (one, (remote, _servers)) = (world.reader(1, &[]), world.remote_reader(3).await);
        for text in QUERIES {
            let hits = all(&one, query(text)).await;
            let mut tags = buckets(&hits, "tags", |tag| tag.as_str().unwrap().to_owned());
            tags.sort_by(|one, other| compare(&other["count"], &one["count"]));
            tags.truncate(4);
            let n = Vec::from_iter(
                hits.iter().flat_map(|hit| values(hit, "n")).filter_map(|n| n.as_i64()),
            );
            let sum: i64 = n.iter().sum();
            let range = |from: Option<u64>, to: Option<u64>| {
                let holds =
                    |size: &Value| size.as_u64() >= from && size.as_u64() < to.or(Some(u64::MAX));
                json!({"from": from, "to": to, "count": hits.iter().filter(|hit| values(hit, "sizes").iter().any(holds)).count()})
            };
            let floor =
                |width: i64| move |value: &Value| value.as_i64().unwrap().div_euclid(width) * width;
            let expected = json!({
                "tags": {"buckets": tags},
                "n": {"count": n.len(), "min": n.iter().min(), "max": n.iter().max(), "sum": sum, "mean": sum as f64 / n.len() as f64},
                "by 7": {"buckets": buckets(&hits, "n", floor(7))},
                "sizes": {"buckets": buckets(&hits, "sizes", floor(10))},
                "ranges": {"buckets": [range(None, Some(12)), range(Some(5), Some(20)), range(Some(99), None)]},
                "months": {"buckets": buckets(&hits, "at", |at| format!("{}-01T00:00:00Z", &at.as_str().unwrap()[..7]))},
            });
            for reader in [&one, &remote] {
                let request =
                    SearchRequest { aggregations_json: Some(asked.to_string()), ..query(text) };
                let reply = reader.search(&request).await.unwrap();
                assert_eq!(
                    serde_json::from_str::<Value>(&reply.aggregations_json.unwrap()).unwrap(),
                    expected,
                    "{text}"
                );
                assert_eq!(reply.hits, hits[..10]);
            }
        }
    }
}

#[tokio::test]
async fn neighbouring_large_integers_stay_apart_in_sorts_and_facets() {
    let world = World::new().await;
    world
        .push(
            r#"[{"id": "a", "n": 1678358612977389568}, {"id": "b", "n": 1678358612977389569}]"#
                .into(),
        )
        .await;
    let aggregations_json = Some(r#"{"n": {"terms": {"field": "n"}}}"#.to_owned());
    let request = SearchRequest { sort: vec!["-n".into()], aggregations_json, ..query("*") };
    let reply = world.reader(1, &[]).search(&request).await.unwrap();
    assert_eq!(keys(&reply.hits), ["b", "a"]);
    let facets = reply.aggregations_json.unwrap();
    assert!(
        facets.contains("1678358612977389568") && facets.contains("1678358612977389569"),
        "{facets}"
    );
}

#[tokio::test]
async fn an_explanation_adds_up_to_its_score_and_a_snippet_needs_no_fields() {
    let world = random_world(9).await;
    let (reader, _servers) = world.remote_reader(2).await;
    for text in QUERIES {
        for hit in all(&reader, SearchRequest { explain: true, ..query(text) }).await {
            let parts: Vec<Value> = serde_json::from_str(&hit.explanation_json.unwrap()).unwrap();
            let sum: f64 = parts.iter().map(|part| part["score"].as_f64().unwrap()).sum();
            assert!((sum - f64::from(hit.score)).abs() < 1e-5, "{text}: {parts:?}");
        }
    }
    for hit in
        all(&reader, SearchRequest { highlight: true, fields: Some(<_>::default()), ..query("w3") })
            .await
    {
        let [found] = &hit.highlights[..] else { panic!("{hit:?}") };
        let marked =
            found.offsets.iter().map(|span| &found.text[span.start as usize..span.end as usize]);
        assert!(marked.eq(found.text.matches("w3")) && hit.fields_json == "{}");
    }
}

#[tokio::test]
async fn an_unsuitable_field_is_refused_with_its_name_and_the_fix() {
    let world = random_world(0).await;
    let reader = world.reader(1, &["limits.buckets=20"]);
    let sorted = |field: &str| SearchRequest { sort: vec![field.into()], ..query("*") };
    let aggregated = |one: Value| SearchRequest {
        aggregations_json: Some(json!({"a": one}).to_string()),
        ..query("*")
    };
    for (request, words) in [
        (sorted("-body"), ["body", "filterable"]),
        (sorted("tag"), ["tag", "nearest"]),
        (aggregated(json!({"terms": {"field": "id"}})), ["id", "filterable"]),
        (aggregated(json!({"stats": {"field": "tags"}})), ["tags", "use terms"]),
        (
            aggregated(json!({"histogram": {"field": "at", "interval": 1}})),
            ["at", "date_histogram"],
        ),
        (aggregated(json!({"histogram": {"field": "n", "interval": 0}})), ["n", "above zero"]),
        (aggregated(json!({"date_histogram": {"field": "at", "interval": "1M"}})), ["at", "month"]),
        (aggregated(json!({"terms": {"field": "n", "size": 1}})), ["size", "limit"]),
        (aggregated(json!({"histogram": {"field": "n", "interval": 1}})), ["20", "limits.buckets"]),
    ] {
        let error = reader.search(&request).await.unwrap_err();
        std::assert_matches!(error.code, ErrorCode::Invalid | ErrorCode::LimitExceeded);
        assert!(words.iter().all(|word| error.message.contains(word)), "{error}");
    }
}
