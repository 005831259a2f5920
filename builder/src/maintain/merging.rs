//! One merge, from its inputs to its publication.

use std::sync::Arc;

use futures::future::try_join_all;
use prost::Message;
use tokio::{runtime::Handle, sync::Semaphore};
use ysearch_catalog::Generation;
use ysearch_model::{NamespaceName, SegmentId};
use ysearch_proto::storage as proto;
use ysearch_segment::{BuiltSegment, Segment};
use ysearch_service::{
    ServiceError, ServiceResult,
    builder::{Proposal, Replacement},
};
use ysearch_store::{BlockCache, StoreError};

use super::{
    Maintainer,
    planner::{Merge, live_bytes},
};
use crate::{
    heads::life_of,
    publish::SMALL_RUN_PAGES,
    steps::{self, Lapse},
    tasks::{in_background, stopped},
    upload::{ScratchFiles, segment_error},
};

/// A merge of less than this takes a few milliseconds, and needs neither a turn nor a thread.
const SMALL_MERGE_BYTES: u64 = 128 << 10;

/// A merge whose inputs no other merge of this process will take while it lives.
pub struct Job {
    maintainer: Arc<Maintainer>,
    namespace: NamespaceName,
    base: Arc<Generation>,
    inputs: Merge,
}

impl Maintainer {
    /// Gives none if one of the inputs is taken.
    pub(super) fn take_inputs(
        self: &Arc<Self>,
        namespace: &NamespaceName,
        base: &Arc<Generation>,
        inputs: Merge,
    ) -> Option<Job> {
        let mut busy = self.busy.lock();
        if inputs.iter().any(|input| busy.contains(&input.id)) {
            return None;
        }
        busy.extend(inputs.iter().map(|input| input.id));
        Some(Job {
            maintainer: self.clone(),
            namespace: namespace.clone(),
            base: base.clone(),
            inputs,
        })
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let mut busy = self.maintainer.busy.lock();
        self.inputs.iter().for_each(|input| _ = busy.remove(&input.id));
    }
}

impl Job {
    /// Says whether the output was published. If not, the namespace changed in a way that makes
    /// it useless, and nothing is wrong.
    pub async fn run(&self, turns: &Semaphore) -> ServiceResult<bool> {
        let Self { maintainer, namespace, base, inputs } = self;
        let (mut output, mut key_run) = (None, None);
        if inputs.iter().any(|input| input.live_records() > 0) {
            let (scratch, built) = match self.build(turns).await {
                Err(_) if self.has_lost_an_input().await => return Ok(false),
                built => built?,
            };
            steps::reached("merged");
            scratch.upload(&maintainer.press.bucket, namespace, built.files, built.commit).await?;
            steps::reached("merge uploaded");
            output = Some(built.summary.encode_to_vec().into());
            key_run =
                Some(built.key_run).filter(|pages| (1..=SMALL_RUN_PAGES).contains(&pages.len()));
        }
        let inputs = inputs.iter().map(|input| proto::ActiveSegment::from(&**input));
        let inputs = inputs.map(|input| input.encode_to_vec().into()).collect();
        let replacement =
            Replacement { life: life_of(&base.state), inputs, output, key_run, staged_in: None };
        let published =
            maintainer.publisher.propose(namespace, Proposal::Replace(replacement)).await?;
        let outcome = if published.is_ok() { "published" } else { "refused" };
        metrics::counter!("ysearch_merges_total", "outcome" => outcome).increment(1);
        Ok(published.is_ok())
    }

    /// An input that has left may be collected, so failing to read it is no damage.
    async fn has_lost_an_input(&self) -> bool {
        let head = self.maintainer.press.heads.current(&self.namespace).await.ok().flatten();
        head.is_some_and(|head| {
            self.inputs.iter().any(|input| head.state.segment(input.id).is_none())
        })
    }

    async fn build(&self, turns: &Semaphore) -> ServiceResult<(ScratchFiles, BuiltSegment)> {
        let Self { maintainer, namespace, base, inputs } = self;
        let live = || inputs.iter().filter(|input| input.live_records() > 0);
        let is_small = live().map(|input| input.summary.bytes).sum::<u64>() < SMALL_MERGE_BYTES;
        let _turn = if is_small { None } else { Some(turns.acquire().await.map_err(stopped)?) };
        maintainer.reserve.check_merge(live().map(|input| live_bytes(input)).sum())?;

        // A merge reads nothing twice.
        let cache = BlockCache::for_one_reader(maintainer.press.bucket.clone(), 0);
        let catalog = maintainer.press.catalog(namespace);
        let mut opening = Vec::new();
        for input in live() {
            let (segment, dead) =
                (Segment::open(&cache, namespace, &input.summary), catalog.dead(input));
            opening.push(futures::future::try_join(segment, dead));
        }
        let opened: Result<_, StoreError> = try_join_all(opening).await;
        let (mut opened, schema) = (opened?, base.schema.clone());
        for (segment, dead) in
            opened.iter_mut().filter(|_| Lapse::MergeDropsTombstones.is_planted())
        {
            dead.insert_range(segment.summary().documents..segment.summary().records);
        }
        let id: SegmentId = maintainer.press.mint_segment_id(namespace, &*maintainer.entropy);
        let mut scratch = ScratchFiles::new(maintainer.scratch.clone(), id);
        let merging = async move {
            let built = ysearch_segment::merge(id, &schema, &opened, &cache, &mut scratch).await;
            Ok::<_, ServiceError>((scratch, built.map_err(segment_error)?))
        };
        if is_small {
            return merging.await;
        }
        // The thread stops at its next read once nobody waits for it.
        let (runtime, wanted) = (Handle::current(), maintainer.tasks.0.child_token());
        let _waiting = wanted.clone().drop_guard();
        in_background(move || {
            runtime.block_on(wanted.run_until_cancelled(merging)).ok_or(()).map_err(stopped)?
        })
        .await
    }
}
