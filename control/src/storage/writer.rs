//! The one task that writes to the database.

use std::{io, mem, ops::Range, sync::Arc, time::Duration};

use bytes::Bytes;

use super::{Key, OnDurable, PART_BYTES, Queue, Shared, Values, keys};

/// How long changes that nobody waits for may stay in memory.
const LINGER: Duration = Duration::from_millis(500);
/// sled holds every page that a batch touches in memory, and a waiting write shares the batch.
const SWEPT_PER_COMMIT: usize = 256;

type Batch = Vec<(Key, Option<Bytes>)>;

/// What one commit takes from the queue.
struct Round {
    values: Arc<Values>,
    waiters: Vec<OnDurable>,
    garbage: Option<Range<Key>>,
}

pub(super) async fn run(shared: Arc<Shared>) {
    let mut is_sweeping = false;
    while shared.queue.lock().failure.is_none() {
        if is_sweeping {
            tokio::task::yield_now().await;
        } else {
            drop(tokio::time::timeout(LINGER, urgent_work(&shared)).await);
        }
        let Round { values, mut waiters, garbage } = take_round(&mut shared.queue.lock());
        // While there are writes the sweep rides with them, since a sync of its own would delay one.
        is_sweeping = garbage.is_some() && waiters.is_empty();
        let outcome = if values.is_empty() && garbage.is_none() {
            Ok(Garbage::Left)
        } else {
            let committing = shared.clone();
            shared.offload(move || commit(&committing, &values, garbage.as_ref())).await
        };
        let failure = end_round(&mut shared.queue.lock(), outcome, &mut waiters);
        for waiter in waiters {
            waiter(failure.clone().map_or(Ok(()), |failure| Err(io::Error::other(failure))));
        }
    }
}

async fn urgent_work(shared: &Shared) {
    let is_urgent = |queue: &Queue| queue.closing || !queue.waiters.is_empty();
    while !is_urgent(&shared.queue.lock()) {
        shared.work.notified().await;
    }
}

fn take_round(queue: &mut Queue) -> Round {
    let is_pinned = queue.pins.iter().any(|pin| *pin <= queue.swept);
    let garbage = queue.garbage.front().filter(|_| !is_pinned).cloned();
    let values = Arc::new(mem::take(&mut queue.gathering));
    (queue.committing, queue.gathered_bytes) = (values.clone(), 0);
    if queue.closing {
        queue.failure = Some("this control member is shutting down".into());
    }
    Round { values, waiters: mem::take(&mut queue.waiters), garbage }
}

/// Returns what to tell the waiters if the commit failed. Then all who wait are among them.
fn end_round(
    queue: &mut Queue,
    outcome: io::Result<Garbage>,
    waiters: &mut Vec<OnDurable>,
) -> Option<String> {
    match outcome {
        Ok(progress) => {
            queue.committing = Arc::default();
            if let Garbage::Swept = progress {
                queue.garbage.pop_front();
                queue.swept += 1;
            }
            None
        }
        Err(error) => {
            tracing::error!(%error, "the control database takes no more writes until a restart");
            waiters.append(&mut queue.waiters);
            queue.failure = Some(format!("the control database failed: {error}"));
            queue.failure.clone()
        }
    }
}

enum Garbage {
    Swept,
    Left,
}

/// Commits the values and, with them, one step of sweeping.
fn commit(shared: &Shared, values: &Values, garbage: Option<&Range<Key>>) -> io::Result<Garbage> {
    let mut batch = Batch::new();
    for (key, value) in values {
        match value {
            // The last part is the one that is not full, so it may be empty.
            Some(value) => batch.extend((0..=value.len() / PART_BYTES).map(|number| {
                let start = number * PART_BYTES;
                let part = value.slice(start..value.len().min(start + PART_BYTES));
                (keys::part(key, number as u16), Some(part))
            })),
            None => {
                for part in shared.database.keys(keys::part(key, 0)..keys::part(key, u16::MAX)) {
                    batch.push((part?, None));
                }
            }
        }
    }
    let mut progress = Garbage::Left;
    // What this very commit writes into the range is found by the next.
    if let Some(range) = garbage.filter(|range| values.range((*range).clone()).next().is_none()) {
        let before = batch.len();
        for key in shared.database.keys(range.clone()).take(SWEPT_PER_COMMIT) {
            batch.push((key?, None));
        }
        if batch.len() - before < SWEPT_PER_COMMIT {
            batch.push((keys::part(&keys::garbage(range), 0), None));
            progress = Garbage::Swept;
        }
    }
    if !batch.is_empty() {
        shared.database.commit(batch)?;
    }
    Ok(progress)
}
