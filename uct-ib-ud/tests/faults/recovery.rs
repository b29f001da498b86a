//! Recovery from loss, and from errors of the QP.

use uct_api::conformance::numbered;
use uct_ib::Mishap;
use uct_ib::verbs::Status;
use uct_ib_sim::{Call, Faults, QueueKind};

use crate::UD;
use crate::support::{KEEPALIVE, MILLISECOND, Net};

#[test]
fn recovery_keeps_the_number_that_peers_know() {
    let mut net = Net::new(UD, 1);
    let (a, b) = (net.add(), net.add());
    let (near, far) = net.link(a.node, b.node);
    let (numbers, address) = (a.host.datagram_qps(), net.address(a.node));
    for round in 0..20 {
        net.pass(20 * MILLISECOND);
        if round % 2 == 0 {
            a.host.fail_next_calls(Call::PostSend, 1);
            net.carry(near, far, 100, 600);
        } else {
            // It hits an acknowledgement, which is no link's fault.
            a.host.fail_next_send(QueueKind::Datagram, Status::GENERAL);
            net.carry(far, near, 100, 600);
        }
    }
    assert_eq!(a.count_of(Mishap::Recovered), 20);
    assert_eq!((a.host.datagram_qps(), net.address(a.node)), (numbers, address));
    assert_eq!(a.host.stats().qps.peak, 1);
}

/// A link's numbers start 100 before the wrap.
#[test]
fn numbers_wrap_amid_loss_duplication_and_reordering() {
    for seed in 0..30 {
        let mut net = Net::new(UD, seed);
        let (a, b) = (net.add(), net.add());
        let (near, far) = net.link(a.node, b.node);
        net.fabric
            .set_faults(Faults::new().loss(0.1).duplication(0.1).reordering(0.2, MILLISECOND));
        for number in 0..300 {
            [near, far].into_iter().for_each(|end| net.send(end, &numbered(number, 600)));
        }
        let flush = net.flush(near);
        assert_eq!(net.completion(near, flush), Ok(()));
        assert_eq!(net.log(far).messages.len(), 300);
        [near, far].into_iter().for_each(|end| net.expect(end, 0..300, 600));
        assert!(a.count_of(Mishap::Resent) > 0);
    }
}

#[test]
fn a_sleep_does_not_slow_the_next_retransmission() {
    let mut net = Net::new(UD, 1);
    let (a, b) = (net.add(), net.add());
    let (near, far) = net.link(a.node, b.node);
    for _ in 0..3 {
        net.pass(KEEPALIVE);
        net.carry(near, far, 20, 600);
    }
    net.pass(KEEPALIVE);
    net.fabric.set_cut(&a.host, &b.host, true);
    net.send(near, &numbered(0, 600));
    net.pass(MILLISECOND);
    net.fabric.set_cut(&a.host, &b.host, false);
    let lost_at = net.time();
    net.expect(far, 0..1, 600);
    assert!(net.time() - lost_at < 20 * MILLISECOND, "{:?} of virtual time", net.time() - lost_at);
}
