//! The layout of the database. No key is a prefix of another.
//!
//! ```text
//! d <peer>                                  the disk that a peer was first seen with
//! g <group> 0 h                             the state's header, which names its copy
//! g <group> 0 l <index>                     a log entry
//! g <group> 0 p, g <group> 0 v              the last purged entry; the vote
//! g <group> 0 s <copy> <shelf> <record>     the state's records
//! m, n                                      this member; the last fresh number
//! x <range>                                 keys to sweep
//! ```

use std::ops::Range;

use ysearch_service::control::protocol::{GroupName, MemberId};

pub type Key = Vec<u8>;

pub fn member() -> Key {
    b"m".into()
}

pub fn peer_disk(peer: MemberId) -> Key {
    [&b"d"[..], &peer.to_be_bytes()].concat()
}

pub(super) fn last_number() -> Key {
    b"n".into()
}

pub(super) fn garbage(range: &Range<Key>) -> Key {
    [&b"x"[..], blend(range).as_slice()].concat()
}

fn blend(range: &Range<Key>) -> [u8; 16] {
    xxhash_rust::xxh3::xxh3_128(&[&range.start[..], &range.end].concat()).to_be_bytes()
}

pub(super) fn all_garbage() -> Range<Key> {
    under(b"x".into())
}

pub(super) fn part(key: &[u8], number: u16) -> Key {
    [key, &number.to_be_bytes()].concat()
}

pub(super) fn split_part(stored: &[u8]) -> (&[u8], u16) {
    let split = stored.split_last_chunk();
    split.map_or((stored, u16::MAX), |(key, number)| (key, u16::from_be_bytes(*number)))
}

/// The keys that start with a prefix, which must have a byte below 255.
pub fn under(prefix: Key) -> Range<Key> {
    let mut end = prefix.clone();
    while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
    *end.last_mut().expect("every key starts with a letter") += 1;
    prefix..end
}

#[derive(Clone)]
pub struct GroupKeys(Key);

impl GroupKeys {
    pub fn new(group: &GroupName) -> Self {
        let name = match group {
            GroupName::Root => "",
            GroupName::Namespace(namespace) => namespace.as_str(),
        };
        Self([b"g", name.as_bytes(), b"\0"].concat())
    }

    pub fn all(&self) -> Range<Key> {
        under(self.0.clone())
    }

    pub fn header(&self) -> Key {
        self.key(b'h', &[])
    }

    pub fn entry(&self, index: u64) -> Key {
        self.key(b'l', &index.to_be_bytes())
    }

    pub fn purged(&self) -> Key {
        self.key(b'p', &[])
    }

    pub fn vote(&self) -> Key {
        self.key(b'v', &[])
    }

    /// With an empty `record`, the prefix of the whole copy.
    pub fn record(&self, copy: u64, record: &[u8]) -> Key {
        let mut key = self.key(b's', &copy.to_be_bytes());
        key.extend_from_slice(record);
        key
    }

    fn key(&self, kind: u8, rest: &[u8]) -> Key {
        [&self.0[..], &[kind], rest].concat()
    }
}
