//! What a forked child inherits.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier};
use std::{io, panic, thread};

use ucs_log::{deliver, deliver_in_background, warn};

use crate::{Events, alone};

/// Says whether `child` ran to its end in a fork. The alarm ends one that has deadlocked.
fn succeeds_in_child(child: impl FnOnce()) -> bool {
    // SAFETY: the child needs only the allocator, which libc keeps usable, and never returns.
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            libc::alarm(60);
            libc::_exit(panic::catch_unwind(panic::AssertUnwindSafe(child)).is_err().into());
        }
        let mut status = 0;
        libc::waitpid(pid, &mut status, 0) == pid && status == 0
    }
}

#[test]
fn a_child_delivers_only_its_own_records_though_its_parent_was_delivering() {
    alone(|| {
        let gate = Arc::new(Barrier::new(2));
        let theirs = gate.clone();
        let events = Events::of_global(move |message| {
            if message == "blocks" {
                theirs.wait();
                theirs.wait();
            }
        });
        warn!("blocks");
        deliver_in_background();
        gate.wait();
        warn!("the parent's");
        assert!(succeeds_in_child(|| {
            warn!("the child's");
            deliver();
            assert_eq!(events.take_messages(), ["blocks", "the child's"]);
        }));
    });
}

#[test]
fn a_child_can_log_though_another_thread_was_logging() {
    alone(|| {
        tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
        let log = || {
            warn!("again");
            deliver();
        };
        let done = AtomicBool::new(false);
        let all_succeeded = thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    log();
                }
            });
            let all_succeeded = (0..100).all(|_| succeeds_in_child(log));
            done.store(true, Ordering::Relaxed);
            all_succeeded
        });
        assert!(all_succeeded);
    });
}

#[test]
fn a_child_can_write_though_another_thread_held_standard_error() {
    let output = alone(|| {
        let gate = Barrier::new(2);
        let succeeded = thread::scope(|scope| {
            scope.spawn(|| {
                let _held = io::stderr().lock();
                gate.wait();
                gate.wait();
            });
            gate.wait();
            let succeeded = succeeds_in_child(|| warn!("from the child"));
            gate.wait();
            succeeded
        });
        assert!(succeeded);
    });
    assert!(output.is_none_or(|(_, errors)| errors.ends_with("from the child\n")));
}
