//! Versions, which decide between copies of a key.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use ulid::Ulid;

use crate::{CommitStamp, Entropy, Malformed, NodeId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum VersionKind {
    Minted,
    Integer,
    String,
}

/// Versions rank by their bytes alone; see [`crate::Rank`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Version {
    kind: VersionKind,
    bytes: Bytes,
}

impl Version {
    /// Rises with the stamp: 48 bits of it, 32 of the node and 48 random ones.
    pub fn mint(stamp: CommitStamp, node: NodeId, entropy: &dyn Entropy) -> Self {
        let rest = u128::from(node.0 as u32) << 48 | u128::from(entropy.next_u64() >> 16);
        Self::new(VersionKind::Minted, Ulid::from_parts(stamp.0, rest).to_string().into())
    }

    /// Padded, so that its bytes compare as the number does.
    pub fn integer(value: u64) -> Self {
        Self::new(VersionKind::Integer, format!("{value:020}").into())
    }

    pub fn string(value: &str) -> Self {
        Self::new(VersionKind::String, value.to_owned().into())
    }

    pub fn new(kind: VersionKind, bytes: Bytes) -> Self {
        Self { kind, bytes }
    }

    /// The least version that beats this one.
    pub fn successor(&self) -> Self {
        self.clone().nth_successor(1)
    }

    pub fn kind(&self) -> VersionKind {
        self.kind
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// As a document's `_version`, from which it is read back exactly.
    pub fn to_json(&self) -> String {
        let text = String::from_utf8_lossy(&self.bytes);
        let given = text.trim_end_matches('\0');
        let successors = text.len() - given.len();
        let value = match self.kind {
            VersionKind::Integer => given.parse::<u64>().unwrap_or_default().to_string(),
            _ => serde_json::Value::from(given).to_string(),
        };
        match (self.kind, successors) {
            (VersionKind::Minted, 0) => format!(r#"{{"minted":{value}}}"#),
            (_, 0) => value,
            (kind, _) => format!(r#"{{"{kind}":{value},"successor":{successors}}}"#),
        }
    }

    /// Reads the object that [`Self::to_json`] writes for a minted version or a successor. Gives
    /// the version as it was first written, and its steps of succession.
    pub(crate) fn from_json_object(json: &str) -> Option<(Self, u16)> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Exported {
            minted: Option<String>,
            integer: Option<u64>,
            string: Option<String>,
            #[serde(default)]
            successor: u16,
        }
        let Exported { minted, integer, string, successor } = serde_json::from_str(json).ok()?;
        let version = match (minted, integer, string) {
            (Some(text), None, None) => {
                Self::new(VersionKind::Minted, Ulid::from_string(&text).ok()?.to_string().into())
            }
            (None, Some(value), None) => Self::integer(value),
            (None, None, Some(text)) if !text.is_empty() || successor > 0 => Self::string(&text),
            _ => return None,
        };
        Some((version, successor))
    }

    pub(crate) fn nth_successor(self, steps: usize) -> Self {
        if steps == 0 {
            self
        } else {
            Self::new(self.kind, [&self.bytes[..], &vec![0; steps]].concat().into())
        }
    }

    /// Appends the stored form: a byte for the kind, then the version's bytes.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.kind as u8);
        out.extend_from_slice(&self.bytes);
    }

    pub fn decode(encoded: &[u8]) -> Result<Self, Malformed> {
        let (kind, bytes) = match encoded {
            [0, bytes @ ..] => (VersionKind::Minted, bytes),
            [1, bytes @ ..] => (VersionKind::Integer, bytes),
            [2, bytes @ ..] => (VersionKind::String, bytes),
            _ => return Err(Malformed("version")),
        };
        Ok(Self::new(kind, Bytes::copy_from_slice(bytes)))
    }
}

/// As the caller gave it, with a `+` for each step of succession.
impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = String::from_utf8_lossy(&self.bytes);
        let given = text.trim_end_matches('\0');
        match (self.kind, given.trim_start_matches('0')) {
            (VersionKind::Integer, "") => formatter.write_str("0")?,
            (VersionKind::Integer, digits) => formatter.write_str(digits)?,
            _ => formatter.write_str(given)?,
        }
        formatter.write_str(&"+".repeat(text.len() - given.len()))
    }
}

impl fmt::Display for VersionKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Minted => "minted",
            Self::Integer => "integer",
            Self::String => "string",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SeededEntropy;

    #[test]
    fn a_successor_beats_its_version_and_loses_to_the_next_number() {
        let successor = Version::integer(99).successor();
        assert!(successor.as_bytes() > Version::integer(99).as_bytes());
        assert!(successor.as_bytes() < Version::integer(100).as_bytes());
        assert_eq!((successor.kind(), successor.to_string()), (VersionKind::Integer, "99+".into()));
    }

    #[test]
    fn every_kind_and_its_successors_survive_as_a_documents_version() {
        let schema = crate::Schema::from_json(r#"{"fields": []}"#).unwrap();
        let minted = Version::mint(CommitStamp(7), NodeId(1), &SeededEntropy::new(1));
        let longest = Version::string(&"\"".repeat(256));
        for version in [minted, Version::integer(0), Version::string("12"), longest] {
            for version in [version.successor().successor(), version.successor(), version] {
                let json = format!(r#"{{"id": 1, "_version": {}}}"#, version.to_json());
                let read = schema.read_within(&json, &crate::Limits::default()).unwrap();
                assert_eq!(read.version, Some(version), "{json}");
            }
        }
    }

    #[test]
    fn minted_versions_rise_with_the_stamp_whatever_the_node() {
        let entropy = SeededEntropy::new(1);
        let earlier = Version::mint(CommitStamp(7), NodeId(u64::MAX), &entropy);
        let later = Version::mint(CommitStamp(8), NodeId(0), &entropy);
        assert_eq!(later.as_bytes().len(), 26);
        assert!(later.as_bytes() > earlier.as_bytes());
    }
}
