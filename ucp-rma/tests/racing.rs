//! A window's bytes while another thread writes them. An optimising compiler hoists an ordinary copy out
//! of these loops, which then never end. That takes `opt-level = 3`, which the workspace sets for this crate.

use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use ucp_rma::{Window, Windows};
use uct_api::Rights;

/// Only a hang takes so long.
const HANG: Duration = Duration::from_secs(60);
const DATA: usize = 4096;

fn window() -> Arc<Window> {
    let windows = Arc::new(Windows::new(Vec::new()));
    Arc::new(windows.export(vec![0; 4 * DATA].into(), Rights::ReadWrite, 1).unwrap())
}

/// Has a thread spin on `N` bytes, and sets them once it has been at it for a while.
fn check_spin<const N: usize>() {
    let window = window();
    let theirs = window.clone();
    let (report, reports) = mpsc::channel();
    thread::spawn(move || {
        report.send(()).unwrap();
        spin::<N>(&theirs);
        report.send(()).unwrap();
    });
    reports.recv().unwrap();
    assert!(reports.recv_timeout(Duration::from_millis(20)).is_err(), "nothing was written yet");
    window.write(0, &[1; N]).unwrap();
    assert!(reports.recv_timeout(HANG).is_ok(), "a read of {N} bytes never saw the write");
}

#[inline(never)]
fn spin<const N: usize>(window: &Window) {
    let mut flag = [0; N];
    while flag == [0; N] {
        window.read(0, &mut flag).unwrap();
    }
}

#[test]
fn a_loop_of_reads_sees_a_write() {
    check_spin::<8>();
    check_spin::<1>();
    check_spin::<2>();
    check_spin::<4>();
    check_spin::<7>();
    check_spin::<16>();
    check_spin::<64>();
    check_spin::<DATA>();
}

#[test]
fn what_was_written_before_a_flag_is_seen_after_it() {
    const ROUNDS: u8 = 200;
    fn wait_for(window: &Window, offset: usize, round: u8) {
        let mut flag = [0; 8];
        while flag != [round; 8] {
            thread::yield_now();
            window.read(offset, &mut flag).unwrap();
        }
    }
    let window = window();
    let theirs = window.clone();
    let writer = thread::spawn(move || {
        for round in 1..=ROUNDS {
            theirs.write(DATA, &[round; 3 * DATA]).unwrap();
            theirs.write(0, &[round; 8]).unwrap();
            wait_for(&theirs, 8, round);
        }
    });
    let mut data = [0; 3 * DATA];
    for round in 1..=ROUNDS {
        wait_for(&window, 0, round);
        window.read(DATA, &mut data).unwrap();
        assert!(data == [round; 3 * DATA], "round {round}");
        window.atomic_u64(8).unwrap().store(u64::from_ne_bytes([round; 8]), Ordering::Release);
    }
    writer.join().unwrap();
}
