//! Sending a slow read a second time. A round is as slow as its slowest request, and an object
//! store's slowest are many times its usual.

use std::{pin::pin, time::Duration};

use futures::future::select_ok;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

/// A read is slow at this many times the usual.
const SLOW: f64 = 3.0;
const LEAST_PATIENCE: Duration = Duration::from_millis(50);
/// Receiving this much is taken to last as long as a request's own latency.
const BYTES_PER_LATENCY: f64 = (1 << 20) as f64;
/// One read in twenty may be repeated, so a store that is slow as a whole gets little more load.
const READS_PER_HEDGE: u32 = 20;
const MAX_CREDIT: u32 = 16 * READS_PER_HEDGE;

pub struct Hedge(Mutex<Experience>);

struct Experience {
    /// A moving average.
    usual: Duration,
    credit: u32,
}

impl Default for Hedge {
    fn default() -> Self {
        Self(Mutex::new(Experience { usual: Duration::from_millis(100), credit: MAX_CREDIT }))
    }
}

impl Hedge {
    pub async fn run<T, E, F: Future<Output = Result<T, E>>>(
        &self,
        bytes: u64,
        read: impl Fn() -> F,
    ) -> Result<T, E> {
        let (began, scale) = (Instant::now(), 1.0 + bytes as f64 / BYTES_PER_LATENCY);
        let patience = self.0.lock().usual.mul_f64(SLOW).max(LEAST_PATIENCE);
        let mut first = pin!(read());
        let outcome = match timeout(patience.mul_f64(scale), first.as_mut()).await {
            Ok(outcome) => outcome,
            Err(_) if self.spend() => select_ok([first, pin!(read())]).await.map(|(won, _)| won),
            Err(_) => first.await,
        };
        let Experience { usual, credit } = &mut *self.0.lock();
        *usual = (*usual * 15 + began.elapsed().div_f64(scale).min(2 * patience)) / 16;
        *credit = MAX_CREDIT.min(*credit + 1);
        outcome
    }

    fn spend(&self) -> bool {
        let credit = &mut self.0.lock().credit;
        credit.checked_sub(READS_PER_HEDGE).map(|left| *credit = left).is_some()
    }
}
