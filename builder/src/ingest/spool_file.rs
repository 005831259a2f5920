//! The spool's files. Each seal is one, `<namespace>@<seal>.spool`: a frame for each sync.
//!
//! A frame is its length, a checksum of that length, a checksum of its body, and the body. The
//! first body starts with the seal's basis; the rest is batches.

use std::{collections::BTreeMap, fmt::Display, sync::Arc};

use xxhash_rust::xxh3::{Xxh3, xxh3_64};
use ysearch_model::{
    CommitStamp, Entropy, Malformed, NamespaceName, NodeId, Record, Schema, Version,
    wire::{Reader, Writer},
};
use ysearch_service::{ServiceError, ServiceResult, builder::Life};
use ysearch_store::Disk;

use crate::reserve::disk_error;

const FRAME_HEADER_BYTES: usize = 24;
const HAS_VERSION: u8 = 1;
const HAS_SOURCE: u8 = 2;
const NODE_PREFIX: &str = "node-";

/// What every batch of a seal was validated against.
#[derive(Clone, Debug, PartialEq)]
pub struct Basis {
    pub life: Life,
    pub schema: Arc<Schema>,
}

/// A batch's records, encoded.
#[derive(Debug, Default)]
pub struct Records {
    bytes: Vec<u8>,
    pub count: u64,
    pub has_caller_versions: bool,
}

#[derive(Debug)]
pub struct StampedBatch {
    pub stamp: CommitStamp,
    pub minted: Version,
    pub records: Records,
}

/// A seal's file, decoded.
pub struct Contents<'a> {
    pub basis: Basis,
    pub records: Vec<Record<'a>>,
    /// The place in `records` where each batch starts.
    pub batch_starts: Vec<usize>,
    pub has_caller_versions: bool,
}

#[derive(Clone, Debug)]
pub struct SealName {
    pub namespace: NamespaceName,
    pub seal: u64,
}

impl SealName {
    pub fn spool(&self) -> String {
        format!("{}@{}.spool", self.namespace, self.seal)
    }

    /// Holds the summary of the seal's segment, from just before its marker goes up.
    pub fn note(&self) -> String {
        format!("{}@{}.built", self.namespace, self.seal)
    }

    pub fn damaged(&self, cause: impl Display) -> ServiceError {
        ServiceError::damaged(format!(
            "spool file {} is damaged ({cause}). Its namespace is held up on this builder \
             until the file is restored, or removed and the builder restarted, which loses what \
             it held",
            self.spool()
        ))
    }
}

impl Records {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ..Self::default() }
    }

    /// Without a version the record gets its batch's, and without a source it is a tombstone.
    pub fn push(&mut self, key: &str, version: Option<&Version>, source: Option<&str>) {
        self.bytes.push(version.map_or(0, |_| HAS_VERSION) | source.map_or(0, |_| HAS_SOURCE));
        self.bytes.sized(key.as_bytes());
        if let Some(version) = version {
            write_version(&mut self.bytes, version);
            self.has_caller_versions |= version.kind() != ysearch_model::VersionKind::Minted;
        }
        if let Some(source) = source {
            self.bytes.sized(source.as_bytes());
        }
        self.count += 1;
    }

    pub fn len(&self) -> u64 {
        self.bytes.len() as u64
    }
}

/// Appends one frame and syncs it. `basis` goes with a seal's first.
pub fn append(
    disk: &dyn Disk,
    name: &SealName,
    basis: Option<&Basis>,
    batches: &[StampedBatch],
) -> ServiceResult<()> {
    let mut start = Vec::new();
    if let Some(Basis { life, schema }) = basis {
        start.varint(life.after.0);
        start.sized(schema.to_json().as_bytes());
    }
    let batch_header = |batch: &StampedBatch| {
        let mut header = Vec::new();
        header.varint(batch.stamp.0);
        write_version(&mut header, &batch.minted);
        header.varint(batch.records.count);
        header
    };
    let headers: Vec<_> = batches.iter().map(batch_header).collect();
    let mut parts = vec![&start[..]];
    parts.extend(
        headers.iter().zip(batches).flat_map(|(header, batch)| [&header[..], &batch.records.bytes]),
    );
    let mut checksum = Xxh3::new();
    parts.iter().for_each(|part| checksum.update(part));
    let length = (parts.iter().map(|part| part.len()).sum::<usize>() as u64).to_le_bytes();
    let header = [length, xxh3_64(&length).to_le_bytes(), checksum.digest().to_le_bytes()];
    parts.insert(0, header.as_flattened());
    disk.append_synced(&name.spool(), &parts).map_err(disk_error)
}

/// Gives none for a file without a whole frame.
pub fn decode(file: &[u8]) -> Result<Option<Contents<'_>>, Malformed> {
    let mut contents = None;
    for body in frames(file)? {
        let mut body = Reader(body);
        let contents = match &mut contents {
            Some(contents) => contents,
            None => contents.insert(Contents::starting(&mut body)?),
        };
        while !body.is_empty() {
            contents.read_batch(&mut body)?;
        }
    }
    Ok(contents)
}

/// A crash can tear only the last frame, which nobody was told about. A bad frame with a sound
/// one after it is damage.
fn frames(mut file: &[u8]) -> Result<Vec<&[u8]>, Malformed> {
    let mut bodies = Vec::new();
    while let Some(body) = frame(file) {
        bodies.push(body);
        file = &file[FRAME_HEADER_BYTES + body.len()..];
    }
    if (1..file.len()).any(|start| frame(&file[start..]).is_some()) {
        return Err(Malformed("frame: it fails its checksum"));
    }
    Ok(bodies)
}

fn frame(bytes: &[u8]) -> Option<&[u8]> {
    let mut reader = Reader(bytes);
    let mut word = || reader.array().ok().map(u64::from_le_bytes);
    let (length, length_checksum, checksum) = (word()?, word()?, word()?);
    let body = reader.take(length.try_into().ok()?).ok()?;
    let has_sound_header = xxh3_64(&length.to_le_bytes()) == length_checksum;
    (has_sound_header && (xxh3_64(body) == checksum || cfg!(fuzzing))).then_some(body)
}

impl<'a> Contents<'a> {
    fn starting(body: &mut Reader<'a>) -> Result<Self, Malformed> {
        let life = Life { after: CommitStamp(body.varint()?) };
        let schema = Schema::from_json(text(body)?).map_err(|_| Malformed("schema"))?;
        let basis = Basis { life, schema: Arc::new(schema) };
        Ok(Self {
            basis,
            records: Vec::new(),
            batch_starts: Vec::new(),
            has_caller_versions: false,
        })
    }

    fn read_batch(&mut self, body: &mut Reader<'a>) -> Result<(), Malformed> {
        self.batch_starts.push(self.records.len());
        let (stamp, minted) = (CommitStamp(body.varint()?), Version::decode(body.sized()?)?);
        for _ in 0..body.varint::<u64>()? {
            let (flags, key) = (body.byte()?, text(body)?);
            let version = match flags & HAS_VERSION {
                0 => minted.clone(),
                _ => Version::decode(body.sized()?)?,
            };
            self.has_caller_versions |= version.kind() != minted.kind();
            let source = (flags & HAS_SOURCE != 0).then(|| text(body)).transpose()?;
            self.records.push(Record { key, version, stamp, source });
        }
        Ok(())
    }
}

fn write_version(out: &mut Vec<u8>, version: &Version) {
    out.varint(version.as_bytes().len() as u64 + 1);
    version.encode(out);
}

fn text<'a>(reader: &mut Reader<'a>) -> Result<&'a str, Malformed> {
    str::from_utf8(reader.sized()?).map_err(|_| Malformed("text"))
}

/// The seals that an earlier process left, in order. It removes notes that outlived their seals.
pub fn leftovers(disk: &dyn Disk) -> std::io::Result<BTreeMap<NamespaceName, Vec<u64>>> {
    let mut files = disk.list()?;
    files.sort();
    let mut seals = BTreeMap::<_, Vec<u64>>::new();
    for file in &files {
        if let Some(stem) = file.strip_suffix(".built")
            && files.binary_search(&format!("{stem}.spool")).is_err()
        {
            disk.remove(file)?;
        }
        if let Some((namespace, seal)) =
            file.strip_suffix(".spool").and_then(|at| at.split_once('@'))
            && let (Ok(namespace), Ok(seal)) = (namespace.parse(), seal.parse())
        {
            seals.entry(namespace).or_default().push(seal);
        }
    }
    seals.values_mut().for_each(|seals| seals.sort_unstable());
    Ok(seals)
}

/// The spool's name, drawn at its first use. It is a file's name, which cannot be torn.
pub fn node_id(disk: &dyn Disk, entropy: &dyn Entropy) -> std::io::Result<NodeId> {
    let parse = |file: &String| u64::from_str_radix(file.strip_prefix(NODE_PREFIX)?, 16).ok();
    if let Some(id) = disk.list()?.iter().filter_map(parse).min() {
        return Ok(NodeId(id));
    }
    let id = entropy.next_u64().max(1);
    disk.append_synced(&format!("{NODE_PREFIX}{id:016x}"), &[b"This file names the spool.\n"])?;
    Ok(NodeId(id))
}

#[cfg(test)]
mod tests {
    use ysearch_store::MemoryDisk;

    use super::*;

    /// A file of two frames, and the length of the first.
    fn file() -> (Vec<u8>, usize) {
        let (disk, name) =
            (MemoryDisk::default(), SealName { namespace: "a".parse().unwrap(), seal: 1 });
        let schema = Arc::new(Schema::from_json(r#"{"fields": []}"#).unwrap());
        let batch = |key, version: Option<Version>, source| {
            let mut records = Records::default();
            records.push(key, version.as_ref(), source);
            [StampedBatch { stamp: CommitStamp(7), minted: Version::string("m"), records }]
        };
        let basis = Basis { life: Life::default(), schema };
        append(&disk, &name, Some(&basis), &batch("one", None, Some("{}"))).unwrap();
        let first = disk.read(&name.spool()).unwrap().unwrap().len();
        append(&disk, &name, None, &batch("two", Some(Version::integer(3)), None)).unwrap();
        (disk.read(&name.spool()).unwrap().unwrap(), first)
    }

    #[test]
    fn a_file_cut_anywhere_gives_its_whole_frames() {
        let (file, first) = file();
        for length in 0..=file.len() {
            let contents = decode(&file[..length]).unwrap();
            let found = contents.map_or(0, |contents| contents.records.len());
            assert_eq!(found, usize::from(length >= first) + usize::from(length == file.len()));
        }
        let records = decode(&file).unwrap().unwrap().records;
        assert_eq!((records[0].key, records[0].source), ("one", Some("{}")));
        assert_eq!((&records[1].version, records[1].source), (&Version::integer(3), None));
    }

    #[test]
    fn a_flipped_byte_before_the_last_frame_is_damage() {
        let (file, first) = file();
        for at in 0..first {
            let mut flipped = file.clone();
            flipped[at] ^= 0x40;
            assert!(decode(&flipped).is_err(), "{at}");
        }
    }
}
