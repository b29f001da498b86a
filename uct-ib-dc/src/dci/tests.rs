use std::collections::HashSet;

use super::Action::*;
use super::Event::*;
use super::State::*;
use super::*;

const STATES: [State; 8] =
    [Destroyed, Free, Reserved, Expiring, Active, Failed, Draining, Resetting];
const EVENTS: [Event; 11] = [
    Created,
    Assign,
    Posted,
    Idle,
    Timer,
    SendError,
    LinkEnded,
    Drained,
    DrainTimedOut,
    ResetDone,
    ResetFailed,
];

#[rustfmt::skip]
const TRANSITIONS: [(State, Event, State, Option<Action>); 18] = [
    (Destroyed, Created,       Free,      None),
    (Free,      Assign,        Reserved,  None),
    (Reserved,  Posted,        Active,    None),
    (Reserved,  Idle,          Free,      Some(Reclaim)),
    (Reserved,  Timer,         Expiring,  None),
    (Reserved,  LinkEnded,     Free,      Some(Reclaim)),
    (Expiring,  Posted,        Active,    None),
    (Expiring,  Idle,          Free,      Some(Reclaim)),
    (Expiring,  Timer,         Free,      Some(Reclaim)),
    (Expiring,  LinkEnded,     Free,      Some(Reclaim)),
    (Active,    Idle,          Free,      Some(Reclaim)),
    (Active,    SendError,     Failed,    Some(Blame)),
    (Active,    LinkEnded,     Draining,  Some(Drain)),
    (Failed,    LinkEnded,     Draining,  Some(Drain)),
    (Draining,  Drained,       Resetting, Some(Reset)),
    (Draining,  DrainTimedOut, Destroyed, Some(Destroy)),
    (Resetting, ResetDone,     Free,      Some(Reclaim)),
    (Resetting, ResetFailed,   Destroyed, Some(Destroy)),
];

fn step(mut state: State, event: Event) -> (State, Option<Action>) {
    let action = state.handle(event);
    (state, action)
}

#[test]
fn every_event_in_every_state_does_what_the_table_says_or_nothing() {
    for state in STATES {
        for event in EVENTS {
            let row = TRANSITIONS.iter().find(|row| (row.0, row.1) == (state, event));
            let expected = row.map_or((state, None), |row| (row.2, row.3));
            assert_eq!(step(state, event), expected, "{event:?} in {state:?}");
        }
    }
}

/// Follows every sequence of events, with what is true of the QP beside the machine's state.
#[test]
fn no_sequence_blames_twice_or_hands_on_a_dci_that_is_in_error() {
    let (mut open, mut seen) = (vec![(Destroyed, false, false)], HashSet::new());
    while let Some((state, was_in_error, was_blamed)) = open.pop() {
        if !seen.insert((state as u8, was_in_error, was_blamed)) {
            continue;
        }
        for event in EVENTS {
            let (next, action) = step(state, event);
            assert!(!(was_blamed && action == Some(Blame)), "{event:?} in {state:?}");
            let is_cured = (state, event) == (Resetting, ResetDone) || action == Some(Destroy);
            let is_in_error = (was_in_error || matches!(action, Some(Blame | Drain))) && !is_cured;
            assert!(!(is_in_error && matches!(next, Free | Reserved | Expiring | Active)));
            open.push((next, is_in_error, (was_blamed || action == Some(Blame)) && !is_cured));
        }
    }
    assert!(STATES.iter().all(|&state| seen.iter().any(|found| found.0 == state as u8)));
}

#[test]
fn the_end_of_its_link_frees_or_destroys_a_dci_whatever_the_device_does() {
    let endings = [[Drained, ResetDone], [Drained, ResetFailed], [DrainTimedOut, Drained]];
    for start in [Reserved, Expiring, Active, Failed] {
        for [first, second] in endings {
            let events = [LinkEnded, SendError, first, second];
            let end = events.into_iter().fold(start, |state, event| step(state, event).0);
            assert!(matches!(end, Free | Destroyed), "{events:?} leave {start:?} as {end:?}");
        }
    }
}
