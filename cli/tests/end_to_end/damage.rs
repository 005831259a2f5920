//! Damage in the bucket is an error that names the object, and never another answer.

use std::{collections::BTreeSet, fs, path::Path};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::{
    cluster::Store,
    harness::{Server, files_under},
};

/// Enough for a segment whose families are files of their own.
const DOCUMENTS: u32 = 4000;

fn loaded(server: Server) -> Server {
    let mut random = StdRng::seed_from_u64(6);
    let documents = (0..DOCUMENTS).map(|id| {
        let words = (0..60).map(|_| format!(" w{}", random.random_range(0..20_000)));
        json!({"id": id, "body": format!("every document{}", String::from_iter(words)), "n": id})
    });
    server.push("n", documents);
    server
}

fn answers(server: &Server) -> Vec<(u16, Value)> {
    let requests = [
        json!({"query": "\"every document\" w7", "count": true}),
        json!({"filter": "n:[10 TO 3000]", "count": true}),
        json!({"filter": "n:7 OR id:9"}),
    ];
    Vec::from_iter(requests.map(|request| {
        let (status, reply) = server.http("POST", "n/search", request);
        (status, json!([reply["hits"], reply["total"], reply["error"]]))
    }))
}

fn flip_a_byte(path: &Path, bytes: &[u8]) {
    let mut flipped = bytes.to_vec();
    flipped[bytes.len() / 2] ^= 1;
    fs::write(path, flipped).unwrap();
}

fn cut(path: &Path, bytes: &[u8]) {
    fs::write(path, &bytes[..bytes.len() / 2]).unwrap();
}

fn remove(path: &Path, _: &[u8]) {
    fs::remove_file(path).unwrap();
}

#[test]
fn harm_to_any_family_names_the_object() {
    let mut server = loaded(Server::serve());
    let sound = answers(&server);
    assert!(sound.iter().all(|answer| answer.0 == 200), "{sound:?}");
    let bucket = server.data().join("bucket");
    let objects = files_under(&bucket.join("ns/n/segments"));
    assert!(objects.len() > 10, "{objects:?}");

    let mut noticed_by_searches = BTreeSet::new();
    for path in objects {
        let object = path.strip_prefix(&bucket).unwrap().to_str().unwrap();
        let bytes = fs::read(&path).unwrap();
        for harm in [flip_a_byte, cut, remove] {
            harm(&path, &bytes);
            server.restart();
            for (answer, sound) in
                answers(&server).iter().zip(&sound).filter(|pair| pair.0 != pair.1)
            {
                let is_loud = answer.0 == 500 && answer.1.to_string().contains(object);
                assert!(is_loud, "{object}: {answer:?} instead of {sound:?}");
                noticed_by_searches
                    .insert(path.file_prefix().unwrap().to_str().unwrap().to_owned());
            }
            server.run(&["catalog", "verify", "n"]).fails_with(&[object]);
        }
        fs::write(&path, bytes).unwrap();
    }
    for family in ["segment", "meta", "terms", "postings", "positions", "stored"] {
        assert!(noticed_by_searches.contains(family), "{family}: {noticed_by_searches:?}");
    }
    assert_eq!(answers(&server), sound, "a mended object is read again");
}

#[test]
fn the_cache_changes_no_answer() {
    // Only a bucket outside the data folder gets a cache on disk.
    let store = Store::folder();
    let mut server = loaded(store.start(&["serve", "--set", "cache.disk_bytes=16MiB"]));
    let cold = answers(&server);
    assert_eq!(cold[0].1[1], DOCUMENTS);
    assert_eq!(answers(&server), cold);
    server.terminate();
    server.restart();
    assert_eq!(answers(&server), cold);
    server.kill();
    fs::remove_dir_all(server.data().join("cache")).unwrap();
    server.arguments.extend(["--set", "cache.memory_bytes=0"].map(String::from));
    server.restart();
    assert_eq!(answers(&server), cold);
}
