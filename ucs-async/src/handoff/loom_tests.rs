//! Interleavings of a few entries and visits. Loom fails a model in which two uses of the value are
//! not ordered.
//!
//! Three preemptions are explored. `LOOM_MAX_PREEMPTIONS=99` explores all, in a minute or two.

use loom::thread;

use super::*;
use crate::barrier;

/// The value counts the visits that the owner has not been told of, and all uses.
#[derive(Default)]
struct Counts {
    untold: u32,
    uses: u32,
}

fn enter(owner: &Owner<Counts>) {
    let mut counts = owner.enter(|counts, why| {
        assert_eq!(why == Resumed::AfterVisit, counts.untold != 0);
        counts.untold = 0;
    });
    assert_eq!(counts.untold, 0);
    counts.uses += 1;
}

fn visit(visitor: &Visitor<Counts>) -> u32 {
    let Some(mut counts) = visitor.visit() else { return 0 };
    counts.untold += 1;
    counts.uses += 1;
    1
}

/// Races two entries against `visits`. The two flags say whether the barrier is ready for an entry
/// before the race, and during it.
fn check(ready_before: bool, ready: bool, visits: fn(&Visitor<Counts>) -> u32) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(3);
    model.check(move || {
        let (owner, visitor) = handoff(Counts::default());
        barrier::set_ready(ready_before);
        enter(&owner);
        barrier::set_ready(ready);
        let visitor = thread::spawn(move || visits(&visitor));
        match owner.try_enter() {
            Some(mut counts) => counts.uses += 1 + counts.untold,
            None => enter(&owner),
        }
        enter(&owner);
        let visits = visitor.join().unwrap();
        assert_eq!(owner.enter(|_, _| {}).uses, 3 + visits);
    });
}

fn three_visits(visitor: &Visitor<Counts>) -> u32 {
    (0..3).map(|_| visit(visitor)).sum()
}

fn nudged_visits(visitor: &Visitor<Counts>) -> u32 {
    visitor.nudge();
    let first = visit(visitor);
    visitor.nudge();
    first + visit(visitor)
}

#[test]
fn loom_with_the_barrier() {
    check(true, true, three_visits);
    check(true, true, nudged_visits);
}

#[test]
fn loom_with_the_lock() {
    check(false, false, three_visits);
    check(false, false, nudged_visits);
}

#[test]
fn loom_as_the_barrier_becomes_ready() {
    check(false, true, three_visits);
}

#[test]
fn loom_as_the_owner_returns_to_the_lock() {
    check(true, false, three_visits);
}
