//! Where the processes run: each in a network namespace on one bridge, or all on loopback.

use std::{
    ffi::OsStr,
    net::TcpListener,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

const PORT: u16 = 7420;
const ISOLATED: &str = "SOAK_IS_ISOLATED";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hosts {
    Namespaces,
    Loopback,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// `HOST:PORT`.
    pub address: String,
    /// Of its namespace.
    name: Option<String>,
}

/// What a cut drops.
#[derive(Clone, Copy, Debug)]
pub enum Cut {
    Everything,
    /// Only the connections that the first host opens. The second can still call the first.
    Calls,
}

impl Hosts {
    /// As root, the process starts again with a network, mounts and process IDs of its own, so all
    /// that it makes or starts ends with it.
    pub fn enter(wants_loopback: bool) -> Result<Self> {
        if wants_loopback || !rustix::process::geteuid().is_root() {
            return Ok(Self::Loopback);
        }
        if std::env::var_os(ISOLATED).is_none() {
            let mut again = Command::new("unshare");
            again.args(["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]);
            again.arg(std::env::current_exe()?).args(std::env::args_os().skip(1));
            return Err(again.env(ISOLATED, "1").exec()).context("unshare");
        }
        std::fs::create_dir_all("/run/netns")?;
        run("mount -t tmpfs none /run/netns")?;
        run("ip link add hub type bridge")?;
        run("ip address add 10.0.0.254/24 dev hub")?;
        run("ip link set hub up")?;
        run("ip link set lo up")?;
        Ok(Self::Namespaces)
    }

    /// The host with this number, which is made if need be.
    pub fn host(self, number: usize) -> Result<Host> {
        if self == Self::Loopback {
            let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
            return Ok(Host { address, name: None });
        }
        let (name, ip) = (format!("host{number}"), format!("10.0.0.{}", number + 1));
        if !std::path::Path::new("/run/netns").join(&name).exists() {
            run(&format!("ip netns add {name}"))?;
            run(&format!("ip link add {name} master hub up type veth peer eth0 netns {name}"))?;
            run(&format!("ip -n {name} address add {ip}/24 dev eth0"))?;
            run(&format!("ip -n {name} link set eth0 up"))?;
            run(&format!("ip -n {name} link set lo up"))?;
        }
        Ok(Host { address: format!("{ip}:{PORT}"), name: Some(name) })
    }
}

impl Host {
    /// The program replaces `ip`, so the child's ID is its own.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let Some(name) = &self.name else { return Command::new(program) };
        let mut command = Command::new("ip");
        command.args(["netns", "exec", name]).arg(program);
        command
    }

    /// Drops packets on arrival, in silence, as a broken network does.
    pub fn shut_out(&self, others: &[(&Self, Cut)]) -> Result<()> {
        let mut rules = "flush ruleset; add table ip cuts; \
            add chain ip cuts input { type filter hook input priority 0; };"
            .to_owned();
        for (other, cut) in others {
            let ip = other.address.split(':').next().unwrap_or_default();
            let port = match cut {
                Cut::Everything => String::new(),
                Cut::Calls => format!("tcp dport {PORT}"),
            };
            rules += &format!("add rule ip cuts input ip saddr {ip} {port} drop;");
        }
        finish(self.command("nft").arg(rules))
    }
}

fn run(words: &str) -> Result<()> {
    let mut words = words.split(' ');
    finish(Command::new(words.next().unwrap_or_default()).args(words))
}

fn finish(command: &mut Command) -> Result<()> {
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("{command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
