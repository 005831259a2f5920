//! Segments in a bucket in memory, beside the documents that went into them.

use std::{collections::BTreeMap, sync::Arc};

use roaring::RoaringBitmap;
use serde_json::json;
use ysearch_model::{
    CommitStamp, Limits, NamespaceName, Query, Record, Schema, SegmentId, Syntax, Version,
};
use ysearch_search::{LiveSegment, Partial, Plan, Question, Statistics};
use ysearch_segment::{Content, Segment, build, fetch};
use ysearch_store::{BlockCache, Bucket, names};

/// Each with its weight and its `b`.
pub const TEXT_FIELDS: [(&str, f32, f32); 2] = [("title", 2.0, 0.4), ("body", 1.0, 0.75)];

/// A word is a number, written `w7`.
#[derive(Clone, Debug, Default)]
pub struct Document {
    pub texts: [Vec<u16>; 2],
    pub tags: Vec<u16>,
    pub year: Option<u16>,
    pub is_dead: bool,
}

pub struct Index {
    pub schema: Schema,
    pub cache: BlockCache,
    pub segments: Vec<LiveSegment>,
    /// For each segment, by ordinal.
    pub documents: Vec<Vec<Document>>,
}

pub fn spell(words: &[u16]) -> Vec<String> {
    words.iter().map(|word| format!("w{word}")).collect()
}

pub fn question(query: &str) -> Question {
    let query = Query::parse(query, Syntax::Query, &Limits::default()).unwrap();
    Question { query: Some(query), ..Question::default() }
}

impl Index {
    pub async fn new(bucket: Bucket, segments: Vec<Vec<Document>>) -> Self {
        let text =
            |(name, weight, b)| json!({"name": name, "type": "text", "weight": weight, "b": b});
        let [title, body] = TEXT_FIELDS.map(text);
        let tag = json!({"name": "tag", "type": "keyword", "repeated": true});
        let fields = json!([title, body, tag, {"name": "year", "type": "number"}]);
        let schema = json!({"key": "id", "matching": false, "fields": fields});
        let mut index = Self {
            schema: Schema::from_json(&schema.to_string()).unwrap(),
            cache: BlockCache::new(bucket, 256 << 20),
            segments: Vec::new(),
            documents: Vec::new(),
        };
        for documents in segments {
            index.add(documents).await;
        }
        index
    }

    async fn add(&mut self, documents: Vec<Document>) {
        let source = |(number, document): (usize, &Document)| {
            let [title, body] = document.texts.each_ref().map(|text| spell(text).join(" "));
            let (tag, year) = (spell(&document.tags), document.year);
            let source =
                json!({"id": number, "title": title, "body": body, "tag": tag, "year": year});
            (number.to_string(), source.to_string())
        };
        let sources: Vec<_> = documents.iter().enumerate().map(source).collect();
        let records: Vec<_> = (sources.iter())
            .map(|(key, source)| Record {
                key,
                version: Version::integer(1),
                stamp: CommitStamp(1),
                source: Some(source),
            })
            .collect();
        let (id, mut files) = (SegmentId(self.segments.len() as u128), BTreeMap::new());
        let built = build(id, &self.schema, &records, &mut files).unwrap();
        files.insert(names::SEGMENT_COMMIT, built.commit.into());
        let namespace: NamespaceName = "test".parse().unwrap();
        for (name, bytes) in files {
            let object = names::segment_file(&namespace, id, name);
            self.cache.bucket().put_once(&object, bytes.into()).await.unwrap();
        }
        let segment = Segment::open(&self.cache, &namespace, &built.summary).await.unwrap();
        let ordinals: Vec<_> = (0..built.summary.documents).map(|at| (&segment, at)).collect();
        let rows = fetch(&self.cache, &ordinals, Content::Key).await.unwrap();
        let documents: Vec<_> =
            rows.iter().map(|row| documents[row.key.parse::<usize>().unwrap()].clone()).collect();
        let live: RoaringBitmap =
            (0..).zip(&documents).filter(|(_, one)| !one.is_dead).map(|(at, _)| at).collect();
        self.segments.push(LiveSegment::new(Arc::new(segment), &live));
        self.documents.push(documents);
    }

    /// With the segments dealt out to some shards.
    pub async fn search(&self, question: &Question, limit: usize, shards: usize) -> Partial {
        let plan = Plan::new(&self.schema, question, &Limits::default()).unwrap();
        let (mut prepared, mut statistics) = (Vec::new(), Statistics::default());
        for shard in 0..shards {
            let own: Vec<_> = self.segments.iter().skip(shard).step_by(shards).cloned().collect();
            let shard = plan.prepare(&self.cache, &own).await.unwrap();
            statistics.add(&shard.statistics());
            prepared.push(shard);
        }
        Partial::merge(prepared.iter().map(|shard| shard.rank(&statistics, limit, true)), limit)
    }
}
