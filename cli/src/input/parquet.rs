//! Parquet: a row becomes a document, with lists as arrays, and structs and maps as objects.

use std::{fs::File, io::Write};

use anyhow::{Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use indicatif::ProgressBar;
use jiff::{SignedDuration, civil};
use parquet::{
    basic::{ConvertedType, LogicalType, TimeUnit},
    file::reader::{FileReader, SerializedFileReader},
    record::{Field, Row, reader::RowIter},
    schema::types::{SchemaDescPtr, Type},
};

use super::{Documents, Found, Place};

pub(super) const MAGIC: &[u8] = b"PAR1";

struct Parquet {
    rows: RowIter<'static>,
    schema: SchemaDescPtr,
    read: u64,
    progress: ProgressBar,
    /// A row's share of the bytes that the progress bar has yet to count.
    row_bytes: u64,
}

pub(super) fn open(
    file: File,
    uncounted_bytes: u64,
    progress: &ProgressBar,
) -> Result<Box<dyn Documents>> {
    let reader = SerializedFileReader::new(file)?;
    let metadata = reader.metadata().file_metadata();
    let (schema, row_bytes) =
        (metadata.schema_descr_ptr(), uncounted_bytes / metadata.num_rows().max(1) as u64);
    for column in schema.columns() {
        let is_interval = column.converted_type() == ConvertedType::INTERVAL;
        ensure!(
            !is_interval,
            "column {} is an interval; export it as a number or text",
            column.path()
        );
    }
    let rows = RowIter::from_file_into(Box::new(reader));
    Ok(Box::new(Parquet { rows, schema, read: 0, progress: progress.clone(), row_bytes }))
}

impl Documents for Parquet {
    fn read_into(&mut self, out: &mut Vec<u8>) -> Result<Option<Found>> {
        let Some(row) = self.rows.next().transpose()? else { return Ok(None) };
        write_row(&row, self.schema.root_schema(), out)?;
        self.read += 1;
        self.progress.inc(self.row_bytes);
        Ok(Some(Place::Row(self.read).into()))
    }
}

fn write_row(row: &Row, kind: &Type, out: &mut Vec<u8>) -> Result<()> {
    let columns = row.get_column_iter().zip(kind.get_fields());
    let present = columns.filter(|((_, value), _)| **value != Field::Null);
    write_all(b"{}", present, out, |((name, value), kind), out| {
        write_member(name, value, kind, out)
    })
}

fn write_member(name: &str, value: &Field, kind: &Type, out: &mut Vec<u8>) -> Result<()> {
    serde_json::to_writer(&mut *out, name)?;
    out.push(b':');
    write_value(value, kind, out)
}

fn write_all<T>(
    brackets: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    out.push(brackets[0]);
    for item in items {
        write(item, out)?;
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.push(brackets[1]);
    Ok(())
}

/// The row reader knows only the older annotations, so `kind` tells nanoseconds and UUIDs.
fn write_value(value: &Field, kind: &Type, out: &mut Vec<u8>) -> Result<()> {
    let logical = kind.get_basic_info().logical_type_ref();
    match (value, logical) {
        (Field::Group(row), _) => write_row(row, kind, out)?,
        (Field::ListInternal(list), _) => {
            let kind = element_of(kind);
            write_all(b"[]", list.elements(), out, |item, out| write_value(item, kind, out))?;
        }
        (Field::MapInternal(map), _) => {
            let kind = &kind.get_fields()[0].get_fields()[1];
            write_all(b"{}", map.entries(), out, |(key, value), out| match key {
                Field::Str(name) => write_member(name, value, kind, out),
                other => write_member(&other.to_string(), value, kind, out),
            })?;
        }
        (Field::Str(text), _) => serde_json::to_writer(out, text)?,
        (Field::Bytes(bytes), Some(LogicalType::Uuid)) => {
            write!(out, "\"{}\"", uuid::Uuid::from_slice(bytes.data())?)?;
        }
        // Older writers do not mark their strings.
        (Field::Bytes(bytes), _) => match bytes.as_utf8() {
            Ok(text) if kind.name() != "_payload" => serde_json::to_writer(out, text)?,
            _ => write!(out, "\"{}\"", BASE64_STANDARD.encode(bytes.data()))?,
        },
        // JSON has no NaN, which stands for a missing value: these write it as null.
        (Field::Float16(number), _) => serde_json::to_writer(out, &number.to_f32())?,
        (Field::Float(number), _) => serde_json::to_writer(out, number)?,
        (Field::Double(number), _) => serde_json::to_writer(out, number)?,
        (Field::Decimal(_), _) => write!(out, "{}", value.to_string().trim_end_matches('.'))?,
        (&Field::Date(days), _) => {
            write!(
                out,
                "\"{}\"",
                since_1970(SignedDuration::from_hours(i64::from(days) * 24))?.date()
            )?;
        }
        (&Field::TimestampMillis(count), _) => {
            write_instant(SignedDuration::from_millis(count), out)?
        }
        (&Field::TimestampMicros(count), _) => {
            write_instant(SignedDuration::from_micros(count), out)?
        }
        (&Field::Long(count), Some(LogicalType::Timestamp(time))) => {
            write_instant(duration(count, &time.unit), out)?
        }
        (&Field::TimeMillis(count), _) => {
            write_time(SignedDuration::from_millis(count.into()), out)?
        }
        (&Field::TimeMicros(count), _) => write_time(SignedDuration::from_micros(count), out)?,
        (&Field::Long(count), Some(LogicalType::Time(time))) => {
            write_time(duration(count, &time.unit), out)?
        }
        // Null, booleans and integers print as JSON does.
        _ => write!(out, "{value}")?,
    }
    Ok(())
}

/// A list has three levels, or in old files two or one.
fn element_of(list: &Type) -> &Type {
    if list.is_primitive() || list.get_basic_info().converted_type() != ConvertedType::LIST {
        return list;
    }
    let repeated = &list.get_fields()[0];
    let is_element = repeated.is_primitive()
        || repeated.get_fields().len() > 1
        || repeated.name() == "array"
        || repeated.name().ends_with("_tuple");
    if is_element { repeated } else { &repeated.get_fields()[0] }
}

fn duration(count: i64, unit: &TimeUnit) -> SignedDuration {
    match unit {
        TimeUnit::MILLIS => SignedDuration::from_millis(count),
        TimeUnit::MICROS => SignedDuration::from_micros(count),
        TimeUnit::NANOS => SignedDuration::from_nanos(count),
    }
}

/// Civil, since `jiff::Timestamp` ends before 9999-12-31, a common "never".
fn since_1970(elapsed: SignedDuration) -> Result<civil::DateTime> {
    match civil::date(1970, 1, 1).at(0, 0, 0, 0).checked_add(elapsed) {
        Ok(time) => Ok(time),
        Err(_) => bail!("a date is outside the years -9999 to 9999"),
    }
}

fn write_instant(elapsed: SignedDuration, out: &mut Vec<u8>) -> Result<()> {
    Ok(write!(out, "\"{}Z\"", since_1970(elapsed)?)?)
}

fn write_time(since_midnight: SignedDuration, out: &mut Vec<u8>) -> Result<()> {
    Ok(write!(out, "\"{}\"", since_1970(since_midnight)?.time())?)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::input::tests::documents_of;

    const DUCKDB: &[u8] = include_bytes!("../../tests/parquet/duckdb.parquet");
    const PYARROW: &[u8] = include_bytes!("../../tests/parquet/pyarrow.parquet");

    #[test]
    fn every_type_of_duckdb_and_pyarrow_is_read() {
        let first = r#"{"id": 18446744073709551615, "title": "Café", "ratio": 0.1, "price": -0.05,
            "big": 1234567890123456789012, "day": "9999-12-31", "at": "2020-01-31T09:30:00.5Z",
            "nanos": "1969-12-31T23:59:59.123456789Z", "clock": "09:30:00", "tags": ["a", null, "b"],
            "author": {"name": "x", "seen": ["2020-01-31T00:00:00Z"]}, "items": [{"n": 1}, {"n": 2}],
            "flags": {"k": true}, "uuid": "123e4567-e89b-12d3-a456-426614174000", "_payload": "aGk="}"#;
        let expected =
            [first.parse::<Value>().unwrap(), json!({"id": 2, "ratio": null, "tags": []})];
        for content in [DUCKDB, PYARROW, &zstd::encode_all(DUCKDB, 1).unwrap()] {
            assert_eq!(documents_of("a", content).unwrap(), expected);
        }
    }

    #[test]
    fn a_cut_file_is_an_error() {
        assert!(documents_of("a", &DUCKDB[..DUCKDB.len() / 2]).is_err());
    }
}
