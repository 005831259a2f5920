//! Rebuilding a control plane from the bucket alone.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};
use ysearch_catalog::{Catalog, Generation, LatestWriter};
use ysearch_model::{Clock, GenerationId, GenerationNumber, NamespaceName, NodeId};
use ysearch_service::{
    ServiceError, ServiceResult,
    control::{Adoption, Claim, Control, Holder, Lease, LeaseOutcome},
};
use ysearch_store::{Bucket, StoreError};

use crate::{
    claims,
    heads::head_of,
    publish::{Press, Tenure},
};

const PARALLEL_NAMESPACES: usize = 16;
/// How long a builder from before the recovery may go on holding a lease.
const LEASE_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recovery {
    pub claim: u64,
    /// Each with the generation that the recovery wrote. Dropped ones are among them.
    pub namespaces: Vec<(NamespaceName, GenerationNumber)>,
    /// Those whose objects are damaged. They take no write until a recovery succeeds.
    pub failed: Vec<(NamespaceName, ServiceError)>,
}

/// Claims the bucket, and makes each namespace's last valid generation its head. If it is
/// interrupted, no write is taken until it has been run again.
pub async fn recover(
    control: Arc<dyn Control>,
    bucket: Bucket,
    clock: Arc<dyn Clock>,
) -> ServiceResult<Recovery> {
    // Claim before listing: whatever the old owner commits is then in the listing.
    let claim = claims::claim_anew(&*control, &bucket).await?;
    let namespaces = ysearch_catalog::namespaces(&bucket).await?;
    let press =
        Arc::new(Press::new(control.clone(), bucket, clock, &ysearch_service::Settings::default()));
    let mut outcomes = stream::iter(namespaces)
        .map(|namespace| async { (recover_one(&press, &namespace).await, namespace) })
        .buffered(PARALLEL_NAMESPACES);
    let mut recovery = Recovery { claim, ..Recovery::default() };
    while let Some((outcome, namespace)) = outcomes.next().await {
        match outcome {
            Ok(number) => recovery.namespaces.extend(number.map(|number| (namespace, number))),
            Err(error) if error.code == ysearch_service::ErrorCode::Damaged => {
                recovery.failed.push((namespace, error));
            }
            Err(error) => return Err(error.context(format!("recovering {namespace}"))),
        }
    }
    control.record_claim(Claim { number: claim, recovering: false }).await?;
    Ok(recovery)
}

async fn recover_one(
    press: &Arc<Press>,
    namespace: &NamespaceName,
) -> ServiceResult<Option<GenerationNumber>> {
    let catalog = press.catalog(namespace);
    let listed = catalog.list().await?;
    let Some(adopted) = last_valid(&catalog, &listed).await? else { return Ok(None) };
    let mut lease = wait_for_lease(press, namespace).await?;
    let (head, state) = (head_of(&adopted), &adopted.state);
    let (stamp, has_caller_versions) = (state.highest_stamp, state.has_caller_versions);
    press.control.adopt_head(&lease.fence, Adoption { head, stamp, has_caller_versions }).await?;
    (lease.status.head, lease.status.located) = (Some(head), None);

    let losers = listed.into_iter().filter(|id| !adopted.descends_from(*id) && *id < head.id);
    let mut tenure = Tenure::begin(press.clone(), lease, losers.collect()).await?;
    let number = tenure.mark_recovered().await?;
    tenure.end().await;
    Ok(Some(number))
}

/// The greatest generation that loads. One that `latest` has named was acknowledged, so if that
/// is damaged there is no falling back.
async fn last_valid(
    catalog: &Catalog,
    listed: &[GenerationId],
) -> ServiceResult<Option<Generation>> {
    let acknowledged = LatestWriter::open(catalog.clone()).await?.named();
    let unacknowledged = listed.iter().rev().take_while(|id| Some(**id) > acknowledged);
    for &id in unacknowledged {
        match catalog.load(id, None).await {
            Ok(generation) => return Ok(Some(generation)),
            Err(error @ StoreError::Unavailable { .. }) => return Err(error.into()),
            Err(error) if acknowledged.is_none() => return Err(error.into()),
            Err(error) => tracing::warn!(%error, "passing over a generation that is not valid"),
        }
    }
    match acknowledged {
        Some(id) => Ok(Some(catalog.load(id, None).await?)),
        None => Ok(None),
    }
}

async fn wait_for_lease(press: &Press, namespace: &NamespaceName) -> ServiceResult<Lease> {
    let us = Holder { node: NodeId(0), address: String::new() };
    let deadline = Instant::now() + LEASE_PATIENCE;
    loop {
        match press.control.acquire_lease(namespace, &us).await? {
            LeaseOutcome::Granted(lease) => return Ok(lease),
            LeaseOutcome::Held { holder, .. } if Instant::now() > deadline => {
                let cause = format!("the builder at {} keeps the lease", holder.address);
                return Err(ServiceError::unavailable(cause));
            }
            LeaseOutcome::Held { remaining, .. } => sleep(remaining).await,
        }
    }
}
