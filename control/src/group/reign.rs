//! What a leader keeps in memory, and its successor starts afresh.

use std::time::Duration;

use parking_lot::MutexGuard;
use ysearch_model::FencingEpoch;

use super::Group;
use crate::raft::Vote;

#[derive(Default)]
pub struct Reign {
    vote: Option<Vote>,
    /// When this leader last heard from the holder of an epoch, or else first heard of it.
    renewed: Option<(FencingEpoch, Duration)>,
    /// What the root group is known to have been told: the epoch, whether it is finished, and
    /// whether the namespace exists.
    pub noted: Option<(FencingEpoch, bool, bool)>,
    pub has_seen_settled_claim: bool,
    /// An operator put the leader here, so it is not moved to spread the load.
    pub is_placed: bool,
}

impl Group {
    pub fn reign(&self) -> MutexGuard<'_, Reign> {
        let vote = Some(self.vote());
        let mut reign = self.reign.lock();
        if reign.vote != vote {
            *reign = Reign { vote, ..Reign::default() };
        }
        reign
    }

    pub fn renew_lease(&self, fencing_epoch: FencingEpoch) {
        let renewed = &mut self.reign().renewed;
        *renewed = (*renewed).max(Some((fencing_epoch, self.host.clock.monotonic())));
    }

    /// A new leader cannot know when the lease was last renewed, so it grants a whole duration.
    pub fn lease_remaining(&self, fencing_epoch: FencingEpoch) -> Duration {
        let now = self.host.clock.monotonic();
        let mut reign = self.reign();
        let known = reign.renewed.filter(|(renewed, _)| *renewed >= fencing_epoch);
        let (_, renewed_at) = *reign.renewed.insert(known.unwrap_or((fencing_epoch, now)));
        (renewed_at + self.host.tuning.lease_duration).saturating_sub(now)
    }
}
