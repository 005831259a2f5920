//! Where a reply's JSON differs from its fields. Absent fields are left out, `x_json` is embedded
//! as `x`, bytes are base64, and 64-bit integers stay numbers.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde::{Serialize, Serializer, ser::Error};
use serde_json::value::RawValue;

use crate::v1::WriteState;

/// A `String`, or an `Option` of one.
pub trait Text {
    fn text(&self) -> &str;
}

impl Text for String {
    fn text(&self) -> &str {
        self
    }
}

impl Text for Option<String> {
    fn text(&self) -> &str {
        self.as_deref().unwrap_or("null")
    }
}

/// Numbers keep their digits. Line breaks, which JSON allows only between tokens, become spaces,
/// so that a reply is always one line.
pub fn embed<S: Serializer>(json: &impl Text, serializer: S) -> Result<S::Ok, S::Error> {
    let (json, one_line) = (json.text(), |json: &str| json.replace(['\n', '\r'], " "));
    let replaced = (json.contains('\n') || json.contains('\r')).then(|| one_line(json));
    let raw: &RawValue =
        serde_json::from_str(replaced.as_deref().unwrap_or(json)).map_err(S::Error::custom)?;
    raw.serialize(serializer)
}

pub fn base64<S: Serializer>(bytes: &Option<Bytes>, serializer: S) -> Result<S::Ok, S::Error> {
    bytes.as_ref().map(|bytes| BASE64_STANDARD.encode(bytes)).serialize(serializer)
}

pub fn write_state<S: Serializer>(state: &i32, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(match WriteState::try_from(*state).map_err(S::Error::custom)? {
        WriteState::Validated => "validated",
        WriteState::Spooled => "spooled",
        WriteState::Published => "published",
    })
}
