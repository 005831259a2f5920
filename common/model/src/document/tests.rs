use super::*;
use crate::{Limits, Schema};

const SCHEMA: &str = r#"{"fields": [
    {"name": "title", "type": "text"},
    {"name": "n", "type": "number"},
    {"name": "at", "type": "timestamp"},
    {"name": "by.name", "type": "keyword", "repeated": true},
    {"name": "by.secret", "type": "keyword", "repeated": true, "stored": false}]}"#;

fn read(json: &str) -> Result<Document<'_>, DocumentError> {
    Schema::from_json(SCHEMA).unwrap().read_within(json, &Limits::default())
}

fn text(text: &str) -> Value<'_> {
    Value::Text(text.into())
}

#[test]
fn a_plain_document_is_borrowed_whole() {
    let json = r#"{"id": "a", "title": "x", "n": 1678358612977389569, "at": null, "other": null}"#;
    let document = read(json).unwrap();
    assert!(matches!(document.stored, Cow::Borrowed(stored) if stored == json));
    assert!(matches!(document.values[0], (0, Value::Text(Cow::Borrowed("x")))));
    assert_eq!(document.values[1..], [(1, Value::Number(1678358612977389569_u64.into()))]);
}

#[test]
fn a_key_is_the_same_as_a_number_and_as_a_string() {
    for key in ["42", "42.0", r#""42""#, r#""\u00342""#] {
        assert_eq!(read(&format!(r#"{{"id": {key}}}"#)).unwrap().key, "42");
    }
    let wide = "123456789012345678901234567890";
    assert_eq!(read(&format!(r#"{{"id": {wide}}}"#)).unwrap().key, wide);
    let nested = Schema::from_json(r#"{"key": "_id.$oid", "fields": []}"#).unwrap();
    assert_eq!(nested.read(r#"{"_id": {"$oid": "f0"}}"#).unwrap().key, "f0");
}

#[test]
fn unstored_and_reserved_members_are_left_out_and_the_rest_is_untouched() {
    let json = r#"{"id": 1, "n": 1.50, "_version": 7, "_payload": "aGk=", "by.name": "c",
                   "by": [{"name": "a\n", "secret": "s"}, {"name": "b"}]}"#;
    let document = read(json).unwrap();
    let stored = r#"{"id":1,"n":1.50,"by.name":"c","by":[{"name":"a\n"},{"name":"b"}]}"#;
    assert_eq!(document.stored, stored);
    assert_eq!(
        (document.version, document.payload),
        (Some(Version::integer(7)), Some(b"hi".into()))
    );
    assert_eq!(
        document.values[1..],
        [(3, text("c")), (3, text("a\n")), (4, text("s")), (3, text("b"))]
    );
}

#[test]
fn a_version_takes_no_empty_member_or_item_with_it() {
    let members = r#""id":1,"tags":[],"meta":{"a":{}},"other":null,"by":[{},{"name":"b"}]"#;
    let json = format!(r#"{{"_version":7,"_payload":null,{members}}}"#);
    assert_eq!(read(&json).unwrap().stored, format!("{{{members}}}"));
}

#[test]
fn ignored_fields_are_not_stored() {
    let schema = Schema::from_json(r#"{"unknown_fields": "ignore", "fields": []}"#).unwrap();
    assert_eq!(schema.read(r#"{"id": 1, "a": {"b": [1]}}"#).unwrap().stored, r#"{"id":1}"#);
}

#[test]
fn a_projection_asks_once_about_a_vector_and_still_looks_into_nested_arrays() {
    let asked = std::cell::Cell::new(0);
    let keep = |name: &str, _: &str| {
        asked.set(asked.get() + u32::from(name == "v"));
        name == "a.b"
    };
    let kept = project(r#"{"v": [0.5, -1e3, 2], "a": [1, [{"b": 2, "c": 3}]]}"#, &keep).unwrap();
    assert_eq!((&*kept, asked.get()), (r#"{"a":[[{"b":2}]]}"#, 1));
}

#[test]
fn a_tombstone_keeps_only_its_key_and_version() {
    let document =
        read(r#"{"title": "x", "new": 1, "id": 1, "_deleted": true, "_version": "v"}"#).unwrap();
    assert!(document.deleted && document.values.is_empty());
    assert_eq!(document.version, Some(Version::string("v")));
}

#[test]
fn a_bad_document_is_refused_with_field_and_cause() {
    let cases = [
        (r#"{"id": 1, "n": "7"}"#, r#"field "n": expected a number, found "7""#),
        (r#"{"id": 1, "title": 7}"#, r#"field "title": expected a string"#),
        (r#"{"id": 1, "title": {"a": 1}}"#, "found an object"),
        (r#"{"id": 1, "title": ["a"]}"#, "not `repeated`"),
        (r#"{"id": 1, "at": "today"}"#, r#"field "at": expected a timestamp"#),
        (r#"{"id": 1, "titel": "a"}"#, r#"no field "titel"; the nearest is "title""#),
        (r#"{"id": 1, "by": {"name": "a", "name": "b"}}"#, r#"field "by.name": appears twice"#),
        (r#"{"id": 1, "id": 2}"#, "single value"),
        (r#"{"id": 1.5}"#, "expected a key"),
        (r#"{"id": ""}"#, "expected a key"),
        (r#"{"id": null}"#, r#"key field "id" is missing"#),
        (r#"{"id": 1, "_version": -1}"#, "_version"),
        (r#"{"id": 1, "_payload": "?"}"#, "base64"),
        (r#"{"id": 1, "_deleted": "true"}"#, "_deleted"),
        (r#"{"id": 1, "n": 1e999}"#, "out of range"),
        (r#"{"id": 1,}"#, "invalid JSON: trailing comma at column 10, near \"}\""),
        (r#"{"id": 1} x"#, "trailing characters"),
        ("[1]", "must be a JSON object"),
    ];
    for (json, cause) in cases {
        let error = read(json).unwrap_err().to_string();
        assert!(error.contains(cause), "{json}: {error}");
    }
}

#[test]
fn each_limit_is_refused_by_name_and_nothing_short_of_it() {
    type Build = fn(usize) -> String;
    let cases: [(&str, usize, Build); 4] = [
        ("document_bytes", 16 << 20, |size| {
            format!(r#"{{"id":1,"title":"{}"}}"#, "a".repeat(size - 19))
        }),
        ("key_bytes", 1024, |size| format!(r#"{{"id":"{}"}}"#, "a".repeat(size))),
        ("version_bytes", 256, |size| format!(r#"{{"id":1,"_version":"{}"}}"#, "a".repeat(size))),
        ("nesting", 64, |depth| {
            format!(r#"{{"id":1,"a":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1))
        }),
    ];
    for (setting, limit, build) in cases {
        assert!(read(&build(limit)).is_ok(), "{setting}");
        for excess in [limit + 1, limit + 100_000] {
            let error = read(&build(excess)).unwrap_err().to_string();
            assert!(error.contains(&format!("limits.{setting}")), "{error}");
        }
    }
}
