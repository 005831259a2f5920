//! Fields that were inferred as text, though a person would take them for numbers or dates. A
//! range over one compares strings, which its owner should hear before a search misleads them.

use ysearch_model::{FieldKind, Schema, Value};

use super::{
    Batch,
    table::{DATE_FORMATS, Decimal, Kind},
};

const SAMPLED_DOCUMENTS: usize = 200;
const SHOWN_BYTES: usize = 40;
const MAX_UNIT_CHARACTERS: usize = 4;

/// A sentence for each such field of `schema` that `earlier` lacks.
pub fn lookalikes(schema: &Schema, earlier: Option<&Schema>, batch: &Batch) -> Vec<String> {
    let mut samples = vec![Vec::new(); schema.fields.len()];
    let lines = batch.documents.split(|&byte| byte == b'\n').take(SAMPLED_DOCUMENTS);
    for (line, json) in (1..).zip(lines) {
        let document = str::from_utf8(json).ok().and_then(|json| schema.read(json).ok());
        for (field, value) in document.map(|document| document.values).unwrap_or_default() {
            if let Value::Text(text) = value {
                samples[field].push((line, text.into_owned()));
            }
        }
    }
    let fields = schema.fields.iter().zip(samples).filter(|(field, _)| {
        field.kind == FieldKind::Text
            && earlier.is_none_or(|old| old.index_of(&field.name).is_none())
    });
    let notes = fields.filter_map(|(field, mut sample)| {
        sample.retain(|(_, text)| !text.is_empty());
        let ((line, text), cause) = explain(&sample)?;
        let (name, text) = (&field.name, &text[..text.floor_char_boundary(SHOWN_BYTES)]);
        let place = batch.locate(*line);
        Some(format!(
            "warning: {name:?} is text, so ranges compare it as such: {text:?} ({place}) {cause}"
        ))
    });
    notes.collect()
}

fn explain(sample: &[(u64, String)]) -> Option<(&(u64, String), &'static str)> {
    let (first, number) = (sample.first()?, Kind::Number(Decimal::Point));
    let is_all = |kind: &Kind| sample.iter().all(|(_, text)| kind.read(text).is_some());
    if is_all(&number) {
        return Some((first, "is a number in quotes"));
    }
    for (kind, cause) in [(&number, "is not a number"), (&Kind::Time(None), "is not a date")] {
        let strays = Vec::from_iter(sample.iter().filter(|(_, text)| kind.read(text).is_none()));
        if strays.len() * 2 < sample.len() {
            // Digits with a leading zero are a code, and are meant as text.
            let is_code = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
            return strays.into_iter().find(|(_, text)| !is_code(text)).map(|stray| (stray, cause));
        }
    }
    if DATE_FORMATS.iter().any(|&format| is_all(&Kind::Time(Some(format.to_owned())))) {
        return Some((first, "is not written as 2020-01-31"));
    }
    let has_unit = |text: &str| {
        let short = |(_, unit): &(&str, &str)| unit.chars().count() <= MAX_UNIT_CHARACTERS;
        let amount = text.split_once(' ').filter(short).map_or(text, |(amount, _)| amount);
        number.read(amount.trim_matches(['$', '€', '£', '¥', '%'])).is_some()
    };
    sample.iter().all(|(_, text)| has_unit(text)).then_some((first, "has a unit"))
}
