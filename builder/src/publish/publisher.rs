//! A task for each namespace that has proposals. It holds the lease until they stop coming.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
    time::Duration,
};

use prost::Message as _;
use tokio::{
    sync::{mpsc::UnboundedSender, oneshot},
    time::{Instant, sleep_until},
};
use ysearch_model::{FencingEpoch, NamespaceName};
use ysearch_proto::storage::SegmentSummary;
use ysearch_service::{
    ServiceError, ServiceResult,
    builder::{Peers, Proposal, Replacement, Verdict},
    control::{Fence, Holder, LeaseOutcome},
};

use super::{Press, Tenure, drafting::can_share, takeover::possible_losers};
use crate::{
    actors::{Actors, Inbox},
    tasks::{Tasks, stopped},
};

/// Bounds the key runs that one publication holds in memory.
const MAX_PROPOSALS_PER_GENERATION: usize = 16;
const HOLD_POLL: Duration = Duration::from_millis(100);

pub struct Publisher {
    pub press: Arc<Press>,
    pub(super) peers: Arc<dyn Peers>,
    us: Holder,
    idle_close: Duration,
    tasks: Tasks,
    actors: Actors<Message>,
    /// Hears of each publication, for folding.
    published: UnboundedSender<NamespaceName>,
}

enum Message {
    Propose(Proposal, Reply),
    Release(oneshot::Sender<()>),
    /// Keeps an idle lease for as long as its sender lives.
    Hold(Weak<()>),
}

type Reply = oneshot::Sender<ServiceResult<Verdict>>;

impl Publisher {
    pub fn new(
        press: Arc<Press>,
        peers: Arc<dyn Peers>,
        us: Holder,
        idle_close: Duration,
        tasks: Tasks,
        published: UnboundedSender<NamespaceName>,
    ) -> Arc<Self> {
        Arc::new(Self { press, peers, us, idle_close, tasks, actors: Actors::default(), published })
    }

    /// One attempt, in this process.
    pub async fn propose_here(
        self: &Arc<Self>,
        namespace: &NamespaceName,
        mut proposal: Proposal,
    ) -> ServiceResult<Verdict> {
        let Proposal::Replace(replacement @ Replacement { output: Some(_), key_run: None, .. }) =
            &mut proposal
        else {
            return self.enqueue(namespace, proposal).await;
        };
        // A large merge's run goes to control here, outside the queue, so that no write waits.
        let staging = Arc::new(());
        self.send(namespace, Message::Hold(Arc::downgrade(&staging)));
        if let held @ Verdict::AskHolder(_) = self.enqueue(namespace, Proposal::Mend).await? {
            return Ok(held);
        }
        // If this fails, the publication tries for itself.
        replacement.staged_in = self.stage(namespace, replacement).await;
        self.enqueue(namespace, proposal).await
    }

    async fn stage(&self, namespace: &NamespaceName, merge: &Replacement) -> Option<FencingEpoch> {
        let status = self.press.control.status(namespace).await.ok()?;
        status.holder.filter(|holder| *holder == self.us)?;
        let fence = Fence { namespace: namespace.clone(), fencing_epoch: status.fencing_epoch };
        let summary = SegmentSummary::decode(merge.output.as_deref()?).ok()?;
        self.press.stage_run(&fence, &summary).await.ok().map(|()| fence.fencing_epoch)
    }

    async fn enqueue(
        self: &Arc<Self>,
        namespace: &NamespaceName,
        proposal: Proposal,
    ) -> ServiceResult<Verdict> {
        let (reply, verdict) = oneshot::channel();
        self.send(namespace, Message::Propose(proposal, reply));
        verdict.await.map_err(stopped)?
    }

    /// Frees every lease, so that no successor waits for one to expire.
    pub async fn release_all(self: &Arc<Self>) {
        let releases = self.actors.namespaces().into_iter().map(|namespace| {
            let (reply, released) = oneshot::channel();
            self.send(&namespace, Message::Release(reply));
            released
        });
        futures::future::join_all(releases).await;
    }

    fn send(self: &Arc<Self>, namespace: &NamespaceName, message: Message) {
        if let Some(inbox) = self.actors.send(namespace, message) {
            self.tasks.spawn(self.clone().run(inbox));
        }
    }

    async fn run(self: Arc<Self>, mut inbox: Inbox<Message>) {
        let (mut tenure, mut queue) = (None::<Tenure>, VecDeque::new());
        let (mut idle_at, mut holds) = (Instant::now() + HOLD_POLL, Vec::<Weak<()>>::new());
        loop {
            if queue.is_empty() {
                tokio::select! {
                    biased;
                    message = inbox.messages.recv() => queue.extend(message),
                    Some(()) = renewal_ended(&mut tenure) => self.have_mended(&inbox.namespace),
                    () = sleep_until(idle_at) => {
                        holds.retain(|hold| hold.strong_count() > 0);
                        idle_at = Instant::now() + HOLD_POLL;
                        queue.extend(holds.is_empty().then(|| Message::Release(oneshot::channel().0)));
                    }
                }
            }
            queue.extend(std::iter::from_fn(|| inbox.messages.try_recv().ok()));
            match queue.pop_front_if(|next| !matches!(next, Message::Propose(..))) {
                Some(Message::Hold(hold)) => {
                    holds.retain(|hold| hold.strong_count() > 0);
                    holds.push(hold);
                }
                Some(Message::Release(reply)) => {
                    if let Some(tenure) = tenure.take() {
                        tenure.end().await;
                    }
                    reply.send(()).ok();
                    if queue.is_empty() && inbox.try_close() {
                        return;
                    }
                }
                _ => {}
            }
            let (proposals, replies): (Vec<_>, Vec<_>) = next_batch(&mut queue).into_iter().unzip();
            if proposals.is_empty() {
                continue;
            }
            // A compactor asks after a quiet holder, and must not keep it from going idle.
            let is_work = tenure.is_none() || proposals.iter().any(|each| *each != Proposal::Mend);
            let count = proposals.len();
            let verdicts = self.publish_batch(&inbox.namespace, &mut tenure, proposals).await;
            let verdicts = verdicts.unwrap_or_else(|error| {
                tracing::warn!(%error, namespace = %inbox.namespace, "a publication failed");
                metrics::counter!("ysearch_publications_failed_total").increment(1);
                vec![Err(error); count]
            });
            if is_work {
                idle_at = Instant::now() + self.idle_close;
            }
            for (reply, verdict) in replies.into_iter().zip(verdicts) {
                reply.send(verdict).ok();
            }
        }
    }

    /// A holder that was deposed may have overwritten `latest` after its successor did.
    fn have_mended(self: &Arc<Self>, namespace: &NamespaceName) {
        let (publisher, namespace) = (self.clone(), namespace.clone());
        self.tasks.spawn(async move {
            if let Err(error) = publisher.propose(&namespace, Proposal::Mend).await {
                tracing::warn!(%error, %namespace, "`latest` is left for the next holder to check");
            }
        });
    }

    /// Leaves a tenure in `kept` only if every step succeeded.
    async fn publish_batch(
        &self,
        namespace: &NamespaceName,
        kept: &mut Option<Tenure>,
        proposals: Vec<Proposal>,
    ) -> ServiceResult<Vec<ServiceResult<Verdict>>> {
        let (fence, tenure) = match kept.take().filter(|tenure| !tenure.is_over()) {
            Some(tenure) => (tenure.fence.clone(), Ok(tenure)),
            None => match self.acquire(namespace).await? {
                LeaseOutcome::Granted(lease) => {
                    let losers = possible_losers(&lease);
                    (lease.fence.clone(), Tenure::begin(self.press.clone(), lease, losers).await)
                }
                LeaseOutcome::Held { holder, .. } => {
                    return Ok(vec![Ok(Verdict::AskHolder(holder)); proposals.len()]);
                }
            },
        };
        let published = async {
            let mut tenure = tenure?;
            let verdicts = tenure.publish(proposals).await?;
            *kept = Some(tenure);
            self.published.send(namespace.clone()).ok();
            Ok(verdicts)
        };
        published.await.inspect_err(|_| {
            // The fault may be this builder's alone, so another gets its chance.
            let control = self.press.control.clone();
            self.tasks.spawn(async move { _ = control.release_lease(&fence, false).await });
        })
    }

    async fn acquire(&self, namespace: &NamespaceName) -> ServiceResult<LeaseOutcome> {
        self.press.ensure_claim().await?;
        let control = &self.press.control;
        match control.ownership().await?.claim {
            Some(claim) if claim.recovering => Err(ServiceError::unavailable(
                "the control plane is being recovered from the bucket; if that was interrupted, \
                 run `ysearch cluster recover` again",
            )),
            _ => control.acquire_lease(namespace, &self.us).await,
        }
    }
}

/// Ends, and takes the tenure away, when control refuses to renew its lease.
async fn renewal_ended(tenure: &mut Option<Tenure>) -> Option<()> {
    (&mut tenure.as_mut()?.renewal).await.ok();
    tenure.take().map(drop)
}

/// The proposals at the front that go into one generation, less those that nobody waits for.
fn next_batch(queue: &mut VecDeque<Message>) -> Vec<(Proposal, Reply)> {
    let mut batch = Vec::<(Proposal, Reply)>::new();
    while let Some(Message::Propose(next, _)) = queue.front()
        && batch.len() < MAX_PROPOSALS_PER_GENERATION
        && batch.first().is_none_or(|(first, _)| can_share(first) && can_share(next))
        && let Some(Message::Propose(proposal, reply)) = queue.pop_front()
    {
        batch.extend((!reply.is_closed()).then_some((proposal, reply)));
    }
    batch
}
