//! The name of every object, below the bucket's prefix.

use object_store::path::Path;
use ysearch_model::{
    Digest, FencingEpoch, GenerationId, GenerationNumber, NamespaceName, SegmentId,
};

/// The last object of a segment to go up. Without it the segment does not exist.
pub const SEGMENT_COMMIT: &str = "segment.commit";

/// The folder of claims, which say which control plane owns the bucket.
pub fn claims() -> Path {
    Path::from("cluster/claims")
}

/// Rivals for one number differ in `claimant`, so that neither can overwrite the other.
pub fn claim(number: u64, claimant: u64) -> Path {
    claims().join(format!("{number}-{claimant:016x}"))
}

/// The number and claimant in a name that [`claim`] made.
pub fn parse_claim(object: &Path) -> Option<(u64, u64)> {
    let (number, claimant) = object.filename()?.split_once('-')?;
    Some((number.parse().ok()?, u64::from_str_radix(claimant, 16).ok()?))
}

/// The folder that holds a folder for each namespace.
pub fn namespaces() -> Path {
    Path::from("ns")
}

pub fn namespace(namespace: &NamespaceName) -> Path {
    Path::from(format!("ns/{namespace}"))
}

/// A record that garbage collection keeps of its own work.
pub fn gc_record(namespace: &NamespaceName, file: &str) -> Path {
    Path::from(format!("ns/{namespace}/gc/{file}"))
}

/// What an object in a namespace's folder is, as far as garbage collection cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind<'a> {
    /// A segment's file, or a batch of campaigns, whose ID is minted and collected in the same way.
    Segment(SegmentId),
    Cell {
        segment: SegmentId,
        batch: SegmentId,
    },
    /// By its address.
    Table(u128),
    Liveness(GenerationId),
    Generation(GenerationId),
    GcRecord(&'a str),
    /// Schemas, `latest`, and whatever this release did not write.
    Other,
}

pub fn kind(object: &Path) -> Kind<'_> {
    let parts: Vec<_> = object.as_ref().split('/').collect();
    let kind = match parts[..] {
        ["ns", _, "segments", id, _] => id.parse().ok().map(Kind::Segment),
        ["ns", _, "campaigns", file] => {
            file.strip_suffix(".pb").and_then(|id| id.parse().ok()).map(Kind::Segment)
        }
        ["ns", _, "match", "cells", file] => {
            let mut ids = file.split('-').map_while(|id| id.parse().ok());
            ids.next().zip(ids.next()).map(|(segment, batch)| Kind::Cell { segment, batch })
        }
        ["ns", _, "match", "tables", file] => file
            .split_once('-')
            .and_then(|(_, hex)| u128::from_str_radix(hex, 16).ok())
            .map(Kind::Table),
        ["ns", _, "liveness", _] => parse_generation(object).map(Kind::Liveness),
        ["ns", _, "catalog", "gen", _] => parse_generation(object).map(Kind::Generation),
        ["ns", _, "gc", file] => Some(Kind::GcRecord(file)),
        _ => None,
    };
    kind.unwrap_or(Kind::Other)
}

pub fn schema(namespace: &NamespaceName, version: u32, digest: &Digest) -> Path {
    Path::from(format!("ns/{namespace}/schema/{version}-{digest}.binpb"))
}

pub fn segment_file(namespace: &NamespaceName, segment: SegmentId, file: &str) -> Path {
    Path::from(format!("ns/{namespace}/segments/{segment}/{file}"))
}

pub fn segment_commit(namespace: &NamespaceName, segment: SegmentId) -> Path {
    segment_file(namespace, segment, SEGMENT_COMMIT)
}

pub fn campaign_batch(namespace: &NamespaceName, batch: SegmentId) -> Path {
    Path::from(format!("ns/{namespace}/campaigns/{batch}.pb"))
}

/// The IDs tell garbage collection what it was made from.
pub fn cell(
    namespace: &NamespaceName,
    segment: SegmentId,
    batch: SegmentId,
    address: u128,
) -> Path {
    Path::from(format!("ns/{namespace}/match/cells/{segment}-{batch}-{address:032x}"))
}

pub fn table(namespace: &NamespaceName, segment: SegmentId, address: u128) -> Path {
    Path::from(format!("ns/{namespace}/match/tables/{segment}-{address:032x}"))
}

pub fn liveness(namespace: &NamespaceName, written_by: GenerationId) -> Path {
    Path::from(format!("ns/{namespace}/liveness/{written_by}.pb"))
}

pub fn generations(namespace: &NamespaceName) -> Path {
    Path::from(format!("ns/{namespace}/catalog/gen"))
}

pub fn generation(namespace: &NamespaceName, id: GenerationId) -> Path {
    generations(namespace).join(format!("{id}.pb"))
}

/// The ID in a name that [`generation`] made.
pub fn parse_generation(object: &Path) -> Option<GenerationId> {
    let (number, fencing_epoch) = object.filename()?.strip_suffix(".pb")?.split_once('-')?;
    let (claim, counter) = fencing_epoch.split_once('.')?;
    Some(GenerationId {
        fencing_epoch: FencingEpoch { claim: claim.parse().ok()?, counter: counter.parse().ok()? },
        number: GenerationNumber(number.parse().ok()?),
    })
}

/// The only object that is ever overwritten.
pub fn latest(namespace: &NamespaceName) -> Path {
    Path::from(format!("ns/{namespace}/catalog/latest"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listed_names_give_back_what_they_were_made_from() {
        let fencing_epoch = FencingEpoch { claim: 2, counter: 31 };
        let id = GenerationId { fencing_epoch, number: GenerationNumber(400) };
        let object = generation(&"shop.eu".parse().unwrap(), id);
        assert_eq!(object.as_ref(), "ns/shop.eu/catalog/gen/400-2.31.pb");
        assert_eq!(parse_generation(&object), Some(id));
        assert_eq!(parse_claim(&claim(3, u64::MAX)), Some((3, u64::MAX)));
        assert_eq!(parse_generation(&Path::from("ns/a/catalog/gen/notes.txt")), None);
    }
}
