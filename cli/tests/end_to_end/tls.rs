//! A cluster with tokens and mutual TLS on every link.

use std::{
    fs,
    path::Path,
    process::Command,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    thread,
};

use parking_lot::RwLock;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

use crate::{
    access::{SECRET, token},
    cluster::{Cluster, Store},
    harness::{Output, Server, eventually, ysearch},
};

/// Writes `NAME-ca.pem`, and `NAME.pem` with `NAME.key`, which that has signed.
fn issue(folder: &Path, name: &str) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, name);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let (key, hosts) =
        (KeyPair::generate().unwrap(), Vec::from_iter((1..255).map(|it| format!("127.0.0.{it}"))));
    let certificate = CertificateParams::new(hosts).unwrap().signed_by(&key, &authority).unwrap();
    for (ending, text) in
        [("-ca.pem", authority.pem()), (".pem", certificate.pem()), (".key", key.serialize_pem())]
    {
        fs::write(folder.join(format!("{name}{ending}")), text).unwrap();
    }
}

fn settings(folder: &Path) -> Vec<String> {
    let files = [("cert_file", "own.pem"), ("key_file", "own.key"), ("ca_file", "own-ca.pem")];
    let files =
        files.map(|(name, file)| format!("--set=tls.{name}={}", folder.join(file).display()));
    files.into_iter().chain(["--set=tls.require_client_certificate=true".into()]).collect()
}

/// It trusts the authority of one name, and shows the certificate of another.
fn client(folder: &Path, address: &str, trusted: &str, shown: Option<&str>) -> Command {
    let mut command = ysearch();
    command.current_dir(folder).env("YSEARCH_SERVER", format!("https://{address}"));
    command.env("YSEARCH_CA_FILE", format!("{trusted}-ca.pem"));
    for (variable, ending) in [("YSEARCH_CERT_FILE", "pem"), ("YSEARCH_KEY_FILE", "key")] {
        command.envs(shown.map(|name| (variable, format!("{name}.{ending}"))));
    }
    command
}

#[test]
fn both_sides_are_checked_and_new_certificates_are_taken_up() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, options) = (folder.path(), settings(folder.path()));
    ["own", "other"].into_iter().for_each(|name| issue(folder, name));
    let server = Server::start(&Vec::from_iter(
        ["serve"].into_iter().chain(options.iter().map(String::as_str)),
    ));
    let list = |trusted, shown| {
        Output::of(
            client(folder, &server.address, trusted, shown).args([
                "namespace",
                "list",
                "--retry-for=0s",
            ]),
            "",
        )
    };
    list("own", Some("own")).succeeds();
    list("own", None).fails_with(&["client certificate"]);
    list("own", Some("other")).fails_with(&[]);
    list("other", Some("own")).fails_with(&["certificate"]);
    server.run(&["namespace", "list", "--retry-for=0s"]).fails_with(&[]);

    for ending in ["-ca.pem", ".pem", ".key"] {
        fs::copy(folder.join(format!("other{ending}")), folder.join(format!("own{ending}")))
            .unwrap();
    }
    eventually("the new certificate is served", || {
        (list("other", Some("other")).code == Some(0)).then_some(())
    });
}

#[test]
fn a_rolling_restart_under_load_fails_no_read_and_loses_no_write() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, keys) = (folder.path(), folder.path().join("keys"));
    issue(folder, "own");
    fs::write(&keys, SECRET).unwrap();
    let options =
        [settings(folder), vec![format!("--set=auth.keys_file={}", keys.display())]].concat();
    let mut cluster =
        Cluster::start(Store::folder(), &Vec::from_iter(options.iter().map(String::as_str)));
    let mut second = Server::stopped(&[]);
    second.arguments.clone_from(&cluster.coordinator.arguments);
    let listen = second.arguments.iter().position(|it| it == "--listen").unwrap();
    second.arguments.drain(listen..listen + 2);
    second.restart();

    // As a load balancer does, it lets the calls to a coordinator end before that stops.
    let (front, token) = (RwLock::new(second.address.clone()), token(&keys, "write", "n", "1h"));
    let run = |words: &[&str], input: String| {
        let front = front.read();
        Output::of(
            client(folder, &front, "own", Some("own")).args(words).env("YSEARCH_TOKEN", &token),
            input,
        )
        .json()
    };
    let write = |id: u64| run(&["--json", "push", "n", "-"], format!(r#"{{"id": {id}}}"#));
    let count =
        |how| run(&["--json", "search", "n", "--count", how], String::new())["total"].take();
    let (is_over, writes, reads) = (AtomicBool::new(false), AtomicU64::new(1), AtomicU64::new(0));
    write(0);
    thread::scope(|scope| {
        let repeat = |done: &AtomicU64, call: &dyn Fn(u64)| {
            while !is_over.load(SeqCst) {
                call(done.load(SeqCst));
                done.fetch_add(1, SeqCst);
            }
        };
        let (writes, reads) = (&writes, &reads);
        let load = [
            scope.spawn(move || repeat(writes, &|id| drop(write(id)))),
            scope.spawn(move || repeat(reads, &|_| drop(count("--retry-for=0s")))),
        ];
        let restart = |server: &mut Server| {
            assert!(server.terminate().success());
            server.restart();
            let before = [writes, reads].map(|it| it.load(SeqCst));
            let has_gone_on = || writes.load(SeqCst) > before[0] && reads.load(SeqCst) > before[1];
            eventually("the load goes on", || {
                (has_gone_on() || load.iter().any(|it| it.is_finished())).then_some(())
            });
        };
        cluster.processes().for_each(restart);
        front.write().clone_from(&cluster.coordinator.address);
        restart(&mut second);
        is_over.store(true, SeqCst);
    });
    assert_eq!(count("--strong"), writes.into_inner());
}
