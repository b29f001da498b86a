//! The SRQ: not running it dry, and not losing its buffers.

use uct_ib_sim::{Faults, QueueKind};

use crate::RC;
use crate::support::{MILLISECOND, Net};

/// How many receives the SRQ grows to by default.
const BUDGET: usize = 4096;

#[test]
fn one_sender_never_finds_the_receiver_not_ready() {
    let mut net = Net::new(RC, 1);
    let (a, b) = (net.add(), net.add());
    let (near, far) = net.link(a.node, b.node);
    for len in [8, 600, 8000] {
        net.carry(near, far, 1000, len);
        net.freeze(b.node);
        let sent = net.clog(&[near], len)[0];
        net.thaw(b.node);
        net.expect(far, 0..sent, len);
    }
    assert_eq!(net.fabric.stats().rnr_retries, 0);
}

#[test]
fn several_senders_wait_for_credit_and_lose_nothing() {
    let mut net = Net::new(RC, 1);
    let hub = net.add();
    let spokes = net.star(&hub, 8);
    net.pass(MILLISECOND);
    net.freeze(hub.node);
    let sent = net.clog(&spokes.iter().map(|spoke| spoke.2).collect::<Vec<_>>(), 600);
    assert_eq!(net.fabric.stats().rnr_retries, 0);
    net.thaw(hub.node);
    spokes.iter().zip(sent).for_each(|(spoke, count)| net.expect(spoke.1, 0..count, 600));
}

#[test]
fn thousands_of_aborted_links_leak_no_receive_and_no_queue_pair() {
    let mut net = Net::new(RC, 1);
    let (a, b) = (net.add(), net.add());
    net.fabric.set_faults(Faults::new().reliable_delay(0.1, MILLISECOND / 20));
    for round in 0..500 {
        let links = [(); 4].map(|()| net.link(a.node, b.node));
        links.iter().for_each(|&(near, _)| _ = net.fill(near, 0, 600));
        (0..round % 5).for_each(|_| _ = net.step());
        let ends = links.iter().flat_map(|&(near, far)| [far, near]);
        ends.clone().for_each(|end| net.abort(end));
        net.until("drained", |rig| ends.clone().all(|end| rig.log(end).drained));
    }
    net.expect_rest(&b);
    assert_eq!(net.fabric.stats().qps_of(QueueKind::Connected).live, 0);

    // Links are added until there is credit for the whole SRQ. That for a receive which has leaked would
    // end in RNR retry.
    let links: Vec<_> = (0..BUDGET / 7).map(|_| net.link(a.node, b.node).0).collect();
    net.pass(MILLISECOND);
    net.freeze(b.node);
    assert!(net.clog(&links, 600).iter().sum::<usize>() > BUDGET - 4);
    assert_eq!(net.fabric.stats().rnr_retries, 0);
}
