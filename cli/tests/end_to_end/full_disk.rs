//! `serve` on a small file system of its own, which runs out of bytes or of inodes.

use std::{path::PathBuf, process::Command};

use rand::{prelude::*, rngs::StdRng};
use serde_json::json;

use crate::harness::{Output, SWEEP_AT_ONCE, Server, eventually};

struct Mount(PathBuf);

impl Drop for Mount {
    fn drop(&mut self) {
        drop(Command::new("umount").arg("--lazy").arg(&self.0).status());
    }
}

/// Overwrites one document until the disk is full of its old copies.
fn fill_and_free(mount_options: &str, payload_bytes: usize, lack: &str) {
    let mut server = Server::stopped(&["serve"]);
    std::fs::create_dir(server.data()).unwrap();
    let mut mount = Command::new("mount");
    mount.args(["-t", "tmpfs", "-o", mount_options, "none"]).arg(server.data());
    Output::of(&mut mount, "").succeeds();
    let _mount = Mount(server.data());
    server.restart();

    let write = |server: &Server, round: u32| {
        let mut random = StdRng::seed_from_u64(round.into());
        let noise = (0..payload_bytes).map(|_| random.random_range('a'..='z'));
        let document = json!({"id": "a", "round": round, "_payload": String::from_iter(noise)});
        server.http("POST", "n/documents", document)
    };
    let refused = (0..10_000).map(|round| (round, write(&server, round))).find(|it| it.1.0 != 200);
    let (round, (status, reply)) = refused.unwrap();
    let message = reply["error"]["message"].as_str().unwrap();
    assert!(status == 429 && message.contains("disk is full") && message.contains(lack), "{reply}");
    assert_eq!(server.search("n", json!({}))["hits"][0]["fields"]["round"], round - 1);

    server.arguments.extend(SWEEP_AT_ONCE.iter().flat_map(|it| ["--set".into(), it.to_string()]));
    server.restart();
    eventually("a sweep has made room", || {
        server.run(&["gc", "n"]).succeeds();
        (write(&server, round).0 == 200).then_some(())
    });
    assert_eq!(server.search("n", json!({}))["hits"][0]["fields"]["round"], round);
    server.run(&["catalog", "verify", "n"]).succeeds();
}

#[test]
#[ignore = "needs root, to mount"]
fn as_root_a_disk_out_of_bytes_refuses_writes_serves_reads_and_is_swept() {
    fill_and_free("size=48m", 400_000, "bytes are free");
}

#[test]
#[ignore = "needs root, to mount"]
fn as_root_a_disk_out_of_inodes_refuses_writes_serves_reads_and_is_swept() {
    fill_and_free("size=256m,nr_inodes=600", 4, "inodes are free");
}
