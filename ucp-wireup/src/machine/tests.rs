//! The whole matrix of states and events, on a virtual clock.

use std::time::Duration;

use State::*;

use super::*;

const RESET: Error = Error::new(ErrorKind::Reset, "reset");
const SECOND: Duration = Duration::from_secs(1);
const DRAINED: Event = Event::Drained { lost_sends: false };

fn machine_in(state: State, start: Instant) -> Machine {
    let mut machine = Machine::connecting(None);
    for event in [Event::Connected, Event::Close(None), Event::Flushed, DRAINED] {
        if machine.state() != state {
            machine.handle(event, start);
        }
    }
    assert_eq!(machine.state(), state);
    machine
}

fn all_events(start: Instant) -> [Event; 9] {
    use Event::*;
    let soon = Close(Some(start + 3 * SECOND));
    [Connected, Close(None), soon, Force, Flushed, Failed(RESET), Timer, ProbeDue, DRAINED]
}

#[test]
fn every_event_in_every_state() {
    let stay = |state| (state, None);
    let abort = |error| (Draining, Some(Action::Abort(error)));
    let probe = |state| (state, Some(Action::Keepalive));
    let (release, flush) = ((Open, Some(Action::Release)), (Flushing, Some(Action::Flush)));
    let finish = (Closed, Some(Action::Finish));
    let [c, o, f, d, x] = [Connecting, Open, Flushing, Draining, Closed].map(stay);
    #[rustfmt::skip]
    let matrix = [
        //           Connected Close  Close  Force          Flushed        Failed        Timer ProbeDue       Drained
        (Connecting, [release, c,     c,     abort(FORCED), c,             abort(RESET), c, probe(Connecting), c]),
        (Open,       [o,       flush, flush, abort(FORCED), o,             abort(RESET), o, probe(Open),       o]),
        (Flushing,   [f,       f,     f,     abort(FORCED), abort(CLOSED), abort(RESET), f, probe(Flushing),   f]),
        (Draining,   [d,       d,     d,     d,             d,             d,            d, d,                 finish]),
        (Closed,     [x,       x,     x,     x,             x,             x,            x, x,                 x]),
    ];
    let start = Instant::now();
    for (state, row) in matrix {
        for (event, expected) in all_events(start).into_iter().zip(row) {
            let mut machine = machine_in(state, start);
            let action = machine.handle(event, start + SECOND);
            assert_eq!((machine.state(), action), expected, "{event:?} when {state:?}");
        }
    }
}

/// After any four events and a close with a deadline, timers and the local drain alone end it.
#[test]
fn a_close_with_a_deadline_always_ends_without_the_peer() {
    let start = Instant::now();
    let (events, deadline) = (all_events(start), start + 10 * SECOND);
    for mut choice in 0..events.len().pow(4) {
        let mut machine = machine_in(Connecting, start);
        let mut actions = Vec::new();
        for _ in 0..4 {
            actions.extend(machine.handle(events[choice % events.len()], start));
            choice /= events.len();
        }
        actions.extend(machine.handle(Event::Close(Some(deadline)), start));
        while let Some(now) = machine.deadline() {
            assert!(now <= deadline);
            actions.extend(machine.handle(Event::Timer, now));
        }
        actions.extend(machine.handle(DRAINED, deadline));
        assert_eq!(machine.state(), Closed);
        assert_eq!(actions.iter().filter(|action| matches!(action, Action::Abort(_))).count(), 1);
        assert_eq!(actions.iter().filter(|&&action| action == Action::Finish).count(), 1);
    }
}

#[test]
fn a_close_while_connecting_flushes_once_connected() {
    let start = Instant::now();
    let mut machine = Machine::connecting(Some(start + SECOND));
    assert_eq!(machine.handle(Event::Close(None), start), None);
    assert_eq!(machine.handle(Event::Connected, start), Some(Action::Release));
    assert_eq!((machine.state(), machine.deadline()), (Flushing, None));
}

#[test]
fn each_deadline_has_its_own_error() {
    let start = Instant::now();
    let mut connecting = Machine::connecting(Some(start + SECOND));
    assert_eq!(connecting.handle(Event::Timer, start), None);
    assert_eq!(connecting.handle(Event::Timer, start + SECOND), Some(Action::Abort(CONNECT_LATE)));

    let mut closing = Machine::open();
    for seconds in [5, 1, 9] {
        closing.handle(Event::Close(Some(start + seconds * SECOND)), start);
    }
    assert_eq!(closing.deadline(), Some(start + SECOND));
    closing.handle(Event::Timer, start + SECOND);
    assert_eq!(closing.outcome(), Err(CLOSE_LATE));
}

#[test]
fn a_reset_after_a_fin_is_an_orderly_end_unless_sends_were_lost() {
    let start = Instant::now();
    for (lost_sends, outcome) in [(false, Ok(())), (true, Err(PEER_CLOSED))] {
        let mut machine = machine_in(Flushing, start);
        machine.hear_fin();
        assert_eq!(machine.handle(Event::Failed(RESET), start), Some(Action::Abort(PEER_CLOSED)));
        machine.handle(Event::Drained { lost_sends }, start);
        assert_eq!(machine.outcome(), outcome);
    }
}

#[test]
fn silence_after_a_fin_is_an_orderly_end_but_our_own_deadline_is_not() {
    let (start, silent) = (Instant::now(), Error::new(ErrorKind::TimedOut, "no answer"));
    let mut machine = machine_in(Flushing, start);
    assert_eq!(machine.explain(silent), silent);
    machine.hear_fin();
    assert_eq!(machine.explain(silent), PEER_CLOSED);
    machine.handle(Event::Close(Some(start)), start);
    assert_eq!(machine.handle(Event::Timer, start), Some(Action::Abort(CLOSE_LATE)));
}
