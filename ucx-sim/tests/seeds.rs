//! Small jobs pass, with faults and without, and repeat exactly.

use std::process::Command;

use ucx_sim::{Scenario, Transport, Workload};

#[test]
fn small_seeds_pass_with_faults() {
    let run = |seed| Scenario::small(seed).with_faults(true).run();
    let reports: Vec<_> =
        (0..400).map(|seed| run(seed).unwrap_or_else(|f| panic!("{f}"))).collect();
    assert!(reports.iter().filter(|report| report.errors > 0).count() > 100, "faults are too mild");
}

#[test]
fn each_workload_passes_with_no_faults() {
    for workload in Workload::ALL {
        for seed in 0..30 {
            let scenario = Scenario::small(seed).with_workload(workload);
            let report = scenario.run().unwrap_or_else(|f| panic!("{f}"));
            assert_eq!(report.workloads, [workload]);
            // A rank that leaves fails the endpoints to it.
            assert!(report.errors == 0 || workload == Workload::Exit, "{scenario}\n{report}");
        }
    }
}

#[test]
fn a_job_wider_than_the_window_passes_on_each_transport() {
    for transport in Transport::ALL {
        let report = Scenario::new(transport, 40, 1).run().unwrap_or_else(|f| panic!("{f}"));
        assert_eq!((report.endpoints, report.errors), (40 * 40, 0));
        assert!(report.regions_per_rank >= 1000 && report.workloads.is_empty());
        assert_eq!(
            report.peak_queue_pairs > 40,
            matches!(transport, Transport::Rc | Transport::Auto),
            "{report}"
        );
    }
}

/// The digest of 30 seeds from this one on, from a process of their own. That also checks for leaks of
/// the heap.
fn digest(seed: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ucx-sim"));
    let output = command.args(["--faults", "--seeds", "30", "--seed", seed]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    text.lines().find(|line| line.starts_with("digest")).unwrap().to_owned()
}

#[test]
fn a_seed_gives_the_same_digest_in_two_processes() {
    let first = digest("1000");
    assert_eq!(first, digest("1000"));
    assert_ne!(first, digest("1001"));
}
