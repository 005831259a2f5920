//! Takes the place of the `fastant` crate, which spends 20 ms on calibrating a clock before `main`,
//! in every command. The disk cache's library needs these two types, for a throttle that we leave off.

use std::sync::{Mutex, PoisonError, atomic::Ordering};
pub use std::time::Instant;

#[derive(Debug)]
pub struct Atomic(Mutex<Instant>);

impl Atomic {
    pub fn new(instant: Instant) -> Self {
        Self(Mutex::new(instant))
    }

    pub fn load(&self, _: Ordering) -> Instant {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn store(&self, instant: Instant, _: Ordering) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = instant;
    }
}
