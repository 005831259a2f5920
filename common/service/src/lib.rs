//! What every server shares: one error type, settings, the listener, and a trait for each role
//! with its gRPC client. It may depend on `proto/` and on the other crates of `common/`.

pub mod builder;
pub mod control;
mod error;
pub mod layers;
mod listener;
mod peers;
pub mod settings;
pub mod worker;

pub use error::{ErrorCode, ServiceError, ServiceResult};
pub use listener::{Listener, Readiness};
pub use peers::{connect, resolve};
pub use settings::Settings;
