//! Calls to the device that fail.

use std::net::SocketAddr;

use uct_api::conformance::{End, numbered};
use uct_api::{ErrorKind, Header, ListenerId, Remote, Ticket};
use uct_ib_sim::Call;

use crate::on_all;
use crate::support::{KEEPALIVE, Kind, MILLISECOND, Net};

const MESSAGES: usize = 100;
const STEPS: usize = 6;

/// Takes a link through its life, with `call` failing `count` times at one end from step `from` on.
/// The link may fail, but nothing may hang, spin or leak, and what arrives is a prefix of what was sent.
fn live(kind: Kind, call: Call, count: u32, from: usize, side: usize) {
    println!("{call:?} fails {count} times from step {from} on, at side {side}");
    let mut net = Net::new(kind, from as u64);
    let workers = [net.add(), net.add()];
    let [a, b] = &workers;
    let step = |step| (step == from).then(|| workers[side].host.fail_next_calls(call, count));
    step(0);
    let (address, identity) = (net.address(b.node), net.identity(b.node));
    if let Ok(near) = net.try_connect(a.node, Remote::new(identity, &address), Ticket(0)) {
        let incoming = |net: &mut Net| net.recorder(b.node).incoming.first()?.1;
        while incoming(&mut net).is_none() && net.log(near).failure.is_none() {
            net.step();
        }
        let far = incoming(&mut net).map(|link| End { node: b.node, link });
        step(1);
        flush(&mut net, near);
        step(2);
        let sent = (0..MESSAGES).take_while(|&number| send(&mut net, near, number)).count();
        let flushed = flush(&mut net, near);
        step(3);
        let rkey = far.and_then(|far| net.expose(far, &[1; 20_000]));
        let _ = rkey.map(|rkey| net.try_rndv_get(near, rkey, 0, 20_000));
        net.pass(MILLISECOND);
        if let Some(far) = far {
            let log = net.log(far);
            assert!(
                log.messages.iter().enumerate().all(|(n, message)| *message == numbered(n, 600))
            );
            assert!(!flushed || log.failure.is_some() || log.messages.len() == sent);
        }
        let _ = net.try_send_zcopy(near, Header::new(0, 0), &[1; 20_000]);
        step(4);
        net.drain(near);
        step(5);
        far.into_iter().for_each(|far| net.drain(far));
    }
    workers.iter().for_each(|worker| net.expect_rest(worker));
    if count == 1 {
        workers[side].host.fail_next_calls(call, 0);
        let (near, far) = net.link(a.node, b.node);
        net.carry(near, far, MESSAGES, 600);
    }
}

/// Pings a link until it has failed or is `done`, and says whether it is.
fn wait(net: &mut Net, end: End, done: impl Fn(&Net) -> bool) -> bool {
    let start = net.time();
    while !done(net) && net.log(end).failure.is_none() {
        assert!(net.time() - start < 3 * KEEPALIVE, "{end:?} neither works nor fails");
        net.keepalive_for(&[end], KEEPALIVE / 4);
    }
    done(net)
}

fn send(net: &mut Net, end: End, number: usize) -> bool {
    let start = net.time();
    while net.try_send(end, &numbered(number, 600)).is_err() {
        assert!(net.time() - start < 5 * KEEPALIVE, "{end:?} is writable, yet always busy");
        let seen = net.log(end).writable;
        if !wait(net, end, |net| net.log(end).writable > seen) {
            return false;
        }
    }
    true
}

fn flush(net: &mut Net, end: End) -> bool {
    let token = net.flush(end);
    wait(net, end, |net| net.log(end).completed.contains_key(&token));
    net.completion(end, token).is_ok()
}

fn fail_at_every_step(calls: &[Call]) {
    on_all(|kind| {
        for (&call, from) in calls.iter().flat_map(|call| (0..STEPS).map(move |from| (call, from)))
        {
            for (count, side) in [(1, 0), (1, 1), (u32::MAX, 0), (u32::MAX, 1)] {
                live(kind, call, count, from, side);
            }
        }
    });
}

#[test]
fn making_objects_fails() {
    fail_at_every_step(&[Call::Register, Call::CreateAh, Call::CreateQp]);
}

#[test]
fn modifying_fails() {
    fail_at_every_step(&[Call::Modify]);
}

#[test]
fn posting_sends_fails() {
    fail_at_every_step(&[Call::PostSend]);
}

#[test]
fn arming_or_posting_receives_fails() {
    fail_at_every_step(&[Call::Arm, Call::PostRecv, Call::PostSharedRecv]);
}

#[test]
fn a_recovery_that_fails_is_tried_again() {
    on_all(|kind| {
        for call in [Call::Modify, Call::PostRecv] {
            let mut net = Net::new(kind, 1);
            let (a, b) = (net.add(), net.add());
            let (near, far) = net.link(a.node, b.node);
            net.pass(MILLISECOND);
            a.host.fail_next_calls(call, 5);
            a.host.fail_next_calls(Call::PostSend, 1);
            net.keepalive_for(&[near], KEEPALIVE);
            assert_eq!(a.count_of(uct_ib::Mishap::Recovered), 1);
            net.exchange(near, far);
        }
    });
}

#[test]
fn opening_fails_with_any_call_and_leaves_nothing() {
    use Call::{CreateCq, CreateQp, CreateSrq, Modify, PostRecv, PostSharedRecv, Register};
    on_all(|kind| {
        let mut net = Net::new(kind, 1);
        let a = net.add();
        let (objects, has_srq) = (a.host.stats().live_objects(), a.host.stats().srqs.live > 0);
        for call in [Register, CreateCq, CreateSrq, CreateQp, Modify, PostRecv, PostSharedRecv] {
            a.host.fail_next_calls(call, u32::MAX);
            let is_needed = has_srq || !matches!(call, CreateSrq | PostSharedRecv);
            assert_eq!(net.try_open(&a).is_err(), is_needed, "{call:?}");
            a.host.fail_next_calls(call, 0);
            assert_eq!(a.host.stats().live_objects(), objects);
        }
    });
}

#[test]
fn a_cm_that_cannot_be_made_fails_only_that_call() {
    on_all(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        let (listener, any) = (ListenerId(1), SocketAddr::new(b.host.ip(), 0));
        [&a, &b].iter().for_each(|worker| worker.host.fail_next_calls(Call::CreateCm, 1));
        assert!(net.manager(b.node).listen(listener, any).is_err());
        let server = net.manager(b.node).listen(listener, any).unwrap();
        assert!(net.dial(a.node, server, b"").is_err());
        let (near, far) = net.link_by_request(a.node, b.node, server);
        net.exchange(near, far);
    });
}

#[test]
fn opening_under_a_lock_limit_names_it() {
    on_all(|kind| {
        let mut net = Net::new(kind, 1);
        let a = net.add();
        a.host.set_lock_limit(Some(64 << 10));
        let error = net.try_open(&a).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit);
        assert!(error.to_string().contains("ulimit -l"), "{error}");
        a.host.set_lock_limit(None);
        assert_eq!(net.try_open(&a), Ok(()));
    });
}
