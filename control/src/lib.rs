//! The control plane: a root Raft group, and a group for each namespace that decides who may
//! publish and which copy of each document is current. It may depend on `proto/` and `common/`.
//!
//! From the bottom up:
//!
//! - `storage`: one database and one writer for all of a member's groups.
//! - `state`: what a group knows, and the rules that change it. No I/O.
//! - `raft`: a group's log, state machine and snapshots, as openraft wants them.
//! - `peers`: one connection to each other member, shared by all groups, and who is alive.
//! - `group`: a running replica, its elections, and the set of those that are open.
//! - `member`, `calls`, `upkeep`: a member, the requests that it answers, its background work.

mod calls;
mod group;
mod grpc;
mod member;
mod memory_network;
mod peers;
mod raft;
mod state;
mod storage;
mod tuning;
mod upkeep;

pub use member::{Member, Parts};
pub use memory_network::MemoryNetwork;
pub use storage::{Database, MemoryDatabase, SledDatabase};
pub use tuning::Tuning;
