//! A member's timers and bounds.

use std::time::Duration;

use openraft::{Config, SnapshotPolicy};
use ysearch_service::{ServiceError, ServiceResult};

#[derive(Clone, Debug)]
pub struct Tuning {
    /// How long after its last renewal a publisher's lease may be taken over.
    pub lease_duration: Duration,
    /// A member that is silent for this long counts as down, and its groups elect new leaders.
    pub failure_timeout: Duration,
    /// A group that nobody has used for this long is closed.
    pub idle_close: Duration,
    /// How many applied entries a group keeps for replicas that lag. Beyond that they get a
    /// snapshot.
    pub kept_log_entries: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            lease_duration: Duration::from_secs(2),
            failure_timeout: Duration::from_millis(500),
            idle_close: Duration::from_secs(30),
            kept_log_entries: 512,
        }
    }
}

impl Tuning {
    pub(crate) fn ping_interval(&self) -> Duration {
        self.failure_timeout / 5
    }

    /// For this long after hearing from its leader, a replica votes for nobody else.
    pub(crate) fn loyalty(&self) -> Duration {
        self.failure_timeout / 2
    }

    /// No group runs a timer: members watch each other, and a request starts an election.
    pub(crate) fn raft_config(&self) -> ServiceResult<Config> {
        let loyalty_ms = self.loyalty().as_millis() as u64;
        let config = Config {
            enable_tick: false,
            enable_elect: false,
            enable_leader_restore: Some(false),
            enable_pre_vote: Some(true),
            heartbeat_interval: loyalty_ms / 2,
            election_timeout_min: loyalty_ms.saturating_sub(1),
            election_timeout_max: loyalty_ms,
            snapshot_policy: SnapshotPolicy::LogsSinceLast(
                self.kept_log_entries.div_ceil(2).max(1),
            ),
            max_in_snapshot_log_to_keep: self.kept_log_entries,
            backoff: Some("20ms 40ms ...500ms".into()),
            api_channel_size: Some(64),
            api_batch_capacity: Some(16),
            ..Config::default()
        };
        config.validate().map_err(|_| ServiceError::invalid("the failure timeout is too short"))
    }
}
