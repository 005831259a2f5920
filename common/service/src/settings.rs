//! Every setting, with its default. `docs/settings.md` explains them.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use bytesize::ByteSize;
use config::{Config, File, FileFormat};
use serde::{Deserialize, Deserializer, Serialize};
use ysearch_model::Limits;

use crate::{ServiceError, ServiceResult};

const VARIABLE_PREFIX: &str = "YSEARCH_";

/// Declares a section: each setting with its type and its default.
macro_rules! sections {
    ($($(#[$about:meta])* $section:ident {
        $($(#[$attribute:meta])* $name:ident: $kind:ty = $default:expr,)*
    })*) => {$(
        $(#[$about])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $section {
            $($(#[$attribute])* pub $name: $kind,)*
        }

        impl Default for $section {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }
    )*};
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub auth: AuthSettings,
    pub cache: CacheSettings,
    pub catalog: CatalogSettings,
    pub control: ControlSettings,
    pub compaction: CompactionSettings,
    pub follower: FollowerSettings,
    pub gc: GcSettings,
    pub ingest: IngestSettings,
    pub limits: Limits,
    pub matching: MatchingSettings,
    pub namespaces: NamespacesSettings,
    pub search: SearchSettings,
    pub server: ServerSettings,
    pub store: StoreSettings,
    pub telemetry: TelemetrySettings,
    pub tls: TlsSettings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

sections! {
    AuthSettings {
        keys_file: Option<PathBuf> = None,
    }

    CacheSettings {
        #[serde(serialize_with = "exact_size")]
        memory_bytes: ByteSize = ByteSize::mib(512),
        /// Zero for none.
        #[serde(serialize_with = "exact_size")]
        disk_bytes: ByteSize = ByteSize::gib(4),
    }

    CatalogSettings {
        #[serde(with = "humantime_serde")]
        retention: Duration = Duration::from_hours(24),
    }

    ControlSettings {
        /// How long after its last renewal a publisher's lease may be taken over.
        #[serde(with = "humantime_serde")]
        lease_duration: Duration = Duration::from_secs(2),
        /// A member that is silent for this long counts as down, and its groups elect new leaders.
        #[serde(with = "humantime_serde")]
        failure_timeout: Duration = Duration::from_millis(500),
        /// A group that nobody has used for this long is closed.
        #[serde(with = "humantime_serde")]
        idle_close: Duration = Duration::from_secs(30),
        /// Applied entries that a group keeps for replicas that lag. Beyond that they get a snapshot.
        kept_log_entries: u64 = 512,
    }

    CompactionSettings {
        /// Whether `serve` merges when it is idle. The compactor role always does.
        enabled: bool = false,
        #[serde(with = "humantime_serde")]
        interval: Duration = Duration::from_mins(1),
        /// A segment whose newest write is younger is left alone by background compaction.
        #[serde(with = "humantime_serde")]
        min_age: Duration = Duration::from_secs(5),
        #[serde(serialize_with = "exact_size")]
        max_segment_bytes: ByteSize = ByteSize::gib(5),
        /// The lease holder folds together the segments under this size. Zero for never.
        #[serde(serialize_with = "exact_size")]
        fold_bytes: ByteSize = ByteSize::mib(16),
    }

    FollowerSettings {
        #[serde(with = "humantime_serde")]
        poll_interval: Duration = Duration::from_secs(1),
        #[serde(with = "humantime_serde")]
        max_staleness: Duration = Duration::from_mins(5),
        #[serde(with = "humantime_serde")]
        retired_generation_grace: Duration = Duration::from_secs(30),
        #[serde(with = "humantime_serde")]
        generation_overlap: Duration = Duration::from_mins(5),
        #[serde(with = "humantime_serde")]
        idle_close: Duration = Duration::from_mins(10),
        /// What open namespaces may hold outside the cache: manifests, small segments, liveness.
        #[serde(serialize_with = "exact_size")]
        open_bytes: ByteSize = ByteSize::mib(256),
    }

    GcSettings {
        sweep_enabled: bool = false,
        #[serde(with = "humantime_serde")]
        quarantine_age: Duration = Duration::from_hours(1),
        #[serde(with = "humantime_serde")]
        max_stream_lifetime: Duration = Duration::from_hours(24),
        #[serde(with = "humantime_serde")]
        grace: Duration = Duration::from_hours(1),
        #[serde(with = "humantime_serde")]
        min_upload_age: Duration = Duration::from_hours(1),
    }

    IngestSettings {
        #[serde(serialize_with = "exact_size")]
        seal_bytes: ByteSize = ByteSize::mib(64),
        seal_documents: u64 = 100_000,
        #[serde(with = "humantime_serde")]
        seal_age: Duration = Duration::from_secs(30),
        /// How much of one namespace may be sealed and unpublished before its writes wait.
        #[serde(serialize_with = "exact_size")]
        queue_bytes: ByteSize = ByteSize::mib(256),
        /// Writes are refused before they leave a disk less than this, or than an eighth of it.
        #[serde(serialize_with = "exact_size")]
        reserved_bytes: ByteSize = ByteSize::mib(256),
        /// Each holds a seal and its index in memory.
        parallel_builds: usize = 2,
        /// How long a builder keeps a namespace's lease after its last write.
        #[serde(with = "humantime_serde")]
        idle_close: Duration = Duration::from_secs(30),
    }

    MatchingSettings {
        /// How long a matcher rests between two looks at the namespaces.
        #[serde(with = "humantime_serde")]
        interval: Duration = Duration::from_secs(2),
        /// How many campaigns a process keeps in memory, over all namespaces.
        cached_campaigns: u64 = 2_000_000,
    }

    NamespacesSettings {
        auto_create: bool = true,
    }

    SearchSettings {
        /// For a request that gives none. A stream has it for each batch of hits.
        #[serde(with = "humantime_serde")]
        timeout: Duration = Duration::from_secs(30),
        /// A search that takes longer is logged.
        #[serde(with = "humantime_serde")]
        slow_query: Duration = Duration::from_secs(1),
        /// Reads under way, in all and for one namespace. More are refused.
        concurrency: usize = 1024,
        namespace_concurrency: usize = 64,
        /// A namespace gets another worker for each time that it holds this much.
        #[serde(serialize_with = "exact_size")]
        shard_bytes: ByteSize = ByteSize::mib(64),
    }

    ServerSettings {
        /// Names besides `localhost` under which a server on loopback may be reached.
        #[serde(deserialize_with = "list")]
        allowed_hosts: Vec<String> = Vec::new(),
        /// How long a shutdown waits for the requests under way.
        #[serde(with = "humantime_serde")]
        drain_timeout: Duration = Duration::from_secs(20),
    }

    StoreSettings {
        conditional_writes: bool = true,
        instance_credentials: bool = false,
    }

    TelemetrySettings {
        log_format: LogFormat = LogFormat::Text,
        /// A receiver of traces, over gRPC.
        otlp_endpoint: Option<String> = None,
        /// Of the calls that do not come with a trace.
        trace_ratio: f64 = 1.0,
        /// How many namespaces get series of their own in the metrics.
        labelled_namespaces: usize = 100,
        /// How often each namespace's usage is logged. Zero for never.
        #[serde(with = "humantime_serde")]
        usage_interval: Duration = Duration::ZERO,
    }

    TlsSettings {
        cert_file: Option<PathBuf> = None,
        key_file: Option<PathBuf> = None,
        /// Signs the other servers' certificates, and the clients'. By default the system's roots.
        ca_file: Option<PathBuf> = None,
        require_client_certificate: bool = false,
        /// What other servers' certificates name. By default what is dialled, which for builders,
        /// workers and matchers is an IP address.
        server_name: Option<String> = None,
    }
}

impl Settings {
    /// The defaults, then a TOML file, then the variables `YSEARCH_A__B`, then each `a.b=value`.
    pub fn load(
        file: Option<&Path>,
        variables: impl IntoIterator<Item = (String, String)>,
        assignments: &[String],
    ) -> ServiceResult<Self> {
        let mut overrides: Vec<_> = variables.into_iter().filter_map(setting_of).collect();
        for assignment in assignments {
            let (name, value) = assignment.split_once('=').ok_or_else(|| {
                ServiceError::invalid(format!("--set takes key=value, not {assignment:?}"))
            })?;
            overrides.push((name.trim().to_owned(), value.trim().to_owned()));
        }
        let mut layers = Config::builder();
        if let Some(file) = file {
            let unreadable = |error| ServiceError::invalid(error).context(file.display());
            let text = std::fs::read_to_string(file).map_err(unreadable)?;
            layers = layers.add_source(File::from_str(&text, FileFormat::Toml));
        }
        let settings = (overrides.into_iter())
            .try_fold(layers, |layers, (name, value)| layers.set_override(name, value))
            .and_then(|layers| layers.build()?.try_deserialize::<Self>())
            .map_err(|error| ServiceError::invalid(error.to_string().trim_end()));
        settings.and_then(Self::checked).map_err(|error| error.context("invalid settings"))
    }

    pub fn following(&self) -> ysearch_catalog::FollowerSettings {
        let FollowerSettings { poll_interval, max_staleness, .. } = self.follower;
        ysearch_catalog::FollowerSettings { poll_interval, max_staleness }
    }

    fn checked(self) -> ServiceResult<Self> {
        let positive = [
            ("control.lease_duration", self.control.lease_duration.as_millis() as u64),
            ("control.kept_log_entries", self.control.kept_log_entries),
            ("compaction.interval", self.compaction.interval.as_millis() as u64),
            ("compaction.max_segment_bytes", self.compaction.max_segment_bytes.as_u64()),
            ("ingest.seal_bytes", self.ingest.seal_bytes.as_u64()),
            ("ingest.seal_documents", self.ingest.seal_documents),
            ("ingest.parallel_builds", self.ingest.parallel_builds as u64),
            ("matching.interval", self.matching.interval.as_millis() as u64),
            ("search.concurrency", self.search.concurrency as u64),
            ("search.namespace_concurrency", self.search.namespace_concurrency as u64),
            ("search.shard_bytes", self.search.shard_bytes.as_u64()),
            ("search.timeout", self.search.timeout.as_micros() as u64),
        ];
        let TlsSettings { cert_file, .. } = &self.tls;
        if cert_file.is_none() && self.tls != TlsSettings::default() {
            return Err(ServiceError::invalid("the other tls settings need tls.cert_file"));
        }
        match positive.iter().find(|(_, value)| *value == 0) {
            Some((name, _)) => Err(ServiceError::invalid(format!("{name} must be above zero"))),
            None => Ok(self),
        }
    }
}

/// An array, or as a variable or `--set` gives it, text with commas.
fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let value = config::Value::deserialize(deserializer)?;
    let items = match value.clone().into_string() {
        Ok(text) => Ok(text.split_terminator(',').map(|item| item.trim().to_owned()).collect()),
        Err(_) => value.try_deserialize(),
    };
    items.map_err(serde::de::Error::custom)
}

/// `ByteSize` alone would write 1234567 as `1.2 MiB`, which reads back as another size.
fn exact_size<S: serde::Serializer>(size: &ByteSize, serializer: S) -> Result<S::Ok, S::Error> {
    match size.to_string() {
        text if text.parse() == Ok(*size) => serializer.serialize_str(&text),
        _ => serializer.serialize_u64(size.as_u64()),
    }
}

/// A variable without a double underscore, such as `YSEARCH_SERVER`, is not a setting.
fn setting_of((variable, value): (String, String)) -> Option<(String, String)> {
    let name = variable.strip_prefix(VARIABLE_PREFIX).filter(|name| name.contains("__"))?;
    Some((name.to_lowercase().replace("__", "."), value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(assignment: &str) -> ServiceResult<Settings> {
        Settings::load(None, [], &[assignment.to_owned()])
    }

    #[test]
    fn an_assignment_beats_a_variable_which_beats_the_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = "[ingest]\nseal_age = '1s'\nseal_documents = 1\nseal_bytes = '1KiB'";
        std::fs::write(&file, text).unwrap();
        let variables = [
            ("YSEARCH_INGEST__SEAL_DOCUMENTS", "2"),
            ("YSEARCH_INGEST__SEAL_BYTES", "2KiB"),
            ("YSEARCH_SERVER", "not a setting"),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let assignments = ["ingest.seal_bytes=3000".to_owned()];
        let found = Settings::load(Some(file.path()), variables, &assignments).unwrap().ingest;
        assert_eq!(found.seal_age, Duration::from_secs(1));
        assert_eq!((found.seal_documents, found.seal_bytes.as_u64()), (2, 3000));
    }

    #[test]
    fn a_mistake_is_refused_by_name() {
        for (assignment, name) in [
            ("ingest.seal_byte=1", "seal_byte"),
            ("ingets.seal_bytes=1", "ingets"),
            ("ingest.seal_age=soon", "ingest.seal_age"),
            ("limits.hits=-1", "limits.hits"),
            ("search.concurrency=0", "search.concurrency"),
            ("limits.hits", "key=value"),
        ] {
            let message = set(assignment).unwrap_err().message;
            assert!(message.contains(name), "{assignment}: {message}");
        }
    }
}
