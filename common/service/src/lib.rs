//! What every server shares: one error type, settings, the listener, and a trait for each role
//! with its gRPC client. It may depend on `proto/` and on the other crates of `common/`.

pub mod builder;
pub mod campaign;
pub mod control;
mod error;
pub mod layers;
mod listener;
pub mod matcher;
mod peers;
mod question;
pub mod settings;
pub mod worker;

pub use error::{ErrorCode, ServiceError, ServiceResult};
pub use listener::{Listener, Readiness};
pub use peers::{connect, resolve};
pub use question::{each_document, query_of};
pub use settings::Settings;
