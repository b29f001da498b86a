//! What is reported as a violation.

use std::mem::MaybeUninit;

use uct_api::DeviceAtomic::FetchAdd;
use uct_ib::verbs::*;

use crate::rig::{DC_KEY, DEPTH, Post, RETRIES};
use crate::{FLUSHED, OK, each_seed, with_violations};

#[test]
fn a_region_dropped_under_a_datagram_fails_the_shared_queue() {
    with_violations(&["a region is dropped"], |_, a, b| {
        let (ah, mut qp) = (a.ah_to(b), a.datagram_qp());
        let (region, keys) = a.register(0, 8, Access::empty()).unwrap();
        let bytes = a.put(0, "x");
        a.post(&mut qp, Post::send(1, Segment { key: keys.local, ..bytes }).to(&ah, QpNumber(9)));
        a.post(&mut qp, Post::send(2, bytes).to(&ah, QpNumber(9)));
        drop(region);
        assert_eq!(a.outcomes(2), [(1, Status::LOCAL_PROTECTION), (2, FLUSHED)]);
    });
}

#[test]
fn a_region_dropped_under_a_receive_fails_both_ends() {
    with_violations(&["a region is dropped"], |_, a, b| {
        let (mut ours, _theirs) = a.pair(b, RETRIES);
        let (region, keys) = b.register(0, 8, Access::LOCAL_WRITE).unwrap();
        b.keys = keys;
        b.share(9, 0, 8).unwrap();
        drop(region);
        a.post(&mut ours, Post::send(1, a.put(0, "x")));
        assert_eq!(a.outcomes(1), [(1, Status::REMOTE_OPERATION)]);
        assert_eq!(
            (b.outcomes(1), b.text(0, 1)),
            (vec![(9, Status::LOCAL_PROTECTION)], ".".into())
        );
    });
}

#[test]
fn an_address_handle_must_outlive_its_requests() {
    with_violations(&["an AH is dropped"], |_, a, b| {
        let (ah, mut qp) = (a.ah_to(b), a.datagram_qp());
        a.post(&mut qp, Post::send(1, a.put(0, "x")).to(&ah, QpNumber(9)).inline());
        drop(ah);
        let _successor = a.ah_to(b);
        assert_eq!(a.outcomes(1), [(1, Status::LOCAL_OPERATION)]);
    });
}

#[test]
fn receives_hold_their_places_until_they_are_polled() {
    with_violations(&["a receive queue overflows"; 3], |_, a, _| {
        let mut qp = a.datagram_qp();
        (0..2 * DEPTH).for_each(|id| a.share(id.into(), 0, 8).unwrap());
        assert!(a.share(0, 0, 8).is_err());
        let room = a.segment(0, 64);
        (0..DEPTH).for_each(|id| a.receive(&mut qp, id.into(), room).unwrap());
        assert!(a.receive(&mut qp, 0, room).is_err());
        a.verbs.inject_datagram(a.number(&qp), b"x");
        assert!(a.receive(&mut qp, 0, room).is_err());
        assert_eq!(a.outcomes(1), [(0, OK)]);
        a.receive(&mut qp, 0, room).unwrap();
    });
}

#[test]
fn an_overrun_is_fatal_to_its_completion_queue() {
    with_violations(&["2 entries has overrun"], |_, a, _| {
        let mut cq = a.verbs.create_cq(2).unwrap();
        let mut qp = a.verbs.create_qp(&cq, QpSpec::Datagram { sends: 4, receives: 4 }).unwrap();
        a.verbs.modify(&mut qp, Transition::Error).unwrap();
        (0..2).for_each(|id| a.receive(&mut qp, id, a.segment(0, 64)).unwrap());
        assert_eq!(a.verbs.take_events(&mut cq), Health::Up);
        (2..4).for_each(|id| a.receive(&mut qp, id, a.segment(0, 64)).unwrap());
        assert!(matches!(a.verbs.take_events(&mut cq), Health::Fatal(_)));
        assert!(a.verbs.poll(&mut cq, &mut [MaybeUninit::uninit()]).is_err());
        assert_eq!(a.verbs.take_events(&mut a.cq), Health::Up);
    });
}

#[test]
fn illegal_transitions_change_nothing() {
    let illegal = "an illegal transition";
    let expected = [illegal, illegal, illegal, "MTU", illegal, "out of range", illegal];
    with_violations(&expected, |_, a, _| {
        let (mut qp, mut target) = (a.unconnected(), a.dct());
        let itself = a.connection(&qp);
        let sending = |retries| Transition::ReadyToSend(itself.psn, retries);
        let steps = [
            (Transition::ReadyToReceive(Some(itself)), false),
            (Transition::Init, true),
            (sending(Some(RETRIES)), false),
            (Transition::ReadyToReceive(None), false),
            (Transition::ReadyToReceive(Some(Connection { mtu: 1500, ..itself })), false),
            (Transition::ReadyToReceive(Some(itself)), true),
            (sending(None), false),
            (sending(Some(Retries { timeout: 0, ..RETRIES })), false),
            (sending(Some(RETRIES)), true),
        ];
        for (to, is_legal) in steps {
            assert_eq!(a.verbs.modify(&mut qp, to).is_ok(), is_legal, "{to:?}");
        }
        assert!(a.verbs.modify(&mut target, sending(Some(RETRIES))).is_err());
    });
}

#[test]
fn being_failed_by_a_peer_between_two_transitions_is_no_misuse() {
    each_seed(|_, a, b| {
        let (mut ours, mut theirs) = (a.unconnected(), b.unconnected());
        a.connect(&mut ours, b.connection(&theirs), RETRIES);
        b.verbs.modify(&mut theirs, Transition::Init).unwrap();
        b.verbs.modify(&mut theirs, Transition::ReadyToReceive(Some(a.connection(&ours)))).unwrap();
        a.post(&mut ours, Post::write(1, a.put(0, "x"), RemotePlace::default()));
        assert_eq!(a.outcomes(1), [(1, Status::REMOTE_ACCESS)]);
        assert!(
            b.verbs.modify(&mut theirs, Transition::ReadyToSend(Psn(0), Some(RETRIES))).is_err()
        );
    });
}

#[test]
fn malformed_requests_are_refused() {
    let expected = [
        "target",
        "too many segments",
        "empty segment",
        "one registered segment",
        "one registered segment",
        "inline request is too long",
        "operation",
        "another host",
        "target",
        "wrong state",
        "none under way",
    ];
    with_violations(&expected, |_, a, b| {
        a.verbs.set_max_inline(10);
        let (ah, foreign, byte) = (a.ah_to(b), b.ah_to(a), a.segment(0, 1));
        let (mut connected, _theirs) = a.pair(b, Retries { reads: 0, ..RETRIES });
        let mut refuse = |post| assert!(a.try_post(&mut connected, &[post]).is_err());
        refuse(Post::send(0, byte).to(&ah, QpNumber(9)));
        refuse(Post::new(0, Operation::Send, &[byte; 3]));
        refuse(Post::send(0, Segment { len: 0, ..byte }));
        refuse(Post::read(0, byte, b.place(0)).inline());
        refuse(Post::atomic(0, byte, b.place(0), FetchAdd(1)));
        refuse(Post::send(0, a.segment(0, 11)).inline());
        let others = [
            (a.datagram_qp(), Post::empty_write(0).to(&ah, QpNumber(9))),
            (a.datagram_qp(), Post::send(0, byte).to(&foreign, QpNumber(9))),
            (a.dct(), Post::empty_write(0).via_dc(&ah, QpNumber(9), DC_KEY)),
            (a.unconnected(), Post::empty_write(0)),
            (connected, Post::read(0, byte, b.place(0))),
        ];
        for (mut qp, post) in others {
            assert!(a.try_post(&mut qp, &[post]).is_err());
        }
        assert_eq!(a.verbs.stats().requests, 0);
    });
}

#[test]
fn misplaced_receives_and_queues_are_refused() {
    let expected =
        ["wrong state", "empty", "no queue of its own", "another completion", "another host"];
    with_violations(&expected, |_, a, b| {
        let room = a.segment(0, 64);
        let mut qp = a.verbs.create_qp(&a.cq, QpSpec::Datagram { sends: 1, receives: 1 }).unwrap();
        assert!(a.receive(&mut qp, 0, room).is_err());
        a.start(&mut qp, None);
        assert!(a.receive(&mut qp, 0, Segment { len: 0, ..room }).is_err());
        assert!(a.receive(&mut a.dct(), 0, room).is_err());
        let cq = a.verbs.create_cq(1).unwrap();
        assert!(a.verbs.create_qp(&cq, QpSpec::Connected { sends: 1, srq: &a.srq }).is_err());
        assert!(b.verbs.modify(&mut qp, Transition::Reset).is_err());
        assert!(a.verbs.create_cq(0).is_err() && a.verbs.create_srq(&cq, u32::MAX).is_err());
    });
}
