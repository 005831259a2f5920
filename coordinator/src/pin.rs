//! Choosing the generation that a read sees.

use ysearch_catalog::{CatalogError, Seen};
use ysearch_model::{GenerationNumber, NamespaceName};
use ysearch_proto::v1::Consistency;
use ysearch_service::{
    ServiceError, ServiceResult,
    control::{Control, Head},
    worker::Pinned,
};

use crate::Coordinator;

/// What a request says about its generation. The default is the current one, give or take a poll.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted<'a> {
    pub at_least: Option<GenerationNumber>,
    pub at: Option<GenerationNumber>,
    pub snapshot: Option<&'a str>,
    pub is_strong: bool,
    /// Check `latest` first.
    pub refreshes: bool,
}

pub struct Pin {
    pub pinned: Pinned,
    /// Why `latest` could not be read, if it could not.
    pub stale: Option<String>,
}

impl<'a> Wanted<'a> {
    pub const REFRESHED: Self =
        Self { at_least: None, at: None, snapshot: None, is_strong: false, refreshes: true };

    pub fn read(
        min_generation: Option<u64>,
        consistency: i32,
        at: Option<&'a str>,
    ) -> ServiceResult<Self> {
        let consistency = Consistency::try_from(consistency)
            .map_err(|unknown| ServiceError::invalid(unknown).context("consistency"))?;
        let is_strong = consistency == Consistency::Strong;
        if at.is_some() && (is_strong || min_generation.is_some()) {
            return Err(ServiceError::invalid(
                "`at` names one generation, so it cannot go with min_generation or a strong read",
            ));
        }
        let number = at.and_then(|at| at.parse().ok()).map(GenerationNumber);
        let (at_least, snapshot) =
            (min_generation.map(GenerationNumber), at.filter(|_| number.is_none()));
        Ok(Self { at_least, at: number, snapshot, is_strong, refreshes: false })
    }
}

impl Coordinator {
    pub(crate) async fn pin(
        &self,
        namespace: &NamespaceName,
        wanted: Wanted<'_>,
    ) -> ServiceResult<Pin> {
        let Wanted { at_least, at, snapshot, is_strong, refreshes } = wanted;
        let follower = &self.0.parts.follower;
        let is_plain =
            at.is_none() && snapshot.is_none() && !is_strong && self.0.fixed.get().is_none();
        let fresh = (is_plain && !refreshes).then(|| follower.fresh(namespace)).flatten();
        let Seen { generation, stale } = match fresh {
            Some(generation) if Some(generation.id.number) >= at_least => {
                self.look_ahead_if_due(namespace);
                Seen { generation, stale: None }
            }
            _ => Box::pin(self.find(namespace, wanted)).await?,
        };
        let pinned = Pinned { namespace: namespace.clone(), generation, retained: !is_plain };
        Ok(Pin { pinned, stale })
    }

    async fn find(&self, namespace: &NamespaceName, mut wanted: Wanted<'_>) -> ServiceResult<Seen> {
        let follower = &self.0.parts.follower;
        if let Some(name) = wanted.snapshot {
            // A name can be removed and given again, so only the newest generation knows it.
            wanted.at =
                Some(follower.refresh(namespace).await?.generation.number_of(namespace, name)?);
        }
        if let Some(fixed) = self.0.fixed.get() {
            return self
                .back_to(namespace, crate::node::head(fixed, namespace, wanted)?, wanted.at)
                .await;
        }
        if wanted.is_strong {
            let control = self.0.parts.control.as_ref().ok_or_else(|| {
                ServiceError::unavailable(
                    "a strong read needs the control plane, and this server has none",
                )
            })?;
            let head = self.head(&**control, namespace).await?;
            let head = head.filter(|head| !head.dropped);
            let head = head.ok_or_else(|| CatalogError::NotFound(namespace.clone()))?;
            let seen = follower.at_least_head(namespace, head.id, head.digest).await?;
            if Some(seen.generation.id.number) >= wanted.at_least {
                return Ok(seen);
            }
        }
        let seen = match wanted.at_least {
            Some(number) => match follower.at_least(namespace, number).await {
                Err(behind @ CatalogError::Behind { .. }) => {
                    return Err(self.explain(namespace, number, behind).await);
                }
                seen => seen?,
            },
            None if wanted.refreshes => follower.refresh(namespace).await?,
            None => match follower.current(namespace).await? {
                seen if Some(seen.generation.id.number) >= wanted.at => seen,
                _ => follower.refresh(namespace).await?,
            },
        };
        self.back_to(namespace, seen, wanted.at).await
    }

    /// Waiting does not help with a number that no write can have given.
    async fn explain(
        &self,
        namespace: &NamespaceName,
        wanted: GenerationNumber,
        behind: CatalogError,
    ) -> ServiceError {
        let Some(control) = &self.0.parts.control else { return behind.into() };
        match control.status(namespace).await.map(|status| status.head) {
            Ok(Some(head)) if head.id.number < wanted => ServiceError::conflict(format!(
                "min_generation is {wanted}, and namespace {namespace} has published only {}",
                head.id.number
            )),
            _ => behind.into(),
        }
    }

    /// A control plane that has yet to recover has no heads, which does not mean that there are none.
    async fn head(
        &self,
        control: &dyn Control,
        name: &NamespaceName,
    ) -> ServiceResult<Option<Head>> {
        let needed = |error: ServiceError| error.context("a strong read needs the head");
        let head = async || control.status(name).await.map(|status| status.head).map_err(needed);
        if let known @ Some(_) = head().await? {
            return Ok(known);
        }
        if control.ownership().await.map_err(needed)?.is_settled() {
            return head().await;
        }
        self.0.parts.follower.refresh(name).await?;
        Err(needed(ServiceError::unavailable(
            "the control plane has not recovered it from the bucket",
        )))
    }

    async fn back_to(
        &self,
        namespace: &NamespaceName,
        head: Seen,
        at: Option<GenerationNumber>,
    ) -> ServiceResult<Seen> {
        let Some(number) = at else { return Ok(head) };
        let generation = self.0.archive.at(namespace, &head.generation, number).await?;
        Ok(Seen { generation, stale: head.stale })
    }

    /// Has the workers open a new generation while queries are still served from the old one.
    fn look_ahead_if_due(&self, namespace: &NamespaceName) {
        if !self.0.parts.follower.claim_look_ahead(namespace) {
            return;
        }
        let (coordinator, namespace) = (self.clone(), namespace.clone());
        tokio::spawn(async move {
            let warm = |generation| {
                coordinator.warm(Pinned {
                    namespace: namespace.clone(),
                    generation,
                    retained: false,
                })
            };
            coordinator.0.parts.follower.look_ahead(&namespace, warm).await;
        });
    }

    pub(crate) async fn warm(&self, pinned: Pinned) -> ServiceResult<()> {
        let (team, pinned) = (self.team(&pinned).await?, &pinned);
        let warming = team.scatter(team.every_segment(), |share| async move {
            share.worker.warm(pinned, &share.segments).await
        });
        warming.await.map(drop).map_err(|error| error.into_service_error())
    }
}
