//! Rendezvous in each way that bytes can move, under the least that a matching protocol can be.

use ucp_core::testing::{ATTRIBUTES, Request, Rig, Side};
use ucp_core::{
    Announcement, Answer, Core, Direction, Envelope, Keeper, Kept, Lane, Limits, Mode, Op,
};
use ucp_core::{OpState, Protocol, ProtocolId, Report, Rts, Started};
use ucp_rndv::Rendezvous;
use uct_api::{EndpointId, Error, ErrorKind, Flow, Header, Payload, RndvGet};

const LEN: usize = 10_000;
const RESET: Error = Error::new(ErrorKind::Reset, "gone");
const OK: Option<Result<(), ErrorKind>> = Some(Ok(()));

#[derive(Clone, Copy)]
struct Send(Mode, bool);

impl OpState for Send {
    const PROTOCOL: ProtocolId = Matcher::ID;
}

/// Holds one RTS until the test takes it.
#[derive(Default)]
struct Matcher {
    rts: Option<Rts>,
    fetched: Option<Kept>,
}

impl Matcher {
    const ID: ProtocolId = ProtocolId::new(0);
}

impl Protocol for Matcher {
    fn start(&mut self, _: &mut Core, _: &mut Lane<'_>, op: Op) -> Started {
        let &Send(mode, is_sync) = op.state().unwrap();
        let header = Header::new(Self::ID.kind(0), 0);
        Started::Announce(op, Announcement { header, mode, is_sync, is_tagged: true })
    }

    fn on_message(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        header: Header,
        mut payload: Payload<'_>,
    ) -> Result<Flow, Error> {
        if header.kind != Self::ID.kind(ucp_core::RETRACT) {
            self.rts = Some(Rts::take(&mut payload)?);
        } else if let Some(rts) = self.rts.take() {
            core.answer(ep, rts.id, Answer::Retracted);
        }
        Ok(Flow::Continue)
    }

    fn on_kept(&mut self, _: &mut Core, kept: Kept) {
        self.fetched = Some(kept);
    }
}

ucp_core::protocols! {
    struct Set { matcher: Matcher, rndv: Rendezvous }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Copies,
    ZeroCopy,
    Get,
    GetIfStalled,
}

const WAYS: [Way; 4] = [Way::Copies, Way::ZeroCopy, Way::Get, Way::GetIfStalled];

fn message() -> Vec<u8> {
    (0..LEN).map(|at| (at % 251) as u8).collect()
}

/// A rig in which the RTS of a send has come.
fn announced(way: Way, send: Send) -> (Rig<Set>, Request) {
    let mut attributes = ATTRIBUTES;
    match way {
        Way::Copies => {}
        Way::ZeroCopy => attributes.zcopy_from = Some(1),
        Way::Get => attributes.rndv_get = RndvGet::Always,
        Way::GetIfStalled => attributes.rndv_get = RndvGet::WhenStalled,
    }
    let set = || Set { matcher: Matcher::default(), rndv: Rendezvous::default() };
    let mut rig = Rig::with(attributes, Limits::default(), set);
    rig.a.interfaces[0].set_eager_limit(0);
    // SAFETY: each test keeps its rig for as long as its requests.
    let send = unsafe { rig.a.submit_new(send, Direction::Out, &message()) };
    rig.settle();
    assert_eq!(send.outcome(), None);
    (rig, send)
}

fn long(way: Way) -> (Rig<Set>, Request) {
    announced(way, Send(Mode::OnMatch, false))
}

fn receive(side: &mut Side<Set>, room: usize) -> Request {
    let rts = side.protocols.matcher.rts.take().unwrap();
    let envelope = Envelope::new(0, rts.len, side.core.endpoints.get(side.ep).unwrap().peer());
    // SAFETY: as in `announced`.
    unsafe {
        side.start(Direction::In, &vec![0; room], |side, op| {
            side.core.order(side.ep, rts, envelope, op)
        })
    }
}

fn flush(side: &mut Side<Set>) -> Request {
    // SAFETY: as in `announced`.
    unsafe { side.start(Direction::None, &[], Side::flush) }
}

#[test]
fn a_receive_gets_as_much_as_fits_and_the_rkey_ends_with_the_send() {
    for (way, room) in
        WAYS.into_iter().flat_map(|way| [0, 1, LEN - 1, LEN, LEN + 1].map(|room| (way, room)))
    {
        let (mut rig, send) = long(way);
        assert_eq!(rig.a.exposed(), usize::from(matches!(way, Way::Get | Way::GetIfStalled)));
        let receive = receive(&mut rig.b, room);
        rig.settle();
        let due = if room < LEN { Some(Err(ErrorKind::Truncated)) } else { OK };
        assert_eq!(
            (send.outcome(), receive.outcome(), rig.a.exposed()),
            (OK, due, 0),
            "{way:?}, {room}"
        );
        assert!(receive.received() == &message()[..room.min(LEN)]);
    }
}

#[test]
fn a_receiver_reads_the_rest_from_a_sender_that_has_stalled() {
    let (mut rig, send) = long(Way::GetIfStalled);
    let receive = receive(&mut rig.b, LEN);
    rig.b.step();
    rig.a.step();
    while rig.b.step() {}
    assert_eq!(receive.outcome(), None, "the sender has pushed only what the transport holds");
    rig.b.protocols.rndv.check_stalls(&mut rig.b.core, true);
    while rig.b.step() {}
    assert!(receive.outcome() == OK && receive.received() == message());
    rig.settle();
    assert_eq!((send.outcome(), rig.a.exposed()), (OK, 0));
}

#[test]
fn a_send_is_either_retracted_or_delivered() {
    for (way, is_matched) in WAYS.into_iter().flat_map(|way| [(way, false), (way, true)]) {
        let (mut rig, send) = long(way);
        let receive = is_matched.then(|| receive(&mut rig.b, LEN));
        assert!(!rig.a.cancel(&send));
        rig.settle();
        let due = if is_matched { OK } else { Some(Err(ErrorKind::Cancelled)) };
        assert_eq!((send.outcome(), rig.a.exposed()), (due, 0), "{way:?}");
        assert!(receive.is_none_or(|receive| receive.received() == message()));
    }
}

#[test]
fn a_send_that_is_set_aside_revokes_its_rkey_and_still_arrives() {
    let (mut rig, send) = long(Way::Get);
    rig.a.set_aside(&send);
    assert_eq!((send.outcome(), rig.a.exposed()), (Some(Err(ErrorKind::TimedOut)), 0));
    let receive = receive(&mut rig.b, LEN);
    rig.settle();
    assert!(receive.outcome() == OK && receive.received() == message());
    assert_eq!(rig.a.core.requests.in_use(), 1, "the copy has ended");
}

#[test]
fn a_flush_waits_for_a_matched_send_and_for_no_other() {
    for way in WAYS {
        let (mut rig, send) = long(way);
        let first = flush(&mut rig.a);
        rig.settle();
        assert_eq!((first.outcome(), send.outcome()), (OK, None), "{way:?}");
        let (_receive, second) = (receive(&mut rig.b, LEN), flush(&mut rig.a));
        while second.outcome().is_none() {
            assert!(rig.b.step() | rig.a.step());
        }
        assert_eq!(send.outcome(), OK, "{way:?}");
    }
}

#[test]
fn a_fetched_send_is_over_unless_it_is_synchronous() {
    for is_sync in [false, true] {
        let (mut rig, send) = announced(Way::Get, Send(Mode::Deferred, is_sync));
        let rts = rig.b.protocols.matcher.rts.take().unwrap();
        let keeper = Keeper { protocol: Matcher::ID, key: rts.id };
        rig.b.core.fetch(rig.b.ep, rts, keeper, Vec::with_capacity(LEN));
        rig.settle();
        assert!(rig.b.protocols.matcher.fetched.take().unwrap().bytes == message());
        assert_eq!(send.outcome(), if is_sync { None } else { OK });
        rig.b.core.answer(rig.b.ep, rts.id, Answer::Ats);
        rig.settle();
        assert_eq!(send.outcome(), OK);
    }
}

/// The protection of a teardown with a rendezvous in flight.
#[test]
fn an_end_at_any_step_completes_both_sides_and_leaves_nothing() {
    for (way, steps) in WAYS.into_iter().flat_map(|way| (0..16).map(move |steps| (way, steps))) {
        let (mut rig, send) = long(way);
        let receive = receive(&mut rig.b, LEN);
        (0..steps).for_each(|step| _ = if step % 2 == 0 { rig.b.step() } else { rig.a.step() });
        let was_over = send.outcome().is_some();
        assert_eq!([rig.a.kill(RESET), rig.b.kill(RESET)], [!was_over, false], "{way:?}, {steps}");
        assert!(send.outcome().is_some() && !rig.a.protocols.is_awaited());
        match receive.outcome().unwrap() {
            Ok(()) => assert!(receive.received() == message()),
            Err(kind) => assert_eq!(kind, ErrorKind::Reset),
        }
    }
}

#[test]
fn a_peer_that_asks_for_too_much_or_answers_out_of_turn_fails_its_endpoint() {
    let rtr = Rendezvous::ID.kind(3);
    let too_much = [0, LEN as u64 + 1].map(u64::to_le_bytes).concat();
    for (kind, payload) in [(rtr, &too_much[..]), (rtr, &[]), (Answer::RETRACTED, &[])] {
        let (mut rig, _send) = long(Way::Copies);
        let id = rig.b.protocols.matcher.rts.unwrap().id.to_wire();
        rig.b.lane().send(kind, id, payload).unwrap();
        rig.settle();
        assert!(
            matches!(rig.a.reports[..], [Report::Failed(error)] if error.kind() == ErrorKind::Protocol)
        );
    }
}

#[test]
fn a_receiver_that_is_sending_too_reads_for_itself_at_once() {
    for is_sending in [false, true] {
        let (mut rig, send) = long(Way::GetIfStalled);
        rig.b.interfaces[0].set_eager_limit(0);
        // SAFETY: as in `announced`.
        let _own = is_sending.then(|| unsafe {
            rig.b.submit_new(Send(Mode::OnMatch, false), Direction::Out, &message())
        });
        let receive = receive(&mut rig.b, LEN);
        while rig.b.step() {}
        assert_eq!(receive.outcome(), OK.filter(|_| is_sending));

        rig.settle();
        assert_eq!((send.outcome(), receive.received()), (OK, &message()[..]));
    }
}
