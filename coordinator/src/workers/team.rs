//! The workers of one generation: fanning a call out over its segments, and failing over.

use std::sync::{Arc, atomic::Ordering};

use futures::future::join_all;
use ysearch_catalog::Generation;
use ysearch_service::{
    ErrorCode, ServiceResult,
    worker::{Pinned, Worker, WorkerError, WorkerResult},
};

use super::{Members, placement};
use crate::Coordinator;

pub struct Team {
    generation: Arc<Generation>,
    members: Members,
    /// Places in `members`, as the namespace prefers them. The first `width` are its own, and the
    /// rest stand in.
    preferred: Vec<usize>,
    width: usize,
    /// Each segment's place in `preferred`. Empty if one worker has them all.
    owners: Vec<usize>,
}

/// One worker's part of a call.
pub struct Share<'a> {
    pub worker: &'a dyn Worker,
    pub segments: Vec<u32>,
    /// It takes over from a worker that failed.
    pub is_failover: bool,
}

impl Coordinator {
    pub(crate) async fn team(&self, pinned: &Pinned) -> ServiceResult<Team> {
        let members = self.0.parts.workers.members().await?;
        let state = &pinned.generation.state;
        let identities = members.iter().map(|member| member.identity);
        let preferred = placement::preference(pinned.namespace.as_str().as_bytes(), identities);
        let width = match members.len().min(state.segments.len()) {
            0 | 1 => 1,
            most => (state.bytes().div_ceil(self.0.settings.search.shard_bytes.as_u64()) as usize)
                .clamp(1, most),
        };
        let mut owners = Vec::new();
        if width > 1 {
            let own: Vec<_> = preferred[..width].iter().map(|&at| members[at].identity).collect();
            let segments =
                state.segments.iter().map(|segment| (segment.id.0, segment.summary.bytes));
            owners = placement::owners(segments, &own);
        }
        Ok(Team { generation: pinned.generation.clone(), members, preferred, width, owners })
    }
}

impl Team {
    /// Whether every call goes whole to one worker.
    pub fn is_single(&self) -> bool {
        self.width == 1
    }

    pub fn every_segment(&self) -> Vec<u32> {
        (0..self.generation.state.segments.len() as u32).collect()
    }

    /// Calls the workers that have these segments. The segments of one that is unavailable go to
    /// others, until none is left. Each segment is in exactly one of the calls that answered.
    pub async fn scatter<'a, T, F: Future<Output = WorkerResult<T>>>(
        &'a self,
        mut segments: Vec<u32>,
        call: impl Fn(Share<'a>) -> F,
    ) -> WorkerResult<Vec<T>> {
        if let [only] = &self.members[..] {
            return Ok(vec![
                call(Share { worker: &*only.worker, segments, is_failover: false }).await?,
            ]);
        }
        let (mut answers, mut failed) = (Vec::new(), Vec::new());
        while !segments.is_empty() {
            let shares = self.assign(std::mem::take(&mut segments), &failed);
            let calls = shares.iter().map(|(at, segments)| {
                let (worker, is_failover) = (&*self.members[*at].worker, !failed.is_empty());
                call(Share { worker, segments: segments.clone(), is_failover })
            });
            let outcomes = join_all(calls.collect::<Vec<_>>()).await;
            for ((at, share), outcome) in shares.into_iter().zip(outcomes) {
                match outcome {
                    Err(WorkerError::Failed(error)) if error.code == ErrorCode::Unavailable => {
                        self.members[at].is_down.store(true, Ordering::Relaxed);
                        failed.push(at);
                        if failed.len() == self.members.len() {
                            return Err(error.context("every worker failed").into());
                        }
                        segments.extend(share);
                    }
                    outcome => answers.push(outcome?),
                }
            }
        }
        Ok(answers)
    }

    /// Groups segments by their workers' places in `members`. Some worker has not failed yet.
    fn assign(&self, segments: Vec<u32>, failed: &[usize]) -> Vec<(usize, Vec<u32>)> {
        let untried = self.preferred.iter().copied().filter(|at| !failed.contains(at));
        let is_up = |at: &usize| !self.members[*at].is_down.load(Ordering::Relaxed);
        let mut usable: Vec<_> = untried.clone().filter(is_up).take(self.width).collect();
        if usable.is_empty() {
            usable.extend(untried.take(self.width));
        }
        let mut shares: Vec<_> = usable.iter().map(|&at| (at, Vec::new())).collect();
        for segment in segments {
            let owner = self.owners.get(segment as usize).map(|&owner| self.preferred[owner]);
            let share = usable.iter().position(|&at| Some(at) == owner).unwrap_or_else(|| {
                let id = self.generation.state.segments[segment as usize].id.0.to_le_bytes();
                placement::preference(&id, usable.iter().map(|&at| self.members[at].identity))[0]
            });
            shares[share].1.push(segment);
        }
        shares.retain(|(_, segments)| !segments.is_empty());
        shares
    }
}
