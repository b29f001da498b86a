use std::rc::Rc;
use std::time::Duration;

use super::*;

#[test]
fn entries_fire_by_deadline_and_then_by_insertion() {
    let start = Instant::now();
    let at = |seconds| start + Duration::from_secs(seconds);
    let mut timers = Timers::default();
    for (seconds, name) in [(2, 'b'), (3, 'e'), (2, 'c'), (1, 'a'), (2, 'd')] {
        timers.insert(at(seconds), name);
    }
    assert_eq!(timers.next_due(), Some(at(1)));
    assert_eq!(timers.pop_due(start), None);
    let fired: String = std::iter::from_fn(|| timers.pop_due(at(2))).collect();
    assert_eq!(fired, "abcd");
    assert_eq!((timers.len(), timers.next_due()), (1, Some(at(3))));
}

#[test]
fn cancelling_frees_the_entry() {
    let (now, value) = (Instant::now(), Rc::new(()));
    let mut timers = Timers::new();
    let id = timers.insert(now, Rc::clone(&value));
    assert!(timers.cancel(id).is_some());
    assert_eq!(Rc::strong_count(&value), 1);
    assert!(timers.is_empty());
    assert_eq!(timers.next_due(), None);
}

#[test]
fn a_stale_id_spares_a_later_entry_with_the_same_deadline() {
    let now = Instant::now();
    let mut timers = Timers::new();
    let stale = timers.insert(now, 1);
    assert_eq!(timers.pop_due(now), Some(1));
    timers.insert(now, 2);
    assert_eq!(timers.cancel(stale), None);
    assert_eq!(timers.pop_due(now), Some(2));
}
