//! Which control plane owns the bucket: the one that made the claim with the highest number.

use bytes::Bytes;
use ysearch_service::{
    ServiceError, ServiceResult,
    control::{Claim, Control},
};
use ysearch_store::{Bucket, names};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BucketOwner {
    Us,
    /// This control plane may not publish until it has run [`crate::recover`].
    Another,
}

/// Finds out who owns the bucket, and claims it if it is empty. Safe to repeat, and to run from
/// several processes of one cluster at once.
pub async fn claim_bucket(control: &dyn Control, bucket: &Bucket) -> ServiceResult<BucketOwner> {
    let ownership = control.ownership().await?;
    let first = (1, claimant(ownership.identity));
    let claims = list(bucket).await?;
    let is_ours = match ownership.claim {
        Some(claim) => holds(&claims, (claim.number, first.1)),
        // The claim may have been written by an attempt that never got to record it.
        None if claims == [first] || claims.is_empty() && is_empty(bucket).await? => {
            let holds = write(bucket, first).await?;
            if holds {
                control.record_claim(Claim { number: 1, recovering: false }).await?;
            }
            holds
        }
        None => false,
    };
    Ok(if is_ours { BucketOwner::Us } else { BucketOwner::Another })
}

/// Claims the bucket above every claim so far, and leaves the control plane recovering.
pub async fn claim_anew(control: &dyn Control, bucket: &Bucket) -> ServiceResult<u64> {
    let ownership = control.ownership().await?;
    let recorded = ownership.claim.map(|claim| claim.number);
    let listed = list(bucket).await?.into_iter().map(|(number, _)| number);
    let number = listed.chain(recorded).max().unwrap_or(0).saturating_add(1);
    if !write(bucket, (number, claimant(ownership.identity))).await? {
        return Err(ServiceError::conflict(
            "another control plane is claiming the bucket at the same time; stop one of the two, \
             and run `ysearch cluster recover` on the other",
        ));
    }
    control.record_claim(Claim { number, recovering: true }).await?;
    Ok(number)
}

/// Fails unless `number` is the newest claim in the bucket.
pub async fn check(bucket: &Bucket, number: u64) -> ServiceResult<()> {
    match list(bucket).await?.last() {
        Some(&(newest, _)) if newest == number => Ok(()),
        Some((newest, _)) => Err(ServiceError::conflict(format!(
            "this control plane holds claim {number} on the bucket, and the newest is {newest}, \
             so it may only read. `ysearch cluster recover` takes the bucket over"
        ))),
        None => Err(ServiceError::conflict(format!(
            "this control plane holds claim {number}, and the bucket has none: check --store, or \
             run `ysearch cluster recover`"
        ))),
    }
}

/// A rival that wrote the same number later has seen this claim and given up, so only a higher
/// number displaces one that was recorded.
fn holds(claims: &[(u64, u64)], claim: (u64, u64)) -> bool {
    claims.contains(&claim) && claims.iter().all(|(number, _)| *number <= claim.0)
}

/// Whether a listing after the write shows no rival.
async fn write(bucket: &Bucket, (number, claimant): (u64, u64)) -> ServiceResult<bool> {
    bucket.put_once(&names::claim(number, claimant), Bytes::from_static(b"claim\n")).await?;
    let claims = list(bucket).await?;
    Ok(claims.iter().filter(|claim| claim.0 >= number).eq([&(number, claimant)]))
}

async fn list(bucket: &Bucket) -> ServiceResult<Vec<(u64, u64)>> {
    let objects = bucket.list(&names::claims()).await?;
    let mut claims: Vec<_> = objects.iter().filter_map(names::parse_claim).collect();
    claims.sort_unstable();
    Ok(claims)
}

async fn is_empty(bucket: &Bucket) -> ServiceResult<bool> {
    Ok(ysearch_catalog::namespaces(bucket).await?.is_empty())
}

fn claimant(identity: u128) -> u64 {
    (identity >> 64) as u64 ^ identity as u64
}
