//! A process that is stopped in the middle of an unmap, and its monitor with it.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{fs, thread};

use crate::alone;
use crate::fork::{assert_passes, start_child};
use crate::memory::*;
use crate::support::*;
use crate::userfaultfd::watching;

/// The states of a process's threads, in alphabetical order.
fn states(process: i32) -> Vec<u8> {
    let tasks = fs::read_dir(format!("/proc/{process}/task")).unwrap();
    let stats = tasks.map(|task| fs::read_to_string(task.unwrap().path().join("stat")).unwrap());
    let mut states: Vec<u8> =
        stats.map(|stat| stat.rsplit_once(") ").unwrap().1.as_bytes()[0]).collect();
    states.sort_unstable();
    states
}

/// Signals the monitor's thread. The kernel would mostly pick the other, which takes a stop only once its
/// unmap is over.
fn signal(process: i32, signal: i32) {
    let tasks = fs::read_dir(format!("/proc/{process}/task")).unwrap();
    let mut ids = tasks.map(|task| task.unwrap().file_name().to_string_lossy().parse().unwrap());
    let monitor: i32 = ids.find(|&id| id != process).unwrap();
    // SAFETY: `tgkill` takes no pointer.
    assert_eq!(unsafe { libc::syscall(libc::SYS_tgkill, process, monitor, signal) }, 0);
}

/// Stops a process of two threads for a moment, and says whether one stayed waiting in the kernel.
fn stop_catches_an_unmap(process: i32) -> bool {
    let has_come_to_rest = || matches!(&states(process)[..], b"TT" | b"DT");
    signal(process, libc::SIGSTOP);
    while !has_come_to_rest() {
        thread::sleep(Duration::from_millis(1));
    }
    thread::sleep(Duration::from_millis(10));
    let caught = states(process) == b"DT";
    signal(process, libc::SIGCONT);
    thread::sleep(Duration::from_millis(1));
    caught
}

#[test]
#[ignore = "needs userfaultfd, which a container may deny"]
fn an_unmap_that_a_stop_has_caught_ends_and_counts_once_the_process_continues() {
    alone(|| {
        let (mut ours, mut theirs) = UnixStream::pair().unwrap();
        let child = start_child(|| {
            let ((cache, _), memory) = (watching(), map(1));
            theirs.write_all(b"r").unwrap();
            theirs.set_nonblocking(true).unwrap();
            for round in (0..).take_while(|_| theirs.read(&mut [0]).is_err()) {
                assert_eq!((key(&cache, memory), key(&cache, memory)), (round, round));
                map_over(memory, PRIVATE, -1);
            }
        });
        ours.read_exact(&mut [0]).unwrap();
        let caught = (0..2000).filter(|_| stop_catches_an_unmap(child)).take(5).count();
        ours.write_all(b"q").unwrap();
        assert_passes(child);
        assert_eq!(caught, 5);
    });
}
