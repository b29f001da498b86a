//! The helper's thread. Each step waits on a channel, so nothing depends on how fast it runs.

use std::os::fd::AsFd;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, channel};

use super::manual_tests::{MS, task};
use super::*;
use crate::Notifier;

fn helper() -> Helper {
    Helper::spawn(Clock::system()).unwrap()
}

fn next<T>(runs: &Receiver<T>) -> T {
    runs.recv_timeout(Duration::from_secs(60)).expect("the task did not run")
}

/// A task that reports what `run` returns.
fn reporting<T: Send + 'static>(
    then: Next,
    run: impl Fn(Instant, bool) -> T + Send + Sync + 'static,
) -> (Arc<dyn Task>, Receiver<T>) {
    let (report, runs) = channel();
    let run = move |now, by_event| {
        let _ = report.send(run(now, by_event));
        then
    };
    (task(run), runs)
}

/// Returns once the thread has been through several more wakeups.
fn await_ticks(helper: &Helper) {
    let (ticker, ticks) = reporting(Next::After(MS), |_, _| ());
    let _handle = helper.add(ticker, None).unwrap();
    (0..4).for_each(|_| next(&ticks));
}

#[test]
fn timers_are_never_early_and_fall_into_step() {
    let helper = helper();
    let (first, first_runs) = reporting(Next::After(5 * MS), |now, _| now);
    let (second, second_runs) = reporting(Next::After(5 * MS), |now, _| now);
    let _first = helper.add(first, None).unwrap();
    let mut times = vec![next(&first_runs)];
    thread::sleep(2 * MS);
    let _second = helper.add(second, None).unwrap();
    let together = (0..200).any(|_| {
        let now = next(&second_runs);
        times.extend(first_runs.try_iter());
        times.contains(&now)
    });
    assert!(together);
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= 5 * MS));
}

#[test]
fn an_event_task_runs_only_for_its_fd_or_a_wake() {
    let helper = helper();
    let notifier = Arc::new(Notifier::new().unwrap());
    let its_notifier = Arc::clone(&notifier);
    let (task, runs) = reporting(Next::OnEvent, move |_, event| (event, its_notifier.clear()));
    let handle = helper.add(task, Some(notifier.as_fd())).unwrap();
    assert_eq!(next(&runs), (false, false));
    for _ in 0..3 {
        notifier.notify();
        assert_eq!(next(&runs), (true, true));
        handle.wake();
        assert_eq!(next(&runs), (false, false));
    }
    await_ticks(&helper);
    assert!(runs.try_recv().is_err());
}

#[test]
fn a_task_on_a_timer_ignores_its_fd() {
    let (helper, notifier) = (helper(), Notifier::new().unwrap());
    let (report, runs) = channel();
    let first = AtomicBool::new(true);
    let run = move |_, _| {
        report.send(()).unwrap();
        let first = first.swap(false, Ordering::Relaxed);
        if first { Next::OnEvent } else { Next::After(Duration::MAX) }
    };
    let handle = helper.add(task(run), Some(notifier.as_fd())).unwrap();
    next(&runs);
    handle.wake();
    next(&runs);
    notifier.notify(); // Still armed from the first run.
    await_ticks(&helper);
    assert!(runs.try_recv().is_err());
}

#[test]
fn a_wake_during_a_run_neither_blocks_nor_is_lost() {
    let helper = helper();
    let ((report, runs), (open, gate)) = (channel(), channel::<()>());
    let gate = Mutex::new(gate);
    let run = move |_, _| {
        report.send(()).unwrap();
        let _ = gate.lock().unwrap().recv();
        Next::OnEvent
    };
    let handle = helper.add(task(run), None).unwrap();
    next(&runs);
    handle.wake();
    drop(open);
    next(&runs);
}

#[test]
fn dropping_a_handle_waits_for_the_run_and_releases_the_task() {
    let (helper, notifier) = (helper(), Notifier::new().unwrap());
    for _ in 0..20 {
        let (report, runs) = channel();
        let running = Arc::new(AtomicBool::new(false));
        let its_running = Arc::clone(&running);
        let run = move |_, _| {
            its_running.store(true, Ordering::Relaxed);
            report.send(()).unwrap();
            thread::sleep(MS);
            its_running.store(false, Ordering::Relaxed);
            Next::After(Duration::ZERO)
        };
        let handle = helper.add(task(run), Some(notifier.as_fd())).unwrap();
        next(&runs);
        drop(handle);
        assert!(!running.load(Ordering::Relaxed));
        assert_eq!(Arc::strong_count(&running), 1);
    }
}

#[test]
fn the_thread_outlives_a_panic_and_a_handle_outlives_the_thread() {
    let helper = helper();
    let handle = helper.add(task(|_, _| panic!("task")), None).unwrap();
    await_ticks(&helper);
    drop(helper);
    handle.wake();
}

#[test]
fn an_fd_that_cannot_be_polled_is_refused() {
    let file = std::fs::File::open("/dev/null").unwrap();
    let task = task(|_, _| Next::OnEvent);
    assert!(helper().add(Arc::clone(&task), Some(file.as_fd())).is_err());
    assert_eq!(Arc::strong_count(&task), 1);
}

#[test]
fn the_thread_is_named_and_blocks_signals_for_itself_alone() {
    fn blocked_signals() -> u64 {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:")).unwrap();
        u64::from_str_radix(mask.trim(), 16).unwrap()
    }
    let before = blocked_signals();
    let helper = helper();
    assert_eq!(blocked_signals(), before);

    let describe = |_, _| (thread::current().name().map(String::from), blocked_signals());
    let (task, runs) = reporting(Next::OnEvent, describe);
    let _handle = helper.add(task, None).unwrap();
    let (name, mask) = next(&runs);
    assert_eq!(name.as_deref(), Some("ucx-helper"));
    for signal in [libc::SIGINT, libc::SIGALRM, libc::SIGCHLD, libc::SIGPROF, libc::SIGRTMAX()] {
        assert_ne!(mask & (1 << (signal - 1)), 0, "signal {signal}");
    }
}
