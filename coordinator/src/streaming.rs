//! What a stream of hits and an export share: a place among the reads, a lifetime, and batches that
//! are sized by the one before.

use std::{sync::Arc, time::Duration};

use ysearch_model::Clock;
use ysearch_service::{ServiceError, ServiceResult, layers::Permit};

use crate::Coordinator;

pub struct Lifetime {
    clock: Arc<dyn Clock>,
    expires: Duration,
    _permit: Permit,
}

impl Lifetime {
    pub fn begin(coordinator: &Coordinator, permit: Permit) -> Self {
        let clock = coordinator.0.parts.clock.clone();
        let expires =
            clock.monotonic().saturating_add(coordinator.0.settings.gc.max_stream_lifetime);
        Self { clock, expires, _permit: permit }
    }

    /// Comes before each batch. Past the lifetime, garbage collection may take the generation.
    pub async fn go_on(&self) -> ServiceResult<()> {
        // A reader that keeps up would otherwise never let go of the thread.
        tokio::task::yield_now().await;
        if self.clock.monotonic() > self.expires {
            return Err(ServiceError::timeout("the stream has outlived gc.max_stream_lifetime"));
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub struct BatchSize {
    pub items: usize,
    pub most_items: usize,
    pub bytes: usize,
}

impl BatchSize {
    pub fn learn_from(&mut self, items: usize, bytes: usize) {
        let fitting = self.bytes * items / bytes.max(1);
        self.items = fitting.clamp(1, self.most_items.min(4 * self.items));
    }
}
