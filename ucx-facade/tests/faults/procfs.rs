//! What `/proc` says about a process.

use std::fs;
use std::time::{Duration, Instant};

use crate::common::{Peer, TIMEOUT};

/// What each descriptor of this process leads to.
pub(crate) fn descriptors() -> Vec<String> {
    let entries = fs::read_dir("/proc/self/fd").unwrap();
    let targets = entries.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    let targets = targets.map(|target| target.to_string_lossy().into_owned());
    targets.filter(|target| !target.starts_with("/proc/")).collect()
}

/// Waits until this process has no more than `count` descriptors.
#[track_caller]
pub(crate) fn assert_descriptors_return_to(count: usize) {
    let start = Instant::now();
    while descriptors().len() > count {
        assert!(start.elapsed() < TIMEOUT, "more than {count} are open: {:?}", descriptors());
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// What all threads of a process have used.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub(crate) cpu: Duration,
    pub(crate) wakeups: u64,
}

impl Usage {
    /// Watches a peer for some time.
    pub(crate) fn during(time: Duration, peer: &Peer) -> Self {
        let before = Self::so_far(peer);
        std::thread::sleep(time);
        let after = Self::so_far(peer);
        Self { cpu: after.cpu - before.cpu, wakeups: after.wakeups - before.wakeups }
    }

    fn so_far(peer: &Peer) -> Self {
        const TICK: Duration = Duration::from_millis(10);
        let mut usage = Self::default();
        for task in fs::read_dir(format!("/proc/{}/task", peer.pid().as_raw_nonzero())).unwrap() {
            let task = task.unwrap().path();
            let stat = fs::read_to_string(task.join("stat")).unwrap();
            let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
            usage.cpu += TICK * user_and_system.map(|n| n.parse::<u32>().unwrap()).sum::<u32>();
            let status = fs::read_to_string(task.join("status")).unwrap();
            let sleeps = status.lines().find_map(|l| l.strip_prefix("voluntary_ctxt_switches:"));
            usage.wakeups += sleeps.unwrap().trim().parse::<u64>().unwrap();
        }
        usage
    }
}
