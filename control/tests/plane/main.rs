//! The control plane through its client, on a simulated network and clock.

mod failures;
mod harness;
mod leases;
mod locators;
mod members;
mod on_disk;
mod stamps;
