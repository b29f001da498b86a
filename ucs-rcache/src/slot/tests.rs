use super::*;

#[test]
fn the_count_of_hits_laps_without_touching_the_rest() {
    let state = State(AtomicU64::new(((HITS_PER_LAP - 2) * HIT) | CACHED));
    let laps: Vec<_> = (0..3).map(|_| state.try_hit(Access::empty())).collect();
    assert_eq!(laps, [Some(false), Some(true), Some(false)]);
    assert_eq!(state.0.load(Relaxed), HIT | (3 * GUARD) | CACHED);
}

#[test]
#[should_panic = "being leaked"]
fn the_count_of_guards_never_wraps() {
    State(AtomicU64::new(GUARDS | CACHED)).retain();
}

#[test]
fn a_hit_may_come_between_the_two_steps_of_a_last_release() {
    let state = State(AtomicU64::new(GUARD | CACHED));
    assert!(!state.evict_or_park());
    assert!(!state.try_release());
    assert!(state.try_hit(Access::empty()).is_some());
    assert!(matches!(state.release(), Released::StillInUse));
    assert!(!state.try_release());
    assert!(matches!(state.release(), Released::Unparked));
    assert!(state.evict_or_park());
    assert!(state.try_hit(Access::empty()).is_none());
}
