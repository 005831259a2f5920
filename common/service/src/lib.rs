//! What every server shares: one error type, settings, the listener, access, telemetry, and a trait for each role
//! with its gRPC client. It may depend on `proto/` and on the other crates of `common/`.

pub mod access;
pub mod builder;
pub mod campaign;
pub mod control;
mod dialer;
mod error;
pub mod layers;
mod listener;
pub mod matcher;
mod peers;
mod question;
pub mod settings;
mod telemetry;
pub mod worker;

pub use dialer::{Channel, Dialer};
pub use error::{ErrorCode, ServiceError, ServiceResult};
pub use listener::{Listener, Readiness};
pub use peers::{call_peers_with, connect, resolve};
pub use question::{each_document, query_of};
pub use settings::Settings;
