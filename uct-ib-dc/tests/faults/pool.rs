//! Sharing a few DCIs among many peers.

use uct_api::conformance::{Rig, Subject, numbered};
use uct_api::{Component, Params};
use uct_ib::Device;
use uct_ib_dc::{IbDc, NO_DC};
use uct_ib_sim::QueueKind;

use crate::DC;
use crate::support::{KEEPALIVE, MILLISECOND, Net};

#[test]
fn many_peers_take_few_queue_pairs() {
    let mut net = Net::new(DC, 1);
    let hub = net.add();
    let spokes = net.star(&hub, 64);
    for number in 0..20 {
        spokes.iter().for_each(|spoke| net.send(spoke.1, &numbered(number, 600)));
    }
    spokes.iter().for_each(|spoke| net.expect(spoke.2, 0..20, 600));
    let stats = hub.host.stats();
    assert_eq!((stats.qps_of(QueueKind::Dci).peak, stats.qps.peak), (8, 10));
}

#[test]
fn links_that_all_flood_get_like_shares() {
    let mut net = Net::new(DC, 1);
    let hub = net.add();
    let spokes = net.star(&hub, 30);
    // As a worker does, a link tries again only after `writable`.
    let mut links: Vec<_> = spokes.iter().map(|spoke| (spoke.1, 0, usize::MAX)).collect();
    for _ in 0..1500 {
        for (end, sent, seen) in &mut links {
            if std::mem::replace(seen, net.log(*end).writable) != *seen {
                *sent = net.fill(*end, *sent, 600);
            }
        }
        net.step();
    }
    let shares: Vec<usize> = links.iter().map(|link| link.1).collect();
    let (least, most) = (shares.iter().min().unwrap(), shares.iter().max().unwrap());
    assert!(*least > 100 && *most <= 2 * least, "{shares:?}");
    spokes.iter().zip(shares).for_each(|(spoke, count)| net.expect(spoke.2, 0..count, 600));
}

#[test]
fn keepalives_of_dead_peers_leave_half_of_the_pool_to_traffic() {
    let mut net = Net::new(DC, 1);
    let (a, b, dead) = (net.add(), net.add(), net.add());
    let (near, far) = net.link(a.node, b.node);
    let doomed: Vec<_> = (0..200).map(|_| net.link(a.node, dead.node).0).collect();
    net.pass(MILLISECOND);
    net.freeze(dead.node);
    dead.host.kill();
    net.keepalive_for(&doomed, KEEPALIVE / 4);
    assert_eq!(a.host.stats().qps_of(QueueKind::Dci).live, 64);
    net.carry(near, far, 500, 600);
    assert!(doomed.iter().all(|&end| net.log(end).failure.is_none()), "it waited for a keepalive");
    net.keepalive_for(&doomed, 3 * KEEPALIVE);
    assert!(doomed.iter().all(|&end| net.log(end).failure.is_some()));
    net.expect_rest(&a);
}

#[test]
fn a_device_without_dc_says_so() {
    let net = Net::new(DC, 1);
    let component = |has_dc| {
        IbDc::new(Device::new(net.fabric.add_host_with(|port| port.has_dc = has_dc)).unwrap())
    };
    let (rig, node, _) = Rig::pair(&Subject::new(component(true)));
    let params = Params::new(rig.identity(node), net.time());
    assert_eq!(component(false).open(&params).err(), Some(NO_DC));
}

#[test]
fn turns_that_are_not_taken_pass_to_the_next_in_line() {
    let mut net = Net::new(DC, 1);
    let (a, b) = (net.add(), net.add());
    let links = [(); 40].map(|()| net.link(a.node, b.node));
    let taken = links.iter().filter(|link| net.try_send(link.0, &numbered(0, 600)).is_ok()).count();
    assert_eq!(taken, 8);
    net.pass(5 * MILLISECOND);
    assert!(links[taken..].iter().all(|link| net.log(link.0).writable == 2));
    net.expect_rest(&a);
}
