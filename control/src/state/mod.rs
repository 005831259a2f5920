//! What a group knows, and the rules that change it. Nothing here reads a clock or a disk: a
//! command carries its time and randomness, and what must be stored comes out as [`Effects`].
//!
//! A state is a small header, which is its serde form, and records on numbered *shelves*. A shelf
//! only grows until it is discarded whole, and its number is not used again. So a header and a
//! later reading of its shelves make a snapshot: `load` skips what is newer than the header.

pub mod batches;
mod namespace;
mod root;
pub mod runs;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use ysearch_model::Malformed;
use ysearch_service::control::protocol::{GroupName, Members};

pub use self::{
    namespace::{NamespaceCommand, NamespaceState},
    root::{RootCommand, RootState},
};

pub type Shelf = u64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum State {
    Root(RootState),
    Namespace(NamespaceState),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    Root(RootCommand),
    Namespace(NamespaceCommand),
}

/// What a command came to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    /// Nothing was changed, for this reason.
    Refused(String),
    Stamped(batches::Ticket),
    /// The batch was stamped before, and this record holds its ticket.
    StampedBefore(Vec<u8>),
    Granted(Box<ysearch_service::control::NamespaceStatus>),
    Held,
}

#[derive(Debug, Default)]
pub struct Effects {
    pub records: Vec<(Vec<u8>, Bytes)>,
    pub discarded: Vec<Shelf>,
}

/// A record's key starts with its shelf and its kind.
#[derive(Clone, Copy)]
pub enum RecordKind {
    /// Read back into memory when the group opens.
    Loaded,
    /// Read when it is needed.
    Page,
}

pub fn record_key(shelf: Shelf, kind: RecordKind, name: &[u8]) -> Vec<u8> {
    [&shelf.to_be_bytes()[..], &[kind as u8], name].concat()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Shelves {
    used: Shelf,
}

impl Shelves {
    fn fresh(&mut self) -> Shelf {
        self.used += 1;
        self.used
    }
}

impl State {
    pub fn new(group: &GroupName) -> Self {
        match group {
            GroupName::Root => Self::Root(RootState::default()),
            GroupName::Namespace(_) => Self::Namespace(NamespaceState::default()),
        }
    }

    /// Applies one log entry's commands. `voters` are the group's own, as of that entry.
    pub fn apply(
        &mut self,
        commands: Vec<Command>,
        voters: &dyn Fn() -> Members,
        effects: &mut Effects,
    ) -> Vec<Outcome> {
        let apply = |command| match (&mut *self, command) {
            (Self::Root(root), Command::Root(command)) => root.apply(command, voters, effects),
            (Self::Namespace(state), Command::Namespace(command)) => state.apply(command, effects),
            _ => Err("this command is for another kind of group".into()),
        };
        let outcomes = commands.into_iter().map(apply);
        let outcomes = outcomes.map(|result| result.unwrap_or_else(Outcome::Refused)).collect();
        if let Self::Namespace(state) = self {
            state.batches.write_down(effects);
        }
        outcomes
    }

    pub fn shelves(&self) -> Vec<Shelf> {
        match self {
            Self::Root(_) => vec![root::DIRECTORY],
            Self::Namespace(state) => state.batches.shelves().chain(state.runs.shelves()).collect(),
        }
    }

    /// Takes a shelf's [`RecordKind::Loaded`] records back, in order of name.
    pub fn load(&mut self, shelf: Shelf, records: &[Bytes]) -> Result<(), Malformed> {
        match self {
            Self::Root(root) => root.load(records),
            Self::Namespace(state) => {
                state.batches.load(shelf, records, state.stamp)?;
                state.runs.load(shelf, records)
            }
        }
    }
}
