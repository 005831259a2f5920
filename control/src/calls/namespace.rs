//! The calls that the leader of a namespace's group answers.

use std::io;

use ysearch_model::{DocumentId, KeyPage, NamespaceName, SeededEntropy, Version};
use ysearch_service::{
    ServiceError, ServiceResult,
    control::{
        Batch, Claim, Control, ControlAdmin, Fence, Holder, Lease, LeaseOutcome, Located,
        NamespaceStatus, Stamped,
        protocol::{NamespaceCall, Request, Response, RootCall},
    },
};

use super::root;
use crate::{
    group::Group,
    member::Core,
    state::{Command, NamespaceCommand, NamespaceState, Outcome, State, batches::Ticket},
    storage::unavailable,
};

/// Fewer IDs than this are looked up faster than another thread could be woken.
const FEW_IDS: usize = 4;

/// A namespace that was never written to has no group, and asking about it does not make one.
pub(super) fn answer_without_group(
    namespace: &NamespaceName,
    request: &Request,
) -> ServiceResult<Response> {
    let Request::Namespace(_, call) = request else {
        return Err(ServiceError::not_found(format!("there is no namespace {namespace}")));
    };
    match call {
        NamespaceCall::Status => Ok(Response::Status(NamespaceStatus::default())),
        NamespaceCall::ActiveRuns => Ok(Response::Runs(Vec::new())),
        NamespaceCall::Locate(_) => Ok(Response::Located(Located::default())),
        _ => Err(ServiceError::conflict(format!("no lease of {namespace} was ever granted"))),
    }
}

impl Core {
    pub(super) async fn answer_namespace(
        &self,
        group: &Group,
        namespace: NamespaceName,
        call: NamespaceCall,
    ) -> ServiceResult<Response> {
        match call {
            NamespaceCall::Stamp(batch) => self.stamp(group, batch).await.map(Response::Stamped),
            NamespaceCall::Acquire(holder) => {
                self.acquire(group, namespace, holder).await.map(Response::Lease)
            }
            NamespaceCall::Renew(fencing_epoch) => {
                group.confirm().await?;
                let checked = read(group, |state| state.check_fence(fencing_epoch))?;
                checked.map_err(ServiceError::conflict)?;
                group.renew_lease(fencing_epoch);
                Ok(Response::Done)
            }
            NamespaceCall::Change(fencing_epoch, change) => {
                propose(group, NamespaceCommand::Change(fencing_epoch, change)).await?;
                self.note(group, namespace).await?;
                Ok(Response::Done)
            }
            NamespaceCall::Status => {
                group.confirm().await?;
                let mut status = read(group, NamespaceState::status)?;
                status.holder.take_if(|_| group.lease_remaining(status.fencing_epoch).is_zero());
                Ok(Response::Status(status))
            }
            NamespaceCall::ActiveRuns => {
                group.confirm().await?;
                read(group, |state| Response::Runs(state.runs.active().collect()))
            }
            NamespaceCall::Locate(ids) => locate(group, ids).await.map(Response::Located),
            NamespaceCall::FollowRoot => {
                let root_voters = async |_| {
                    let members = self.client.cluster_status().await?.members.into_iter();
                    let voters = members.filter(|member| member.voter);
                    Ok(voters.map(|member| (member.id, member.address)).collect())
                };
                group.change_voters(root_voters).await.map(|()| Response::Done)
            }
        }
    }

    async fn stamp(&self, group: &Group, batch: Batch) -> ServiceResult<Stamped> {
        if batch.memo.len() > Batch::MAX_MEMO_BYTES {
            let message = format!("a batch's memo may have {} bytes", Batch::MAX_MEMO_BYTES);
            return Err(ServiceError::limit_exceeded(message));
        }
        self.check_claim_is_settled(group).await?;
        let key = batch.idempotency_key.as_deref().map(Ticket::key_of);
        let (wall_ms, seed) = (self.host.clock.wall_ms(), self.host.entropy.next_u64());
        let (ticket, retried) =
            match propose(group, NamespaceCommand::Stamp { batch, wall_ms, seed }).await? {
                Outcome::Stamped(ticket) => (Some(ticket), false),
                Outcome::StampedBefore(record) => {
                    let tickets: Option<Vec<Ticket>> =
                        group.machine.read(&record).map_err(unavailable)?;
                    (tickets.into_iter().flatten().find(|ticket| ticket.key == key), true)
                }
                _ => (None, false),
            };
        let Ticket { stamp, node, seed, memo, .. } =
            ticket.ok_or_else(|| ServiceError::unavailable("the batch was just forgotten"))?;
        let minted = Version::mint(stamp, node, &SeededEntropy::new(seed));
        let (head, has_caller_versions) =
            read(group, |state| (state.head, state.has_caller_versions))?;
        Ok(Stamped { stamp, minted, memo, retried, head, has_caller_versions })
    }

    /// The root group is asked once in a reign. After that its local replica will do.
    async fn check_claim_is_settled(&self, group: &Group) -> ServiceResult<()> {
        let local = root::read(&*self.root().await?, |state| state.claim)?;
        if group.reign().has_seen_settled_claim && local.is_none_or(|claim| !claim.recovering) {
            return Ok(());
        }
        if self.claim().await?.recovering {
            return Err(ServiceError::unavailable("it is being recovered from the bucket"));
        }
        group.reign().has_seen_settled_claim = true;
        Ok(())
    }

    async fn claim(&self) -> ServiceResult<Claim> {
        let claim = self.client.ownership().await?.claim;
        claim.ok_or_else(|| ServiceError::unavailable("it holds no claim on the bucket"))
    }

    async fn acquire(
        &self,
        group: &Group,
        namespace: NamespaceName,
        holder: Holder,
    ) -> ServiceResult<LeaseOutcome> {
        let claim = self.claim().await?.number;
        group.confirm().await?;
        let status = loop {
            let (is_free, fencing_epoch, current) = read(group, |state| {
                (state.is_free_for(&holder, claim), state.fencing_epoch, state.holder.clone())
            })?;
            let mut expired = None;
            if let Some(holder) = current.filter(|_| !is_free) {
                let remaining = group.lease_remaining(fencing_epoch);
                if !remaining.is_zero() {
                    return Ok(LeaseOutcome::Held { holder, remaining });
                }
                expired = Some(fencing_epoch);
            }
            let grant = NamespaceCommand::Grant { holder: holder.clone(), claim, expired };
            if let Outcome::Granted(status) = propose(group, grant).await? {
                break *status;
            }
        };
        self.note(group, namespace.clone()).await?;
        group.renew_lease(status.fencing_epoch);
        let fence = Fence { namespace, fencing_epoch: status.fencing_epoch };
        let duration = self.host.tuning.lease_duration;
        Ok(LeaseOutcome::Granted(Lease { fence, duration, status }))
    }

    /// Brings the directory up to date, before the caller hears that its change was made.
    async fn note(&self, group: &Group, namespace: NamespaceName) -> ServiceResult<()> {
        let standing = read(group, NamespaceState::standing)?;
        let exists = standing.head.is_some_and(|head| !head.dropped);
        let news = Some((standing.fencing_epoch, standing.finished, exists));
        if group.reign().noted != news {
            self.client.call(Request::Root(RootCall::Note { namespace, standing })).await?;
            group.reign().noted = news;
        }
        Ok(())
    }
}

async fn locate(group: &Group, ids: Vec<DocumentId>) -> ServiceResult<Located> {
    if !ids.is_sorted() {
        return Err(ServiceError::invalid("the IDs to locate must ascend"));
    }
    group.confirm().await?;
    let (store, keys) = (group.machine.store.clone(), group.machine.keys.clone());
    let pin = store.pin();
    let (copy, generation, runs) = {
        let applied = group.machine.applied.read();
        let state = namespace_state(&applied.state)?;
        (applied.copy, state.located, state.runs.clone())
    };
    let is_quick = ids.len() < FEW_IDS;
    let look_up = move || {
        let _pin = pin;
        runs.locate(&ids, |record| {
            let page = store.get(&keys.record(copy, record))?;
            KeyPage::decode(page.unwrap_or_default()).map_err(io::Error::other)
        })
    };
    let locators = if is_quick { look_up() } else { group.machine.store.offload(look_up).await };
    let locators = locators.map_err(|cause| ServiceError::damaged(cause).context(&group.name))?;
    Ok(Located { generation, locators })
}

async fn propose(group: &Group, command: NamespaceCommand) -> ServiceResult<Outcome> {
    group.propose(&Command::Namespace(command)).await
}

fn read<T>(group: &Group, look: impl FnOnce(&NamespaceState) -> T) -> ServiceResult<T> {
    namespace_state(&group.machine.applied.read().state).map(look)
}

fn namespace_state(state: &State) -> ServiceResult<&NamespaceState> {
    match state {
        State::Namespace(state) => Ok(state),
        State::Root(_) => Err(ServiceError::damaged("a namespace has the root group's state")),
    }
}
