//! Publishers that are paused past their lease, and clusters that lose every disk.

use std::{collections::BTreeSet, thread};

use rustix::process::Signal;
use serde_json::json;

use crate::{
    cluster::{Cluster, Store, addresses},
    crashes::{PUBLICATION, all_keys},
    harness::{Server, eventually},
};

fn survives_a_pause_at_each_step(store: Store, conditional_writes: bool) {
    let conditional = format!("store.conditional_writes={conditional_writes}");
    let options = [
        "--set",
        &conditional,
        "--set",
        "compaction.fold_bytes=0",
        "--set",
        "control.lease_duration=1s",
    ];
    let cluster = Cluster::start(store, &options);
    let (control, workers) = (addresses(&cluster.control), addresses(&cluster.workers));
    // A front door for each builder, so that the test chooses who is asked.
    let doors = [0, 1].map(|at| {
        let builder = &cluster.builders[at].address;
        cluster.store.start(&[
            "coordinator",
            "--control",
            &control,
            "--workers",
            &workers,
            "--builders",
            builder,
        ])
    });
    let write = |door: &Server, id: &str| {
        let batch = json!([{"id": id, "by": id}, {"id": "last", "by": id}]);
        let key = [("idempotency-key", id)];
        eventually(id, || {
            Some(door.http_with("POST", "n/documents", &key, &batch)).filter(|reply| reply.0 == 200)
        })
        .1
    };
    let mut expected = BTreeSet::from(["first".to_owned(), "last".to_owned()]);
    let mut seen = Vec::new();
    let mut look = |reader: &Server| {
        let reply = reader.search("n", json!({"count": true, "min_generation": 1}));
        seen.push((reply["generation"].as_u64().unwrap(), reply["total"].clone()));
        seen[seen.len() - 1].0
    };
    write(&doors[0], "first");
    for (turn, step) in PUBLICATION.into_iter().enumerate() {
        let (holder, successor) = (turn % 2, 1 - turn % 2);
        let (paused, ids) =
            (&cluster.builders[holder], [format!("paused at {step}"), format!("after {step}")]);
        paused.pause_at(step);
        thread::scope(|scope| {
            scope.spawn(|| write(&doors[holder], &ids[0]));
            eventually(step, || paused.is_paused_at(step).then_some(()));
            paused.signal(Signal::STOP);
            paused.resume_from(step);
            let before = look(&cluster.coordinator);
            let taken_over = write(&doors[successor], &ids[1])["generation"].as_u64().unwrap();
            eventually("readers follow", || {
                (look(&cluster.coordinator) >= taken_over).then_some(())
            });
            paused.signal(Signal::CONT);
            assert!(before < taken_over && taken_over <= look(&cluster.coordinator), "{step}");
        });
        expected.extend(ids.clone());
        // A reader that has only `latest` to go by.
        eventually("`latest` is mended", || {
            let reader = cluster.store.start(&["node", "n"]);
            look(&reader);
            (reader.keys("n", &[]) == Vec::from_iter(expected.clone())).then_some(())
        });
        assert_eq!(
            cluster.coordinator.json(&["get", "n", "last", "--strong"])["fields"]["by"],
            ids[1]
        );
    }
    for (generation, total) in seen {
        let committed = json!({"count": true, "at": generation.to_string()});
        assert_eq!(cluster.coordinator.search("n", committed)["total"], total);
    }
    assert_eq!(all_keys(&cluster.coordinator, "n"), expected);
    cluster.coordinator.run(&["catalog", "verify", "n"]).succeeds();
}

#[test]
fn a_publisher_paused_past_its_lease_at_each_step_loses_no_write() {
    survives_a_pause_at_each_step(Store::folder(), true);
}

#[test]
#[ignore = "needs MinIO"]
fn a_paused_publisher_on_minio_with_conditional_writes_loses_no_write() {
    survives_a_pause_at_each_step(Store::minio(), true);
}

#[test]
#[ignore = "needs MinIO"]
fn a_paused_publisher_on_minio_without_conditional_writes_loses_no_write() {
    survives_a_pause_at_each_step(Store::minio(), false);
}

fn recovers_from_the_bucket(store: Store) {
    let mut old = Cluster::start(store, &[]);
    let documents = (0..50).map(|id| json!({"id": id, "text": "kept", "_version": 5}));
    old.coordinator.push("n", documents.chain([json!({"id": "minted", "text": "kept"})]));
    old.coordinator.run(&["delete", "n", "1", "--version", "9"]).succeeds();
    old.coordinator.run(&["delete", "n", "2"]).succeeds();
    let export = |cluster: &Cluster| {
        let generation = cluster.coordinator.json(&["flush", "n"])["generation"].to_string();
        cluster.coordinator.run(&["export", "n", "--at", &generation]).succeeds().stdout
    };
    let before = export(&old);
    old.processes().for_each(Server::kill);

    let new = Cluster::start(old.store.again(), &[]);
    let (status, refusal) = new.coordinator.http("POST", "n/documents", json!({"id": "early"}));
    assert!(status == 409 && refusal.to_string().contains("cluster recover"), "{refusal}");
    new.coordinator.run(&["cluster", "recover"]).succeeds();
    assert_eq!(export(&new), before);
    let late = (0..3).map(|id| json!({"id": id, "text": "late", "_version": 4}));
    assert_eq!(new.coordinator.push("n", late)["superseded"], 3);
    let generation = new.coordinator.json(&["flush", "n"])["generation"].clone();

    thread::scope(|scope| {
        old.processes().for_each(|process| drop(scope.spawn(|| process.restart())))
    });
    let refusal = eventually("the old cluster answers", || {
        let (status, reply) = old.coordinator.http("POST", "n/documents", json!({"id": "ghost"}));
        (status != 503).then_some((status, reply))
    });
    assert!(refusal.0 == 409 && refusal.1.to_string().contains("the newest is 2"), "{refusal:?}");
    assert_eq!(new.store.start(&["node", "n"]).search("n", json!({}))["generation"], generation);
}

#[test]
fn recovery_brings_back_every_version_and_the_old_control_plane_publishes_nothing() {
    recovers_from_the_bucket(Store::folder());
}

#[test]
#[ignore = "needs MinIO"]
fn recovery_on_minio_brings_back_every_version() {
    recovers_from_the_bucket(Store::minio());
}

#[test]
fn a_bulk_load_uses_every_builder_and_a_flush_needs_them_all() {
    let mut cluster = Cluster::start(Store::folder(), &[]);
    let receipts = ["a", "b"].map(|id| {
        let batch = format!("{}{}", json!({"id": id}), " ".repeat(1 << 20));
        let receipt = cluster.coordinator.http("POST", "n/documents?flush=false", batch).1;
        receipt["receipt"].as_str().unwrap().split('-').next().unwrap().to_owned()
    });
    assert_ne!(receipts[0], receipts[1], "each builder has a part");
    cluster.builders[1].kill();
    let (status, refusal) = cluster.coordinator.http("POST", "n/flush", "{}");
    assert!(
        status == 503 && refusal.to_string().contains(&cluster.builders[1].address),
        "{refusal}"
    );
    cluster.builders[1].restart();
    cluster.coordinator.run(&["flush", "n"]).succeeds();
    assert_eq!(cluster.coordinator.keys("n", &["--strong"]), ["a", "b"]);
}

#[test]
fn a_push_whose_earlier_batch_was_lost_with_a_builder_is_not_published() {
    let mut cluster = Cluster::start(Store::folder(), &[]);
    let spool = |cluster: &Cluster, id: &str| {
        let path = "n/documents?flush=false";
        let reply = || Some(cluster.coordinator.http("POST", path, json!({"id": id})));
        eventually(id, || reply().filter(|reply| reply.0 == 200)).1["receipt"].take()
    };
    let lost = spool(&cluster, "lost");
    for builder in &mut cluster.builders {
        builder.kill();
        std::fs::remove_dir_all(builder.data()).unwrap();
        builder.restart();
    }
    let kept = spool(&cluster, "kept");
    let flush =
        |receipts| cluster.coordinator.http("POST", "n/flush", json!({"receipts": receipts}));
    eventually("the last batch is published", || (flush(vec![&kept]).0 == 200).then_some(()));
    let (status, refusal) = flush(vec![&lost, &kept]);
    assert!(status == 503 && refusal.to_string().contains(lost.as_str().unwrap()), "{refusal}");
}

#[test]
fn the_coordinators_own_retry_cannot_overwrite_a_later_write() {
    let cluster = Cluster::start(Store::folder(), &["--set", "control.lease_duration=1s"]);
    let (control, workers) = (addresses(&cluster.control), addresses(&cluster.workers));
    let write =
        |door: &Server, by: &str| door.http("POST", "n/documents", json!({"id": "a", "by": by})).0;
    assert_eq!(write(&cluster.coordinator, "first"), 200);
    let step = "head committed";
    cluster.builders.iter().for_each(|builder| builder.pause_at(step));
    thread::scope(|scope| {
        let earlier = scope.spawn(|| write(&cluster.coordinator, "earlier"));
        let at = eventually(step, || cluster.builders.iter().position(|it| it.is_paused_at(step)));
        let (holder, other) = (&cluster.builders[at], &cluster.builders[1 - at]);
        cluster.coordinator.signal(Signal::STOP);
        holder.signal(Signal::KILL);
        other.resume_from(step);
        let door = cluster.store.start(&[
            "coordinator",
            "--control",
            &control,
            "--workers",
            &workers,
            "--builders",
            &other.address,
        ]);
        eventually("the lease moves", || (write(&door, "later") == 200).then_some(()));
        cluster.coordinator.signal(Signal::CONT);
        earlier.join().unwrap();
        assert_eq!(door.json(&["get", "n", "a", "--strong"])["fields"]["by"], "later");
    });
}
