//! Why a generation cannot be had.

use ysearch_model::{GenerationNumber, NamespaceName};
use ysearch_store::StoreError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CatalogError {
    #[error("namespace {0} does not exist")]
    NotFound(NamespaceName),
    #[error("namespace {namespace} has not reached generation {wanted} yet; it is at {found}")]
    Behind { namespace: NamespaceName, wanted: GenerationNumber, found: GenerationNumber },
    #[error("namespace {namespace} was last confirmed over follower.max_staleness ago: {cause}")]
    TooStale { namespace: NamespaceName, cause: String },
    #[error("generation {number} of namespace {namespace} cannot be read: {cause}")]
    Gone { namespace: NamespaceName, number: GenerationNumber, cause: &'static str },
    #[error("namespace {namespace} has no snapshot named {name:?}")]
    NoSnapshot { namespace: NamespaceName, name: String },
    #[error(transparent)]
    Store(#[from] StoreError),
}
