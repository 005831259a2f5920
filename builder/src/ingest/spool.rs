//! A task for each namespace that has unpublished writes. It syncs batches, many to a sync, and
//! decides when to seal.

use std::{
    collections::VecDeque,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio::{
    sync::{oneshot, watch},
    time::{Instant, sleep_until},
};
use ysearch_model::NamespaceName;
use ysearch_service::{ServiceError, ServiceResult, builder::Receipt};

use super::{
    Ingest,
    seal::{Fate, FateWatch, Seal, Synced},
    spool_file::{self, Basis, SealName, StampedBatch},
};
use crate::{
    actors::Inbox,
    reserve::disk_error,
    steps,
    tasks::{blocking, stopped},
};

/// How long a write waits for room in a full queue before it is refused.
const QUEUE_PATIENCE: Duration = Duration::from_secs(10);

pub enum Message {
    Append(Append),
    /// Seals what is open, and answers with the last seal that is not settled.
    Flush(oneshot::Sender<Option<Ticket>>),
    /// The seals that an earlier process left. It is always a task's first message.
    Resume(Vec<u64>),
}

pub struct Append {
    basis: Basis,
    batch: StampedBatch,
    flush: bool,
    deadline: Instant,
    reply: oneshot::Sender<ServiceResult<(Receipt, Ticket)>>,
}

/// For waiting until a seal, and with it every earlier one, is settled.
pub struct Ticket {
    fate: FateWatch,
    trouble: watch::Receiver<Option<ServiceError>>,
}

struct Spool {
    ingest: Arc<Ingest>,
    namespace: NamespaceName,
    /// The highest seal number in use, as far as is known.
    last_seal: u64,
    knows_mark: bool,
    waiting: VecDeque<Append>,
    open: Option<Open>,
    /// In order of their numbers, which is the order that they settle in.
    sealed: VecDeque<Sealed>,
    trouble: watch::Sender<Option<ServiceError>>,
}

struct Open {
    seal: u64,
    basis: Basis,
    synced: Synced,
    due: Instant,
    is_wanted: bool,
    fate: watch::Sender<Option<Fate>>,
}

struct Sealed {
    bytes: u64,
    was_wanted: bool,
    fate: FateWatch,
}

impl Ticket {
    /// Fails if the spool turns out to be stuck. The seal then stays queued.
    pub async fn wait(mut self) -> ServiceResult<Fate> {
        tokio::select! {
            biased;
            fate = self.fate.wait_for(Option::is_some) => fate.map_err(stopped)?.ok_or_else(|| stopped(())),
            trouble = next_trouble(&mut self.trouble) => Err(trouble),
        }
    }
}

async fn next_trouble(trouble: &mut watch::Receiver<Option<ServiceError>>) -> ServiceError {
    while trouble.changed().await.is_ok() {
        if let Some(error) = trouble.borrow().clone() {
            return error.context("the write is spooled, but could not be published yet");
        }
    }
    stopped(())
}

impl Ingest {
    /// Queues what an earlier process left in the spool.
    pub fn resume(self: &Arc<Self>) -> ServiceResult<()> {
        for (namespace, seals) in spool_file::leftovers(&*self.disk).map_err(disk_error)? {
            self.send(&namespace, Message::Resume(seals));
        }
        Ok(())
    }

    /// Returns once the batch is synced.
    pub(super) async fn append(
        self: &Arc<Self>,
        namespace: &NamespaceName,
        basis: Basis,
        batch: StampedBatch,
        flush: bool,
    ) -> ServiceResult<(Receipt, Ticket)> {
        let ((reply, answer), deadline) = (oneshot::channel(), Instant::now() + QUEUE_PATIENCE);
        self.send(namespace, Message::Append(Append { basis, batch, flush, deadline, reply }));
        answer.await.map_err(stopped)?
    }

    /// Returns once all that was spooled before the call is settled.
    pub async fn drain(self: &Arc<Self>, namespace: &NamespaceName) -> ServiceResult<()> {
        let (reply, answer) = oneshot::channel();
        self.send(namespace, Message::Flush(reply));
        match answer.await.map_err(stopped)? {
            Some(ticket) => ticket.wait().await.map(drop),
            None => Ok(()),
        }
    }

    pub async fn drain_all(self: &Arc<Self>) -> ServiceResult<()> {
        let namespaces = self.spools.namespaces();
        let drains = namespaces.iter().map(|namespace| self.drain(namespace));
        futures::future::join_all(drains).await.into_iter().collect()
    }

    fn send(self: &Arc<Self>, namespace: &NamespaceName, message: Message) {
        if let Some(inbox) = self.spools.send(namespace, message) {
            let spool = Spool {
                ingest: self.clone(),
                namespace: namespace.clone(),
                last_seal: 0,
                knows_mark: false,
                waiting: VecDeque::new(),
                open: None,
                sealed: VecDeque::new(),
                trouble: watch::Sender::new(None),
            };
            self.tasks.spawn(spool.run(inbox));
        }
    }
}

impl Spool {
    async fn run(mut self, mut inbox: Inbox<Message>) {
        loop {
            let is_idle = self.open.is_none() && self.sealed.is_empty() && self.waiting.is_empty();
            let deadlines = [
                self.open.as_ref().map(|open| open.due),
                self.waiting.front().map(|append| append.deadline),
            ];
            let linger = if self.knows_mark {
                self.ingest.settings.ingest.idle_close
            } else {
                Duration::ZERO
            };
            let idle = if is_idle { linger } else { QUEUE_PATIENCE };
            let wake = deadlines.into_iter().flatten().min().unwrap_or(Instant::now() + idle);
            let can_append = !self.waiting.is_empty() && !self.is_full();
            tokio::select! {
                biased;
                Some(message) = inbox.messages.recv() => self.take(message),
                () = std::future::ready(()), if can_append => {}
                Some(()) = settled(self.sealed.front_mut()) => {}
                () = sleep_until(wake) => if is_idle && inbox.try_close() { return },
            }
            while let Ok(message) = inbox.messages.try_recv() {
                self.take(message);
            }
            while self.sealed.pop_front_if(|sealed| sealed.fate.borrow().is_some()).is_some() {
                self.trouble.send_replace(None);
                self.ingest.unsettled.fetch_sub(1, Ordering::SeqCst);
            }
            if self.is_full() {
                self.refuse_overdue();
            } else if !self.waiting.is_empty() {
                self.append_waiting().await;
            }
            if self.open.as_ref().is_some_and(|open| self.is_due(open)) {
                self.seal();
            }
        }
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Append(append) => self.waiting.push_back(append),
            Message::Flush(reply) => {
                let open = self.open.as_mut().map(|open| {
                    open.is_wanted = true;
                    open.fate.subscribe()
                });
                let last = open.or_else(|| Some(self.sealed.back()?.fate.clone()));
                reply.send(last.map(|fate| self.ticket(fate))).ok();
            }
            Message::Resume(seals) => {
                for seal in seals {
                    self.last_seal = seal;
                    self.ingest.unsettled.fetch_add(1, Ordering::SeqCst);
                    self.queue(seal, None, false, watch::Sender::new(None));
                }
            }
        }
    }

    fn is_full(&self) -> bool {
        let queued: u64 = self.sealed.iter().map(|sealed| sealed.bytes).sum();
        !self.sealed.is_empty() && queued >= self.ingest.settings.ingest.queue_bytes.as_u64()
    }

    fn is_large(&self, synced: Synced) -> bool {
        let settings = &self.ingest.settings.ingest;
        synced.bytes >= settings.seal_bytes.as_u64() || synced.records >= settings.seal_documents
    }

    /// One seal at a time is made on demand, so the flushes that come meanwhile share the next.
    fn is_due(&self, open: &Open) -> bool {
        self.is_large(open.synced)
            || Instant::now() >= open.due
            || open.is_wanted && !self.sealed.iter().any(|sealed| sealed.was_wanted)
    }

    fn refuse_overdue(&mut self) {
        let trouble = self.trouble.borrow().clone();
        let is_overdue =
            |append: &mut Append| trouble.is_some() || append.deadline <= Instant::now();
        while let Some(append) = self.waiting.pop_front_if(is_overdue) {
            let cause =
                trouble.as_ref().map(|error| format!(", since {error}")).unwrap_or_default();
            let message = format!(
                "namespace {} has more unpublished writes than ingest.queue_bytes allows{cause}",
                self.namespace
            );
            metrics::counter!("ysearch_writes_pushed_back_total").increment(1);
            append.reply.send(Err(ServiceError::overloaded(message))).ok();
        }
    }

    /// Syncs the batches at the front that go into one seal.
    async fn append_waiting(&mut self) {
        let Some(basis) = self.waiting.front().map(|append| append.basis.clone()) else { return };
        if self.open.as_ref().is_some_and(|open| open.basis != basis) {
            self.seal();
        }
        let mut synced = self.open.as_ref().map(|open| open.synced).unwrap_or_default();
        let (mut batches, mut replies, mut is_wanted) = (Vec::new(), Vec::new(), false);
        while (batches.is_empty() || !self.is_large(synced))
            && let Some(append) = self.waiting.pop_front_if(|append| append.basis == basis)
        {
            synced.bytes += append.batch.records.len();
            synced.records += append.batch.records.count;
            is_wanted |= append.flush;
            replies.push((append.reply, append.batch.stamp));
            batches.push(append.batch);
        }
        let outcome = self.sync(basis, batches).await.map(|open| {
            (open.synced, open.is_wanted) = (synced, open.is_wanted || is_wanted);
            (open.seal, open.fate.subscribe())
        });
        steps::reached("spooled");
        if outcome.is_err() {
            // Nothing may follow a frame that is torn.
            self.seal();
        }
        for (reply, stamp) in replies {
            let answer = outcome.clone().map(|(seal, fate)| {
                (Receipt { spool: self.ingest.node, seal, stamp }, self.ticket(fate))
            });
            reply.send(answer).ok();
        }
    }

    async fn sync(&mut self, basis: Basis, batches: Vec<StampedBatch>) -> ServiceResult<&mut Open> {
        if !self.knows_mark {
            // A number at or below the mark would be answered as published, and its batches lost.
            let head = self.ingest.press.heads.current(&self.namespace).await?;
            let mark = head.map_or(0, |head| head.state.spool_mark(self.ingest.node));
            (self.last_seal, self.knows_mark) = (self.last_seal.max(mark), true);
        }
        let queued = self.sealed.iter().map(|sealed| sealed.bytes);
        let bytes = batches.iter().map(|batch| batch.records.len());
        let open = self.open.as_ref().map(|open| open.synced.bytes);
        self.ingest.reserve.check_write(queued.chain(bytes).chain(open).sum())?;
        self.ingest.syncs.fetch_add(1, Ordering::SeqCst);
        let first = self.open.is_none().then(|| basis.clone());
        let open = self.open.get_or_insert_with(|| {
            self.last_seal += 1;
            self.ingest.unsettled.fetch_add(1, Ordering::SeqCst);
            let due = Instant::now() + self.ingest.settings.ingest.seal_age;
            let (synced, fate) = (Synced::default(), watch::Sender::new(None));
            Open { seal: self.last_seal, basis, synced, due, is_wanted: false, fate }
        });
        let disk = self.ingest.disk.clone();
        let name = SealName { namespace: self.namespace.clone(), seal: open.seal };
        blocking(move || spool_file::append(&*disk, &name, first.as_ref(), &batches)).await?;
        Ok(open)
    }

    fn seal(&mut self) {
        if let Some(Open { seal, synced, is_wanted, fate, .. }) = self.open.take() {
            self.queue(seal, Some(synced), is_wanted, fate);
        }
    }

    fn queue(
        &mut self,
        number: u64,
        synced: Option<Synced>,
        was_wanted: bool,
        fate: watch::Sender<Option<Fate>>,
    ) {
        let seal = Seal {
            ingest: self.ingest.clone(),
            name: SealName { namespace: self.namespace.clone(), seal: number },
            synced,
            previous: self.sealed.back().map(|sealed| sealed.fate.clone()),
            trouble: self.trouble.clone(),
        };
        let bytes =
            synced.map_or(self.ingest.settings.ingest.seal_bytes.as_u64(), |synced| synced.bytes);
        self.sealed.push_back(Sealed { bytes, was_wanted, fate: fate.subscribe() });
        self.ingest.tasks.spawn(async move {
            fate.send_replace(Some(seal.settle().await));
        });
    }

    fn ticket(&self, fate: FateWatch) -> Ticket {
        Ticket { fate, trouble: self.trouble.subscribe() }
    }
}

async fn settled(sealed: Option<&mut Sealed>) -> Option<()> {
    sealed?.fate.wait_for(Option::is_some).await.ok().map(drop)
}
