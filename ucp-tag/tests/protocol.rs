//! Tagged messages between two workers in memory.

use ucp_core::testing::{ATTRIBUTES, Request, Rig, Side};
use ucp_core::{Direction, Limits};
use ucp_rndv::Rendezvous;
use ucp_tag::matching::Selector;
use ucp_tag::{TagSend, Tags};
use uct_api::{Error, ErrorKind};

const EAGER_LIMIT: usize = 4000;
/// In one piece, in fragments and by rendezvous.
const LENGTHS: [usize; 5] = [0, 256, 257, EAGER_LIMIT, EAGER_LIMIT + 1];
const OK: Option<Result<(), ErrorKind>> = Some(Ok(()));

ucp_core::protocols! {
    struct Set { tags: Tags, rndv: Rendezvous }
}

fn rig() -> Rig<Set> {
    let mut limits = Limits::default();
    limits.unexpected_bytes = 256 << 10;
    let mut rig =
        Rig::with(ATTRIBUTES, limits, || Set { tags: Tags::new(1), rndv: Rendezvous::default() });
    rig.a.interfaces[0].set_eager_limit(EAGER_LIMIT);
    rig
}

fn message(tag: u64, len: usize) -> Vec<u8> {
    (0..len as u64).map(|at| ((tag + at) % 251) as u8).collect()
}

fn send(side: &mut Side<Set>, tag: u64, len: usize, is_sync: bool) -> Request {
    // SAFETY: each test keeps its rig for as long as its requests.
    unsafe { side.submit_new(TagSend { tag, is_sync }, Direction::Out, &message(tag, len)) }
}

fn receive(side: &mut Side<Set>, (tag, mask): (u64, u64), room: usize) -> Request {
    let selector = Selector::masked(tag, mask);
    // SAFETY: as in `send`.
    unsafe {
        side.start(Direction::In, &vec![0; room], |side, op| {
            match side.protocols.tags.claim(selector) {
                Some(claim) => side.protocols.tags.receive_claimed(&mut side.core, claim, op),
                None => side.protocols.tags.post(selector, op),
            }
        })
    }
}

#[test]
fn messages_of_all_lengths_match_in_the_order_sent_whichever_side_comes_first() {
    for receives_first in [false, true] {
        let mut rig = rig();
        let lengths = || (0..).zip(LENGTHS.into_iter().rev().chain(LENGTHS));
        let sends: Vec<_> = lengths().map(|(tag, len)| send(&mut rig.a, tag, len, false)).collect();
        if !receives_first {
            rig.settle();
        }
        let receives: Vec<_> =
            lengths().map(|_| receive(&mut rig.b, (0, 0), EAGER_LIMIT + 1)).collect();
        rig.settle();
        assert!(
            lengths().zip(&receives).all(|((tag, len), it)| it.received() == message(tag, len))
        );
        assert!(sends.iter().all(|send| send.outcome() == OK));
        assert_eq!(rig.b.core.endpoints.held_bytes(), 0);
    }
}

#[test]
fn a_synchronous_send_waits_for_its_match_and_can_be_retracted_until_then() {
    for len in LENGTHS {
        let mut rig = rig();
        let [unwanted, wanted] = [1, 2].map(|tag| send(&mut rig.a, tag, len, true));
        rig.settle();
        assert_eq!((wanted.outcome(), rig.a.cancel(&unwanted)), (None, false));
        rig.settle();
        let receive = receive(&mut rig.b, (0, 0), len);
        rig.settle();
        assert_eq!([unwanted.outcome(), wanted.outcome()], [Some(Err(ErrorKind::Cancelled)), OK]);
        assert!(receive.received() == message(2, len));
    }
}

#[test]
fn a_throttled_sender_stays_within_the_budget_and_its_last_message_can_be_received_first() {
    let mut rig = rig();
    let sends: Vec<_> = (0..500).map(|tag| send(&mut rig.a, tag, 2000, false)).collect();
    rig.settle();
    assert!(rig.b.core.endpoints.held_bytes() < 300 << 10 && sends[499].outcome().is_none());
    for tag in [499].into_iter().chain(0..499) {
        let receive = receive(&mut rig.b, (tag, u64::MAX), 2000);
        rig.settle();
        assert!(receive.received() == message(tag, 2000));
    }
    assert!(sends.iter().all(|send| send.outcome() == OK));
}

#[test]
fn an_end_fails_the_receives_of_half_a_message_and_of_an_rts() {
    let mut rig = rig();
    send(&mut rig.a, 1, EAGER_LIMIT + 1, false);
    send(&mut rig.a, 2, EAGER_LIMIT, false);
    let half = receive(&mut rig.b, (2, u64::MAX), EAGER_LIMIT);
    rig.b.step();
    assert!(!rig.b.cancel(&half));
    rig.b.kill(Error::new(ErrorKind::Reset, "gone"));
    let announced = receive(&mut rig.b, (1, u64::MAX), EAGER_LIMIT + 1);
    assert_eq!([half.outcome(), announced.outcome()], [Some(Err(ErrorKind::Reset)); 2]);
}
