//! These hold with or without the barrier. The integration tests cover losing it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use super::*;
use crate::barrier;

/// A pair that is on the fast path, unless the system denies the barrier.
fn pair<T>(value: T) -> (Owner<T>, Visitor<T>) {
    barrier::prepare();
    let deadline = Instant::now() + Duration::from_secs(1);
    while !barrier::is_ready() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(1));
    }
    let (owner, visitor) = handoff(value);
    assert_eq!(resumed(&owner), None);
    (owner, visitor)
}

fn resumed<T>(owner: &Owner<T>) -> Option<Resumed> {
    let mut resumed = None;
    drop(owner.enter(|_, why| resumed = Some(why)));
    resumed
}

#[test]
fn a_busy_owner_is_only_nudged() {
    let (owner, visitor) = pair(());
    for _ in 0..3 {
        assert!(visitor.visit().is_none());
        assert_eq!(resumed(&owner), Some(Resumed::Nudged));
        assert_eq!(resumed(&owner), None);
    }
}

#[test]
fn an_absent_owner_is_stood_in_for_until_it_returns() {
    let (owner, visitor) = pair(0);
    assert!(visitor.visit().is_none());
    *visitor.visit().unwrap() += 1;
    *visitor.visit().unwrap() += 1;
    visitor.nudge();
    assert_eq!(resumed(&owner), Some(Resumed::AfterVisit));
    assert!(visitor.visit().is_none());
    assert_eq!(*owner.enter(|value, _| *value *= 10), 20);
}

#[test]
fn a_nudge_counts_as_a_first_visit() {
    let (owner, visitor) = pair(());
    visitor.nudge();
    assert_eq!(resumed(&owner), Some(Resumed::Nudged));
    visitor.nudge();
    assert!(visitor.visit().is_some());
}

#[test]
fn an_owner_in_a_long_call_is_left_alone() {
    let (owner, visitor) = pair(());
    let guard = owner.enter(|_, _| {});
    assert!(owner.is_entered());
    assert!((0..3).all(|_| visitor.visit().is_none()));
    drop(guard);
    assert!(!owner.is_entered());
    assert!(visitor.visit().is_some());
}

#[test]
fn entering_twice_panics_and_leaves_the_first_guard_in_force() {
    let (owner, visitor) = pair(());
    let _guard = owner.enter(|_, _| {});
    assert!(catch_unwind(AssertUnwindSafe(|| resumed(&owner))).is_err());
    assert!((0..3).all(|_| visitor.visit().is_none()));
}

#[test]
fn a_panic_on_either_side_releases_the_value() {
    let (owner, visitor) = pair(());
    visitor.nudge();
    assert!(catch_unwind(AssertUnwindSafe(|| owner.enter(|_, _| panic!("on_return")))).is_err());
    assert!(!owner.is_entered());

    visitor.nudge();
    let visit = || {
        let _guard = visitor.visit();
        panic!("visit");
    };
    assert!(catch_unwind(AssertUnwindSafe(visit)).is_err());
    assert_eq!(resumed(&owner), Some(Resumed::AfterVisit));
}

#[test]
fn a_returning_owner_waits_and_the_visitor_can_tell() {
    let (owner, visitor) = pair(0);
    visitor.nudge();
    let mut guard = visitor.visit().unwrap();
    assert!(!guard.owner_is_waiting());
    let owner = thread::spawn(move || *owner.enter(|_, _| {}));
    while !guard.owner_is_waiting() {
        thread::yield_now();
    }
    *guard = 1;
    drop(guard);
    assert_eq!(owner.join().unwrap(), 1);
}

#[test]
fn no_update_is_lost_under_contention() {
    let (owner, visitor) = pair(0u64);
    let done = AtomicBool::new(false);
    let (mut entries, mut visits) = (0, 0);
    thread::scope(|scope| {
        scope.spawn(|| {
            let deadline = Instant::now() + Duration::from_millis(200);
            while Instant::now() < deadline {
                if let Some(mut value) = visitor.visit() {
                    *value = std::hint::black_box(*value) + 1;
                    visits += 1;
                }
            }
            done.store(true, Ordering::Relaxed);
        });
        while !done.load(Ordering::Relaxed) {
            *owner.enter(|_, _| {}) += 1;
            entries += 1;
            // Absences of every length, so that some returns fall in the middle of a visit.
            (0..entries % 256).for_each(|_| std::hint::spin_loop());
        }
    });
    assert_eq!(*owner.enter(|_, _| {}), entries + visits);
}

#[test]
fn the_owners_guard_is_one_pointer_and_the_sides_cross_threads() {
    fn send(_: impl Send) {}
    fn share(_: impl Send + Sync) {}
    assert_eq!(size_of::<OwnerGuard<'_, [u8; 64]>>(), size_of::<usize>());
    let (owner, visitor) = handoff(std::cell::Cell::new(0));
    send(owner);
    share(visitor);
}

#[test]
fn the_value_is_seized_from_an_owner_that_keeps_entering_but_not_from_one_inside() {
    let (owner, visitor) = pair((0_u64, 0_u64));
    let inside = owner.enter(|_, _| {});
    assert!(visitor.seize(Duration::from_millis(1)).is_none());
    drop(inside);
    let entering = thread::spawn(move || {
        loop {
            let mut counts = owner.enter(|_, _| {});
            counts.0 += 1;
            if std::hint::black_box(&mut *counts).1 == 100 {
                return;
            }
        }
    });
    for _ in 0..100 {
        let mut counts = visitor.seize(Duration::from_secs(30)).expect("the owner keeps leaving");
        let entries = std::hint::black_box(&mut *counts).0;
        thread::yield_now();
        assert_eq!(std::hint::black_box(&mut *counts).0, entries);
        counts.1 += 1;
    }
    entering.join().unwrap();
}
