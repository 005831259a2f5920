//! The processes of one round: starting, stopping and pausing them, and losing their disks.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::{Instant, sleep};

use super::hosts::{Host, Hosts};
use crate::workload::SETTINGS;

pub const BUCKET: &str = "minio-1";
pub const RETENTION: Duration = Duration::from_secs(15);
const KEY: &str = "soak-test";
const START_PATIENCE: Duration = Duration::from_secs(60);
const ROLES: [(&str, usize); 7] = [
    ("minio", 1),
    ("control", 3),
    ("builder", 2),
    ("compactor", 1),
    ("matcher", 2),
    ("worker", 2),
    ("coordinator", 2),
];

pub struct Processes {
    pub hosts: Hosts,
    binary: PathBuf,
    /// For the processes' disks, and for their logs.
    data: PathBuf,
    logs: PathBuf,
    /// By name, which is a role and a number.
    all: BTreeMap<String, Process>,
    hosts_made: usize,
}

struct Process {
    host: Host,
    child: Option<Child>,
}

impl Processes {
    pub async fn start(
        hosts: Hosts,
        binary: PathBuf,
        data: PathBuf,
        logs: PathBuf,
    ) -> Result<Self> {
        let mut processes = Self { hosts, binary, data, logs, all: <_>::default(), hosts_made: 0 };
        let names = ROLES.map(|(role, count)| (1..=count).map(move |n| format!("{role}-{n}")));
        let names: Vec<_> = names.into_iter().flatten().collect();
        names.iter().try_for_each(|name| processes.add(name))?;
        for name in &names {
            processes.launch(name).await?;
        }
        Ok(processes)
    }

    pub fn add(&mut self, name: &str) -> Result<()> {
        let host = self.hosts.host(self.hosts_made)?;
        self.hosts_made += 1;
        self.all.insert(name.to_owned(), Process { host, child: None });
        Ok(())
    }

    pub fn remove(&mut self, name: &str) {
        self.all.remove(name);
    }

    /// Those of one role, or for an empty one all but the bucket.
    pub fn names(&self, role: &str) -> Vec<String> {
        let is_wanted = |name: &&String| name.starts_with(role) && *name != BUCKET;
        self.all.keys().filter(is_wanted).cloned().collect()
    }

    pub fn host(&self, name: &str) -> &Host {
        &self.all[name].host
    }

    /// Returns once it listens.
    pub async fn launch(&mut self, name: &str) -> Result<()> {
        let log = self.logs.join(format!("{name}.log"));
        let output = File::options().append(true).create(true).open(&log)?;
        let mut command = if name == BUCKET { self.minio()? } else { self.ysearch(name) };
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let process = self.all.get_mut(name).context("no such process")?;
        let (child, began) = (process.child.insert(command.spawn()?), Instant::now());
        while tokio::net::TcpStream::connect(&process.host.address).await.is_err() {
            if child.try_wait()?.is_some() || began.elapsed() > START_PATIENCE {
                bail!("{name} did not start; see {}", log.display());
            }
            sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }

    pub fn kill(&mut self, name: &str) {
        self.all.get_mut(name).into_iter().for_each(Process::kill);
    }

    pub fn wipe(&mut self, name: &str) -> Result<()> {
        self.kill(name);
        let folder = self.data.join(name);
        Ok(if folder.exists() { fs::remove_dir_all(folder) } else { Ok(()) }?)
    }

    pub fn signal(&self, name: &str, signal: Signal) -> Result<()> {
        let children = self.all[name].child.iter();
        Ok(children
            .into_iter()
            .try_for_each(|child| kill_process(Pid::from_child(child), signal))?)
    }

    /// Those that have ended, though nobody ended them.
    pub fn crashed(&mut self) -> Vec<String> {
        let ended = |(name, process): (&String, &mut Process)| {
            Some(format!("crash: {name} ended with {}", process.child.as_mut()?.try_wait().ok()??))
        };
        self.all.iter_mut().filter_map(ended).collect()
    }

    fn minio(&self) -> Result<Command> {
        fs::create_dir_all(self.data.join("minio/soak"))?;
        let mut command = self.host(BUCKET).command("minio");
        command.args(["server", "--quiet", "--address", &self.host(BUCKET).address, "--certs-dir"]);
        command.args([self.data.join("minio-certs"), self.data.join("minio")]);
        command.envs([("MINIO_ROOT_USER", KEY), ("MINIO_ROOT_PASSWORD", KEY)]);
        command.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]);
        Ok(command)
    }

    fn ysearch(&self, name: &str) -> Command {
        let (role, number) = name.split_once('-').unwrap_or_default();
        let address = |name: &String| self.host(name).address.clone();
        let list = |role| Vec::from_iter(self.names(role).iter().map(address)).join(",");
        let mut command = self.host(name).command(&self.binary);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command.env("YSEARCH_LOG", "info,openraft=off");
        command.env("AWS_ENDPOINT_URL", format!("http://{}", self.host(BUCKET).address));
        command.envs([("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", KEY)]);
        command.envs([("AWS_ALLOW_HTTP", "true"), ("AWS_REGION", "us-east-1")]);
        command.args([role, "--insecure", "--store", "s3://soak", "--listen"]);
        command.arg(&self.host(name).address).arg("--data").arg(self.data.join(name));
        command.args(SETTINGS.iter().flat_map(|setting| ["--set", setting]));
        command.args(["--set", &format!("catalog.retention={RETENTION:?}")]);
        if role == "control" {
            let peer = |name: &String| format!("{}={}", member_id(name), address(name));
            let peers = Vec::from_iter(self.names("control").iter().map(peer)).join(",");
            command.args(["--id", number, "--peers", &peers]);
        } else if role != "worker" {
            command.args(["--control", &list("control")]);
        }
        if role == "coordinator" {
            command.args(["--workers", &list("worker"), "--builders", &list("builder")]);
            command.args(["--matchers", &list("matcher")]);
        }
        command
    }
}

pub fn member_id(name: &str) -> u64 {
    name.trim_start_matches("control-").parse().unwrap_or_default()
}

impl Process {
    fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            // It may have ended already.
            drop(child.kill());
            drop(child.wait());
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
