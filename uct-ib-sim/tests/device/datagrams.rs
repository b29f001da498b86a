//! UD.

use std::time::Duration;

use uct_ib::verbs::*;
use uct_ib_sim::{Faults, QueueKind};

use crate::rig::Post;
use crate::{FLUSHED, Node, OK, each_seed};

/// Sends the numbers up to 8 in one chain, and returns those that arrive.
fn send_numbers(a: &mut Node, b: &mut Node) -> Vec<u8> {
    let ah = a.ah_to(b);
    let (mut ours, mut theirs) = (a.datagram_qp(), b.datagram_qp());
    (0..16).for_each(|id| b.receive(&mut theirs, id, b.segment(id as usize * 64, 64)).unwrap());
    let post = |id: u8| Post::send(id.into(), a.put(id.into(), [id])).to(&ah, b.number(&theirs));
    a.try_post(&mut ours, &(0..8).map(post).collect::<Vec<_>>()).unwrap();
    assert_eq!(a.outcomes(8), (0..8).map(|id| (id, OK)).collect::<Vec<_>>());
    b.drain().iter().map(|received| b.bytes(received.id as usize * 64 + GRH, 1)[0]).collect()
}

#[test]
fn with_no_faults_all_arrive_in_order() {
    assert_eq!(each_seed(|_, a, b| send_numbers(a, b)), [[0, 1, 2, 3, 4, 5, 6, 7]]);
}

#[test]
fn lost_datagrams_are_counted() {
    let counts = each_seed(|sim, a, b| {
        sim.fabric.set_faults(Faults::new().loss(0.5));
        let arrived = send_numbers(a, b);
        assert!(arrived.is_sorted());
        assert_eq!(a.verbs.stats().datagrams_dropped, 8 - arrived.len() as u64);
        arrived.len()
    });
    assert!(counts.len() > 2, "{counts:?}");
}

#[test]
fn duplicates_are_whole_copies() {
    each_seed(|sim, a, b| {
        sim.fabric.set_faults(Faults::new().duplication(1.0));
        let mut arrived = send_numbers(a, b);
        arrived.sort_unstable();
        assert_eq!(arrived, (0..16).map(|index| index / 2).collect::<Vec<_>>());
    });
}

#[test]
fn reordering_loses_nothing() {
    let sorted = each_seed(|sim, a, b| {
        sim.fabric.set_faults(Faults::new().reordering(0.3, Duration::from_micros(100)));
        let mut arrived = send_numbers(a, b);
        let was_sorted = arrived.is_sorted();
        arrived.sort_unstable();
        assert_eq!(arrived, [0, 1, 2, 3, 4, 5, 6, 7]);
        was_sorted
    });
    assert!(sorted.contains(&false));
}

#[test]
fn a_failed_send_stops_sends_but_not_receives() {
    each_seed(|_, a, _| {
        let (ah, mut qp) = (a.ah_to(a), a.datagram_qp());
        let number = a.number(&qp);
        a.receive(&mut qp, 9, a.segment(64, 64)).unwrap();
        a.verbs.fail_next_send(QueueKind::Datagram, Status::GENERAL);
        a.post(&mut qp, Post::send(1, a.put(0, "x")).to(&ah, number).unsignalled());
        a.post(&mut qp, Post::send(2, a.put(0, "x")).to(&ah, number).unsignalled());
        assert_eq!(a.outcomes(2), [(1, Status::GENERAL), (2, FLUSHED)]);
        a.post(&mut qp, Post::send(3, a.put(0, "x")).to(&ah, number));
        assert_eq!(a.outcomes(1), [(3, FLUSHED)]);
        a.verbs.inject_datagram(number, b"stray");
        assert_eq!((a.outcomes(1), a.text(64 + GRH, 5)), (vec![(9, OK)], "stray".into()));
    });
}

#[test]
fn strays_arrive_behind_junk_or_are_dropped() {
    let headers = each_seed(|sim, _, _| {
        let mut node = sim.node_with(|port| port.mtu = 256);
        let (mut qp, other, (connected, _)) =
            (node.datagram_qp(), node.datagram_qp(), node.pair(&node, crate::rig::RETRIES));
        assert_eq!(node.verbs.datagram_qps(), [node.number(&qp), node.number(&other)]);
        node.receive(&mut qp, 1, node.segment(0, 1024)).unwrap();
        node.share(2, 1024, 1024).unwrap();
        node.verbs.inject_datagram(node.number(&qp), &[1; 257]);
        node.verbs.inject_datagram(node.number(&other), b"no receive");
        node.verbs.inject_datagram(node.number(&connected), b"wrong kind");
        node.verbs.inject_datagram(QpNumber(0), b"nobody");
        assert_eq!((node.drain(), node.verbs.stats().datagrams_dropped), (Vec::new(), 4));
        node.verbs.inject_datagram(node.number(&qp), b"");
        assert_eq!(node.drain()[0].len as usize, GRH);
        drop(other);
        assert_eq!(node.verbs.datagram_qps(), [node.number(&qp)]);
        node.bytes(0, GRH)
    });
    assert_eq!(headers.len(), 32);
}

#[test]
fn a_receive_that_is_too_short_fails_the_queue_pair() {
    each_seed(|_, a, _| {
        let mut qp = a.datagram_qp();
        (1..=2).for_each(|id| a.receive(&mut qp, id, a.segment(0, GRH + 3)).unwrap());
        a.verbs.inject_datagram(a.number(&qp), b"four");
        assert_eq!(a.outcomes(2), [(1, Status::LOCAL_LENGTH), (2, FLUSHED)]);
        assert_eq!(a.text(GRH, 4), "....");
    });
}

#[test]
fn an_unknown_location_fails_the_call_or_leads_nowhere() {
    let made = each_seed(|_, a, _| {
        let Ok(ah) = a.verbs.create_ah(Location::default()) else { return false };
        let mut qp = a.datagram_qp();
        a.post(&mut qp, Post::send(1, a.put(0, "x")).to(&ah, QpNumber(5)));
        assert_eq!((a.outcomes(1), a.verbs.stats().datagrams_dropped), (vec![(1, OK)], 1));
        true
    });
    assert_eq!(made, [false, true]);
}
