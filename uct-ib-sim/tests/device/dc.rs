//! DC.

use std::sync::atomic::Ordering::SeqCst;

use uct_api::{DeviceAtomic, ErrorKind};
use uct_ib::verbs::*;

use crate::rig::{DC_KEY, Post, RETRIES};
use crate::{FLUSHED, OK, each_seed};

#[test]
fn a_target_has_a_number_only_once_it_is_ready_and_never_goes_back() {
    each_seed(|_, a, _| {
        let spec = QpSpec::Dct { srq: &a.srq, key: DC_KEY };
        let mut target = a.verbs.create_qp(&a.cq, spec).unwrap();
        a.verbs.modify(&mut target, Transition::Init).unwrap();
        assert_eq!(a.number(&target), QpNumber(0));
        a.verbs.modify(&mut target, Transition::ReadyToReceive(None)).unwrap();
        assert_ne!(a.number(&target), QpNumber(0));
        for state in [Transition::Error, Transition::Reset] {
            assert!(a.verbs.modify(&mut target, state).is_err());
        }
    });
}

#[test]
fn a_port_without_dc_says_so() {
    each_seed(|sim, _, _| {
        let node = sim.node_with(|port| port.has_dc = false);
        let error = node.verbs.create_qp(&node.cq, QpSpec::Dci { sends: 1 }).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
    });
}

#[test]
fn one_dci_serves_several_dcts_in_order() {
    each_seed(|sim, a, b| {
        let c = sim.node();
        let (to_b, to_c, at_b, at_c) = (a.ah_to(b), a.ah_to(&c), b.dct(), c.dct());
        let (in_b, in_c) = (b.number(&at_b), c.number(&at_c));
        let mut dci = a.dci();
        let add = DeviceAtomic::FetchAdd(5);
        let posts = [
            Post::send(1, a.put(0, "hello")).via_dc(&to_b, in_b, DC_KEY),
            Post::write(2, a.put(8, "world"), c.place(0)).via_dc(&to_c, in_c, DC_KEY),
            Post::read(3, a.segment(16, 5), c.place(0)).via_dc(&to_c, in_c, DC_KEY),
            Post::atomic(4, a.segment(24, 8), b.place(8), add).via_dc(&to_b, in_b, DC_KEY),
        ];
        a.try_post(&mut dci, &posts).unwrap();
        assert_eq!((a.settle(0), c.text(0, 5)), (Vec::new(), ".....".into()));
        b.share(9, 0, 8).unwrap();
        assert_eq!(a.outcomes(4), [(1, OK), (2, OK), (3, OK), (4, OK)]);
        assert_eq!(b.drain(), [Completion { id: 9, status: OK, qp: in_b, len: 5 }]);
        assert_eq!((b.text(0, 5), a.text(16, 5)), ("hello".into(), "world".into()));
        assert_eq!(b.word(8).load(SeqCst), 5);
    });
}

#[test]
fn errors_fail_the_dci_until_it_is_reset_and_spare_the_dct() {
    each_seed(|_, a, b| {
        let (ah, target, (_, connected)) = (a.ah_to(b), b.dct(), a.pair(b, RETRIES));
        let (number, mut dci) = (b.number(&target), a.dci());
        b.share(9, 0, 1).unwrap();
        let bytes = a.put(0, "xy");
        let denied = Post::write(1, bytes, RemotePlace::default());
        let cases = [
            (denied.via_dc(&ah, number, DC_KEY), Status::REMOTE_ACCESS),
            (
                Post::empty_write(1).via_dc(&ah, number, DcKey(DC_KEY.0 ^ 1 << 40)),
                Status::REMOTE_ACCESS,
            ),
            (Post::send(1, bytes).via_dc(&ah, number, DC_KEY), Status::REMOTE_INVALID),
            (
                Post::empty_write(1).via_dc(&ah, b.number(&connected), DC_KEY),
                Status::RETRIES_EXCEEDED,
            ),
        ];
        for (post, status) in cases {
            let empty_write = |id| Post::empty_write(id).via_dc(&ah, number, DC_KEY);
            a.try_post(&mut dci, &[post, empty_write(2).unsignalled()]).unwrap();
            assert_eq!(a.outcomes(2), [(1, status), (2, FLUSHED)]);
            a.verbs.modify(&mut dci, Transition::Reset).unwrap();
            a.start(&mut dci, Some(RETRIES));
            a.post(&mut dci, empty_write(3));
            assert_eq!(a.outcomes(1), [(3, OK)]);
        }
        assert_eq!(b.outcomes(1), [(9, Status::LOCAL_LENGTH)]);
    });
}
