//! The manual's steps for erasing a document leave none of its text.

use std::{collections::BTreeSet, fs, path::Path};

use serde_json::json;
use ysearch_catalog::Catalog;
use ysearch_segment::{Content, Segment, fetch};
use ysearch_store::{BlockCache, Bucket};

use crate::{
    cluster::Store,
    harness::{SWEEP_AT_ONCE, eventually, files_under},
};

const SECRET: &str = "zyxsecret";
/// A spool that stays until it is flushed, and a cache that is quick to scan.
const SETTINGS: [&str; 2] = ["cache.disk_bytes=16MiB", "ingest.seal_age=1h"];

fn holds_secret(bytes: &[u8]) -> bool {
    memchr::memmem::find(bytes, SECRET.as_bytes()).is_some()
}

/// Files that hold the text as it is, such as spools and generations.
fn plain_traces(folder: &Path) -> BTreeSet<String> {
    let files = files_under(folder).into_iter();
    let holding = files.filter(|path| fs::read(path).is_ok_and(|bytes| holds_secret(&bytes)));
    holding.map(|path| path.strip_prefix(folder).unwrap().display().to_string()).collect()
}

/// The parts of segments that hold it packed. A segment that the head lacks cannot be opened, so
/// it counts as a trace.
#[tokio::main(flavor = "current_thread")]
async fn packed_traces(folder: &Path) -> BTreeSet<&'static str> {
    let (bucket, namespace) = (Bucket::folder(folder).unwrap(), "n".parse().unwrap());
    let head = Catalog::new(bucket.clone(), "n".parse().unwrap()).latest(None).await;
    let (head, cache) = (head.unwrap().unwrap(), BlockCache::new(bucket, 1 << 20));
    let mut traces = BTreeSet::new();
    let mut note = |part, is_trace: bool| traces.extend(is_trace.then_some(part));
    for path in files_under(&folder.join("ns/n/segments")) {
        let mut ids = head.state.segments.iter().map(|segment| segment.id.to_string());
        note("old segment", !ids.any(|id| path.parent().unwrap().ends_with(id)));
    }
    for active in &head.state.segments {
        let segment = Segment::open(&cache, &namespace, &active.summary).await.unwrap();
        for ordinal in 0..active.summary.documents {
            let row =
                fetch(&cache, &[(&segment, ordinal)], Content::Vectors).await.unwrap().remove(0);
            note("stored", row.stored.contains(SECRET));
            note("payload", row.payload.is_some_and(|payload| holds_secret(&payload)));
            let terms = cache.read(|blocks| segment.forward(blocks, ordinal)).await.unwrap();
            note("terms", terms.iter().any(|term| holds_secret(&term.term)));
        }
        let removed = segment.statistics_diff(&cache).await.unwrap().into_iter();
        note(
            "statistics diff",
            removed.filter_map(|removed| removed.term).any(|term| holds_secret(&term)),
        );
    }
    traces
}

#[test]
fn the_erasure_steps_leave_no_trace() {
    let store = Store::folder();
    let bucket = Path::new(&store.url);
    let mut server = store.server(&["serve"]);
    server.arguments.extend(
        SETTINGS
            .into_iter()
            .chain(SWEEP_AT_ONCE)
            .flat_map(|setting| ["--set", setting])
            .map(String::from),
    );
    server.restart();
    let person = json!({"id": "gone", "name": SECRET, "_payload": "enl4c2VjcmV0"});
    let others = (0..50).map(|id| json!({"id": id, "name": format!("kept {id}")}));
    server.push("n", others.chain([person.clone()]));
    server.run(&["catalog", "snapshot", "n", "backup"]).succeeds();
    assert_eq!(server.keys("n", &[SECRET]), ["gone"]);
    server.pipe(&["push", "n", "-", "--no-flush"], person.to_string()).succeeds();
    assert_eq!(packed_traces(bucket), ["payload", "stored", "terms"].into());
    assert!(plain_traces(bucket).iter().any(|file| file.contains("catalog/")));
    assert!(plain_traces(&server.data()).iter().any(|file| file.starts_with("spool")));

    server.run(&["delete", "n", "gone"]).succeeds();
    server.run(&["compact", "n", "--purge-deleted"]).succeeds();
    server.run(&["catalog", "snapshot", "n", "backup", "--remove"]).succeeds();
    eventually("the sweeps have taken all but the head", || {
        server.run(&["gc", "n"]).succeeds();
        (!packed_traces(bucket).contains("old segment") && plain_traces(bucket).is_empty())
            .then_some(())
    });
    assert!(server.terminate().success());
    fs::remove_dir_all(server.data().join("cache")).unwrap();
    server.restart();

    assert_eq!(packed_traces(bucket), [].into());
    assert_eq!(plain_traces(&server.data()), [].into());
    assert_eq!(server.keys("n", &["kept"]).len(), 50);
}
