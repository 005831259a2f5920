//! Servers on loopback that a benchmark starts, and what they cost. It needs Linux's `/proc`.

use std::{
    ffi::OsStr,
    fs::{self, File},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};

const START_PATIENCE: Duration = Duration::from_secs(180);

/// Addresses that were free a moment ago, for servers that must know each other's beforehand.
pub fn free_addresses<const N: usize>() -> Result<[String; N]> {
    let listeners: Vec<_> = (0..N).map(|_| TcpListener::bind("127.0.0.1:0")).collect();
    let mut addresses = [const { String::new() }; N];
    for (address, listener) in addresses.iter_mut().zip(listeners) {
        *address = listener?.local_addr()?.to_string();
    }
    Ok(addresses)
}

/// The one that `YSEARCH` names, or else this checkout's release build.
pub fn binary() -> PathBuf {
    let built = || concat!(env!("CARGO_MANIFEST_DIR"), "/../target/release/ysearch").into();
    std::env::var_os("YSEARCH").unwrap_or_else(built).into()
}

pub fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

/// A script of this folder, in the environment that `bench/run` has put on the `PATH`.
pub fn python(name: &str) -> Command {
    let mut command = Command::new("python3");
    command.arg(script(name));
    command
}

pub fn ysearch(role: &str, address: &str, data: &Path, store: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(binary());
    command.args([role, "--listen", address, "--data"]).arg(data).arg("--store").arg(store);
    command
}

/// A control plane of three, whose bucket is the folder `bucket` in `folder` unless it is given
/// MinIO's address.
pub fn start_members(folder: &Path, minio: Option<&str>) -> Result<Vec<Server>> {
    let addresses: [_; 3] = free_addresses()?;
    let peers = format!("1={},2={},3={}", addresses[0], addresses[1], addresses[2]);
    let store = minio.map_or_else(|| folder.join("bucket"), |_| Minio::STORE.into());
    let start = |(id, address): (u64, &String)| {
        let data = folder.join(format!("control-{id}"));
        let mut command = ysearch("control", address, &data, &store);
        command.envs(minio.map(Minio::environment).into_iter().flatten());
        command.args(["--id", &id.to_string(), "--peers", &peers]);
        Server::start(command, address, folder)
    };
    (1..).zip(&addresses).map(start).collect()
}

/// It is killed when it is dropped.
pub struct Server {
    pub address: String,
    command: Command,
    child: Child,
    log: PathBuf,
}

impl Server {
    /// Returns once it listens. Its log goes to `folder`.
    pub fn start(mut command: Command, address: &str, folder: &Path) -> Result<Self> {
        let log = folder.join(format!("{address}.log"));
        let output = File::options().append(true).create(true).open(&log)?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let child = command.spawn().with_context(|| format!("{:?}", command.get_program()))?;
        let mut server = Self { address: address.to_owned(), command, child, log };
        server.wait_until_listening()?;
        Ok(server)
    }

    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        self.child = self.command.spawn()?;
        self.wait_until_listening()
    }

    fn wait_until_listening(&mut self) -> Result<()> {
        let started = Instant::now();
        while TcpStream::connect(&self.address).is_err() {
            if self.child.try_wait()?.is_some() || started.elapsed() > START_PATIENCE {
                bail!("{:?} did not start: {}", self.command, fs::read_to_string(&self.log)?);
            }
            sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    pub fn kill(&mut self) {
        // It may have ended already.
        drop(self.child.kill());
        drop(self.child.wait());
    }

    /// A frozen server keeps its connections and says nothing, like one behind a partition.
    pub fn freeze(&self) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), Signal::STOP)?)
    }

    /// In user and kernel mode, over all its threads.
    pub fn cpu_time(&self) -> Result<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ');
        let ticks: u64 = fields.skip(11).take(2).map(str::parse::<u64>).sum::<Result<_, _>>()?;
        Ok(Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()))
    }

    /// The most that it has had resident, which is more than its heap ever was.
    pub fn peak_megabytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let peak = status.lines().find_map(|line| line.strip_circumfix("VmHWM:", "kB"));
        Ok(peak.context("no VmHWM")?.trim().parse::<f64>()? * 1024.0 / 1e6)
    }

    pub fn open_files(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.child.id()))?.count())
    }

    pub fn resident_megabytes(&self) -> Result<f64> {
        let statm = fs::read_to_string(format!("/proc/{}/statm", self.child.id()))?;
        let pages: f64 = statm.split(' ').nth(1).unwrap_or_default().parse()?;
        Ok(pages * rustix::param::page_size() as f64 / 1e6)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// MinIO, from the `PATH`, with an empty bucket at [`Self::STORE`].
pub struct Minio(pub Server);

impl Minio {
    pub const STORE: &str = "s3://bench";
    const KEY: &str = "benchmark";

    pub fn start(folder: &Path) -> Result<Self> {
        let [address] = free_addresses()?;
        fs::create_dir_all(folder.join("minio/bench"))?;
        let mut command = Command::new("minio");
        command.args(["server", "--quiet", "--address", &address, "--certs-dir"]);
        command.args([folder.join("minio-certs"), folder.join("minio")]);
        command.envs([("MINIO_ROOT_USER", Self::KEY), ("MINIO_ROOT_PASSWORD", Self::KEY)]);
        command.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]);
        Server::start(command, &address, folder).map(Self)
    }

    /// What a server needs to reach it at `address`, which is its own or a proxy's.
    pub fn environment(address: &str) -> [(&'static str, String); 5] {
        [
            ("AWS_ENDPOINT_URL", format!("http://{address}")),
            ("AWS_ALLOW_HTTP", "true".into()),
            ("AWS_REGION", "us-east-1".into()),
            ("AWS_ACCESS_KEY_ID", Self::KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", Self::KEY.into()),
        ]
    }
}
