//! When a zero-copy send's memory comes back.

use uct_api::conformance::{End, pattern};
use uct_api::{ErrorKind, Header, Token};
use uct_ib::Mishap;
use uct_ib::verbs::{Span, Status};
use uct_ib_sim::{Faults, QueueKind};

use crate::UD;
use crate::support::{MILLISECOND, Net, Worker};

const LEN: usize = 50_000;

fn start(net: &mut Net, end: End) -> Token {
    net.send_zcopy(end, Header::new(1, 1), &pattern(1, LEN)).expect("zero-copy sends are offered")
}

fn is_in_use(net: &mut Net, worker: &Worker, end: End, token: Token) -> bool {
    worker.host.is_using(Span::new(net.buffer(end, token).as_ptr().addr(), LEN).unwrap())
}

fn arrived(net: &Net, end: End) -> Vec<u8> {
    net.log(end).messages.iter().flat_map(|message| message.payload.clone()).collect()
}

#[test]
fn a_zcopy_send_waits_for_its_acknowledgement_and_for_every_copy() {
    let mut net = Net::new(UD, 1);
    let (a, b) = (net.add(), net.add());
    let (near, far) = net.link(a.node, b.node);
    net.pass(MILLISECOND);
    net.freeze(b.node);
    let token = start(&mut net, near);
    net.pass(5 * MILLISECOND);
    assert!(!net.log(near).completed.contains_key(&token), "nothing is acknowledged");

    let resent = a.count_of(Mishap::Resent);
    a.host.hold_sends(true);
    net.until("a second copy", |_| a.count_of(Mishap::Resent) > resent);
    net.thaw(b.node);
    net.pass(200 * MILLISECOND);
    assert!(arrived(&net, far) == pattern(1, LEN));
    assert!(!net.log(near).completed.contains_key(&token), "the device has a copy");

    a.host.hold_sends(false);
    assert_eq!(net.completion(near, token), Ok(()));
    assert!(!is_in_use(&mut net, &a, near, token));
}

#[test]
fn ud_force_close_with_zcopy_in_flight() {
    let mut net = Net::new(UD, 1);
    let (a, b) = (net.add(), net.add());
    let [(near, _), (other, its_far)] = [(); 2].map(|()| net.link(a.node, b.node));
    a.host.hold_sends(true);
    let (aborted, kept) = (start(&mut net, near), start(&mut net, other));
    net.abort(near);
    net.pass(200 * MILLISECOND);
    assert!(!net.log(near).completed.contains_key(&aborted));

    a.host.hold_sends(false);
    assert_eq!(net.completion(near, aborted).unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(!is_in_use(&mut net, &a, near, aborted));
    assert_eq!(net.completion(other, kept), Ok(()));
    assert!(arrived(&net, its_far) == pattern(1, LEN));
    assert_eq!((a.host.stats().errors().count(), a.count_of(Mishap::Recovered)), (0, 0));

    // The error that a deregistered buffer would have caused, had it come anyway.
    let (near, _) = net.link(a.node, b.node);
    net.pass(50 * MILLISECOND);
    a.host.fail_next_send(QueueKind::Datagram, Status::LOCAL_PROTECTION);
    let (failed, kept) = (start(&mut net, near), start(&mut net, other));
    assert_eq!(Err(net.failure(near)), Status::LOCAL_PROTECTION.result());
    assert!(net.completion(near, failed).is_err() && !is_in_use(&mut net, &a, near, failed));
    assert_eq!(net.completion(other, kept), Ok(()));
    assert!(arrived(&net, its_far) == pattern(1, LEN).repeat(2));
}

#[test]
fn on_a_bad_network_no_zcopy_send_completes_while_the_device_has_it() {
    for seed in 0..100 {
        let mut net = Net::new(UD, seed);
        let (a, b) = (net.add(), net.add());
        let (near, far) = net.link(a.node, b.node);
        net.fabric.set_faults(Faults::bad_network().loss(0.15));
        let (token, aborts) = (start(&mut net, near), seed % 2 == 1);
        if aborts {
            (0..seed / 8).for_each(|_| _ = net.step());
            net.abort(near);
        }
        let result = net.completion(near, token);
        assert!(!is_in_use(&mut net, &a, near, token));
        net.buffer(near, token).fill(0);
        net.pass(MILLISECOND);
        let bytes = arrived(&net, far);
        assert!(pattern(1, LEN).starts_with(&bytes));
        assert!(if result.is_ok() { bytes.len() == LEN } else { aborts });
    }
}
