use std::{collections::BTreeMap, sync::Arc, time::Duration};

use roaring::RoaringBitmap;
use ysearch_model::{
    CommitStamp, Entropy, FencingEpoch, GenerationNumber, ManualClock, NamespaceName, NodeId,
    Schema, SeededEntropy, SegmentId,
};
use ysearch_proto::storage::SegmentSummary;
use ysearch_store::{Bucket, Interposer, Method, StoreError, names};

use crate::{change::MAX_TURNS, *};

const RECORDS: u32 = 50_000;

fn ns() -> NamespaceName {
    "shop".parse().unwrap()
}

/// A publisher with no control plane.
struct Lineage {
    bucket: Bucket,
    store: Interposer,
    catalog: Catalog,
    head: Generation,
    counter: u64,
}

impl Lineage {
    async fn new() -> Self {
        let store = Interposer::default();
        let bucket = Bucket::in_memory().behind(&store);
        let catalog = Catalog::new(bucket.clone(), ns());
        let mut draft = Draft::new(None, FencingEpoch { claim: 1, counter: 1 });
        draft.set_schema(Schema::from_json(r#"{"fields": []}"#).unwrap()).unwrap();
        let head = catalog.write(draft, 0).await.unwrap().unwrap();
        Self { bucket, store, catalog, head, counter: 1 }
    }

    fn draft(&self) -> Draft {
        Draft::new(Some(&self.head), FencingEpoch { claim: 1, counter: self.counter })
    }

    async fn commit(&mut self, changes: impl IntoIterator<Item = Change>) {
        let mut draft = self.draft();
        changes.into_iter().for_each(|change| draft.apply(change).unwrap());
        self.catalog.store_liveness(&mut draft).await.unwrap();
        self.head = self.catalog.write(draft, 0).await.unwrap().unwrap();
    }

    async fn raise(&self) {
        LatestWriter::open(self.catalog.clone()).await.unwrap().raise(&self.head).await.unwrap();
    }

    /// As a deposed holder can on a store without conditional writes.
    async fn set_latest(&self, generation: &Generation) {
        let bucket = self.bucket.clone().with_conditional_writes(false);
        bucket.replace(&names::latest(&ns()), None, generation.carried(&ns())).await.unwrap();
    }

    fn follower(&self, clock: &Arc<ManualClock>) -> Follower {
        let (poll_interval, max_staleness) = (Duration::from_secs(1), Duration::from_secs(300));
        Follower::new(
            self.bucket.clone(),
            clock.clone(),
            FollowerSettings { poll_interval, max_staleness },
        )
    }
}

fn add(number: u64) -> Change {
    let segment = SegmentId(number.into());
    let (id, documents, records) = (segment.to_bytes(), RECORDS, RECORDS);
    let commit_digest = vec![0; 32].into();
    Change::Add(Addition {
        spool: NodeId(1),
        seal: number,
        incarnation: Incarnation(GenerationNumber(1)),
        has_caller_versions: false,
        segment,
        summary: SegmentSummary { id, documents, records, commit_digest, ..Default::default() },
    })
}

#[tokio::test]
async fn every_generation_loads_as_it_was_written_with_the_right_records_dead() {
    let (mut lineage, random) = (Lineage::new().await, SeededEntropy::new(1));
    let mut dead = BTreeMap::<SegmentId, RoaringBitmap>::new();
    lineage.commit([add(1), add(2)]).await;
    for round in 0..70 {
        let segment = SegmentId((1 + random.next_u64() % 2).into());
        let (start, step) = (random.next_u64() % 100, [37, 9000][round % 2]);
        let dead = dead.entry(segment).or_default();
        let ordinals = (start as u32..RECORDS).step_by(step).collect::<RoaringBitmap>() - &*dead;
        *dead |= &ordinals;
        lineage.commit([Change::Supersede { segment, ordinals }]).await;

        let Lineage { catalog, head, .. } = &lineage;
        assert_eq!(catalog.load(head.id, Some(head.digest())).await.as_ref(), Ok(head));
        assert_eq!(catalog.dead(head.state.segment(segment).unwrap()).await.as_ref(), Ok(&*dead));
        assert!(head.chain_length() <= 32);
    }
    let stored = lineage.head.state.segments.iter().map(|segment| segment.liveness.stored.len());
    assert!((1..=3).contains(&stored.max().unwrap()));
    lineage.catalog.verify(&lineage.head).await.unwrap();
}

#[tokio::test]
async fn every_kind_of_change_survives_the_bucket() {
    let mut lineage = Lineage::new().await;
    lineage.commit([add(1), add(2), add(3)]).await;
    let (kept, Change::Add(output)) = (lineage.head.clone(), add(4)) else { unreachable!() };
    let floor = Floor { segment: SegmentId(2), generation: GenerationNumber(3) };
    for change in [
        Change::Snapshot { name: "kept".into(), generation: kept.link() },
        Change::Replace {
            inputs: vec![SegmentId(1)],
            output: Some((output.segment, output.summary)),
        },
        Change::Replace { inputs: vec![SegmentId(2)], output: None },
        Change::Floor { floor, reclaimable_bytes: 7 },
        Change::Drop(CommitStamp(9)),
        Change::Restore {
            campaigns: Vec::new(),
            from: kept.id.number,
            token: 5,
            segments: kept.state.segments.clone(),
        },
        Change::RemoveSnapshot("kept".into()),
        Change::Recover { claim: 2 },
        Change::Checkpoint,
    ] {
        lineage.commit([change.clone()]).await;
        let Lineage { catalog, head, .. } = &lineage;
        assert_eq!(catalog.changes(head.id).await, Ok(Some(vec![change])));
        assert_eq!(catalog.load(head.id, None).await.as_ref(), Ok(head));
    }
    assert_eq!((lineage.head.state.segments, lineage.head.chain.len()), (kept.state.segments, 1));
}

#[tokio::test]
async fn what_is_covered_dropped_or_below_the_floor_is_refused() {
    let mut lineage = Lineage::new().await;
    let first = lineage.head.link();
    let floor = Floor { segment: SegmentId(5), generation: GenerationNumber(2) };
    lineage.commit([add(2), Change::Floor { floor, reclaimable_bytes: 0 }]).await;
    let mut draft = lineage.draft();
    for (change, refusal) in [
        (add(2), Refusal::Covered),
        (add(4), Refusal::BelowFloor),
        (Change::Snapshot { name: "a".into(), generation: first }, Refusal::BelowFloor),
        (
            Change::Restore {
                campaigns: Vec::new(),
                from: first.id.number,
                token: 1,
                segments: vec![],
            },
            Refusal::BelowFloor,
        ),
        (
            Change::Replace { inputs: vec![SegmentId(2), SegmentId(3)], output: None },
            Refusal::InputGone,
        ),
    ] {
        assert_eq!(draft.apply(change), Err(refusal));
        assert_eq!(draft.state(), &lineage.head.state);
    }
    draft.apply(Change::Drop(CommitStamp(1))).unwrap();
    assert_eq!(draft.apply(add(6)), Err(Refusal::Dropped));
}

#[tokio::test]
async fn latest_needs_one_round_while_it_is_small_and_a_chain_after_that() {
    let mut lineage = Lineage::new().await;
    lineage.store.set_latency(Duration::from_millis(1));
    for (segments, rounds) in [(1..100, 1), (100..3000, 3)] {
        lineage.commit(segments.map(add)).await;
        lineage.raise().await;
        lineage.store.take_requests();
        assert_eq!(lineage.catalog.latest(None).await.unwrap().as_deref(), Some(&lineage.head));
        let requests = lineage.store.take_requests();
        assert_eq!(requests.iter().map(|request| request.round).max(), Some(rounds));
        assert!(requests.iter().all(|request| request.method == Method::Get));
    }
}

#[tokio::test]
async fn a_writer_never_lowers_latest() {
    let mut lineage = Lineage::new().await;
    let (older, mut deposed) =
        (lineage.head.clone(), LatestWriter::open(lineage.catalog.clone()).await.unwrap());
    lineage.commit([add(1)]).await;
    lineage.raise().await;
    deposed.raise(&older).await.unwrap();
    assert_eq!(lineage.catalog.latest(None).await.unwrap().unwrap().id, lineage.head.id);
}

#[tokio::test]
async fn a_follower_never_steps_back_even_across_a_close() {
    let (mut lineage, clock) = (Lineage::new().await, Arc::default());
    let (older, follower) = (lineage.head.clone(), lineage.follower(&clock));
    lineage.counter += 1;
    lineage.commit([add(1)]).await;
    lineage.raise().await;
    assert_eq!(follower.current(&ns()).await.unwrap().generation.id, lineage.head.id);

    lineage.set_latest(&older).await;
    assert_eq!(follower.refresh(&ns()).await.unwrap().generation.id, lineage.head.id);
    clock.advance(Duration::from_secs(60));
    follower.close_idle(Duration::from_secs(1));
    assert_eq!(follower.current(&ns()).await.unwrap().generation.id, lineage.head.id);
}

#[tokio::test]
async fn a_follower_says_that_it_is_stale_and_in_the_end_gives_up() {
    let (lineage, clock) = (Lineage::new().await, Arc::default());
    lineage.raise().await;
    let follower = lineage.follower(&clock);
    assert_eq!(follower.current(&ns()).await.unwrap().stale, None);
    lineage.store.set_down(true);
    clock.advance(Duration::from_secs(2));
    assert!(follower.current(&ns()).await.unwrap().stale.is_some());
    clock.advance(Duration::from_secs(300));
    std::assert_matches!(follower.current(&ns()).await, Err(CatalogError::TooStale { .. }));
}

#[tokio::test]
async fn a_flipped_byte_in_a_generation_is_named() {
    let mut lineage = Lineage::new().await;
    lineage.commit([add(1)]).await;
    let object = names::generation(&ns(), lineage.head.id);
    let bytes = lineage.bucket.get_revision(&object).await.unwrap().unwrap().bytes;
    let bucket = lineage.bucket.clone().with_conditional_writes(false);
    for at in 0..bytes.len() {
        let mut flipped = bytes.to_vec();
        flipped[at] ^= 1;
        bucket.put_once(&object, flipped.into()).await.unwrap();
        let error = lineage.catalog.load(lineage.head.id, None).await.unwrap_err();
        assert!(
            matches!(error, StoreError::Damaged { object: named, .. } if named == object.as_ref())
        );
    }
}

#[tokio::test]
async fn a_lineage_is_found_past_the_turns_that_its_head_remembers() {
    let mut lineage = Lineage::new().await;
    let mut ids = vec![lineage.head.id];
    for _ in 0..MAX_TURNS + 3 {
        lineage.counter += 1;
        lineage.commit([Change::Recover { claim: 1 }]).await;
        ids.push(lineage.head.id);
    }
    assert_eq!(lineage.head.state.turns.len(), MAX_TURNS);
    assert_eq!(lineage.catalog.lineage(&lineage.head, GenerationNumber(0)).await.unwrap(), ids);
    assert!(lineage.head.descends_from(ids[0]));
}
