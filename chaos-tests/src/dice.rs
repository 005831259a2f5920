//! Every choice of a run, drawn from its seed.

use std::{ops::Range, sync::Arc, time::Duration};

use ysearch_model::{Entropy, SeededEntropy};

pub struct Dice(SeededEntropy);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(SeededEntropy::new(seed))
    }

    pub fn roll(&self, range: Range<u64>) -> u64 {
        range.start + self.0.next_u64() % (range.end - range.start)
    }

    pub fn chance(&self, percent: u64) -> bool {
        self.roll(0..100) < percent
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.roll(0..choices.len() as u64) as usize].clone()
    }

    pub async fn pause(&self, milliseconds: Range<u64>) {
        tokio::time::sleep(Duration::from_millis(self.roll(milliseconds))).await;
    }

    pub fn entropy(&self) -> Arc<dyn Entropy> {
        Arc::new(SeededEntropy::new(self.0.next_u64()))
    }
}
