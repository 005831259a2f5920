//! A merge keeps all that is known of each live record, and accounts for the rest.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde_json::json;
use ysearch_model::{CommitStamp, FieldId, KeyEntry, Record, Version};
use ysearch_store::{Attempt, Blocks, Bucket, attempt_all, names};

use super::*;
use crate::{Column, Content, ForwardTerm, Row, TermStatistics, WINDOW, build, fetch};

const TEXTS: [&str; 2] = ["title", "body"];

/// Version 1 lacks the title and the vector.
fn schema(version: u32) -> Schema {
    let fields = [
        json!({"id": 1, "name": "body", "type": "text", "repeated": true}),
        json!({"id": 2, "name": "tag", "type": "keyword", "repeated": true}),
        json!({"id": 4, "name": "v", "type": "vector", "dimensions": 3}),
        json!({"id": 3, "name": "title", "type": "text", "filterable": true}),
    ];
    let schema = json!({"version": version, "key": "id", "fields": fields[..2 * version as usize]});
    Schema::from_json(&schema.to_string()).unwrap()
}

async fn upload(
    cache: &BlockCache,
    built: BuiltSegment,
    mut files: BTreeMap<&'static str, Vec<u8>>,
) -> Segment {
    let (namespace, id) = ("n".parse().unwrap(), SegmentId::from_bytes(&built.summary.id).unwrap());
    files.insert(names::SEGMENT_COMMIT, built.commit.into());
    for (name, bytes) in files {
        let object = names::segment_file(&namespace, id, name);
        cache.bucket().put_once(&object, bytes.into()).await.unwrap();
    }
    Segment::open(cache, &namespace, &built.summary).await.unwrap()
}

async fn random_input(
    cache: &BlockCache,
    random: &mut Xoshiro256PlusPlus,
    id: u128,
    size: usize,
) -> MergeInput {
    let schema = schema(random.random_range(1..=2));
    let mut source = |key: &str| {
        let mut words = |most| {
            let count = random.random_range(0..most);
            (0..count).map(|_| format!("w{}", random.random_range(1..3000_u32).isqrt())).collect()
        };
        let [title, one, other, tag]: [Vec<_>; 4] = [3, 60, 3, 3].map(&mut words);
        let padding = "-".repeat(if size > 1000 { 2200 } else { 0 });
        let mut source =
            json!({"id": key, "body": [one.join(" "), other.join(" ") + &padding], "tag": tag});
        if schema.version == 2 {
            source["v"] = json!((!title.is_empty()).then_some([one.len(), other.len(), 1]));
            source["title"] = title.join(" ").into();
        }
        random.random_bool(0.9).then(|| source.to_string())
    };
    let keys = (0..size).map(|number| format!("{id}-{number}"));
    let sources: Vec<_> = keys.map(|key| (source(&key), key)).collect();
    let records: Vec<_> = (sources.iter().zip(0..))
        .map(|((source, key), number)| Record {
            key,
            version: Version::integer(number % 9),
            stamp: CommitStamp(id as u64 + number % 2),
            source: source.as_deref(),
        })
        .collect();
    let mut files = BTreeMap::new();
    let built = build(SegmentId(id), &schema, &records, &mut files).unwrap();
    let dead_share = [0.0, 0.2, 0.2, 1.0][id as usize % 4];
    let dead = (0..size as u32).filter(|_| random.random_bool(dead_share)).collect();
    (upload(cache, built, files).await, dead)
}

/// All that a segment says of one record, with no ordinal in it.
#[derive(Debug, PartialEq)]
struct Described {
    row: Row,
    entry: KeyEntry,
    /// Each with its positions, and its field's length code.
    terms: Vec<(ForwardTerm, Vec<u32>, u8)>,
    tags: Vec<Vec<u8>>,
}

fn terms(
    segment: &Segment,
    blocks: &mut Blocks<'_>,
    ordinal: u32,
) -> Attempt<Vec<(ForwardTerm, Vec<u32>, u8)>> {
    attempt_all(segment.forward(blocks, ordinal)?.into_iter().map(|term| {
        let field = segment.text_field(term.field).unwrap();
        let text = str::from_utf8(&term.term).unwrap();
        let (postings, positions) = field.postings_with_positions(blocks, text)?.unwrap();
        let window = postings.window(ordinal as usize / WINDOW).unwrap();
        let posting =
            window.offsets().binary_search(&((ordinal as usize % WINDOW) as u16)).unwrap();
        let length = field.lengths(blocks)?.from_window(0)[ordinal as usize];
        Ok((term, positions.of(window.first + posting).collect(), length))
    }))
}

fn tags(segment: &Segment, blocks: &mut Blocks<'_>, ordinal: u32) -> Attempt<Vec<Vec<u8>>> {
    let Some(field) = segment.value_field(FieldId(2)) else { return Ok(Vec::new()) };
    let (column, at) = (field.column(blocks)?, ordinal as usize);
    let numbers = match &*column {
        Column::Single(values) => &values[at..=at],
        Column::Repeated { starts, values } => {
            &values[starts[at] as usize..starts[at + 1] as usize]
        }
    };
    attempt_all(numbers.iter().filter(|&&number| number != Column::ABSENT).map(|&number| {
        let key = field.values.entry(blocks, number)?.key().to_vec();
        let documents = field.documents(blocks, &key)?.unwrap();
        assert!(documents.window(0).unwrap().offsets().contains(&(ordinal as u16)));
        Ok(key)
    }))
}

async fn describe(
    cache: &BlockCache,
    (segment, dead): &MergeInput,
    all: &mut BTreeMap<String, Described>,
) {
    let pages = segment.key_run(cache).await.unwrap();
    for entry in
        pages.iter().flat_map(|page| page.entries()).filter(|entry| !dead.contains(entry.ordinal))
    {
        let ordinal = entry.ordinal;
        assert_eq!(segment.find_key(cache, entry.id).await.unwrap().as_ref(), Some(&entry));
        let row = fetch(cache, &[(segment, ordinal)], Content::Vectors).await.unwrap().remove(0);
        let content = cache.read(|blocks| match entry.tombstone {
            true => Ok(<_>::default()),
            false => Ok((terms(segment, blocks, ordinal)?, tags(segment, blocks, ordinal)?)),
        });
        let (terms, tags) = content.await.unwrap();
        all.insert(
            row.key.clone(),
            Described { row, entry: KeyEntry { ordinal: 0, ..entry }, terms, tags },
        );
    }
}

/// Documents and occurrences, by field and term. A field's totals have no term.
type Fold = BTreeMap<(FieldId, Option<Vec<u8>>), (u64, u64)>;

async fn fold(cache: &BlockCache, segment: &Segment, sum: &mut Fold) {
    let mut add = |key, documents: u32, occurrences: u64| {
        let counts = sum.entry(key).or_default();
        *counts = (counts.0 + u64::from(documents), counts.1 + occurrences);
    };
    for id in TEXTS.map(|name| schema(2).field(name).unwrap().id) {
        let (Some(field), Some(totals)) = (segment.text_field(id), segment.field_summary(id))
        else {
            continue;
        };
        add((id, None), totals.documents, totals.tokens);
        for number in 0..field.terms.0.entries() {
            let read = cache.read(|blocks| {
                let term = field.terms.entry(blocks, number)?.key().to_vec();
                let statistics = field.statistics(blocks, str::from_utf8(&term).unwrap())?;
                Ok((term, statistics))
            });
            let (term, TermStatistics { documents, occurrences }) = read.await.unwrap();
            add((id, Some(term)), documents, occurrences.into());
        }
    }
}

async fn check(seed: u64, sizes: &[usize]) -> Segment {
    let (cache, random) =
        (BlockCache::new(Bucket::in_memory(), 64 << 20), &mut SeedableRng::seed_from_u64(seed));
    let (mut inputs, mut before, mut statistics) = (Vec::new(), BTreeMap::new(), Fold::new());
    for (id, &size) in (0..).zip(sizes) {
        let input = random_input(&cache, random, id, size).await;
        describe(&cache, &input, &mut before).await;
        fold(&cache, &input.0, &mut statistics).await;
        inputs.push(input);
    }
    let mut files = BTreeMap::new();
    let built = merge(SegmentId(99), &schema(2), &inputs, &cache, &mut files).await.unwrap();
    let key_run = built.key_run.clone();
    let output = (upload(&cache, built, files).await, RoaringBitmap::new());
    assert_eq!(output.0.key_run(&cache).await.unwrap(), key_run);
    assert_eq!(output.0.summary().records as usize, before.len());

    let (mut after, mut with_diff) = (BTreeMap::new(), Fold::new());
    describe(&cache, &output, &mut after).await;
    assert_eq!(after, before);
    fold(&cache, &output.0, &mut with_diff).await;
    for removed in output.0.statistics_diff(&cache).await.unwrap() {
        let counts = with_diff.entry((removed.field, removed.term)).or_default();
        *counts = (counts.0 + removed.documents, counts.1 + removed.occurrences);
    }
    assert_eq!(with_diff, statistics);
    output.0
}

#[tokio::test]
async fn live_records_and_statistics_survive_a_merge_across_schemas() {
    for (seed, sizes) in (0..).zip([&[1][..], &[1; 8], &[40, 200, 3, 30], &[150, 150, 150]]) {
        check(seed, sizes).await;
    }
}

#[tokio::test]
async fn a_large_merge_makes_a_dictionary_of_its_own() {
    let output = check(9, &[1500, 1500]).await;
    assert!(output.stored.dictionary.at.length > 0);
}

#[tokio::test]
async fn a_key_that_is_live_twice_is_refused() {
    let mut inputs = Vec::new();
    let cache = BlockCache::new(Bucket::in_memory(), 1 << 20);
    for _ in 0..2 {
        inputs.push(random_input(&cache, &mut SeedableRng::seed_from_u64(1), 0, 3).await);
    }
    let merged = merge(SegmentId(99), &schema(2), &inputs, &cache, &mut BTreeMap::new()).await;
    assert!(matches!(merged, Err(SegmentError::LiveTwice(_))));
}
