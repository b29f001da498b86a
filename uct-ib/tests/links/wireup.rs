//! Datagrams that are junk, stale, doubled or late.

use std::net::SocketAddr;
use uct_api::conformance::{End, numbered};
use uct_api::{ErrorKind, ListenerId};
use uct_ib::Mishap;
use uct_ib_sim::Faults;

use crate::on_all;
use crate::support::{KEEPALIVE, MILLISECOND, Net, Worker};
use crate::tap::{OPCODE, TO, Tap, inject};

const PING: u8 = 6;
const DISCONNECT: u8 = 8;

fn dropped(worker: &Worker) -> u64 {
    worker.count_of(Mishap::Stray) + worker.count_of(Mishap::Malformed)
}

/// The last datagram is a ping, and the first is the request for the link.
fn record_traffic(net: &mut Net, tap: &mut Tap, near: End) {
    net.send(near, &numbered(0, 700));
    (0..100).for_each(|_| _ = (net.step(), tap.relay()));
    let (now, seen) = (net.time(), tap.seen.len());
    net.transport(near.node).keepalive(near.link, now);
    net.until("a ping", |_| {
        tap.relay();
        tap.seen.len() > seen
    });
    assert_eq!(tap.seen.last().unwrap()[OPCODE], PING);
}

#[test]
fn random_and_truncated_datagrams_are_counted_and_disturb_no_link() {
    on_all(|kind| {
        let (mut net, mut random) = (Net::new(kind, 1), fastrand::Rng::with_seed(1));
        let (a, b) = (net.add(), net.add());
        let (near, far) = net.link(a.node, b.node);
        let mut tap = Tap::before(&b);
        tap.link(&mut net, &a);
        let mut junk: Vec<_> =
            (0..tap.seen[0].len()).map(|len| tap.seen[0][..len].to_vec()).collect();
        for first in (0..5).cycle().take(500) {
            let rest: Vec<u8> = (0..random.usize(..1000)).map(|_| random.u8(..)).collect();
            junk.push([&[first], &rest[..]].concat());
        }
        for (number, datagram) in junk.iter().enumerate() {
            inject(&b, datagram);
            net.send(near, &numbered(number, 100));
            net.expect(far, number..number + 1, 100);
        }
        assert_eq!(dropped(&b), junk.len() as u64);
        assert_eq!(net.recorder(b.node).incoming.len(), 2);
    });
}

#[test]
fn mutated_datagrams_of_one_link_disturb_no_other() {
    on_all(|kind| {
        for seed in 0..10 {
            let (mut net, mut random) = (Net::new(kind, seed), fastrand::Rng::with_seed(seed));
            let (a, b) = (net.add(), net.add());
            let (near, far) = net.link(a.node, b.node);
            let mut tap = Tap::before(&b);
            let (victim, _) = tap.link(&mut net, &a);
            record_traffic(&mut net, &mut tap, victim);
            for number in 0..300 {
                let mut datagram = random.choice(&tap.seen).unwrap().clone();
                let at = random.usize(..datagram.len().min(128));
                datagram[at] = if random.bool() { random.u8(..10) } else { random.u8(..) };
                inject(&b, &datagram);
                net.send(near, &numbered(number, 100));
            }
            net.expect(far, 0..300, 100);
            net.pass(KEEPALIVE);
            net.exchange(near, far);
            assert!(dropped(&b) > 0);
        }
    });
}

#[test]
fn a_stale_link_draws_disconnects_at_a_limited_rate() {
    on_all(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        let mut tap = Tap::before(&b);
        let (near, far) = tap.link(&mut net, &a);
        record_traffic(&mut net, &mut tap, near);
        net.freeze(a.node);
        let mut ping = tap.seen.pop().unwrap();
        ping[TO + 7] ^= 1;
        tap.sign(&mut ping);
        net.pass(MILLISECOND);
        tap.take();
        tap.seen.clear();
        let start = net.time();
        for _ in 0..100 {
            (0..10).for_each(|_| inject(&b, &ping));
            // A call wakes the worker, so that the time does not jump.
            net.transport(b.node).reach(far.link, &[]);
            net.step();
        }
        assert!(net.time() - start < MILLISECOND);
        net.pass(MILLISECOND);
        assert_eq!(b.count_of(Mishap::Stray), 1000);
        assert!((256..=512).contains(&tap.take()), "{} answers", tap.seen.len());
        net.pass(MILLISECOND);
        // The allowance is renewed by a tick, which a sleeping worker does not have.
        net.transport(b.node).reach(far.link, &[]);
        net.step();
        inject(&b, &ping);
        net.pass(50 * MILLISECOND);
        assert_eq!(tap.take(), 1);
        assert!(tap.seen.iter().all(|answer| answer[OPCODE] == DISCONNECT));
    });
}

#[test]
fn a_peer_that_has_missed_every_disconnect_finds_out_by_a_keepalive() {
    on_all(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        let (near, far) = net.link(a.node, b.node);
        net.pass(MILLISECOND);
        net.fabric.set_cut(&a.host, &b.host, true);
        net.drain(far);
        net.expect_rest(&b);
        net.fabric.set_cut(&a.host, &b.host, false);
        assert_eq!(net.log(near).failure, None);
        net.keepalive_for(&[near], KEEPALIVE / 4);
        assert_eq!(net.log(near).failure.map(|error| error.kind()), Some(ErrorKind::Reset));
    });
}

#[test]
fn doubled_lost_and_reordered_handshakes_open_one_link_each() {
    on_all(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        net.fabric
            .set_faults(Faults::new().loss(0.2).duplication(0.7).reordering(0.5, 30 * MILLISECOND));
        let links: Vec<_> = (0..30).map(|_| net.link(a.node, b.node)).collect();
        net.pass(2 * KEEPALIVE);
        assert_eq!(net.recorder(b.node).incoming.len(), links.len());
        links.into_iter().for_each(|(near, far)| net.exchange(near, far));
    });
}

#[test]
fn a_late_request_does_not_reopen_a_link_that_has_ended() {
    on_all(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        let mut tap = Tap::before(&b);
        let (near, far) = tap.link(&mut net, &a);
        net.drain(far);
        assert_eq!(net.failure(near).kind(), ErrorKind::Reset);
        net.pass(500 * MILLISECOND);
        inject(&b, &tap.seen[0]);
        net.pass(100 * MILLISECOND);
        assert_eq!(net.recorder(b.node).incoming.len(), 1);
    });
}

#[test]
fn a_very_late_request_does_not_end_the_link_that_it_opened() {
    on_all(|kind| {
        for decline in [false, true] {
            let mut net = Net::new(kind, 1);
            let (a, b) = (net.add(), net.add());
            let mut tap = Tap::before(&b);
            let (near, far) = tap.link(&mut net, &a);
            net.pass(2 * KEEPALIVE);
            // It takes a tick to forget the first copy.
            net.transport(b.node).reach(far.link, &[]);
            net.step();
            net.recorder(b.node).decline = decline;
            inject(&b, &tap.seen[0]);
            let end = net.time() + 2 * KEEPALIVE;
            while net.time() < end {
                net.step();
                tap.relay();
            }
            if let Some(link) = net.recorder(b.node).incoming[1].1 {
                assert_eq!(net.failure(End { node: b.node, link }).kind(), ErrorKind::Reset);
            }
            assert_eq!((net.log(near).failure, net.log(far).failure), (None, None));
            net.carry(far, near, 1, 100);
        }
    });
}

#[test]
fn a_datagram_that_is_too_long_for_a_receive_is_counted() {
    on_all(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        let (near, far) = net.link(a.node, b.node);
        inject(&b, &[0; 4096]);
        net.keepalive_for(&[near, far], KEEPALIVE);
        assert_eq!(b.count_of(Mishap::Malformed), 1);
        net.exchange(near, far);
    });
}

/// The kernel repeats a lost SIDR request only after 4 s, which may be longer than the keepalive time.
#[test]
fn a_slow_lookup_leaves_the_handshake_its_time() {
    on_all(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        let any = SocketAddr::new(b.host.ip(), 0);
        let server = net.manager(b.node).listen(ListenerId(1), any).unwrap();
        net.fabric.set_cut(&a.host, &b.host, true);
        let near = net.dial(a.node, server, b"hello").unwrap();
        net.pass(KEEPALIVE * 3 / 2);
        net.fabric.set_cut(&a.host, &b.host, false);
        a.host.hold_sends(true);
        net.pass(KEEPALIVE / 2);
        a.host.hold_sends(false);
        assert_eq!(net.log(near).failure, None);
        let request = net.request(b.node, b"hello");
        let far = net.accept(b.node, request.id, b"").unwrap();
        net.exchange(near, far);
    });
}
