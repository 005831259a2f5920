//! Work on many documents at once: export, copy and delete-by-filter. Each reads one generation,
//! and what it writes takes the ordinary ingest path, as JSON Lines.

mod copy;
mod delete;
mod export;
mod load;

use std::fmt::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use ysearch_model::{Schema, Version};
use ysearch_segment::Row;

/// Appends the line from which `push` makes the same record.
fn write_record(lines: &mut String, schema: &Schema, row: &Row) {
    // The stored fields are an object that holds at least the key. A tombstone has none.
    let Some(members) = row.stored.trim_end().strip_suffix('}') else {
        return write_tombstone(lines, schema, &row.key, &row.version);
    };
    // JSON has line breaks only between its tokens.
    lines.extend(members.split(['\n', '\r']));
    if let Some(payload) = &row.payload {
        lines.push_str(",\"_payload\":\"");
        BASE64_STANDARD.encode_string(payload, lines);
        lines.push('"');
    }
    lines.extend([",\"_version\":", &row.version.to_json(), "}\n"]);
}

fn write_tombstone(lines: &mut String, schema: &Schema, key: &str, version: &Version) {
    let (name, key, version) = (Value::from(&*schema.key), Value::from(key), version.to_json());
    writeln!(lines, r#"{{{name}:{key},"_deleted":true,"_version":{version}}}"#)
        .expect("a string takes every write");
}
