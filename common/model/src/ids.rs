//! The identifiers and counters that order and name things.

use std::{fmt, str::FromStr};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use ulid::Ulid;

use crate::{Entropy, Malformed};

macro_rules! ordered {
    ($($item:item)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        $item
    )*};
}

ordered! {
    /// The public ID of a document: a hash of its key.
    pub struct DocumentId(pub u128);

    /// Names a segment. It starts with a time in milliseconds, so later segments sort higher.
    pub struct SegmentId(pub u128);

    /// Names a builder's data folder, and with it its spool.
    pub struct NodeId(pub u64);

    /// Wall-clock milliseconds, pushed above every earlier stamp of the namespace.
    pub struct CommitStamp(pub u64);

    /// A generation's place in its namespace's lineage.
    pub struct GenerationNumber(pub u64);

    /// One holder's turn at publishing. A later turn compares greater.
    pub struct FencingEpoch {
        /// The bucket claim of the control plane that granted it.
        pub claim: u64,
        pub counter: u64,
    }

    /// Names one generation for ever. IDs order by fencing epoch, then by number.
    pub struct GenerationId {
        pub fencing_epoch: FencingEpoch,
        pub number: GenerationNumber,
    }

    /// The BLAKE3 hash of an object's bytes.
    pub struct Digest(pub [u8; 32]);
}

impl DocumentId {
    pub fn of_key(key: &str) -> Self {
        Self(u128::from_be_bytes(blake3::hash(key.as_bytes()).as_bytes().as_chunks().0[0]))
    }
}

impl SegmentId {
    pub fn mint(wall_ms: u64, entropy: &dyn Entropy) -> Self {
        Self(Ulid::from_parts(wall_ms, entropy.next_u128()).into())
    }

    /// The lowest ID of a millisecond.
    pub fn first_at(wall_ms: u64) -> Self {
        Self(Ulid::from_parts(wall_ms, 0).into())
    }

    pub fn wall_ms(self) -> u64 {
        Ulid::from(self.0).timestamp_ms()
    }

    pub fn to_bytes(self) -> Bytes {
        Bytes::copy_from_slice(&self.0.to_be_bytes())
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Malformed> {
        bytes.try_into().map(u128::from_be_bytes).map(Self).map_err(|_| Malformed("segment ID"))
    }
}

impl GenerationNumber {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    pub fn to_bytes(self) -> Bytes {
        Bytes::copy_from_slice(&self.0)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Malformed> {
        bytes.try_into().map(Self).map_err(|_| Malformed("digest"))
    }
}

impl FromStr for SegmentId {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        Ulid::from_str(text).map(|id| Self(id.into())).map_err(|_| Malformed("segment ID"))
    }
}

macro_rules! display {
    ($($name:ty: |$id:ident| ($($format:tt)*);)*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                let $id = self;
                write!(formatter, $($format)*)
            }
        }
    )*};
}

display! {
    DocumentId: |id| ("{:032x}", id.0);
    SegmentId: |id| ("{}", Ulid::from(id.0));
    NodeId: |id| ("{}", id.0);
    CommitStamp: |stamp| ("{}", stamp.0);
    GenerationNumber: |number| ("{}", number.0);
    FencingEpoch: |epoch| ("{}.{}", epoch.claim, epoch.counter);
    GenerationId: |id| ("{}-{}", id.number, id.fencing_epoch);
    Digest: |digest| ("{}", blake3::Hash::from(digest.0));
}
