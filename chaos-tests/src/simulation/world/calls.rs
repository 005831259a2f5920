//! Calls to the builders and readers that are running.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use futures::FutureExt;
use parking_lot::Mutex;
use ysearch_builder::LocalBuilder;
use ysearch_model::NamespaceName;
use ysearch_service::{
    ServiceError, ServiceResult,
    builder::{Peer, Peers, Proposal, Verdict},
};

use super::surroundings::Life;

/// The running processes of one role, by address.
pub struct Running<S>(pub Arc<Mutex<BTreeMap<String, (Life, S)>>>);

impl<S> Default for Running<S> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<S> Clone for Running<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: Clone + Send + 'static> Running<S> {
    /// The call goes to the process that is there now, and ends if that dies.
    pub async fn call<A, T, F>(
        &self,
        from: &Life,
        to: &str,
        arguments: A,
        act: fn(S, A) -> F,
    ) -> ServiceResult<T>
    where
        A: Clone + Send + Sync + 'static,
        T: Send + 'static,
        F: Future<Output = ServiceResult<T>> + Send + 'static,
    {
        let (running, address) = (self.clone(), to.to_owned());
        let death = self.0.lock().get(to).map(|(life, _)| life.death.clone());
        let deliver = move || {
            let server = running.0.lock().get(&address).map(|(_, server)| server.clone());
            let (death, arguments) = (death.clone(), arguments.clone());
            async move {
                let death = death.filter(|death| !death.is_cancelled())?;
                death.run_until_cancelled(act(server?, arguments)).await
            }
            .boxed()
        };
        let answer = from.call(to, deliver).await?;
        answer.unwrap_or_else(|| Err(ServiceError::unavailable(format!("{to} is not running"))))
    }
}

#[derive(Clone)]
pub struct OtherBuilders(pub Life, pub Running<Arc<LocalBuilder>>);

struct OtherBuilder(OtherBuilders, String);

impl Peers for OtherBuilders {
    fn at(&self, address: &str) -> ServiceResult<Arc<dyn Peer>> {
        Ok(Arc::new(OtherBuilder(self.clone(), address.to_owned())))
    }
}

#[async_trait]
impl Peer for OtherBuilder {
    async fn propose(&self, name: &NamespaceName, proposal: Proposal) -> ServiceResult<Verdict> {
        let Self(OtherBuilders(life, builders), address) = self;
        let act = |builder: Arc<LocalBuilder>, (name, proposal)| async move {
            builder.propose(&name, proposal).await
        };
        builders.call(life, address, (name.clone(), proposal), act).await
    }

    async fn flush_spool(&self, name: &NamespaceName) -> ServiceResult<()> {
        let Self(OtherBuilders(life, builders), address) = self;
        let act =
            |builder: Arc<LocalBuilder>, name| async move { builder.flush_spool(&name).await };
        builders.call(life, address, name.clone(), act).await
    }
}
