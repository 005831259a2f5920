//! Faults for the checkers to catch. Most sit between two of the product's parts, or between one
//! and its disk. The rest have the builder leave out a step, which only this program can ask of it.

use std::{collections::BTreeMap, io, ops::Range, sync::Arc};

use parking_lot::Mutex;
use ysearch_builder::Lapse;
use ysearch_service::{
    ErrorCode, ServiceResult,
    control::{
        Transport,
        protocol::{FencedChange, GroupName, NamespaceCall, Request, Response},
    },
};
use ysearch_store::{Disk, MemoryDisk, Room};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Planted {
    /// A holder whose epoch is over is told that its head was committed.
    NoFenceCheck,
    /// A holder carries on to `latest` while its head commit is still on its way.
    LatestBeforeHead,
    /// The spool answers before it syncs.
    ReplyBeforeSync,
    /// A strong read is given a head that control named a while ago.
    StaleHead,
    /// Some key runs never reach the locators.
    SkippedLocators,
    /// A retry takes a new stamp.
    RestampedRetry,
    MergeDropsTombstones,
    SweepWithoutSecondMark,
    TakeoverSkipsLocators,
}

impl Planted {
    pub fn plant_in_builder(self) {
        Lapse::plant(match self {
            Self::MergeDropsTombstones => Lapse::MergeDropsTombstones,
            Self::SweepWithoutSecondMark => Lapse::SweepWithoutSecondMark,
            Self::TakeoverSkipsLocators => Lapse::TakeoverSkipsLocators,
            _ => return,
        });
    }
}

/// Sends a request to control, with the planted fault's change to it or to its answer.
pub async fn send(
    planted: Option<Planted>,
    transport: &Arc<dyn Transport>,
    address: &str,
    mut request: Request,
) -> ServiceResult<Response> {
    let (Some(planted), Request::Namespace(_, call)) = (planted, &mut request) else {
        return transport.send(address, &request).await;
    };
    let is_commit = matches!(call, NamespaceCall::Change(_, FencedChange::CommitHead(_)));
    match (planted, call) {
        (Planted::RestampedRetry, NamespaceCall::Stamp(batch)) => batch.idempotency_key = None,
        (Planted::SkippedLocators, NamespaceCall::Change(_, FencedChange::CommitHead(commit))) => {
            let skipped = commit.swap.as_mut().filter(|_| commit.head.id.number.0 % 5 == 0);
            skipped.into_iter().for_each(|swap| swap.add.clear());
        }
        (Planted::LatestBeforeHead, _) if is_commit => {
            let (transport, address) = (transport.clone(), address.to_owned());
            tokio::spawn(async move { transport.send(&address, &request).await });
            return Ok(Response::Done);
        }
        (Planted::StaleHead, NamespaceCall::Status) => {
            return stale(transport, address, &request).await;
        }
        _ => {}
    }
    match (planted, transport.send(address, &request).await) {
        (Planted::NoFenceCheck, Err(error)) if is_commit && error.code == ErrorCode::Conflict => {
            Ok(Response::Done)
        }
        (_, answer) => answer,
    }
}

async fn stale(
    transport: &Arc<dyn Transport>,
    address: &str,
    request: &Request,
) -> ServiceResult<Response> {
    static EARLIER: Mutex<BTreeMap<GroupName, Response>> = Mutex::new(BTreeMap::new());
    match transport.send(address, request).await? {
        now @ Response::Status(_) => {
            Ok(EARLIER.lock().insert(request.group(), now.clone()).unwrap_or(now))
        }
        other => Ok(other),
    }
}

#[derive(Debug)]
pub struct NeverSynced(pub Arc<MemoryDisk>);

impl Disk for NeverSynced {
    fn list(&self) -> io::Result<Vec<String>> {
        self.0.list()
    }

    fn read(&self, file: &str) -> io::Result<Option<Vec<u8>>> {
        self.0.read(file)
    }

    fn read_range(&self, file: &str, range: Range<u64>) -> io::Result<Vec<u8>> {
        self.0.read_range(file, range)
    }

    fn append(&self, file: &str, bytes: &[u8]) -> io::Result<()> {
        self.0.append(file, bytes)
    }

    fn append_synced(&self, file: &str, parts: &[&[u8]]) -> io::Result<()> {
        self.0.append(file, &parts.concat())
    }

    fn room(&self) -> Option<Room> {
        self.0.room()
    }

    fn remove(&self, file: &str) -> io::Result<()> {
        self.0.remove(file)
    }
}
