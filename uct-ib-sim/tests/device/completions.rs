//! CQs, and the oracles on what is outstanding.

use std::mem::MaybeUninit;

use uct_ib::verbs::*;
use uct_ib_sim::QueueKind;

use crate::rig::{DEPTH, Post, RETRIES};
use crate::{FLUSHED, OK, each_seed};

#[test]
fn a_poll_may_return_fewer_than_there_are_and_lengths_are_junk() {
    let results = each_seed(|sim, a, b| {
        let (mut ours, _theirs) = a.pair(b, RETRIES);
        (0..4).for_each(|id| a.post(&mut ours, Post::write(id, a.put(0, "x"), b.place(0))));
        sim.pace.pause();
        let mut room = [MaybeUninit::uninit(); 8];
        let polled = a.verbs.poll(&mut a.cq, &mut room).unwrap();
        assert!(polled[0].len > 1);
        assert_eq!(polled.len() + a.drain().len(), 4);
        polled.len() == 4
    });
    assert_eq!(results, [false, true]);
}

#[test]
fn a_reset_or_a_drop_may_erase_its_own_completions_and_frees_their_places() {
    for drops in [false, true] {
        let kept = each_seed(|sim, a, b| {
            let ((mut ours, mut theirs), (mut bystander, _other)) =
                (a.pair(b, RETRIES), a.pair(b, RETRIES));
            (0..2 * DEPTH).for_each(|id| b.share(id.into(), 0, 8).unwrap());
            a.post(&mut ours, Post::send(1, a.put(0, "x")));
            b.post(&mut theirs, Post::empty_write(99));
            sim.pace.pause();
            a.post(&mut bystander, Post::send(2, a.put(0, "x")));
            sim.pace.pause();
            if drops {
                drop(theirs);
            } else {
                b.verbs.modify(&mut theirs, Transition::Reset).unwrap();
            }
            let mut ids: Vec<u64> = b.drain().iter().map(|completion| completion.id).collect();
            ids.sort_unstable();
            (0..2).for_each(|id| b.share(id, 0, 8).unwrap());
            ids
        });
        assert_eq!(kept, [&[0, 1, 99][..], &[1]]);
    }
}

#[test]
fn completions_from_before_a_reset_free_no_places_after_it() {
    crate::with_violations(&["a send queue overflows"], |sim, a, _| {
        let (ah, mut qp) = (a.ah_to(a), a.datagram_qp());
        let empty = |id| Post::new(id, Operation::Send, &[]).to(&ah, QpNumber(0));
        a.post(&mut qp, empty(0));
        sim.pace.pause();
        a.verbs.modify(&mut qp, Transition::Reset).unwrap();
        a.start(&mut qp, None);
        (0..DEPTH).for_each(|_| a.post(&mut qp, empty(1).unsignalled()));
        a.settle(0);
        assert!(a.try_post(&mut qp, &[empty(2)]).is_err());
    });
}

#[test]
fn memory_is_in_use_until_its_request_or_a_later_one_completes() {
    each_seed(|sim, a, b| {
        let (mut ours, _theirs) = a.pair(b, RETRIES);
        let host = a.verbs.clone();
        let spans =
            [(0, 8), (15, 2), (16, 8), (39, 1), (64, 8), (80, 8)].map(|(at, len)| a.span(at, len));
        let used = || spans.map(|span| u8::from(host.is_using(span)));
        let gather = [a.segment(8, 8), a.segment(32, 8)];
        a.post(&mut ours, Post::new(1, Operation::Write(b.place(0)), &gather).unsignalled());
        a.post(&mut ours, Post::write(2, a.segment(64, 8), b.place(0)).unsignalled().inline());
        sim.pace.pause();
        assert_eq!(used(), [0, 1, 0, 1, 0, 0]);
        a.post(&mut ours, Post::read(3, a.segment(80, 8), b.place(0)));
        assert_eq!(used(), [0, 1, 0, 1, 0, 1]);
        assert_eq!((a.outcomes(1), used()), (vec![(3, OK)], [0; 6]));

        a.post(&mut ours, Post::read(4, a.segment(0, 8), b.place(0)));
        host.modify(&mut ours, Transition::Error).unwrap();
        assert_eq!(used(), [1, 0, 0, 0, 0, 0]);
        assert_eq!((a.outcomes(1), used()), (vec![(4, FLUSHED)], [0; 6]));
        a.post(&mut ours, Post::read(5, a.segment(0, 8), b.place(0)));
        host.modify(&mut ours, Transition::Reset).unwrap();
        assert_eq!((used(), a.settle(0)), ([0; 6], Vec::new()));
    });
}

#[test]
fn hosts_are_woken_once_in_the_order_of_their_first_completion() {
    each_seed(|sim, a, b| {
        let _idle = sim.node();
        let (mut ours, _theirs) = a.pair(b, RETRIES);
        for id in 0..2 {
            b.share(id, 0, 8).unwrap();
            a.post(&mut ours, Post::send(id, a.put(0, "x")));
        }
        assert_eq!(sim.fabric.take_woken(), []);
        sim.pace.pause();
        assert_eq!(sim.fabric.take_woken(), [b.verbs.id(), a.verbs.id()]);
        assert_eq!(sim.fabric.take_woken(), []);
        assert!(!a.is_readable());
    });
}

#[test]
fn objects_keep_their_parents_alive_and_are_counted() {
    each_seed(|sim, _, _| {
        let host = sim.fabric.add_host();
        let cq = host.create_cq(1).unwrap();
        let srq = host.create_srq(&cq, 1).unwrap();
        let make = || host.create_qp(&cq, QpSpec::Connected { sends: 1, srq: &srq }).unwrap();
        let (first, second) = (make(), make());
        let old = host.qp_number(&first);
        drop(first);
        assert_ne!(host.qp_number(&make()), old);
        drop((cq, srq));
        let stats = host.stats();
        let connected = stats.qps_of(QueueKind::Connected);
        assert_eq!((stats.cqs.live, stats.srqs.live, connected.live, connected.peak), (1, 1, 1, 2));
        assert_eq!(stats.qps_of(QueueKind::Datagram).peak, 0);
        drop(second);
        let all = sim.fabric.stats();
        assert_eq!((host.stats().live_objects(), all.cqs.peak, all.registrations), (0, 3, 2));
    });
}
