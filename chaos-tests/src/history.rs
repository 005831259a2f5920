//! What clients asked and what they were told. It is printed as it happens.

use std::{collections::BTreeMap, fmt};

use parking_lot::Mutex;
use tokio::time::Instant;

/// A namespace, with its rule for which write wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    /// The later write.
    Plain,
    /// The write with the greater value, which is also its version.
    Versioned,
}

/// No two writes have the same value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    Put {
        key: String,
        value: u64,
    },
    Delete {
        key: String,
        value: u64,
    },
    /// A strong read of one key.
    Get {
        key: String,
    },
    List {
        is_strong: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A write may take effect at any later time, or never.
    Unknown(String),
    /// An error that no fault of the simulation excuses.
    Broken(String),
    Written,
    Got(Option<u64>),
    Listed(Listing),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    /// The process that chose the generation. It has a new name after a restart.
    pub reader: String,
    /// That of each page.
    pub generations: Vec<u64>,
    pub documents: Vec<(String, u64)>,
}

#[derive(Clone, Debug)]
pub struct Operation {
    pub space: Space,
    pub call: Call,
    pub outcome: Outcome,
    /// Places in the one order of all calls and returns.
    pub called: u64,
    pub returned: u64,
}

pub struct History {
    started: Instant,
    recorded: Mutex<(u64, Vec<Operation>)>,
}

impl Space {
    pub const ALL: [Self; 2] = [Self::Plain, Self::Versioned];
}

impl fmt::Display for Space {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if *self == Self::Plain { "plain" } else { "versioned" })
    }
}

impl Listing {
    pub fn by_key(&self) -> BTreeMap<&str, u64> {
        self.documents.iter().map(|(key, value)| (key.as_str(), *value)).collect()
    }
}

impl History {
    pub fn new() -> Self {
        Self { started: Instant::now(), recorded: Mutex::default() }
    }

    /// Gives the event's place.
    pub fn note(&self, event: impl fmt::Display) -> u64 {
        let place = &mut self.recorded.lock().0;
        *place += 1;
        println!("{:>7.3} #{place} {event}", self.started.elapsed().as_secs_f64());
        *place
    }

    pub async fn record(
        &self,
        space: Space,
        call: Call,
        work: impl Future<Output = Outcome>,
    ) -> Outcome {
        let called = self.note(format_args!("{space} {call:?}"));
        let outcome = work.await;
        let returned = self.note(format_args!("  #{called} gave {outcome:?}"));
        let operation = Operation { space, call, outcome: outcome.clone(), called, returned };
        self.recorded.lock().1.push(operation);
        outcome
    }

    pub fn operations(&self) -> Vec<Operation> {
        self.recorded.lock().1.clone()
    }
}
