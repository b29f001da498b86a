//! Every input at every stage of an endpoint's life.

use ucp_wireup::State::{Closed, Connecting, Draining, Flushing, Open};
use ucp_wireup::{Command, Input, Pairing, State};
use uct_api::TransportId;

use crate::worker::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    /// A `Connect` is out, and there is one more route.
    Routing,
    /// A `Dial` is out.
    Dialling,
    /// The server has our request.
    Requested,
    /// We have opened a cheaper lane to a client.
    Upgrading,
    /// An `Accept` is out.
    Accepting,
    Open,
    Flushing,
    /// The lane was aborted.
    Draining,
    /// An `End` is out.
    Ending,
    Closed,
}

/// A worker at this stage, the transport of its lane, and the commands so far.
fn reach(stage: Stage) -> (Worker, TransportId, Vec<Command>) {
    let mut worker = Worker::new();
    let lane = if matches!(stage, Stage::Dialling | Stage::Requested | Stage::Accepting) {
        NET
    } else {
        FAST
    };
    match stage {
        Stage::Dialling | Stage::Requested => worker.dial(),
        Stage::Upgrading => worker.accept(&["fast"]),
        Stage::Accepting => worker.accept(&[]),
        _ => _ = worker.connect(EP, &address(PEER, &["fast", "net"]), Pairing::Loopback),
    }
    let close = Input::Close(Some(worker.now + SECOND));
    let life = [Input::Opened(lane, Ok(())), close, Input::Force, Input::LaneDrained(lane), ENDED];
    let steps = match stage {
        Stage::Routing | Stage::Dialling | Stage::Accepting => 0,
        Stage::Requested | Stage::Upgrading | Stage::Open => 1,
        Stage::Flushing => 2,
        Stage::Draining => 3,
        Stage::Ending => 4,
        Stage::Closed => 5,
    };
    for &input in &life[..steps] {
        worker.wireup.handle(EP, input, worker.now);
    }
    worker.now += 2 * SECOND;
    let commands = worker.commands();
    (worker, lane, commands)
}

fn inputs(lane: TransportId) -> [(&'static str, Input); 17] {
    let other = if lane == FAST { NET } else { FAST };
    [
        ("close", Input::Close(None)),
        ("force", Input::Force),
        ("dropped", Input::Dropped),
        ("failed", Input::Failed(RESET)),
        ("fin", Input::Fin),
        ("deadline", Input::Deadline),
        ("opened", Input::Opened(lane, Ok(()))),
        ("not opened", Input::Opened(lane, Err(RESET))),
        ("accepted", Input::Accepted(lane, Some(VERSION))),
        ("accepted by another version", Input::Accepted(lane, Some(VERSION + 1))),
        ("flushed", Input::Flushed(lane)),
        ("lane failed", Input::LaneFailed(lane, RESET)),
        ("lane drained", Input::LaneDrained(lane)),
        ("ended", ENDED),
        ("an old lane accepted", Input::Accepted(other, Some(VERSION))),
        ("an old lane flushed", Input::Flushed(other)),
        ("an old lane failed", Input::LaneFailed(other, RESET)),
    ]
}

/// Inputs, the state after each, and its commands. Any other input changes nothing.
type Row = &'static [(&'static [&'static str], State, &'static str)];

#[rustfmt::skip]
const MATRIX: [(Stage, State, Row); 10] = [
    (Stage::Routing, Connecting, &[
        (&["close", "dropped"], Connecting, "Seal"),
        (&["force", "failed"], Draining, "Fail End"),
        (&["opened"], Open, "LaneUp"),
        (&["not opened"], Connecting, "Connect"),
    ]),
    (Stage::Dialling, Connecting, &[
        (&["close"], Connecting, "Seal"),
        (&["dropped"], Connecting, "Abandon Seal"),
        (&["force", "failed", "deadline", "not opened"], Draining, "SetDeadline Fail End"),
    ]),
    (Stage::Requested, Connecting, &[
        (&["close"], Connecting, "Seal"),
        (&["dropped"], Connecting, "Abandon Seal"),
        (&["force", "failed", "deadline", "lane failed", "accepted by another version"], Draining, "SetDeadline Fail LaneDown"),
        (&["accepted"], Open, "SetDeadline LaneUp"),
    ]),
    (Stage::Upgrading, Connecting, &[
        (&["close"], Connecting, "Seal"),
        (&["dropped"], Connecting, "Abandon Seal"),
        (&["force", "failed"], Draining, "Fail LaneDown Reject"),
        (&["flushed"], Open, "Reject LaneUp"),
        (&["lane failed"], Connecting, "LaneDown Accept"),
    ]),
    (Stage::Accepting, Connecting, &[
        (&["close"], Connecting, "Seal"),
        (&["dropped"], Connecting, "Abandon Seal"),
        (&["force", "failed", "not opened"], Draining, "Fail Reject End"),
        (&["opened"], Open, "LaneUp"),
    ]),
    (Stage::Open, Open, &[
        (&["close", "dropped"], Flushing, "Seal Flush"),
        (&["force", "failed", "lane failed"], Draining, "Fail LaneDown"),
    ]),
    (Stage::Flushing, Flushing, &[
        (&["close", "dropped"], Flushing, "Seal"),
        (&["force", "failed", "deadline", "lane failed", "flushed"], Draining, "SetDeadline Fail LaneDown"),
    ]),
    (Stage::Draining, Draining, &[
        (&["close", "dropped"], Draining, "Seal"),
        (&["lane drained"], Draining, "End"),
    ]),
    (Stage::Ending, Draining, &[
        (&["close", "dropped"], Draining, "Seal"),
        (&["ended"], Closed, "PeerGone Closed"),
    ]),
    (Stage::Closed, Closed, &[
        (&["close", "dropped"], Closed, "Seal"),
    ]),
];

#[test]
fn every_input_at_every_stage() {
    for (stage, state, row) in MATRIX {
        let (worker, lane, _) = reach(stage);
        assert_eq!(worker.state(), state, "{stage:?}");
        for (name, input) in inputs(lane) {
            let cell = row.iter().find(|cell| cell.0.contains(&name));
            let due = cell.map_or((state, ""), |cell| (cell.1, cell.2));
            let (mut worker, ..) = reach(stage);
            let commands = worker.feed(input);
            assert_eq!((worker.state(), &commands[..]), due, "{name} when {stage:?}");
        }
    }
}

/// After any three inputs, a close with a deadline and the local transports alone end it. That is the
/// protection against a peer that has closed by force, and so will never answer.
#[test]
fn a_close_ends_at_every_stage_without_the_peer() {
    for (stage, ..) in MATRIX {
        let count = inputs(FAST).len();
        for choice in 0..count.pow(3) {
            let (mut worker, lane, mut log) = reach(stage);
            let chosen = [choice, choice / count, choice / count / count]
                .map(|at| inputs(lane)[at % count].1);
            let closing = [Input::Close(Some(worker.now)), Input::Deadline];
            let draining = [Input::LaneDrained(lane); 3];
            for input in chosen.into_iter().chain(closing).chain(draining).chain([ENDED]) {
                worker.wireup.handle(EP, input, worker.now);
                log.extend(worker.commands());
            }
            let times = |wanted: fn(&Command) -> bool| log.iter().filter(|it| wanted(it)).count();
            let context = format!("{chosen:?} when {stage:?}: {log:?}");
            assert_eq!((worker.state(), worker.wireup.lanes()), (Closed, 0), "{context}");
            assert_eq!(times(|it| matches!(it, Command::Fail(..))), 1, "{context}");
            assert_eq!(times(|it| matches!(it, Command::End(_))), 1, "{context}");
            assert_eq!(times(|it| matches!(it, Command::Closed(_))), 1, "{context}");
            assert!(times(|it| matches!(it, Command::Reject(_))) <= 1, "{context}");
            let verdicts = times(|it| matches!(it, Command::Reject(_) | Command::Accept(..)));
            assert_eq!(
                verdicts > 0,
                matches!(stage, Stage::Upgrading | Stage::Accepting),
                "{context}"
            );
        }
    }
}

#[test]
fn a_close_while_connecting_flushes_once_the_lane_is_up() {
    let (mut worker, lane, _) = reach(Stage::Upgrading);
    worker.feed(Input::Close(None));
    assert_eq!(worker.feed(Input::Flushed(lane)), "Reject LaneUp Flush");
}

#[test]
fn a_reset_after_a_fin_is_an_orderly_end() {
    for (inputs, error) in [(&[][..], Some(RESET.kind())), (&[Input::Fin], None)] {
        let (mut worker, lane, _) = reach(Stage::Open);
        for &input in
            inputs.iter().chain(&[Input::LaneFailed(lane, RESET), Input::LaneDrained(lane), ENDED])
        {
            worker.feed(input);
        }
        assert_eq!((worker.state(), worker.error()), (Closed, error));
    }
}

#[test]
fn only_lanes_that_need_them_get_keepalives_and_all_share_one_timer() {
    let (mut worker, _, log) = reach(Stage::Requested);
    assert_eq!(log.iter().filter(|it| matches!(it, Command::PlanKeepalive(_))).count(), 1);
    worker.wireup.keepalive(worker.now);
    let next = Command::PlanKeepalive(worker.now + 5 * SECOND);
    assert_eq!(worker.commands(), [Command::Keepalive(EP, NET), next]);
    worker.feed(Input::Force);
    worker.wireup.keepalive(worker.now);
    assert_eq!(worker.commands(), []);

    let (mut worker, _, log) = reach(Stage::Open);
    worker.wireup.keepalive(worker.now);
    assert!(
        worker.commands().is_empty()
            && !log.iter().any(|it| matches!(it, Command::PlanKeepalive(_)))
    );
}

#[test]
fn an_endpoint_is_forgotten_once_it_has_ended_and_has_no_handle() {
    let (mut worker, ..) = reach(Stage::Closed);
    assert!(!worker.wireup.forget_if_unused(EP));
    worker.feed(Input::Dropped);
    assert!(worker.wireup.forget_if_unused(EP));
    assert_eq!((worker.names().as_str(), worker.wireup.connections().count()), ("Forget", 0));
}
