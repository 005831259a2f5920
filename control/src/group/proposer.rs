//! Packs the commands that gather during one Raft round into the next round's log entry.

use std::time::Duration;

use bytes::Bytes;
use openraft::{
    ReadPolicy,
    errors::{ClientWriteError, ForwardReason, RaftError},
};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;
use ysearch_service::control::protocol::encode;

use crate::{
    raft::{Proposal, Raft},
    state::{Command, Outcome},
};

const WAITING_COMMANDS: usize = 1024;
/// An entry is closed once it has this much.
const ENTRY_BYTES: usize = 256 << 10;

/// Callers that were just answered tend to come straight back. With at least this many, the next
/// entry waits up to [`LINGER`] for them, or the first to return would make the rest miss a round.
const MIN_CROWD: usize = 8;
const LINGER: Duration = Duration::from_millis(1);

type Waiting = (Bytes, oneshot::Sender<Result<Outcome, String>>);

pub struct Proposer {
    queue: mpsc::Sender<Waiting>,
    _task: AbortOnDropHandle<()>,
}

impl Proposer {
    pub fn start(raft: Raft) -> Self {
        let (queue, waiting) = mpsc::channel(WAITING_COMMANDS);
        Self { queue, _task: AbortOnDropHandle::new(tokio::spawn(run(raft, waiting))) }
    }

    /// After an error the command may still be committed.
    pub async fn propose(&self, command: &Command) -> Result<Outcome, String> {
        let (caller, outcome) = oneshot::channel();
        self.queue.send((encode(command), caller)).await.map_err(|error| error.to_string())?;
        outcome.await.map_err(|error| error.to_string())?
    }
}

async fn run(raft: Raft, mut waiting: mpsc::Receiver<Waiting>) {
    let (mut crowd, mut patience) = (0, Instant::now());
    while let Some(first) = waiting.recv().await {
        let (mut commands, mut callers, mut bytes) = (Vec::new(), Vec::new(), 0);
        let mut next = Some(first);
        while let Some((command, caller)) = next {
            if !caller.is_closed() {
                bytes += command.len();
                commands.push(command);
                callers.push(caller);
            }
            next = match bytes < ENTRY_BYTES {
                true if crowd >= MIN_CROWD && callers.len() < crowd => {
                    timeout_at(patience, waiting.recv()).await.ok().flatten()
                }
                true => waiting.try_recv().ok(),
                false => None,
            };
        }
        if callers.is_empty() {
            continue;
        }
        let written = write(&raft, Proposal(commands)).await;
        (crowd, patience) = (callers.len() + waiting.len(), Instant::now() + LINGER);
        match written {
            Ok(outcomes) => {
                for (caller, outcome) in callers.into_iter().zip(outcomes) {
                    drop(caller.send(Ok(outcome)));
                }
            }
            Err(cause) => {
                callers.into_iter().for_each(|caller| drop(caller.send(Err(cause.clone()))))
            }
        }
    }
}

async fn write(raft: &Raft, proposal: Proposal) -> Result<Vec<Outcome>, String> {
    let written = match raft.client_write(proposal.clone()).await {
        // Groups send no heartbeats, so a leader that was idle must hear from a quorum first.
        Err(RaftError::APIError(ClientWriteError::ForwardToLeader(refusal)))
            if refusal.reason == ForwardReason::LeaseExpired =>
        {
            let confirmed = raft.ensure_linearizable(ReadPolicy::ReadIndex).await;
            confirmed.map_err(|error| error.to_string())?;
            raft.client_write(proposal).await
        }
        written => written,
    };
    written.map(|written| written.data).map_err(|error| error.to_string())
}
