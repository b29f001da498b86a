//! A forked child.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ucs_rcache::{Builder, Error, Invalidation, report_unmap};

use crate::alone;
use crate::memory::*;
use crate::support::*;
use crate::userfaultfd::{descriptor, watching};

fn in_child(test: impl FnOnce()) {
    assert_passes(start_child(test));
}

pub(crate) fn start_child(test: impl FnOnce()) -> i32 {
    // SAFETY: the test is alone in its process, whose other threads are idle and hold no lock.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: `alarm` takes no pointer.
        unsafe { libc::alarm(60) };
        let failed = catch_unwind(AssertUnwindSafe(test)).is_err();
        // SAFETY: this ends the child before it can return into the test harness.
        unsafe { libc::_exit(failed.into()) };
    }
    child
}

pub(crate) fn assert_passes(child: i32) {
    let mut status = -1;
    // SAFETY: the pointer is to a local.
    assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
}

#[test]
fn a_child_gets_errors_and_leaves_its_parents_registrations_alone() {
    alone(|| {
        let (cache, device) = build(Builder::new(Invalidation::Host));
        key(&cache, page(1));
        let window = cache.register_exact(page(2), READ).unwrap();
        let mut inherited = Some((cache, window));
        in_child(|| {
            let (cache, window) = inherited.take().unwrap();
            assert_eq!(cache.get(page(1), READ).unwrap_err(), Error::Forked);
            assert_eq!(cache.register_exact(page(1), READ).unwrap_err(), Error::Forked);
            cache.invalidate_all();
            drop((window, cache));
            assert_eq!(device.books().calls, [Call::Register(0), Call::Register(1)]);

            let (own, _) = build(Builder::new(Invalidation::Host));
            assert_eq!((key(&own, page(1)), key(&own, page(1))), (0, 0));
            report_unmap(PAGE, 1);
            assert_eq!(key(&own, page(1)), 1);
        });
        assert_eq!(key(&inherited.unwrap().0, page(1)), 0);
    });
}

#[test]
#[ignore = "needs userfaultfd, which a container may deny"]
fn a_child_starts_a_monitor_of_its_own() {
    alone(|| {
        let ((cache, _), memory) = (watching(), map(1));
        key(&cache, memory);
        in_child(|| {
            assert_eq!(descriptor(), None);
            assert_eq!(cache.get(memory, READ).unwrap_err(), Error::Forked);
            let (own, _) = watching();
            assert_eq!((key(&own, memory), key(&own, memory)), (0, 0));
            map_over(memory, PRIVATE, -1);
            assert_eq!(key(&own, memory), 1);
        });
        assert_eq!(key(&cache, memory), 0);
        map_over(memory, PRIVATE, -1);
        assert_eq!((key(&cache, memory), key(&cache, memory)), (1, 1));
    });
}
