//! The files of a segment while they are written.

use std::{collections::BTreeMap, io};

use bytes::Bytes;
use ysearch_model::{Digest, SegmentId};
use ysearch_proto::storage::{BlockPlace, FamilyFile};
use ysearch_store::block_checksum;

use super::{FAMILY_NAMES, Family, salt};

/// A segment under this size is one object, which a cold reader gets in one round.
const INLINE_BYTES: usize = 1 << 20;

/// Where a large segment's files wait for their upload.
pub trait Scratch: Send {
    fn append(&mut self, file: &'static str, bytes: &[u8]) -> io::Result<()>;
}

impl Scratch for BTreeMap<&'static str, Vec<u8>> {
    fn append(&mut self, file: &'static str, bytes: &[u8]) -> io::Result<()> {
        self.entry(file).or_default().extend_from_slice(bytes);
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuiltFile {
    pub name: &'static str,
    pub size: u64,
    pub digest: Digest,
}

/// The first failure is kept for [`Self::finish`], so that no family's writer has to pass it on.
pub struct Output<'a> {
    files: [OpenFile; FAMILY_NAMES.len()],
    buffered_bytes: usize,
    has_spilled: bool,
    scratch: &'a mut dyn Scratch,
    outcome: io::Result<()>,
}

struct OpenFile {
    name: &'static str,
    salt: u64,
    size: u64,
    buffer: Vec<u8>,
    hasher: blake3::Hasher,
}

impl<'a> Output<'a> {
    pub fn new(segment: SegmentId, scratch: &'a mut dyn Scratch) -> Self {
        let files = FAMILY_NAMES.map(|name| OpenFile {
            name,
            salt: salt(segment, name),
            size: 0,
            buffer: Vec::new(),
            hasher: blake3::Hasher::new(),
        });
        Self { files, buffered_bytes: 0, has_spilled: false, scratch, outcome: Ok(()) }
    }

    pub fn block(&mut self, family: Family, bytes: &[u8]) -> BlockPlace {
        let length = self.check(bytes.len().try_into().map_err(io::Error::other));
        let file = &mut self.files[family as usize];
        let (offset, checksum) = (file.size, block_checksum(file.salt, file.size, bytes));
        file.buffer.reserve(bytes.len() + checksum.len());
        file.buffer.extend_from_slice(bytes);
        file.buffer.extend_from_slice(&checksum);
        file.size += (bytes.len() + checksum.len()) as u64;
        self.buffered_bytes += bytes.len() + checksum.len();
        if self.buffered_bytes >= INLINE_BYTES {
            self.spill();
        }
        BlockPlace { offset, length }
    }

    pub fn check<T: Default>(&mut self, outcome: io::Result<T>) -> T {
        outcome.unwrap_or_else(|error| {
            if self.outcome.is_ok() {
                self.outcome = Err(error);
            }
            T::default()
        })
    }

    /// The manifest's entries, and those of them that are in the scratch space.
    pub fn finish(mut self) -> io::Result<(Vec<FamilyFile>, Vec<BuiltFile>)> {
        if self.has_spilled {
            self.spill();
        }
        self.outcome?;
        let (mut listed, mut built) = (Vec::new(), Vec::new());
        for OpenFile { name, size, buffer, hasher, .. } in self.files {
            if size == 0 {
                continue;
            }
            let mut file = FamilyFile {
                family: name.into(),
                size,
                digest: Bytes::new(),
                inline: buffer.into(),
            };
            if self.has_spilled {
                let digest = Digest(hasher.finalize().into());
                (file.digest, file.inline) = (digest.to_bytes(), Bytes::new());
                built.push(BuiltFile { name, size, digest });
            }
            listed.push(file);
        }
        Ok((listed, built))
    }

    fn spill(&mut self) {
        for file in self.files.iter_mut().filter(|file| !file.buffer.is_empty()) {
            file.hasher.update(&file.buffer);
            if self.outcome.is_ok() {
                self.outcome = self.scratch.append(file.name, &file.buffer);
            }
            file.buffer.clear();
            file.buffer.shrink_to(2 * INLINE_BYTES);
        }
        (self.buffered_bytes, self.has_spilled) = (0, true);
    }
}
