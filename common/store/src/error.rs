//! What can go wrong with an object.

use std::fmt::Display;

/// Every message names the object.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("object {object} is missing from the bucket")]
    Missing { object: String },
    #[error("object {object} is damaged: {cause}")]
    Damaged { object: String, cause: String },
    #[error("object {object} is written only once, and already holds other bytes")]
    Collision { object: String },
    /// The only kind that a retry can cure. A put that ends so may still land.
    #[error("the bucket failed on {object}: {cause}")]
    Unavailable { object: String, cause: String },
}

impl StoreError {
    pub fn damaged(object: impl Display, cause: impl Display) -> Self {
        Self::Damaged { object: object.to_string(), cause: cause.to_string() }
    }

    pub(crate) fn unavailable(object: impl Display, cause: impl Display) -> Self {
        Self::Unavailable { object: object.to_string(), cause: cause.to_string() }
    }

    pub(crate) fn of(object: impl Display, error: object_store::Error) -> Self {
        match error {
            object_store::Error::NotFound { .. } => Self::Missing { object: object.to_string() },
            error => Self::unavailable(object, error),
        }
    }
}
