use super::*;
use crate::{DocumentError, Value};

const ARTICLES: &str = r#"{"fields": [
    {"name": "title", "type": "text", "b": 0.6},
    {"name": "year", "type": "number", "stored": false}]}"#;

fn apply(current: Option<&Schema>, json: &str) -> Result<Schema, SchemaError> {
    SchemaDraft::from_json(json)?.apply(current, &Limits::default())
}

fn observe_all(mut inference: Inference, documents: &[&str]) -> Schema {
    documents.iter().for_each(|json| inference.observe(json).unwrap());
    inference.finish()
}

fn infer(documents: &[&str]) -> Schema {
    observe_all(Inference::first(None, &Limits::default()).unwrap(), documents)
}

fn summary(schema: &Schema) -> String {
    let describe = |field: &Field| {
        let many = if field.repeated { "[]" } else { "" };
        let long = if field.filterable { "" } else { "!" };
        format!("{}:{}{many}{long}", field.name, field.kind)
    };
    schema.fields.iter().map(describe).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_digest_does_not_depend_on_how_a_schema_was_written() {
    let schema = apply(None, ARTICLES).unwrap();
    let spelled_out = r#"{"key": "id", "matching": true, "fields": [
        {"id": 2, "type": "number", "name": "year", "stored": false, "filterable": true},
        {"id": 1, "name": "title", "type": "text", "b": 0.60, "weight": 1, "analyzer": "unicode-simple-v1"}]}"#;
    assert_eq!(apply(None, spelled_out).unwrap().to_json(), schema.to_json());
    assert_ne!(apply(None, &ARTICLES.replace("0.6", "0.7")).unwrap().to_json(), schema.to_json());
    assert_eq!(Schema::from_json(&schema.to_json()).unwrap(), schema);
    assert!(schema.to_json().contains(r#""b":0.6,"#));
}

#[test]
fn an_invalid_schema_is_refused_with_its_cause() {
    let cases = [
        (r#"{"name": "a", "type": "vector"}"#, "needs `dimensions`"),
        (r#"{"name": "a", "type": "vector", "dimensions": 8193}"#, "limits.dimensions"),
        (r#"{"name": "a", "type": "string"}"#, "the types are: text"),
        (r#"{"name": "a", "type": "text", "wieght": 2}"#, "wieght"),
        (r#"{"name": "a", "type": "text", "b": 2}"#, "`b` must be"),
        (r#"{"name": "a", "type": "text", "weight": 1e99}"#, "`weight` must be"),
        (r#"{"name": "a", "type": "text", "analyzer": "x"}"#, "no analyzer"),
        (r#"{"name": "a", "type": "number", "weight": 2}"#, "is for text fields"),
        (r#"{"name": "_version", "type": "text"}"#, "reserved"),
        (r#"{"name": "a", "type": "text", "id": 4294967295}"#, "at most"),
        (r#"{"name": "a", "type": "text"}, {"name": "a", "type": "bool"}"#, "twice"),
        (r#"{"id": 1, "name": "a", "type": "text"}, {"id": 1, "name": "b", "type": "text"}"#, "ID"),
    ];
    for (fields, cause) in cases {
        let error = apply(None, &format!(r#"{{"fields": [{fields}]}}"#)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_compatible_change_gives_the_next_version_and_keeps_ids() {
    let first = apply(None, ARTICLES).unwrap();
    assert_eq!(apply(Some(&first), ARTICLES).unwrap(), first);
    let grown = r#"{"fields": [{"name": "new", "type": "bool"}, {"name": "year", "type": "number"},
                               {"name": "title", "type": "text", "weight": 3}]}"#;
    let second = apply(Some(&first), grown).unwrap();
    assert_eq!(
        (second.version, summary(&second).as_str()),
        (2, "title:text! year:number new:bool")
    );
}

#[test]
fn an_incompatible_change_shows_the_difference() {
    let first = apply(None, ARTICLES).unwrap();
    let cases = [
        (r#""number""#, r#""keyword""#, r#"field "year": type number -> keyword"#),
        (r#""year""#, r#""date""#, r#"field "year": removed"#),
        (r#""year""#, r#""date", "id": 2"#, "renamed, or its ID 2 reused"),
        (r#""year""#, r#""year", "id": 7"#, "id 2 -> 7"),
        (r#""b": 0.6"#, r#""stored": false"#, "stored true -> false"),
        (r#""b": 0.6"#, r#""indexed": false"#, "indexed true -> false"),
        (r#""b": 0.6"#, r#""filterable": true"#, "filterable false -> true"),
        (r#""b": 0.6"#, r#""repeated": true"#, "repeated false -> true"),
        (r#""fields""#, r#""key": "url", "fields""#, r#"key "id" -> "url""#),
        (r#""fields""#, r#""message": "A", "fields""#, r#"message "" -> "A""#),
        (r#""fields""#, r#""matching": false, "fields""#, "matching true -> false"),
    ];
    for (old, new, difference) in cases {
        let error = apply(Some(&first), &ARTICLES.replace(old, new)).unwrap_err().to_string();
        assert!(error.contains(difference), "{error}");
    }
}

#[test]
fn an_unknown_field_names_the_nearest() {
    let error = apply(None, ARTICLES).unwrap().field("titel").unwrap_err();
    assert_eq!(error.nearest.as_deref(), Some("title"));
}

#[test]
fn inference_finds_a_type_that_every_value_fits() {
    let long = format!(r#"{{"id": 3, "body": "{}"}}"#, "x".repeat(257));
    let schema = infer(&[
        r#"{"id": 1, "n": 1, "at": "", "mixed": 7, "tags": "a", "gone": null, "body": "b", "zip": "01"}"#,
        r#"{"id": 2, "n": 1.5, "at": "2020-01-31", "mixed": "x", "tags": ["b"], "by": [{"ok": true}]}"#,
        &long,
    ]);
    let expected = "n:number at:timestamp mixed:text tags:text[] body:text! zip:text by.ok:bool[]";
    assert_eq!((schema.version, summary(&schema).as_str()), (1, expected));
}

#[test]
fn an_inferred_schema_reads_later_documents_of_another_shape() {
    let schema = infer(&[r#"{"id": 1, "title": "a", "n": 1}"#]);
    let later = schema.read(r#"{"id": 2, "title": [1984, "b"], "n": ["2.5", ""]}"#).unwrap();
    let number = Value::Number("2.5".parse().unwrap());
    let text = |text: &'static str| Value::Text(text.into());
    assert_eq!(later.values, [(0, text("1984")), (0, text("b")), (1, number)]);
    assert!(matches!(schema.read(r#"{"id": 2, "n": "many"}"#), Err(DocumentError::Field(_))));
}

#[test]
fn new_fields_mint_the_next_version_whoever_found_them_first() {
    let (first, limits) = (infer(&[r#"{"id": 1, "a": 1}"#]), Limits::default());
    let grow = |json| observe_all(Inference::extending(&first, &limits), &[json]);
    assert_eq!(grow(r#"{"id": 2, "a": 2}"#), first);
    let (second, rival) = (grow(r#"{"id": 2, "b": 1}"#), grow(r#"{"id": 2, "c": true, "b": "x"}"#));
    let third = second.extended(&rival, &limits).unwrap();
    assert_eq!((third.version, summary(&third).as_str()), (3, "a:number b:number c:bool"));
    assert_eq!(third.extended(&rival, &limits).unwrap(), third);
}

#[test]
fn a_refused_document_or_a_tombstone_adds_no_field() {
    let mut inference = Inference::first(None, &Limits { fields: 2, ..Limits::default() }).unwrap();
    inference.observe(r#"{"id": 1, "a": 1}"#).unwrap();
    inference.observe(r#"{"id": 1, "b": 1, "_deleted": true}"#).unwrap();
    assert!(inference.observe(r#"{"c": 1}"#).is_err());
    assert!(matches!(
        inference.observe(r#"{"id": 1, "d": 1, "e": 1}"#),
        Err(DocumentError::Limit(_))
    ));
    assert_eq!(summary(&inference.finish()), "a:number");
}

#[test]
fn applying_a_change_ends_inference() {
    let inferred = infer(&[r#"{"id": 1, "a": "x"}"#]);
    assert_eq!(apply(Some(&inferred), &inferred.to_json()).unwrap(), inferred);
    let applied = apply(Some(&inferred), &inferred.to_json().replace("0.75", "0.5")).unwrap();
    let refusal =
        Inference::extending(&applied, &Limits::default()).observe(r#"{"id": 1, "b": 1}"#);
    assert!(matches!(refusal, Err(DocumentError::UnknownField(_))));
}
