//! The calls that the root group's leader answers.

use ysearch_model::NamespaceName;
use ysearch_service::{
    ServiceError, ServiceResult,
    control::{
        ClusterStatus, MemberStatus, Ownership,
        protocol::{MemberId, Members, Response, RootCall},
    },
};

use crate::{
    group::Group,
    member::Core,
    peers::message::Load,
    state::{Command, RootCommand, RootState, State},
};

const DIRECTORY_PAGE: usize = 2048;

impl Core {
    pub(super) async fn answer_root(
        &self,
        root: &Group,
        call: RootCall,
    ) -> ServiceResult<Response> {
        match call {
            RootCall::Ownership => return self.ownership(root).await.map(Response::Ownership),
            RootCall::Cluster => return self.cluster(root).await.map(Response::Cluster),
            RootCall::Members => return Ok(Response::Members(root.members())),
            RootCall::Enrolment { namespace, create } => {
                return enrolment(root, namespace, create).await.map(Response::Founders);
            }
            RootCall::Directory { after } => {
                root.confirm().await?;
                let state = state_of(root)?;
                let page = state.entries(after.as_ref()).take(DIRECTORY_PAGE).collect();
                return Ok(Response::Directory(page));
            }
            RootCall::RecordClaim(claim) => propose(root, RootCommand::RecordClaim(claim)).await?,
            RootCall::Note { namespace, standing } => {
                propose(root, RootCommand::Note(namespace, standing)).await?;
            }
            RootCall::AddMember { id, address } => {
                root.change_voters(async |voters| self.with_member(voters, id, address).await)
                    .await?;
            }
            RootCall::RemoveMember { id } => {
                root.change_voters(async |voters| self.without_member(voters, id)).await?;
            }
        }
        Ok(Response::Done)
    }

    async fn ownership(&self, root: &Group) -> ServiceResult<Ownership> {
        root.confirm().await?;
        loop {
            if let RootState { identity: Some(identity), claim, .. } = state_of(root)? {
                return Ok(Ownership { identity, claim });
            }
            propose(root, RootCommand::Form { identity: self.host.entropy.next_u128() }).await?;
        }
    }

    async fn cluster(&self, root: &Group) -> ServiceResult<ClusterStatus> {
        root.confirm().await?;
        let membership = root.membership();
        let mut members = Vec::new();
        for (id, address) in root.members() {
            let load = self.load_of(id, &address).await;
            let problem = load.as_ref().err().map(|cause| cause.message.clone());
            let Load { open_groups, led_groups, elections_started } = load.unwrap_or_default();
            let voter = membership.voter_ids().any(|voter| voter == id);
            members.push(MemberStatus {
                id,
                address,
                voter,
                problem,
                open_groups,
                led_groups,
                elections_started,
            });
        }
        let state = state_of(root)?;
        let (mut namespaces, mut unfinished_namespaces) = (0, 0);
        for entry in state.entries(None) {
            namespaces += u64::from(entry.exists);
            unfinished_namespaces += u64::from(entry.unfinished);
        }
        let (leader, claim) = (self.host.id, state.claim);
        Ok(ClusterStatus { leader, claim, members, namespaces, unfinished_namespaces })
    }

    async fn load_of(&self, id: MemberId, address: &str) -> ServiceResult<Load> {
        if id == self.host.id {
            return Ok(self.groups.load());
        }
        self.host.peers.get(id, address).load().await
    }

    async fn with_member(
        &self,
        mut voters: Members,
        id: MemberId,
        address: String,
    ) -> ServiceResult<Members> {
        let refuse = |cause| ServiceError::conflict(format!("cannot add member {id}: {cause}"));
        if id == self.host.id && voters.get(&id) != Some(&address) {
            return Err(refuse("it is running at another address".into()));
        }
        self.load_of(id, &address).await.map_err(|cause| refuse(cause.message))?;
        voters.insert(id, address);
        Ok(voters)
    }

    fn without_member(&self, mut voters: Members, id: MemberId) -> ServiceResult<Members> {
        voters.remove(&id);
        let is_up = |(id, address): &(&MemberId, &String)| {
            **id == self.host.id || !self.host.peers.get(**id, address).is_down()
        };
        if voters.iter().filter(is_up).count() <= voters.len() / 2 {
            let message = format!("without member {id}, too few members would be up for a quorum");
            return Err(ServiceError::conflict(message));
        }
        Ok(voters)
    }
}

async fn enrolment(
    root: &Group,
    namespace: NamespaceName,
    create: bool,
) -> ServiceResult<Option<Members>> {
    // An enrolment never changes, so one that is known needs no quorum.
    let founders = || read(root, |state| state.founders(&namespace));
    if founders()?.is_none() {
        if create {
            propose(root, RootCommand::Enrol(namespace.clone())).await?;
        } else {
            root.confirm().await?;
        }
    }
    founders()
}

async fn propose(root: &Group, command: RootCommand) -> ServiceResult<()> {
    root.propose(&Command::Root(command)).await.map(drop)
}

/// A copy, which is cheap until the directory next changes.
fn state_of(root: &Group) -> ServiceResult<RootState> {
    read(root, RootState::clone)
}

pub(super) fn read<T>(root: &Group, look: impl FnOnce(&RootState) -> T) -> ServiceResult<T> {
    match &root.machine.applied.read().state {
        State::Root(state) => Ok(look(state)),
        State::Namespace(_) => Err(ServiceError::damaged("the root group has a namespace's state")),
    }
}
