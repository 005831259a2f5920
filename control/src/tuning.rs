//! What follows from a member's settings.

use std::time::Duration;

use openraft::{Config, SnapshotPolicy};
use ysearch_service::{ServiceError, ServiceResult};

pub type Tuning = ysearch_service::settings::ControlSettings;

pub trait Timers {
    fn ping_interval(&self) -> Duration;

    /// For this long after hearing from its leader, a replica votes for nobody else.
    fn loyalty(&self) -> Duration;

    /// No group runs a timer: members watch each other, and a request starts an election.
    fn raft_config(&self) -> ServiceResult<Config>;
}

impl Timers for Tuning {
    fn ping_interval(&self) -> Duration {
        self.failure_timeout / 5
    }

    fn loyalty(&self) -> Duration {
        self.failure_timeout / 2
    }

    fn raft_config(&self) -> ServiceResult<Config> {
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
        config.validate().map_err(|_| ServiceError::invalid("control.failure_timeout is too short"))
    }
}
