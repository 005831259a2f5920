//! Answers clients' requests: finds the group, makes sure that this member leads it, and acts.

mod namespace;
mod root;

use std::{sync::Arc, time::Duration};

use ysearch_model::NamespaceName;
use ysearch_service::{
    ServiceError, ServiceResult, answer,
    control::protocol::{GroupCall, GroupName, NamespaceCall, Request, Response, RootCall},
};

use crate::{
    group::{Group, IfAbsent, Leader},
    member::Core,
    raft::voters,
};

/// By then the client has given up. Only a change of members may take longer.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

impl Core {
    pub async fn answer(&self, request: Request) -> ServiceResult<Response> {
        let changes_members = matches!(
            request,
            Request::Root(RootCall::AddMember { .. } | RootCall::RemoveMember { .. })
                | Request::Namespace(_, NamespaceCall::FollowRoot)
        );
        if changes_members {
            return self.route(request).await;
        }
        let answered = tokio::time::timeout(CALL_TIMEOUT, self.route(request)).await;
        answered.unwrap_or_else(|_| Err(ServiceError::timeout("no quorum answered in time")))
    }

    async fn route(&self, request: Request) -> ServiceResult<Response> {
        let group = match request.group() {
            GroupName::Root => self.root().await?,
            GroupName::Namespace(namespace) => {
                let create = matches!(
                    request,
                    Request::Namespace(_, NamespaceCall::Stamp(_) | NamespaceCall::Acquire(_))
                );
                match self.namespace_group(&namespace, create).await? {
                    Some(group) => group,
                    None => return namespace::answer_without_group(&namespace, &request),
                }
            }
        };
        match group.find_leader().await {
            Leader::Here => {}
            Leader::At(address) => return Ok(Response::Redirect(address)),
            Leader::Unknown => return self.pass_on(&group).await,
        }
        match request {
            Request::Root(call) => self.answer_root(&group, call).await,
            Request::Namespace(name, call) => self.answer_namespace(&group, name, call).await,
            Request::Group(_, GroupCall::Transfer { to }) if to != self.host.id => {
                group.hand_over(to).await?;
                self.pass_on(&group).await
            }
            Request::Group(_, call) => {
                group.confirm().await?;
                group.reign().is_placed |= matches!(call, GroupCall::Transfer { .. });
                Ok(Response::Leader(self.host.id))
            }
        }
    }

    async fn namespace_group(
        &self,
        namespace: &NamespaceName,
        create: bool,
    ) -> ServiceResult<Option<Arc<Group>>> {
        let name = GroupName::Namespace(namespace.clone());
        if let Some(group) = self.groups.open(&name, IfAbsent::Leave).await? {
            return Ok(Some(group));
        }
        let request = Request::Root(RootCall::Enrolment { namespace: namespace.clone(), create });
        match answer!(Founders, self.client.call(request).await?)? {
            Some(founders) => self.groups.open(&name, IfAbsent::Found(founders)).await,
            None => Ok(None),
        }
    }

    /// Names another live member, since the client may know of no other, and this one's log may
    /// be too short to win an election.
    async fn pass_on(&self, group: &Group) -> ServiceResult<Response> {
        let mut live = voters(&self.root().await?.membership());
        let needed = live.len() / 2 + 1;
        let is_voter = live.remove(&self.host.id).is_some();
        live.retain(|id, address| !self.host.peers.get(*id, address).is_down());
        let up = live.len() + usize::from(is_voter);
        if up < needed {
            let message = format!("it needs {needed} members for a quorum, and only {up} is up");
            return Err(ServiceError::unavailable(message));
        }
        let next = live.range(self.host.id..).next().or(live.first_key_value());
        let next = next.map(|(_, address)| Response::Redirect(address.clone()));
        next.ok_or_else(|| ServiceError::unavailable(format!("{} has no leader", group.name)))
    }
}
