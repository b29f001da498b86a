//! When the device has a thread. It is alone in its process, so that threads can be counted.

use std::time::{Duration, Instant};

use ucs_async::Clock;
use uct_ib::verbs::Verbs;
use uct_ib_sim::Fabric;

fn threads() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}

#[test]
fn only_the_system_clock_starts_a_thread_which_ends_with_the_last_handle() {
    let before = threads();
    let _manual = Fabric::new(0, Clock::manual()).add_host();
    assert_eq!(threads(), before);
    let cq = Fabric::new(0, Clock::system()).add_host().create_cq(1).unwrap();
    assert_eq!(threads(), before + 1);
    drop(cq);
    // The kernel lists a thread for a moment after it has been joined.
    let deadline = Instant::now() + Duration::from_secs(10);
    while threads() > before && Instant::now() < deadline {
        std::thread::yield_now();
    }
    assert_eq!(threads(), before);
}
