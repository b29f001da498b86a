//! A local device that fails, stalls, or loses its link.

use uct_api::conformance::{End, numbered};
use uct_api::{ErrorKind, Header, Remote, Ticket, Token};
use uct_ib::verbs::{Span, Status};
use uct_ib_sim::{Call, QueueKind};

use crate::support::{KEEPALIVE, MILLISECOND, Net, RECEIVES, Worker};
use crate::tap::inject;
use crate::{DC, RC, UD, on_all, on_reliable};

const LONG: usize = 100_000;

/// Starts an operation for which the device uses the caller's memory.
fn start_long(net: &mut Net, near: End, far: End) -> Token {
    match net.expose(far, &[7; LONG]) {
        Some(rkey) => net.rndv_get(near, rkey, 0, LONG),
        None => net.send_zcopy(near, Header::new(1, 1), &[7; LONG]),
    }
    .expect("a transport has rendezvous gets or zero-copy sends")
}

fn is_in_use(net: &mut Net, worker: &Worker, end: End, token: Token) -> bool {
    worker.host.is_using(Span::new(net.buffer(end, token).as_ptr().addr(), LONG).unwrap())
}

#[test]
fn links_ride_out_a_short_outage_and_blame_a_long_one_on_the_port() {
    on_all(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        let (near, far) = net.link(a.node, b.node);
        net.pass(MILLISECOND);
        a.host.set_port_down(true);
        net.send_all(near, 0..10, 600);
        net.pass(KEEPALIVE / 8);
        let (address, identity) = (net.address(b.node), net.identity(b.node));
        let refusal = net.try_connect(a.node, Remote::new(identity, &address), Ticket(0));
        assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Unreachable);
        a.host.set_port_down(false);
        net.expect(far, 0..10, 600);

        a.host.set_port_down(true);
        net.keepalive_for(&[near], KEEPALIVE);
        let error = net.log(near).failure.expect("the link has failed");
        assert!(error.to_string().contains("port is down"), "{error}");
        net.drain(near);
        a.host.set_port_down(false);
        net.pass(MILLISECOND);
        let (near, far) = net.link(a.node, b.node);
        net.exchange(near, far);
    });
}

#[test]
fn a_fatal_device_ends_every_link_and_every_operation() {
    on_all(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        let [(near, far), (aborted, its_far)] = [(); 2].map(|()| net.link(a.node, b.node));
        net.pass(MILLISECOND);
        a.host.hold_sends(true);
        let tokens =
            [(near, far), (aborted, its_far)].map(|(n, f)| (n, start_long(&mut net, n, f)));
        let (connecting, _) = net.connect(a.node, b.node);
        a.host.fail_fatally();
        net.abort(aborted);
        net.pass(10 * MILLISECOND);
        for (end, token) in tokens {
            assert!(net.log(end).completed[&token].is_err());
            assert!(!is_in_use(&mut net, &a, end, token));
        }
        assert!(net.log(aborted).drained);
        for end in [near, connecting] {
            assert_eq!(net.failure(end).kind(), ErrorKind::System);
            net.drain(end);
        }
        let (address, identity) = (net.address(b.node), net.identity(b.node));
        assert!(net.try_connect(a.node, Remote::new(identity, &address), Ticket(0)).is_err());
        net.expect_rest(&a);
        net.keepalive_for(&[far], KEEPALIVE);
        assert!(net.log(far).failure.is_some());
    });
}

#[test]
fn what_a_device_has_acknowledged_is_delivered_though_it_then_fails() {
    on_reliable(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        let links = [(); 12].map(|()| net.link(a.node, b.node));
        net.pass(MILLISECOND);
        net.freeze(b.node);
        for (near, _) in links {
            // Too long to share packets.
            (0..4).for_each(|number| net.send(near, &numbered(number, 6000)));
            let flush = net.flush(near);
            net.completion(near, flush).unwrap();
        }
        b.host.fail_fatally();
        net.pass(200 * MILLISECOND);
        net.thaw(b.node);
        for (_, far) in links {
            net.expect(far, 0..4, 6000);
        }
    });
}

#[test]
fn an_abort_ends_though_the_device_never_gives_requests_back() {
    on_all(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        let [(near, far), bystander] = [(); 2].map(|()| net.link(a.node, b.node));
        net.pass(MILLISECOND);
        a.host.hold_sends(true);
        let token = start_long(&mut net, near, far);
        // The error state would flush them.
        a.host.fail_next_calls(Call::Modify, 1);
        net.abort(near);
        net.pass(500 * MILLISECOND);
        assert!(!net.log(near).completed.contains_key(&token) && !net.log(near).drained);
        assert_eq!(net.completion(near, token).unwrap_err().kind(), ErrorKind::Cancelled);
        assert!(!is_in_use(&mut net, &a, near, token));
        net.until("drained", |rig| rig.log(near).drained);
        a.host.hold_sends(false);
        net.exchange(bystander.0, bystander.1);
    });
}

#[test]
fn each_status_reaches_its_link_and_bystanders_lose_nothing() {
    for (kind, queue) in
        [(RC, QueueKind::Connected), (UD, QueueKind::Datagram), (DC, QueueKind::Dci)]
    {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        let bystanders = [(); 10].map(|()| net.link(a.node, b.node));
        // A flush is nobody's fault.
        for status in (1..=24).map(Status).filter(|&status| status != Status::FLUSHED) {
            println!("{queue:?}, {status:?}");
            let (near, far) = net.link(a.node, b.node);
            net.pass(50 * MILLISECOND);
            a.host.fail_next_send(queue, status);
            net.send(near, &numbered(0, 600));
            let flush = net.flush(near);
            // On a QP of its own, a bystander's request could otherwise be the next.
            if queue != QueueKind::Datagram {
                net.until("the error", |_| a.host.stats().errors_of(status) > 0);
            }
            let sent = bystanders.map(|(near, _)| net.fill(near, 0, 600));
            assert_eq!(Err(net.failure(near)), status.result());
            assert!(net.completion(near, flush).is_err());
            for ((near, far), sent) in bystanders.into_iter().zip(sent) {
                net.send_all(near, sent..sent + 5, 600);
                net.expect(far, 0..sent + 5, 600);
            }
            assert_eq!(net.failure(far).kind(), ErrorKind::Reset);
            assert!(net.log(far).messages.is_empty());
            [near, far].into_iter().for_each(|end| net.drain(end));
        }
    }
}

#[test]
fn a_recovery_amid_a_flood_does_not_overflow_the_completion_queue() {
    // The seed decides whether a reset erases completions.
    for seed in 0..8 {
        let mut net = Net::new(UD, seed);
        let (a, b) = (net.add(), net.add());
        let (near, far) = net.link(a.node, b.node);
        net.pass(MILLISECOND);
        for _ in 0..20 {
            (0..2 * RECEIVES).for_each(|_| inject(&a, &[9]));
            a.host.fail_next_calls(Call::PostSend, 1);
            let _ = net.try_send(near, &numbered(0, 600));
            net.step();
        }
        net.pass(KEEPALIVE);
        assert_eq!((net.log(near).failure, net.fabric.violations()), (None, vec![]));
        assert!(!net.log(far).messages.is_empty());
    }
}
