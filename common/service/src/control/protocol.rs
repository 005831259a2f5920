//! What travels between a control client and a member. Values are encoded with postcard, which
//! goes by position: add variants at the end of an enum, and never reorder fields.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use ysearch_model::{DocumentId, FencingEpoch, GenerationId, Malformed, NamespaceName, SegmentId};

use super::{
    Adoption, Batch, Claim, ClusterStatus, DirectoryEntry, Head, HeadCommit, Holder, KeyRun,
    LeaseOutcome, Located, NamespaceStatus, Ownership, RunSwap, Stamped,
};

/// Chosen by the operator, and never used twice.
pub type MemberId = u64;

/// Members with their addresses.
pub type Members = BTreeMap<MemberId, String>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum GroupName {
    Root,
    Namespace(NamespaceName),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Root(RootCall),
    Namespace(NamespaceName, NamespaceCall),
    Group(GroupName, GroupCall),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RootCall {
    Ownership,
    RecordClaim(Claim),
    /// One page of the directory. An empty page is the end.
    Directory {
        after: Option<NamespaceName>,
    },
    /// Finds how a namespace's group began, and with `create` begins it.
    Enrolment {
        namespace: NamespaceName,
        create: bool,
    },
    Note {
        namespace: NamespaceName,
        standing: Standing,
    },
    Cluster,
    AddMember {
        id: MemberId,
        address: String,
    },
    RemoveMember {
        id: MemberId,
    },
    Members,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum NamespaceCall {
    Status,
    Stamp(Batch),
    Acquire(Holder),
    Renew(FencingEpoch),
    Change(FencingEpoch, FencedChange),
    ActiveRuns,
    Locate(Vec<DocumentId>),
    /// Gives the group the root group's voters.
    FollowRoot,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum GroupCall {
    Leader,
    Transfer { to: MemberId },
}

/// What only the holder of the current fencing epoch may do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FencedChange {
    Release {
        finished: bool,
    },
    CommitHead(HeadCommit),
    Adopt(Adoption),
    Stage(KeyRun),
    /// It names its head, so that a copy that arrives late is refused.
    Swap {
        head: Option<GenerationId>,
        swap: RunSwap,
    },
    Condition {
        name: String,
        message: Option<String>,
    },
}

/// What a namespace's group tells the root group. Notes may arrive late, or twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    pub fencing_epoch: FencingEpoch,
    pub finished: bool,
    pub head: Option<Head>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Response {
    /// Nothing was done: ask the member at this address.
    Redirect(String),
    Done,
    Ownership(Ownership),
    Directory(Vec<DirectoryEntry>),
    /// The group's first voters.
    Founders(Option<Members>),
    Cluster(ClusterStatus),
    Leader(MemberId),
    Status(NamespaceStatus),
    Stamped(Stamped),
    Lease(LeaseOutcome),
    Runs(Vec<SegmentId>),
    Located(Located),
    Members(Members),
}

impl Request {
    pub fn group(&self) -> GroupName {
        match self {
            Self::Root(_) => GroupName::Root,
            Self::Namespace(namespace, _) => GroupName::Namespace(namespace.clone()),
            Self::Group(group, _) => group.clone(),
        }
    }
}

impl std::fmt::Display for GroupName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Root => formatter.write_str("the root group"),
            Self::Namespace(namespace) => write!(formatter, "the group of namespace {namespace}"),
        }
    }
}

/// Unwraps the variant of [`Response`] that answers a request.
#[macro_export]
macro_rules! answer {
    ($variant:ident, $response:expr) => {
        match $response {
            $crate::control::protocol::Response::$variant(answer) => Ok(answer),
            _ => Err($crate::ServiceError::internal("a control member answered another question")),
        }
    };
}

pub fn encode(value: &impl Serialize) -> Bytes {
    postcard::to_vec(value).expect("every collection here knows its length").into()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Malformed> {
    postcard::from_bytes(bytes).map_err(|_| Malformed("control-plane record"))
}
