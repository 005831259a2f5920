//! What every server shares: one error type, settings, the listener, and a trait for each role
//! with its gRPC client. It may depend on `proto/` and on the other crates of `common/`.

pub mod builder;
pub mod control;
mod error;
pub mod settings;

pub use error::{ErrorCode, ServiceError, ServiceResult};
pub use settings::Settings;
