use std::io::Write;

use clap::Parser;
use serde_json::{Value, json};

use super::*;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    options: InputOptions,
}

fn batches_of(
    name: &str,
    content: &[u8],
    flags: &[&str],
    schema: Option<&str>,
) -> Result<Vec<Batch>> {
    let options = Flags::try_parse_from([&["push"], flags].concat())?.options;
    let target = Target { key: "id".into(), schema: schema.map(Schema::from_json).transpose()? };
    let folder = tempfile::tempdir()?;
    let path = folder.path().join(name);
    std::fs::write(&path, content)?;
    let mut batches =
        Input { options, target, progress: ProgressBar::hidden() }.read_ahead(vec![path]);
    std::iter::from_fn(|| batches.blocking_recv()).collect()
}

fn lines_of(name: &str, content: impl AsRef<[u8]>) -> Result<Vec<(Place, String)>> {
    let mut lines = Vec::new();
    for batch in batches_of(name, content.as_ref(), &[], None)? {
        let text = String::from_utf8_lossy(&batch.documents);
        lines.extend(
            batch.found.iter().map(|found| found.place).zip(text.lines().map(str::to_owned)),
        );
    }
    Ok(lines)
}

pub(super) fn documents_of(name: &str, content: impl AsRef<[u8]>) -> Result<Vec<Value>> {
    read_with(name, content, &[], None)
}

pub(super) fn read_with(
    name: &str,
    content: impl AsRef<[u8]>,
    flags: &[&str],
    schema: Option<&str>,
) -> Result<Vec<Value>> {
    documents_in(&batches_of(name, content.as_ref(), flags, schema)?)
}

fn documents_in(batches: &[Batch]) -> Result<Vec<Value>> {
    let lines =
        batches.iter().flat_map(|batch| batch.documents.split_inclusive(|&byte| byte == b'\n'));
    lines.map(|line| Ok(serde_json::from_slice(line)?)).collect()
}

pub(super) fn faults_of(name: &str, content: &[u8]) -> Vec<String> {
    let batch = batches_of(name, content, &[], None).unwrap().remove(0);
    let fault = |line| Some(format!("{}: {}", batch.locate(line), batch.fault(line)?));
    (1..=batch.len() as u64).filter_map(fault).collect()
}

#[test]
fn every_way_of_saving_json_gives_the_same_documents() {
    let documents = [json!({"id": 1, "t": "é  \"}]\\", "o": {"a": [1, {}]}}), json!({"id": 2})];
    let [first, second] = &documents;
    let lines = format!("{first}\n{second}\n");
    let utf16 = format!("\u{feff}{lines}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let gzip = |text: String| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), <_>::default());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let texts = [
        lines.clone(),
        format!("\n{first}\r\n  \r\n{second}"),
        format!("\u{feff}{first}\n\u{feff}{second}\n"),
        format!("{first}\r{second}\r"),
        format!("{first}{second}"),
        format!("{first},\n{second},\n"),
        format!("{first:#}\n{second:#}\n"),
        format!("[{first},{second}]"),
        format!("[{first}]\n[{second},]\n"),
        format!("\u{feff}{:#}", json!(documents)).replace('\n', "\r\n"),
    ];
    let packed = [
        utf16,
        [gzip(format!("{first}\n")), gzip(format!("{second}\n"))].concat(),
        zstd::encode_all(lines.as_bytes(), 1).unwrap(),
    ];
    for content in texts.map(String::into_bytes).into_iter().chain(packed) {
        let read = documents_of("file", &content).unwrap();
        assert_eq!(read, documents, "{}", String::from_utf8_lossy(&content));
    }
}

#[test]
fn a_bad_document_keeps_its_place_and_spoils_no_other() {
    let lines = lines_of("a.jsonl", "{\"id\": 1\n\n{\"id\": 2}\n").unwrap();
    assert_eq!(
        lines,
        [(Place::Line(1), "{\"id\": 1".into()), (Place::Line(3), "{\"id\": 2}".into())]
    );

    let items = lines_of("a.json", "[{\"n\": 1\n  2}, 7,\n{\"t\": \"a\nb\"},\n{}]").unwrap();
    let place = |line, number| Place::Document { line, number };
    let expected = [
        (place(1, 1), "{\"n\": 1 2}"),
        (place(2, 2), "7"),
        (place(3, 3), "{\"t\": \"a\rb\"}"),
        (place(5, 4), "{}"),
    ];
    assert_eq!(items, expected.map(|(place, text)| (place, text.to_owned())));
}

#[test]
fn a_file_that_is_cut_short_is_an_error() {
    let packed = zstd::encode_all(&b"{\"id\": 1}\n"[..], 1).unwrap();
    let cases: [(&[u8], _); 3] = [
        (b"[{\"id\": 1},\n{\"id\": ", "line 2: document 2 never ends"),
        (b"[{\"id\": 1},", "the array is never closed"),
        (&packed[..packed.len() - 2], "unpacking zstd"),
    ];
    for (content, cause) in cases {
        let message = format!("{:#}", lines_of("cut.json", content).unwrap_err());
        assert!(message.contains("cut.json") && message.contains(cause), "{message}");
    }
}

#[test]
fn batches_hold_every_document_once_across_buffers() {
    let documents = Vec::from_iter((0..40_000).map(|id| json!({"id": id, "t": "a \\\" b"})));
    let batches = batches_of(
        "a.json",
        format!("{:#}", json!(documents)).as_bytes(),
        &["--batch-size=100KiB"],
        None,
    );
    let batches = batches.unwrap();
    assert!(batches.iter().all(|batch| batch.documents.len() <= 100 << 10));
    assert_eq!(batches.iter().position(|batch| batch.is_last), Some(batches.len() - 1));
    assert_eq!(documents_in(&batches).unwrap(), documents);
}

#[test]
fn a_named_encoding_is_decoded() {
    let batches =
        batches_of("a.jsonl", b"{\"t\": \"caf\xe9\"}", &["--encoding=latin1"], None).unwrap();
    assert_eq!(batches[0].documents, "{\"t\": \"café\"}\n");
}
