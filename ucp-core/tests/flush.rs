//! The order of an endpoint's queue, flush and close, with a protocol that only numbers its messages.

use ucp_core::testing::{Request, Rig, Side};
use ucp_core::{Core, Direction, Lane, Op, OpState, Protocol, ProtocolId, Report, Started};
use uct_api::{Busy, EndpointId, Error, ErrorKind, Flow, Header, Payload, TransportId};

const KIND: u8 = Numbers::ID.kind(0);

#[derive(Clone, Copy)]
enum Send {
    Now(u64),
    /// It leaves the queue, and is unsent until the test says otherwise.
    Later,
}

impl OpState for Send {
    const PROTOCOL: ProtocolId = Numbers::ID;
}

#[derive(Default)]
struct Numbers {
    seen: Vec<u64>,
    unsent: Vec<Op>,
}

impl Numbers {
    const ID: ProtocolId = ProtocolId::new(6);
}

impl Protocol for Numbers {
    fn start(&mut self, core: &mut Core, lane: &mut Lane<'_>, op: Op) -> Started {
        match op.state() {
            Some(&Send::Now(number)) if lane.send(KIND, number, &[]).is_err() => {
                return Started::NoRoom(op);
            }
            Some(Send::Now(_)) => core.requests.succeed(op),
            _ => {
                core.endpoints.get(lane.ep).unwrap().note_unsent(&op);
                self.unsent.push(op);
            }
        }
        Started::Yes
    }

    fn on_message(
        &mut self,
        _: &mut Core,
        _: EndpointId,
        header: Header,
        _: Payload<'_>,
    ) -> Result<Flow, Error> {
        self.seen.push(header.word);
        Ok(Flow::Continue)
    }

    fn is_quiet(&mut self, _: &mut Lane<'_>) -> Result<bool, Busy> {
        Ok(self.unsent.is_empty())
    }
}

ucp_core::protocols! {
    struct Set { numbers: Numbers }
}

fn rig() -> Rig<Set> {
    Rig::new(|| Set { numbers: Numbers::default() })
}

fn send(side: &mut Side<Set>, send: Send) -> Request {
    // SAFETY: each test keeps its rig for as long as its requests.
    unsafe { side.submit_new(send, Direction::None, &[]) }
}

fn flush(side: &mut Side<Set>) -> Request {
    // SAFETY: as in `send`.
    unsafe { side.start(Direction::None, &[], Side::flush) }
}

fn finish_oldest(side: &mut Side<Set>) {
    let op = side.protocols.numbers.unsent.remove(0);
    side.core.endpoints.note_sent(side.ep, &op);
    side.core.requests.succeed(op);
    side.core.endpoints.nudge(side.ep);
}

#[test]
fn what_finds_no_room_goes_in_order_and_can_be_cancelled_until_then() {
    let mut rig = rig();
    let sends: Vec<_> = (0..30).map(|number| send(&mut rig.a, Send::Now(number))).collect();
    assert_eq!([rig.a.cancel(&sends[0]), rig.a.cancel(&sends[20])], [false, true]);
    rig.settle();
    assert!(
        rig.b.protocols.numbers.seen.iter().copied().eq((0..30).filter(|&number| number != 20))
    );
}

#[test]
fn a_flush_waits_for_what_is_unsent_before_it_and_holds_up_nothing_behind() {
    let mut rig = rig();
    let flushes = [(); 2].map(|()| (send(&mut rig.a, Send::Later), flush(&mut rig.a)).1);
    send(&mut rig.a, Send::Now(1));
    for due in [[None, None], [Some(Ok(())), None]] {
        rig.settle();
        assert_eq!(flushes.each_ref().map(Request::outcome), due);
        assert_eq!(rig.b.protocols.numbers.seen, [1]);
        finish_oldest(&mut rig.a);
    }
    rig.settle();
    assert_eq!(flushes[1].outcome(), Some(Ok(())));
}

#[test]
fn a_late_error_fails_one_flush() {
    let mut rig = rig();
    rig.a
        .core
        .endpoints
        .get(rig.a.ep)
        .unwrap()
        .note_late_error(Error::new(ErrorKind::Access, "denied"));
    let flushes = [flush(&mut rig.a), flush(&mut rig.a)];
    rig.settle();
    assert_eq!(
        flushes.each_ref().map(Request::outcome),
        [Some(Err(ErrorKind::Access)), Some(Ok(()))]
    );
}

#[test]
fn a_close_sends_its_fin_once_all_is_quiet_and_takes_nothing_more() {
    let mut rig = rig();
    send(&mut rig.a, Send::Later);
    rig.a.core.endpoints.close(rig.a.ep);
    assert_eq!(send(&mut rig.a, Send::Now(1)).outcome(), Some(Err(ErrorKind::Closed)));
    rig.settle();
    assert!(rig.a.reports.is_empty() && rig.b.reports.is_empty());
    finish_oldest(&mut rig.a);
    rig.settle();
    assert_eq!(
        (&rig.a.reports[..], &rig.b.reports[..]),
        (&[Report::Flushed(TransportId(0))][..], &[Report::Fin][..])
    );
}

#[test]
fn an_end_fails_what_is_queued_and_tells_whether_a_send_was_among_it() {
    let mut rig = rig();
    let last = (0..30)
        .map(|number| send(&mut rig.a, Send::Now(number)))
        .collect::<Vec<_>>()
        .pop()
        .unwrap();
    let flushes = [flush(&mut rig.a), flush(&mut rig.b)];
    let reset = Error::new(ErrorKind::Reset, "gone");
    assert_eq!([rig.a.kill(reset), rig.b.kill(reset)], [true, false]);
    assert!(flushes.iter().chain([&last]).all(|it| it.outcome() == Some(Err(ErrorKind::Reset))));
}

#[test]
fn a_message_of_no_known_kind_fails_its_endpoint() {
    for kind in [ProtocolId::new(7).kind(0), 0xef, 0xff] {
        let mut rig = rig();
        rig.a.lane().send(kind, 0, &[]).unwrap();
        rig.a.lane().send(KIND, 1, &[]).unwrap();
        rig.settle();
        assert!(
            matches!(rig.b.reports[..], [Report::Failed(error)] if error.kind() == ErrorKind::Protocol)
        );
        assert_eq!(rig.b.protocols.numbers.seen, []);
    }
}
