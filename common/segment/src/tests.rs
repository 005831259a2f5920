//! What goes into a segment comes back out of it, and damage is named.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use serde_json::json;
use ysearch_model::{
    CommitStamp, Digest, DocumentId, FieldId, NamespaceName, Record, Schema, SegmentId, Value,
    Version,
};
use ysearch_proto::storage::{SegmentManifest, SegmentSummary};
use ysearch_store::{BlockCache, Bucket, Path, StoreError, attempt_all, names};

use crate::{container::FAMILY_NAMES, *};

const ID: SegmentId = SegmentId(7);

fn schema() -> Schema {
    let fields = json!([
        {"name": "body", "type": "text", "repeated": true},
        {"name": "v", "type": "vector", "dimensions": 2},
        {"name": "tag", "type": "keyword", "repeated": true},
    ]);
    Schema::from_json(&json!({"key": "id", "fields": fields}).to_string()).unwrap()
}

fn field(name: &str) -> FieldId {
    schema().field(name).unwrap().id
}

fn namespace() -> NamespaceName {
    "notes".parse().unwrap()
}

/// A segment's objects, which a test may change before it opens them.
#[derive(Clone)]
struct Objects {
    summary: SegmentSummary,
    content: BTreeMap<Path, Vec<u8>>,
}

impl Objects {
    /// Takes each record's key, version and JSON, which a tombstone lacks.
    fn build(records: &[(String, u64, Option<String>)]) -> (Self, Vec<Superseded>) {
        let records: Vec<_> = (records.iter())
            .map(|(key, version, source)| Record {
                key,
                version: Version::integer(*version),
                stamp: CommitStamp(1),
                source: source.as_deref(),
            })
            .collect();
        let mut files = BTreeMap::new();
        let built = build(ID, &schema(), &records, &mut files).unwrap();
        let object = |(name, bytes)| (names::segment_file(&namespace(), ID, name), bytes);
        let mut content: BTreeMap<_, _> = files.into_iter().map(object).collect();
        content.insert(names::segment_commit(&namespace(), ID), built.commit.into());
        (Self { summary: built.summary, content }, built.superseded)
    }

    /// Too large to be one object. The payloads do not compress.
    fn large() -> Self {
        let record = |number: u32| {
            let hash = |part| blake3::hash(format!("{number} {part}").as_bytes()).to_string();
            let noise: String = (0..24).map(hash).collect();
            let body = format!("{}common word{number}", "again ".repeat(number as usize % 7));
            let source = json!({"id": number, "body": body, "tag": format!("t{}", number % 3), "v": [1, number], "_payload": noise});
            (number.to_string(), 1, Some(source.to_string()))
        };
        Self::build(&(0..1200).map(record).collect::<Vec<_>>()).0
    }

    async fn open(&self) -> Result<(BlockCache, Segment), StoreError> {
        let cache = BlockCache::new(Bucket::in_memory(), 64 << 20);
        for (object, bytes) in &self.content {
            cache.bucket().put_once(object, Bytes::copy_from_slice(bytes)).await?;
        }
        let segment = Segment::open(&cache, &namespace(), &self.summary).await?;
        Ok((cache, segment))
    }

    /// Touches every block of [`Self::large`].
    async fn read_all(&self) -> Result<(), StoreError> {
        let (cache, segment) = self.open().await?;
        let body = segment.text_field(field("body")).unwrap();
        let tag = segment.value_field(field("tag")).unwrap();
        segment.key_run(&cache).await?;
        segment.find_key(&cache, DocumentId::of_key("1")).await?;
        let read = cache.read(|blocks| {
            body.lengths(blocks)?;
            tag.column(blocks)?;
            let vectors = segment.vector_field(field("v")).unwrap();
            let cells = 0..vectors.centres(blocks, vectors.dimensions as usize)?.radii.len();
            attempt_all(cells.map(|cell| vectors.cell(blocks, cell)))?;
            attempt_all(["t0", "t1", "t2"].map(|key| tag.documents(blocks, key.as_bytes())))?;
            attempt_all(
                (0..self.summary.documents).map(|at| segment.row(blocks, at, Content::Vectors)),
            )?;
            attempt_all((0..self.summary.documents).map(|ordinal| {
                attempt_all(segment.forward(blocks, ordinal)?.into_iter().map(|term| {
                    let term = str::from_utf8(&term.term).unwrap();
                    body.statistics(blocks, term)?;
                    body.postings_with_positions(blocks, term)
                }))
            }))
        });
        read.await.map(drop)
    }
}

fn document(key: &str, version: u64, source: serde_json::Value) -> (String, u64, Option<String>) {
    (key.into(), version, Some(source.to_string()))
}

#[tokio::test]
async fn the_highest_copy_of_each_key_is_kept_and_tombstones_come_last() {
    let (objects, superseded) = Objects::build(&[
        ("gone".into(), 5, None),
        document("a", 2, json!({"id": "a", "body": "first"})),
        document("gone", 3, json!({"id": "gone", "body": "older"})),
        document("a", 2, json!({"id": "a", "body": "later line", "_payload": "AQI="})),
    ]);
    assert_eq!(superseded, [(1, 3), (2, 0)].map(|(loser, winner)| Superseded { loser, winner }));
    assert_eq!((objects.summary.documents, objects.summary.records), (1, 2));
    assert_eq!(objects.content.len(), 1, "a small segment is one object");

    let (cache, segment) = objects.open().await.unwrap();
    let rows = fetch(&cache, &[(&segment, 0), (&segment, 1)], Content::Vectors).await.unwrap();
    let stored: serde_json::Value = serde_json::from_str(&rows[0].stored).unwrap();
    assert_eq!(stored, json!({"id": "a", "body": "later line"}));
    assert_eq!(rows[0].payload, Some(vec![1, 2]));
    assert_eq!((&*rows[1].key, &rows[1].version), ("gone", &Version::integer(5)));
    let find = async |key| segment.find_key(&cache, DocumentId::of_key(key)).await.unwrap();
    assert_eq!(find("gone").await.map(|entry| (entry.ordinal, entry.tombstone)), Some((1, true)));
    assert_eq!(find("never").await, None);
}

#[tokio::test]
async fn terms_positions_forward_rows_and_values_come_back() {
    let (objects, _) = Objects::build(&[
        document(
            "long",
            1,
            json!({"id": "long", "body": ["to be or not to", "be"], "tag": ["y", "x"]}),
        ),
        document("short", 1, json!({"id": "short", "body": "Be", "tag": "y"})),
    ]);
    let (cache, segment) = objects.open().await.unwrap();
    let body = segment.text_field(field("body")).unwrap();
    let tag = segment.value_field(field("tag")).unwrap();
    let read = cache.read(|blocks| {
        assert_eq!(body.statistics(blocks, "be")?, TermStatistics { documents: 2, occurrences: 3 });
        let (postings, positions) = body.postings_with_positions(blocks, "be")?.unwrap();
        assert_eq!(postings.window(0).unwrap().offsets(), [0, 1]);
        assert_eq!(
            [0, 1].map(|at| Vec::from_iter(positions.of(at))),
            [&[0][..], &[1, 105]],
            "shorter first"
        );
        assert!(body.postings(blocks, "b")?.is_none());

        let forward = segment.forward(blocks, 1)?;
        let counts: Vec<_> = forward.iter().map(|term| (&term.term[..], term.count)).collect();
        assert_eq!(counts, [(&b"be"[..], 2), (b"not", 1), (b"or", 1), (b"to", 2)]);
        assert!(forward.iter().all(|term| term.hash == term_hash(field("body"), &term.term)));

        let mut key = Vec::new();
        Value::Text("x".into()).sort_key(&mut key);
        assert_eq!(tag.documents(blocks, &key)?.unwrap().window(0).unwrap().offsets(), [1]);
        let column = tag.column(blocks)?;
        assert!(matches!(&*column, Column::Repeated { values, .. } if *values == [1, 0, 1]));
        Ok(())
    });
    read.await.unwrap();
}

#[tokio::test]
async fn vectors_of_other_dimensions_than_the_schemas_are_damage() {
    let (cache, segment) = Objects::large().open().await.unwrap();
    let vectors = segment.vector_field(field("v")).unwrap();
    let error = cache.read(|blocks| vectors.centres(blocks, 999).map(drop)).await.unwrap_err();
    assert!(error.to_string().contains("dimensions"), "{error}");
}

#[tokio::test]
async fn a_flipped_byte_a_cut_or_a_missing_file_in_any_family_is_named() {
    let sound = Objects::large();
    assert_eq!(sound.content.len(), FAMILY_NAMES.len(), "the commit, and all but a merge's diff");
    sound.read_all().await.unwrap();
    for (object, bytes) in &sound.content {
        let mut flipped = bytes.clone();
        flipped[bytes.len() / 2] ^= 1;
        for damaged in [Some(flipped), Some(bytes[..bytes.len() - 1].to_vec()), None] {
            let mut objects = sound.clone();
            objects.content.remove(object);
            objects.content.extend(damaged.map(|bytes| (object.clone(), bytes)));
            let verify = async {
                let (cache, segment) = objects.open().await?;
                segment.verify(cache.bucket()).await
            };
            for error in [objects.read_all().await.unwrap_err(), verify.await.unwrap_err()] {
                assert!(error.to_string().contains(object.as_ref()), "{object}: {error}");
            }
        }
    }
}

#[tokio::test]
async fn a_newer_format_is_refused_by_its_number() {
    let (mut objects, _) = Objects::build(&[document("a", 1, json!({"id": "a"}))]);
    let commit = SegmentManifest { format: FORMAT + 1, ..<_>::default() }.encode_to_vec();
    objects.summary.commit_size = commit.len() as u64;
    objects.summary.commit_digest = Digest::of(&commit).to_bytes();
    objects.content.insert(names::segment_commit(&namespace(), ID), commit);
    let error = objects.open().await.err().unwrap().to_string();
    assert!(error.contains("it has format 9, and this release reads format 8"), "{error}");
}
