//! Key runs: a segment's records sorted by ID, cut into pages that stand alone. The same pages
//! rest in the segment, travel through the Raft log and serve as locators.
//!
//! A page is a count byte, that many fixed-width slots (ID, ordinal, origin number, tombstone),
//! and then the origins. An origin is what a batch's records share: first segment, stamp, version.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    CommitStamp, DocumentId, KeyEntry, Malformed, SegmentId, Version,
    wire::{Reader, Writer},
};

const SLOT_BYTES: usize = 21;
const TOMBSTONE_BIT: u32 = 1 << 31;

/// A non-empty stretch of a key run. Its bytes were checked when it was made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Bytes")]
pub struct KeyPage(Bytes);

type Slot = [u8; SLOT_BYTES];

impl KeyPage {
    /// Small enough that sled keeps a page, with its key, out of its unsynced blob files.
    pub const MAX_BYTES: usize = 4000;

    /// Cuts entries, which must be sorted by ID, into pages.
    pub fn paginate(entries: impl IntoIterator<Item = KeyEntry>) -> impl Iterator<Item = Self> {
        let mut entries = entries.into_iter().peekable();
        std::iter::from_fn(move || {
            let mut page = PageWriter::default();
            while entries.next_if(|entry| page.try_push(entry)).is_some() {}
            page.finish()
        })
    }

    pub fn decode(bytes: Bytes) -> Result<Self, Malformed> {
        let mut reader = Reader(&bytes);
        let count = usize::from(reader.byte()?);
        let (slots, _) = reader.take(count * SLOT_BYTES)?.as_chunks();
        let origins = read_origins(reader)?;
        let ascending = slots.is_sorted_by(|left, right| slot_id(left) < slot_id(right));
        if count == 0 || !ascending || slots.iter().any(|slot| slot_origin(slot) >= origins.len()) {
            return Err(Malformed("key page"));
        }
        Ok(Self(bytes))
    }

    pub fn as_bytes(&self) -> &Bytes {
        &self.0
    }

    pub fn first_id(&self) -> DocumentId {
        slot_id(&self.slots()[0])
    }

    pub fn last_id(&self) -> DocumentId {
        slot_id(&self.slots()[self.slots().len() - 1])
    }

    /// Much cheaper than [`Self::entries`].
    pub fn ids(&self) -> impl ExactSizeIterator<Item = DocumentId> {
        self.slots().iter().map(slot_id)
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = KeyEntry> {
        let origins = self.origins();
        self.slots().iter().map(move |slot| entry(slot, &origins))
    }

    pub fn find(&self, id: DocumentId) -> Option<KeyEntry> {
        let index = self.slots().binary_search_by_key(&id, slot_id).ok()?;
        Some(entry(&self.slots()[index], &self.origins()))
    }

    fn slots(&self) -> &[Slot] {
        &self.0[1..].as_chunks().0[..usize::from(self.0[0])]
    }

    fn origins(&self) -> Vec<Origin> {
        let origins = &self.0[1 + size_of_val(self.slots())..];
        read_origins(Reader(origins)).expect("a page is checked when it is made")
    }
}

impl TryFrom<Bytes> for KeyPage {
    type Error = Malformed;

    fn try_from(bytes: Bytes) -> Result<Self, Malformed> {
        Self::decode(bytes)
    }
}

#[derive(PartialEq)]
struct Origin {
    first_segment: SegmentId,
    stamp: CommitStamp,
    version: Version,
}

fn read_origins(mut reader: Reader<'_>) -> Result<Vec<Origin>, Malformed> {
    let (mut origins, mut place, mut version) = (Vec::new(), Vec::new(), Vec::new());
    while !reader.is_empty() {
        reader.front_coded(&mut place)?;
        reader.front_coded(&mut version)?;
        let mut place = Reader(&place);
        origins.push(Origin {
            first_segment: SegmentId(u128::from_be_bytes(place.array()?)),
            stamp: CommitStamp(u64::from_be_bytes(place.array()?)),
            version: Version::decode(&version)?,
        });
    }
    Ok(origins)
}

fn slot_id(slot: &Slot) -> DocumentId {
    DocumentId(u128::from_be_bytes(slot.as_chunks().0[0]))
}

fn slot_origin(slot: &Slot) -> usize {
    usize::from(slot[20])
}

fn entry(slot: &Slot, origins: &[Origin]) -> KeyEntry {
    let ordinal = u32::from_le_bytes(slot.as_chunks().0[4]);
    let origin = &origins[slot_origin(slot)];
    KeyEntry {
        id: slot_id(slot),
        version: origin.version.clone(),
        stamp: origin.stamp,
        first_segment: origin.first_segment,
        ordinal: ordinal & !TOMBSTONE_BIT,
        tombstone: ordinal & TOMBSTONE_BIT != 0,
    }
}

#[derive(Default)]
struct PageWriter {
    slots: Vec<u8>,
    origins: Vec<Origin>,
    encoded_origins: Vec<u8>,
    previous_place: Vec<u8>,
    previous_version: Vec<u8>,
}

impl PageWriter {
    /// Declines an entry that might not fit, unless it is the first.
    fn try_push(&mut self, entry: &KeyEntry) -> bool {
        // An origin's place, kind and four lengths.
        const ORIGIN_BYTES: usize = 32;
        let most_needed = SLOT_BYTES + ORIGIN_BYTES + entry.version.as_bytes().len();
        let used = 1 + self.slots.len() + self.encoded_origins.len();
        if !self.slots.is_empty() && used + most_needed > KeyPage::MAX_BYTES {
            return false;
        }
        let origin = self.origin_number(entry);
        let tombstone = if entry.tombstone { TOMBSTONE_BIT } else { 0 };
        self.slots.extend_from_slice(&entry.id.0.to_be_bytes());
        self.slots.extend_from_slice(&(entry.ordinal | tombstone).to_le_bytes());
        self.slots.push(origin as u8);
        true
    }

    fn origin_number(&mut self, entry: &KeyEntry) -> usize {
        let KeyEntry { version, stamp, first_segment, .. } = entry;
        let known = self.origins.iter().position(|origin| {
            (origin.stamp, origin.first_segment, &origin.version)
                == (*stamp, *first_segment, version)
        });
        known.unwrap_or_else(|| {
            let place = [&first_segment.0.to_be_bytes()[..], &stamp.0.to_be_bytes()].concat();
            let mut encoded_version = Vec::new();
            version.encode(&mut encoded_version);
            self.encoded_origins.front_coded(&self.previous_place, &place);
            self.encoded_origins.front_coded(&self.previous_version, &encoded_version);
            (self.previous_place, self.previous_version) = (place, encoded_version);
            let (first_segment, stamp, version) = (*first_segment, *stamp, version.clone());
            self.origins.push(Origin { first_segment, stamp, version });
            self.origins.len() - 1
        })
    }

    fn finish(self) -> Option<KeyPage> {
        let count = (self.slots.len() / SLOT_BYTES) as u8;
        let bytes = [&[count][..], &self.slots, &self.encoded_origins].concat();
        (count > 0).then(|| KeyPage(bytes.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(count: u32) -> Vec<KeyEntry> {
        let entry = |ordinal: u32| KeyEntry {
            id: DocumentId(u128::from(ordinal) * 2),
            version: match ordinal % 3 {
                0 => Version::integer(ordinal.into()),
                1 => Version::string(&"v".repeat(ordinal as usize % 257)),
                _ => Version::integer(1).successor(),
            },
            stamp: CommitStamp((ordinal % 5).into()),
            first_segment: SegmentId((ordinal % 2).into()),
            ordinal,
            tombstone: ordinal.is_multiple_of(7),
        };
        (0..count).map(entry).collect()
    }

    #[test]
    fn pages_stay_small_and_give_back_every_entry() {
        let entries = run(2000);
        let mut read = Vec::new();
        for page in KeyPage::paginate(entries.clone()) {
            assert!(page.as_bytes().len() <= KeyPage::MAX_BYTES);
            let page = KeyPage::decode(page.as_bytes().clone()).unwrap();
            assert_eq!(page.find(page.last_id()), page.entries().last());
            assert_eq!(page.find(DocumentId(page.first_id().0 + 1)), None);
            read.extend(page.entries());
        }
        assert_eq!(read, entries);
    }

    #[test]
    fn a_cut_page_is_refused() {
        let page = KeyPage::paginate(run(20)).next().unwrap();
        for length in 0..page.as_bytes().len() {
            assert!(KeyPage::decode(page.as_bytes().slice(..length)).is_err(), "{length}");
        }
    }
}
