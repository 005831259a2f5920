//! Every role as a process of its own, on one bucket.

use std::net::TcpListener;

use tempfile::TempDir;

use crate::harness::Server;

pub struct Cluster {
    pub coordinator: Server,
    pub workers: Vec<Server>,
    pub builders: Vec<Server>,
    pub control: Vec<Server>,
    pub store: Store,
}

/// A bucket, or a prefix of one, that no other test uses.
pub struct Store {
    pub url: String,
    pub environment: Vec<(String, String)>,
    _folder: TempDir,
}

impl Store {
    pub fn folder() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            url: folder.path().to_str().unwrap().into(),
            environment: Vec::new(),
            _folder: folder,
        }
    }

    /// The one that `.ci/run` starts.
    pub fn minio() -> Self {
        let variable = |name: &str| std::env::var(name).unwrap_or_else(|_| panic!("set {name}"));
        let names = ["ENDPOINT_URL", "ALLOW_HTTP", "REGION", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY"];
        let names = names.map(|name| format!("AWS_{name}"));
        let folder = tempfile::Builder::new().prefix("test-").tempdir().unwrap();
        let prefix = folder.path().file_name().unwrap().display();
        let url = format!("{}/{prefix}", variable("YSEARCH_TEST_BUCKET"));
        Self {
            url,
            environment: names.map(|name| (name.clone(), variable(&name))).into(),
            _folder: folder,
        }
    }

    /// The same bucket, for as long as this one lives.
    pub fn again(&self) -> Self {
        Self { url: self.url.clone(), environment: self.environment.clone(), ..Self::folder() }
    }

    /// A server on this bucket that has not started yet.
    pub fn server(&self, arguments: &[&str]) -> Server {
        let mut server = Server::stopped(&[arguments, &["--store", &self.url]].concat());
        server.environment.clone_from(&self.environment);
        server
    }

    #[track_caller]
    pub fn start(&self, arguments: &[&str]) -> Server {
        let mut server = self.server(arguments);
        server.restart();
        server
    }
}

/// An address that a server can have again after a restart. On Linux each is on a loopback host
/// of its own, where no other test's connection or server can take the port meanwhile.
pub fn reserve_address() -> String {
    static HOSTS: std::sync::atomic::AtomicU8 = std::sync::atomic::AtomicU8::new(0);
    let host = 2 + HOSTS.fetch_add(1, std::sync::atomic::Ordering::Relaxed) % 250;
    let listener = TcpListener::bind(format!("127.0.0.{host}:0"))
        .or_else(|_| TcpListener::bind("127.0.0.1:0"));
    listener.unwrap().local_addr().unwrap().to_string()
}

pub fn addresses(servers: &[Server]) -> String {
    Vec::from_iter(servers.iter().map(|server| server.address.as_str())).join(",")
}

impl Cluster {
    /// Three control members, two builders, two workers and a coordinator, each given `options`.
    pub fn start(store: Store, options: &[&str]) -> Self {
        let role = |address: &str, arguments: &[&str]| {
            store.server(&[arguments, &["--listen", address], options].concat())
        };
        let start = |arguments: &[&str]| {
            let mut server = role(&reserve_address(), arguments);
            server.restart();
            server
        };
        let members = ["1", "2", "3"].map(|id| (id, reserve_address()));
        let peers = members.each_ref().map(|(id, address)| format!("{id}={address}")).join(",");
        let mut control = members
            .map(|(id, address)| role(&address, &["control", "--id", id, "--peers", &peers]));
        // Together, since a member may wait for the others.
        std::thread::scope(|scope| {
            control.iter_mut().for_each(|member| drop(scope.spawn(|| member.restart())))
        });
        let builders = [(); 2].map(|()| start(&["builder", "--control", &addresses(&control)]));
        let workers = [(); 2].map(|()| start(&["worker"]));
        let [to_control, to_builders, to_workers] =
            [&control[..], &builders, &workers].map(addresses);
        let coordinator = start(&[
            "coordinator",
            "--control",
            &to_control,
            "--builders",
            &to_builders,
            "--workers",
            &to_workers,
        ]);
        Self {
            coordinator,
            workers: workers.into(),
            builders: builders.into(),
            control: control.into(),
            store,
        }
    }

    pub fn processes(&mut self) -> impl Iterator<Item = &mut Server> {
        let behind = self.control.iter_mut().chain(&mut self.builders).chain(&mut self.workers);
        behind.chain([&mut self.coordinator])
    }
}
