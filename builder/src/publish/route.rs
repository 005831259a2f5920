//! Getting a proposal to whoever holds the lease.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};
use ysearch_model::NamespaceName;
use ysearch_service::{
    ServiceError, ServiceResult,
    builder::{Loss, Proposal, Verdict},
    control::{Head, Holder},
};

use super::Publisher;
use crate::heads::dropped;

/// Long enough for a lease to expire and a control leader to be replaced.
const PATIENCE: Duration = Duration::from_secs(6);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// How often a silent holder's lease is looked at.
const WATCH_INTERVAL: Duration = Duration::from_millis(200);

pub struct Published {
    pub head: Head,
    pub losses: Vec<Loss>,
}

pub enum Refused {
    /// The namespace was dropped after the work began.
    Dropped,
    /// The work must be done again, from the head that is now known.
    Stale,
}

impl Publisher {
    /// For a proposal whose caller has no work to do again.
    pub async fn publish(
        self: &Arc<Self>,
        namespace: &NamespaceName,
        proposal: Proposal,
    ) -> ServiceResult<Head> {
        match self.propose(namespace, proposal).await? {
            Ok(published) => Ok(published.head),
            Err(Refused::Dropped) => Err(dropped(namespace)),
            Err(Refused::Stale) => {
                Err(ServiceError::not_found("garbage collection has passed that generation"))
            }
        }
    }

    pub async fn propose(
        self: &Arc<Self>,
        namespace: &NamespaceName,
        proposal: Proposal,
    ) -> ServiceResult<Result<Published, Refused>> {
        let (deadline, mut pause) = (Instant::now() + PATIENCE, FIRST_PAUSE);
        loop {
            let mut verdict = self.propose_here(namespace, proposal.clone()).await;
            if let Ok(Verdict::AskHolder(holder)) = verdict {
                verdict = self.forward(namespace, &holder, proposal.clone()).await;
            }
            let error = match verdict {
                Ok(Verdict::Published { head, losses }) => {
                    return Ok(Ok(Published { head, losses }));
                }
                Ok(Verdict::Dropped) => return Ok(Err(Refused::Dropped)),
                Ok(Verdict::Stale(head)) => {
                    self.press.heads.at_least(namespace, head).await?;
                    return Ok(Err(Refused::Stale));
                }
                Ok(Verdict::AskHolder(_)) => ServiceError::unavailable("the lease keeps moving"),
                Err(error) => error,
            };
            if !error.is_retryable() || Instant::now() >= deadline {
                return Err(error);
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Waits for the holder only as long as it keeps its lease.
    async fn forward(
        &self,
        namespace: &NamespaceName,
        holder: &Holder,
        proposal: Proposal,
    ) -> ServiceResult<Verdict> {
        let peer = self.peers.at(&holder.address)?;
        let lapsed = async {
            loop {
                sleep(WATCH_INTERVAL).await;
                if self.press.control.status(namespace).await?.holder.as_ref() != Some(holder) {
                    return Err(ServiceError::unavailable("it lost the lease without answering"));
                }
            }
        };
        let verdict = tokio::select! {
            verdict = peer.propose(namespace, proposal) => verdict,
            lapsed = lapsed => lapsed,
        };
        verdict.map_err(|error| match error.is_retryable() {
            true => error.context(format!("the publisher at {}", holder.address)),
            false => error,
        })
    }
}
