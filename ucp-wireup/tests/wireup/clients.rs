//! Lane choice, and clients and servers.

use ucp_wireup::{Command, Input, Pairing, RequestId, State};
use uct_api::{CallId, Error, ErrorKind, Hello, PairId, Ticket};

use crate::worker::*;

const TICKET: Ticket = Ticket(1 << 63 | 5);
const REQUEST: RequestId = RequestId { manager: NET, id: CallId(4) };

#[test]
fn routes_are_tried_from_the_cheapest_and_the_most_telling_error_is_reported() {
    let mut worker = Worker::new();
    worker.connect(EP, &address(PEER, &["net", "fast"]), Pairing::Loopback);
    for (transport, error) in [(FAST, RESET), (NET, Error::new(ErrorKind::Unreachable, "no route"))]
    {
        assert!(
            matches!(worker.commands()[..], [Command::Connect(EP, its, _)] if its == transport)
        );
        worker.wireup.handle(EP, Input::Opened(transport, Err(error)), worker.now);
    }
    assert_eq!(worker.commands(), [Command::Fail(EP, RESET), Command::End(EP)]);
    assert_eq!(worker.wireup.passed_over(EP).len(), 2);
}

#[test]
fn a_client_takes_the_servers_lane_once_and_drops_its_request() {
    let mut worker = Worker::new();
    worker.dial();
    worker.feed(Input::Opened(NET, Ok(())));
    let mut incoming = |transport, ticket| {
        worker.wireup.incoming(transport, Hello::new(id(PEER), ticket), worker.now, |_| {
            panic!("it is no new peer")
        })
    };
    assert_eq!([incoming(FAST, Ticket(TICKET.0 + 1)), incoming(NET, TICKET)], [None; 2]);
    assert_eq!([incoming(FAST, TICKET), incoming(FAST, TICKET)], [Some((EP, None)), None]);
    assert_eq!(worker.names(), "LaneDown SetDeadline LaneUp");
    assert_eq!(
        worker.feed(Input::LaneFailed(NET, RESET)) + &worker.feed(Input::LaneDrained(NET)),
        ""
    );
    assert_eq!(worker.wireup.connection(EP).unwrap().transport(), Some(FAST));
}

#[test]
fn a_ticket_is_void_once_the_request_is_accepted_or_given_up() {
    for input in [Input::Accepted(NET, Some(VERSION)), Input::Force] {
        let mut worker = Worker::new();
        worker.dial();
        worker.feed(Input::Opened(NET, Ok(())));
        worker.feed(input);
        assert_eq!(
            worker.wireup.incoming(FAST, Hello::new(id(PEER), TICKET), worker.now, |_| None),
            None
        );
    }
}

#[test]
fn a_server_whose_cheaper_lane_fails_accepts_the_request_and_ends_after_both_lanes() {
    let mut worker = Worker::new();
    worker.accept(&["fast"]);
    assert!(
        matches!(&worker.commands()[..], [Command::Connect(EP, FAST, target)] if target.ticket == TICKET)
    );
    assert_eq!(worker.feed(Input::Opened(FAST, Ok(()))), "Confirm");
    worker.feed(Input::LaneFailed(FAST, RESET));
    assert_eq!(worker.feed(Input::Opened(NET, Ok(()))), "LaneUp");
    assert_eq!(worker.wireup.passed_over(EP), [(FAST, RESET.to_string())]);
    worker.feed(Input::Force);
    assert_eq!([FAST, NET].map(|lane| worker.feed(Input::LaneDrained(lane))), ["", "End"]);
}

#[test]
fn a_manager_that_may_carry_no_data_never_becomes_a_lane() {
    let mut server = Worker::with(false);
    server.accept(&[]);
    assert_eq!(server.names(), "Fail Reject End");

    let mut client = Worker::with(false);
    client.dial();
    client.feed(Input::Opened(NET, Ok(())));
    assert_eq!(client.feed(Input::Accepted(NET, Some(VERSION))), "SetDeadline Fail LaneDown");
}

#[test]
fn a_full_or_closing_worker_rejects_and_a_foreign_client_is_told_our_version() {
    let new = (EP, PairId::first(id(99)));
    let mut full = Worker::new();
    let request = full.request(&["fast"]);
    full.wireup.accept(new, request, Err(RESET), &mut one_path, full.now);
    assert_eq!(full.names(), "Fail End Reject");

    let mut closing = Worker::new();
    closing.wireup.refuse_all(RESET);
    closing.accept(&["fast"]);
    assert_eq!(closing.names(), "Fail End Reject");
    assert_eq!(
        closing.wireup.incoming(FAST, Hello::new(id(PEER), Ticket(0)), closing.now, |_| Some(EP)),
        None
    );

    let mut server = Worker::new();
    server.wireup.turn_away(new, REQUEST, RESET, server.now);
    assert_eq!(server.commands(), [Command::Accept(EP, REQUEST, VERSION)]);
    assert_eq!(server.feed(Input::Opened(NET, Ok(()))), "Fail LaneDown");
}

#[test]
fn a_request_waits_in_its_listener_until_it_is_taken_or_its_client_leaves() {
    let mut worker = Worker::new();
    let packed = worker.request(&[]).data.pack().unwrap();
    let listeners = &mut worker.wireup.listeners;
    let listener = listeners.add(NET);
    for id in [1, 2, 3] {
        listeners.on_request((listener, CallId(id)), socket(), &packed, VERSION).unwrap();
    }
    let foreign = listeners.on_request((listener, CallId(4)), socket(), &packed, VERSION + 1);
    assert_eq!(foreign.unwrap_err().kind(), ErrorKind::Incompatible);
    listeners.on_disconnect(listener, CallId(1));
    assert_eq!(listeners.next_request(listener).unwrap().id().unwrap().id, CallId(2));
    assert_eq!(listeners.remove(listener).unwrap().1.len(), 1);
    assert_eq!(listeners.has_request(listener), None);
}

#[test]
fn a_referred_request_moves_with_its_connection_or_is_answered_by_a_lane() {
    let (mut listener, mut other) = (Worker::new(), Worker::new());
    let mut refer = |detached| {
        let request = listener.request(&["fast"]);
        listener.wireup.listeners.refer(id(US), request, detached)
    };
    let (moved, late) = (refer(Ok(("net", Box::new(())))), refer(Ok(("net", Box::new(())))));
    let stays = refer(Err(Error::new(ErrorKind::Unsupported, "it cannot")));
    assert_eq!(moved.bring_to(id(3), |_, _| Ok(REQUEST)).unwrap().id(), Some(REQUEST));
    listener.wireup.refuse_all(RESET);
    assert_eq!(late.bring_to(id(3), |_, _| Ok(REQUEST)).unwrap_err().kind(), ErrorKind::Closed);

    let request = stays.bring_to(id(3), |_, _| panic!("it was not detached")).unwrap();
    other.wireup.accept((EP, PairId::first(id(99))), request, Ok(()), &mut one_path, other.now);
    assert_eq!(other.names(), "Connect");
    assert_eq!(
        (other.feed(Input::Opened(FAST, Ok(()))).as_str(), other.state()),
        ("LaneUp", State::Open)
    );
}
