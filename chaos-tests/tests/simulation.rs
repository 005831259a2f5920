//! A quick set of seeds. `docs/promises.md` says how to run more.

use std::process::Command;

/// Whether it passed, and all that it printed.
fn simulate(arguments: &[&str]) -> (bool, String) {
    // `cargo test` builds the examples too, but gives a test no path to them.
    let test = std::env::current_exe().unwrap();
    let mut places = test.ancestors().map(|folder| folder.join("examples/simulate"));
    let program = places.find(|place| place.exists()).expect("run `cargo test` without `--test`");
    let run = Command::new(program).args(arguments).output().unwrap();
    (run.status.success(), String::from_utf8([run.stdout, run.stderr].concat()).unwrap())
}

#[test]
fn a_few_seeds_keep_every_promise() {
    let (has_passed, report) = simulate(&["0", "--count", "4"]);
    assert!(has_passed, "{report}");
}

#[test]
#[cfg(target_os = "linux")]
fn one_seed_gives_one_history() {
    let (first, second) = (simulate(&["5"]).1, simulate(&["5"]).1);
    assert!(first.contains("FAULT") && first.contains("gave Written"), "{first}");
    assert_eq!(first.lines().zip(second.lines()).find(|(first, second)| first != second), None);
}

/// Which seed shows a fault changes with the product, so each test tries until one does.
#[track_caller]
fn assert_caught(fault: &str, checkers: &[&str]) {
    let is_caught = |seed: u32| {
        let (has_passed, report) = simulate(&[&seed.to_string(), "--plant", fault]);
        let objects = |line: &str| checkers.iter().any(|checker| line.starts_with(checker));
        !has_passed && report.lines().any(objects)
    };
    assert!((0..1000).any(is_caught));
}

macro_rules! planted {
    ($($fault:ident: $checkers:expr,)*) => {$(
        #[test]
        #[ignore = "slow: it runs seeds until one shows the fault"]
        fn $fault() {
            super::assert_caught(&stringify!($fault).replace('_', "-"), &$checkers);
        }
    )*};
}

mod planted_faults_are_caught {
    planted! {
        no_fence_check: ["linearizability", "one lineage"],
        latest_before_head: ["linearizability", "one lineage"],
        reply_before_sync: ["linearizability", "spool"],
        stale_head: ["linearizability"],
        skipped_locators: ["one winner", "linearizability", "locators"],
        restamped_retry: ["linearizability"],
        merge_drops_tombstones: ["linearizability"],
        sweep_without_second_mark: ["kept", "error"],
        takeover_skips_locators: ["one winner", "linearizability", "locators"],
    }
}
