//! Names the moments between which a crash has different consequences, and the steps that the
//! simulation leaves out to see whether its checkers notice.

use std::sync::OnceLock;

/// With the `testing` feature, which only tests turn on, a thread waits here for as long as
/// the working folder has a file `pause at <step>`, and says so on standard error.
pub fn reached(step: &'static str) {
    tracing::trace!(step);
    #[cfg(feature = "testing")]
    {
        let is_wanted = || std::path::Path::new(&format!("pause at {step}")).exists();
        if is_wanted() {
            eprintln!("paused at {step}");
        }
        while is_wanted() {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}

/// A step that is left out. Without the `testing` feature none can be, and with it only a program
/// that calls `plant` can, which `ysearch` never does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lapse {
    MergeDropsTombstones,
    SweepWithoutSecondMark,
    TakeoverSkipsLocators,
}

static PLANTED: OnceLock<Lapse> = OnceLock::new();

impl Lapse {
    /// For the rest of the process.
    #[cfg(feature = "testing")]
    pub fn plant(self) {
        PLANTED.get_or_init(|| self);
    }

    pub(crate) fn is_planted(self) -> bool {
        cfg!(feature = "testing") && PLANTED.get() == Some(&self)
    }
}
