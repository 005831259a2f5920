//! One function for each parser, which `cargo fuzz` calls from `.fuzz/`. Each hands what was parsed
//! to the code that uses it. Any error is fine; a panic, a hang or a huge allocation is not.

mod sample;

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use bytes::Bytes;
use tokio::runtime::Runtime;
use tonic::Request;
use ysearch_catalog::{ActiveSegment, Catalog, Follower, Generation};
use ysearch_model::{Digest, FencingEpoch, ManualClock, SegmentId};
use ysearch_proto::v1::{
    FieldNames, Query, SearchRequest, SearchResponse, VectorQuery, query::Form,
    search_server::Search,
};
use ysearch_segment::{Content, Segment};
use ysearch_service::{
    Settings,
    worker::{Job, Page, Pinned, Shard, Worker},
};
use ysearch_store::{BlockCache, Bucket, names};
use ysearch_worker::LocalWorker;

use self::sample::Sample;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    // tokio would otherwise turn a task's panic into an error.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    tokio::runtime::Builder::new_current_thread().enable_time().build().expect("it has no I/O")
});
static SAMPLE: LazyLock<Sample> =
    LazyLock::new(|| RUNTIME.block_on(Sample::write()).expect("the sample is valid"));

/// As a query or a filter, in the language or as a tree, as plain text, or as aggregations.
pub fn query(input: &[u8]) -> Result<()> {
    let (kind, text) = input.split_first().context("no input")?;
    let (text, mut request) = (str::from_utf8(text)?.to_owned(), SearchRequest::default());
    match kind % 6 {
        0 => request.query = language(&text),
        1 => request.filter = language(&text),
        2 => request.query = Some(Query { form: Some(Form::TreeJson(text)) }),
        3 => request.filter = Some(Query { form: Some(Form::TreeJson(text)) }),
        4 => (request.text, request.prefix_last) = (Some(text), true),
        _ => request.aggregations_json = Some(text),
    }
    search(SearchRequest { count: true, highlight: true, explain: kind & 64 != 0, ..request })?;
    Ok(())
}

pub fn cursor(input: &[u8]) -> Result<()> {
    let (kind, edits) = input.split_first().context("no input")?;
    let mut request = SearchRequest { limit: Some(3), ..requests()[usize::from(kind % 4)].clone() };
    let sound = BASE64.decode(search(request.clone())?.cursor.context("no cursor")?)?;
    request.cursor = Some(BASE64.encode(edited(&sound, edits)));
    search(request).map(drop)
}

/// A small segment is one object, which holds its manifest and every family.
pub fn segment(edits: &[u8]) -> Result<()> {
    let Sample { namespace, head, .. } = &*SAMPLE;
    RUNTIME.block_on(async {
        let (bucket, mut active) =
            (Bucket::in_memory(), ActiveSegment::clone(&head.state.segments[0]));
        let object = names::segment_commit(namespace, active.id);
        let commit = edited(&stored(&object).await?, edits);
        active.summary.commit_size = commit.len() as u64;
        active.summary.commit_digest = Digest::of(&commit).to_bytes();
        bucket.put_once(&object, commit).await?;
        let cache = BlockCache::new(bucket, 1 << 20);
        let segment = Segment::open(&cache, namespace, &active.summary).await?;

        let mut generation = Generation::clone(head);
        generation.state.segments = vec![Arc::new(active)];
        let searched = read(&cache, generation).await;
        let records =
            Vec::from_iter((0..segment.summary().records).step_by(7).map(|at| (&segment, at)));
        let fetched = ysearch_segment::fetch(&cache, &records, Content::Vectors).await;
        let (inputs, files) = ([(segment, [3].into())], &mut BTreeMap::new());
        ysearch_segment::merge(SegmentId(1), &head.schema, &inputs, &cache, files).await?;
        searched.and(Ok(fetched.map(drop)?))
    })
}

/// `latest`, a checkpoint or a delta.
pub fn generation(input: &[u8]) -> Result<()> {
    let (Sample { namespace, bucket: sound, head, .. }, bucket) = (&*SAMPLE, Bucket::in_memory());
    let (kind, edits) = input.split_first().context("no input")?;
    RUNTIME.block_on(async {
        let catalog = Catalog::new(bucket.clone(), namespace.clone());
        let ids = Catalog::new(sound.clone(), namespace.clone()).list().await?;
        let id = ids.get(usize::from(*kind) % (ids.len() + 1));
        let target = id.map_or(names::latest(namespace), |id| names::generation(namespace, *id));
        for object in sound.list(&names::namespace(namespace)).await? {
            let edits = if object == target { edits } else { &[] };
            bucket.put_once(&object, edited(&stored(&object).await?, edits)).await?;
        }
        let generation = match id {
            Some(id) => catalog.load(*id, None).await?,
            None => Generation::clone(&*catalog.latest(None).await?.context("no `latest`")?),
        };
        ysearch_catalog::Draft::new(Some(&generation), FencingEpoch::default());
        generation.descends_from(head.id);
        read(&BlockCache::new(bucket, 1 << 20), generation).await
    })
}

pub fn spool(edits: &[u8]) -> Result<()> {
    let file = edited(&SAMPLE.spool_file, edits);
    let contents = ysearch_builder::decode_spool(&file)?.context("no whole frame")?;
    let (schema, files) = (&contents.basis.schema, &mut BTreeMap::new());
    Ok(ysearch_segment::build(SegmentId(1), schema, &contents.records, files).map(drop)?)
}

/// Random bytes would hardly get past a format's first field, so an input is a list of edits to a
/// sound object: two bytes of place, one of kind, and a value.
fn edited(sound: &[u8], edits: &[u8]) -> Bytes {
    let mut bytes = sound.to_vec();
    for &[high, low, kind, value] in edits.as_chunks().0 {
        let place = usize::from(u16::from_be_bytes([high, low]));
        let Some(at) = place.checked_rem(bytes.len()) else { break };
        match kind % 16 {
            0 => bytes.insert(at, value),
            1 => drop(bytes.remove(at)),
            2 => bytes.truncate(at),
            3 => bytes[at..].iter_mut().take(usize::from(value % 12)).for_each(|byte| *byte = 0xff),
            4..8 => bytes[at] ^= 1 << (value % 8),
            _ => bytes[at] = value,
        }
    }
    bytes.into()
}

async fn stored(object: &ysearch_store::Path) -> Result<Bytes> {
    Ok(SAMPLE.bucket.get_revision(object).await?.context("no such object")?.bytes)
}

fn search(request: SearchRequest) -> Result<SearchResponse> {
    let request =
        Request::new(SearchRequest { namespace: SAMPLE.namespace.to_string(), ..request });
    Ok(RUNTIME.block_on(SAMPLE.coordinator.search(request))?.into_inner())
}

/// Runs every request, also after one has failed.
async fn read(cache: &BlockCache, generation: Generation) -> Result<()> {
    let (clock, settings) = (Arc::new(ManualClock::default()), Settings::default());
    let follower = Follower::new(cache.bucket().clone(), clock.clone(), settings.following());
    let worker = LocalWorker::start(cache.clone(), Arc::new(follower), clock, &settings);
    let ranked = Vec::from_iter(0..generation.state.segments.len() as u32);
    let (namespace, generation) = (SAMPLE.namespace.clone(), Arc::new(generation));
    let (pinned, shard) =
        (Pinned { namespace, generation, retained: true }, Shard { ranked, skipped: Vec::new() });
    let mut outcome = worker.find(&pinned, &shard.ranked, "5").await.map(drop);
    for request in requests() {
        let job = Job::new(pinned.clone(), Arc::new(request), &settings.limits)?;
        let (statistics, after, after_key, content) = (None, None, None, Some(Content::Fields));
        let page = Page { statistics, limit: 5, after, after_key, count: true, content };
        outcome = outcome.and(worker.rank(&job, &shard, page).await.map(drop));
    }
    Ok(outcome.map_err(|error| error.into_service_error())?)
}

fn requests() -> [SearchRequest; 5] {
    let plain = SearchRequest { fields: None::<FieldNames>, ..SearchRequest::default() };
    let vector = VectorQuery { field: "v".into(), values: vec![1.0, 2.0], ..<_>::default() };
    let aggregations = r#"{"t": {"terms": {"field": "tag"}}, "s": {"stats": {"field": "n"}}}"#;
    [
        SearchRequest { query: language("raft \"raft leader\" log~1 lea*"), ..plain.clone() },
        SearchRequest { sort: vec!["-n".into(), "tag".into(), "_score".into()], ..plain.clone() },
        SearchRequest { vector: Some(vector), filter: language("n:>1 id:*"), ..plain.clone() },
        SearchRequest {
            query: language("+\"raft log\"~2 -tag:lease"),
            explain: true,
            ..plain.clone()
        },
        SearchRequest { aggregations_json: Some(aggregations.into()), ..plain },
    ]
}

fn language(text: &str) -> Option<Query> {
    Some(Query { form: Some(Form::Language(text.to_owned())) })
}

/// A target that refused even the sound object would explore nothing.
#[test]
fn each_target_takes_the_sound_object_and_refuses_a_cut_one() {
    const CUT: [u8; 4] = [0, 9, 2, 0];
    for target in [segment, spool] {
        target(&[]).unwrap();
        assert!(target(&CUT).is_err());
    }
    for (target, kind) in
        [cursor, generation].into_iter().flat_map(|it| (0..4).map(move |kind| (it, kind)))
    {
        target(&[kind]).unwrap();
        assert!(target(&[&[kind][..], &CUT].concat()).is_err());
    }
    query(b"\0raft AND (log OR n:1)").unwrap();
    assert!(query(b"\0raft AND (log").is_err());
}
