//! What clients asked and what they were told. It is written out as it happens.

use std::{collections::BTreeMap, fmt, io::Write, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

/// The ID and the filter of campaigns that every put matches.
pub const CAMPAIGNS: [(&str, &str); 2] = [("any", "value:*"), ("negated", "NOT value:0")];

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
    /// A page of the feed, from the last cursor or from the start.
    Feed {
        is_resumed: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A write may take effect at any later time, or never.
    Unknown(String),
    /// An error that no fault excuses.
    Broken(String),
    Written,
    Got(Option<u64>),
    Listed(Listing),
    /// Each a campaign, a key and a version.
    Fed(Vec<[String; 3]>),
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
    pub began: Duration,
    pub took: Duration,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub about: String,
    pub began: Duration,
    pub healed: Option<Duration>,
}

pub struct History {
    started: Instant,
    /// How many events there have been, and where they are written.
    events: Mutex<(u64, Box<dyn Write + Send>)>,
    operations: Mutex<Vec<Operation>>,
    faults: Mutex<Vec<Fault>>,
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
    pub fn new(output: impl Write + Send + 'static) -> Self {
        let (operations, faults) = Default::default();
        Self {
            started: Instant::now(),
            events: Mutex::new((0, Box::new(output))),
            operations,
            faults,
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Gives the event's place.
    pub fn note(&self, event: impl fmt::Display) -> u64 {
        let (place, output) = &mut *self.events.lock();
        *place += 1;
        let line = format!("{:>7.3} #{place} {event}\n", self.elapsed().as_secs_f64());
        output.write_all(line.as_bytes()).expect("the history can be written");
        *place
    }

    pub fn fault(&self, about: impl fmt::Display) {
        self.note(format_args!("FAULT {about}"));
        let (about, began) = (about.to_string(), self.elapsed());
        self.faults.lock().push(Fault { about, began, healed: None });
    }

    pub fn heal(&self) {
        self.note("HEAL");
        for fault in self.faults.lock().iter_mut() {
            fault.healed.get_or_insert(self.elapsed());
        }
    }

    pub async fn record(
        &self,
        space: Space,
        call: Call,
        work: impl Future<Output = Outcome>,
    ) -> Outcome {
        let (called, began) = (self.note(format_args!("{space} {call:?}")), self.elapsed());
        let outcome = work.await;
        let returned = self.note(format_args!("  #{called} gave {outcome:?}"));
        let (took, kept) = (self.elapsed() - began, outcome.clone());
        let operation = Operation { space, call, outcome: kept, called, returned, began, took };
        self.operations.lock().push(operation);
        outcome
    }

    pub fn operations(&self) -> Vec<Operation> {
        self.operations.lock().clone()
    }

    pub fn faults(&self) -> Vec<Fault> {
        self.faults.lock().clone()
    }
}
