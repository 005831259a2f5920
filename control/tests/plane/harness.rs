use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{task::JoinHandle, time::sleep};
use tokio_util::sync::CancellationToken;
use ysearch_control::{Member, MemoryDatabase, MemoryNetwork, Parts, Tuning};
use ysearch_model::{
    CommitStamp, Digest, DocumentId, Entropy, GenerationId, GenerationNumber, KeyEntry, KeyPage,
    ManualClock, NamespaceName, NodeId, SeededEntropy, SegmentId, Version,
};
use ysearch_service::{
    ErrorCode, ServiceResult,
    control::{
        Batch, Claim, Control, ControlAdmin, ControlClient, Fence, Head, HeadCommit, Holder,
        KeyRun, LeaseOutcome, Remote, RunSwap, Stamped,
        protocol::{GroupName, MemberId},
    },
};

pub const FIRST_CLAIM: Claim = Claim { number: 1, recovering: false };

pub struct Plane {
    pub client: ControlClient,
    pub network: MemoryNetwork,
    pub clock: Arc<ManualClock>,
    pub disks: BTreeMap<MemberId, Arc<MemoryDatabase>>,
    entropy: SeededEntropy,
    tuning: Tuning,
    founders: Vec<MemberId>,
}

pub fn address(id: MemberId) -> String {
    format!("member-{id}")
}

impl Plane {
    pub async fn of(members: u64) -> Self {
        let plane = Self::unclaimed(members).await;
        plane.client.record_claim(FIRST_CLAIM).await.unwrap();
        plane
    }

    pub async fn unclaimed(members: u64) -> Self {
        let network = MemoryNetwork::default();
        network.set_latency(Duration::from_millis(1));
        let remote = Arc::new(Remote::new(network.host("client")));
        let mut plane = Self {
            client: ControlClient::new(remote, (1..=members).map(address)),
            network,
            clock: Arc::default(),
            disks: BTreeMap::new(),
            entropy: SeededEntropy::new(1),
            tuning: Tuning { kept_log_entries: 16, ..Tuning::default() },
            founders: (1..=members).collect(),
        };
        plane.clock.advance(Duration::from_secs(1_000_000));
        for id in 1..=members {
            plane.start(id).await;
        }
        plane
    }

    pub async fn start(&mut self, id: MemberId) -> Member {
        self.start_with(id, &self.founders.clone()).await
    }

    pub async fn start_with(&mut self, id: MemberId, peers: &[MemberId]) -> Member {
        let parts = Parts {
            id,
            peers: peers.iter().map(|&id| (id, address(id))).collect(),
            database: self.disks.entry(id).or_default().clone(),
            network: self.network.host(&address(id)),
            clock: self.clock.clone(),
            entropy: Arc::new(SeededEntropy::new(self.entropy.next_u64())),
            tuning: self.tuning.clone(),
        };
        let member = Member::start(parts).await.unwrap();
        self.network.listen(&address(id), member.clone());
        member
    }

    /// As by a loss of power.
    pub async fn kill(&mut self, id: MemberId) {
        self.disks.insert(id, self.disks[&id].crash());
        self.network.stop_listening(&address(id)).unwrap().shutdown().await;
    }

    pub async fn restart_all(&mut self) {
        let ids: Vec<_> = self.disks.keys().copied().collect();
        for &id in &ids {
            self.kill(id).await;
        }
        for id in ids {
            self.start(id).await;
        }
    }

    pub fn isolate(&self, id: MemberId) {
        for other in self.disks.keys().copied().map(address).chain(["client".to_owned()]) {
            self.network.cut(&address(id), &other);
            self.network.cut(&other, &address(id));
        }
    }

    pub fn client_of(&self, id: MemberId) -> ControlClient {
        ControlClient::new(Arc::new(Remote::new(self.network.host("bystander"))), [address(id)])
    }

    pub async fn leader(&self) -> MemberId {
        self.client.leader(group()).await.unwrap()
    }

    pub async fn stamp(&self, key: &str) -> Stamped {
        self.client.stamp(&books(), batch(key)).await.unwrap()
    }

    pub async fn lease(&self, node: u64) -> Fence {
        lease(&self.client, &books(), node).await
    }

    /// Commits the next generation, which adds these runs and removes those.
    pub async fn publish(&self, fence: &Fence, add: Vec<KeyRun>, remove: &[u128]) -> Head {
        let parent = self.client.status(&books()).await.unwrap().head.map(|head| head.id);
        let remove = remove.iter().copied().map(SegmentId).collect();
        let swap = Some(RunSwap { add, remove, ..RunSwap::default() });
        let commit = HeadCommit { swap, ..child(fence, parent) };
        self.client.commit_head(fence, commit.clone()).await.unwrap();
        commit.head
    }

    /// The segment that holds the winner of each ID that has one.
    pub async fn winners(&self, ids: impl IntoIterator<Item = u128>) -> Vec<u128> {
        let ids: Vec<_> = ids.into_iter().map(DocumentId).collect();
        let located = self.client.locate(&books(), &ids).await.unwrap();
        located.locators.iter().map(|locator| locator.segment.0).collect()
    }
}

pub fn books() -> NamespaceName {
    "books".parse().unwrap()
}

pub fn group() -> GroupName {
    GroupName::Namespace(books())
}

pub fn batch(key: &str) -> Batch {
    Batch { idempotency_key: Some(key.into()), memo: key.to_owned().into(), ..Batch::default() }
}

pub fn holder(node: u64) -> Holder {
    Holder { node: NodeId(node), address: format!("builder-{node}") }
}

pub async fn lease(client: &ControlClient, namespace: &NamespaceName, node: u64) -> Fence {
    match client.acquire_lease(namespace, &holder(node)).await.unwrap() {
        LeaseOutcome::Granted(lease) => lease.fence,
        held => panic!("{held:?}"),
    }
}

pub fn child(fence: &Fence, parent: Option<GenerationId>) -> HeadCommit {
    let number = parent.map_or(GenerationNumber(1), |parent| parent.number.next());
    let id = GenerationId { fencing_epoch: fence.fencing_epoch, number };
    HeadCommit {
        parent,
        head: Head { id, digest: Digest::default(), dropped: false },
        stamp: <_>::default(),
        has_caller_versions: false,
        swap: None,
    }
}

pub fn entry(segment: u128, id: u128, version: u64) -> KeyEntry {
    KeyEntry {
        id: DocumentId(id),
        version: Version::integer(version),
        stamp: CommitStamp(1),
        first_segment: SegmentId(segment),
        ordinal: id as u32,
        tombstone: false,
    }
}

pub fn run_of(segment: u128, entries: impl IntoIterator<Item = KeyEntry>) -> KeyRun {
    KeyRun { segment: SegmentId(segment), pages: KeyPage::paginate(entries).collect() }
}

pub fn run(segment: u128, ids: std::ops::Range<u128>, version: u64) -> KeyRun {
    run_of(segment, ids.map(|id| entry(segment, id, version)))
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: ServiceResult<T>, code: ErrorCode, cause: &str) {
    let error = result.unwrap_err();
    assert!(error.code == code && error.message.contains(cause), "{error:?}");
}

/// Writers that keep stamping, and remember what they were told.
pub struct Load {
    stop: CancellationToken,
    writers: Vec<JoinHandle<Vec<(String, CommitStamp)>>>,
}

impl Load {
    pub fn start(client: &ControlClient) -> Self {
        let stop = CancellationToken::new();
        let writer = |number| {
            let (client, stop) = (client.clone(), stop.clone());
            tokio::spawn(async move {
                let mut stamps = Vec::new();
                while !stop.is_cancelled() {
                    let key = format!("{number}-{}", stamps.len());
                    let stamp = client.stamp(&books(), batch(&key)).await.unwrap().stamp;
                    assert!(stamps.last().is_none_or(|(_, last)| *last < stamp));
                    stamps.push((key, stamp));
                    sleep(Duration::from_millis(30)).await;
                }
                stamps
            })
        };
        Self { writers: (0..3).map(writer).collect(), stop }
    }

    /// No write failed, no two share a stamp, and the group still knows each one.
    pub async fn stop_and_check(self, client: &ControlClient) {
        self.stop.cancel();
        let mut seen = std::collections::BTreeSet::new();
        for writer in self.writers {
            let check = async |(key, stamp): (String, CommitStamp)| {
                let again = client.stamp(&books(), batch(&key)).await.unwrap();
                assert_eq!((again.stamp, again.retried), (stamp, true), "{key}");
                stamp
            };
            let stamps = futures::future::join_all(writer.await.unwrap().into_iter().map(check));
            assert!(stamps.await.into_iter().all(|stamp| seen.insert(stamp)));
        }
        assert!(seen.len() > 10);
    }
}
