//! Tries to break the product's promises. It may depend on every library crate.
//!
//! - `simulation`: the real roles in one thread, on a simulated clock, network, disk and bucket.
//! - `real`: the binary on MinIO, each process in a network namespace.
//! - `workload`, `subscriber`: what clients do to either.
//! - `history`, `check`, `timeline`: what they saw, whether the promises allow it, and a picture.
//! - [`fuzz`]: what the fuzzer feeds to each parser.

mod check;
mod dice;
pub mod fuzz;
mod history;
mod real;
mod simulation;
mod subscriber;
mod timeline;
mod workload;

pub use real::soak;
pub use simulation::simulate;
