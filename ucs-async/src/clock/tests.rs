use super::*;

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn clones_of_a_manual_clock_move_together_and_never_back() {
    let clock = Clock::manual();
    let (twin, start) = (clock.clone(), clock.now());
    assert!(twin.is_manual());
    clock.advance(SECOND);
    assert_eq!(twin.now(), start + SECOND);
    twin.advance_to(start + 3 * SECOND);
    twin.advance_to(start);
    assert_eq!(clock.now(), start + 3 * SECOND);
}

#[test]
fn a_manual_clock_saturates() {
    let clock = Clock::manual();
    clock.advance(Duration::MAX);
    let end = clock.now();
    clock.advance(SECOND);
    assert_eq!(clock.now(), end);
}

#[test]
fn the_system_clock_cannot_be_advanced() {
    let clock = Clock::default();
    assert!(!clock.is_manual());
    clock.advance(3600 * SECOND);
    clock.advance_to(Instant::now() + 3600 * SECOND);
    assert!(clock.now() <= Instant::now());
}
