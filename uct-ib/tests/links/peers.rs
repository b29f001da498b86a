//! Peers that die, are cut off, or only stop.

use uct_api::ErrorKind;
use uct_api::conformance::numbered;
use uct_ib::ops::OTHER_MTU;

use crate::support::{KEEPALIVE, MILLISECOND, Net};
use crate::{DC, RC, UD, on_all, on_reliable};

#[test]
fn keepalives_find_a_dead_or_cut_off_peer_within_the_keepalive() {
    on_all(|kind| {
        let mut net = Net::new(kind, 1);
        let a = net.add();
        let peers = net.star(&a, 3);
        let [dead, cut_off, healthy] = [0, 1, 2].map(|index| peers[index].1);
        net.pass(MILLISECOND);
        net.freeze(peers[0].0.node);
        peers[0].0.host.kill();
        net.fabric.set_cut(&a.host, &peers[1].0.host, true);
        net.keepalive_for(&[dead, cut_off, healthy], KEEPALIVE);
        for end in [dead, cut_off] {
            assert_eq!(net.log(end).failure.map(|error| error.kind()), Some(ErrorKind::TimedOut));
            net.drain(end);
        }
        net.exchange(healthy, peers[2].2);
        net.expect_rest(&a);
    });
}

#[test]
fn a_connect_to_a_dead_peer_times_out() {
    on_all(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        b.host.kill();
        let (near, _) = net.connect(a.node, b.node);
        let flush = net.flush(near);
        net.pass(KEEPALIVE);
        assert_eq!(net.log(near).failure.map(|error| error.kind()), Some(ErrorKind::TimedOut));
        assert!(net.completion(near, flush).is_err());
    });
}

#[test]
fn keepalives_spare_a_frozen_peer_until_it_dies() {
    on_reliable(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        let links = [(); 4].map(|()| net.link(a.node, b.node));
        let ends = links.map(|(near, _)| near);
        net.pass(MILLISECOND);
        net.freeze(b.node);
        // Three links use up their credit, and the fourth is idle.
        let sent = net.clog(&ends[..3], 600);
        net.keepalive_for(&ends, 10 * KEEPALIVE);
        net.thaw(b.node);
        links.iter().zip(sent).for_each(|(&(_, far), count)| net.expect(far, 0..count, 600));
        links.iter().for_each(|&(near, far)| net.exchange(near, far));

        net.freeze(b.node);
        net.clog(&ends[..3], 600);
        b.host.kill();
        net.keepalive_for(&ends, KEEPALIVE);
        assert!(ends.iter().all(|&end| net.log(end).failure.is_some()));
    });
}

#[test]
fn a_worker_that_was_itself_stopped_blames_nobody() {
    on_all(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        let (near, far) = net.link(a.node, b.node);
        net.pass(MILLISECOND);
        net.freeze(b.node);
        net.send(near, &numbered(0, 600));
        net.keepalive_for(&[near], KEEPALIVE / 4);
        net.freeze(a.node);
        net.pass(10 * KEEPALIVE);
        net.thaw(a.node);
        net.pass(10 * MILLISECOND);
        net.thaw(b.node);
        net.expect(far, 0..1, 600);
        net.exchange(near, far);
    });
}

#[test]
fn many_frozen_peers_do_not_starve_a_healthy_link() {
    on_all(|kind| {
        let mut net = Net::new(kind, 1);
        net.keepalive = 1000 * KEEPALIVE;
        let (a, b) = (net.add(), net.add());
        let (near, far) = net.link(a.node, b.node);
        let frozen = [(); 10].map(|()| net.add().node);
        let links: Vec<_> = (0..120).map(|index| net.link(a.node, frozen[index % 10])).collect();
        net.pass(MILLISECOND);
        frozen.iter().for_each(|&node| net.freeze(node));
        let sent = net.clog(&links.iter().map(|link| link.0).collect::<Vec<_>>(), 600);
        net.carry(near, far, 500, 600);
        net.carry(far, near, 500, 600);
        frozen.iter().for_each(|&node| net.thaw(node));
        links.iter().zip(sent).for_each(|(&(_, far), count)| net.expect(far, 0..count, 600));
    });
}

#[test]
fn ports_of_different_mtus_work_over_rc_and_say_why_not_otherwise() {
    for (kind, works) in [(RC, true), (UD, false), (DC, false)] {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add_with(|port| port.mtu = 1024));
        for (from, to) in [(a.node, b.node), (b.node, a.node)] {
            if works {
                let (near, far) = net.link(from, to);
                net.carry(near, far, 10, 8000);
            } else {
                let (near, _) = net.connect(from, to);
                assert_eq!(net.failure(near), OTHER_MTU);
                assert!(net.recorder(to).incoming.is_empty());
            }
        }
    }
}

#[test]
fn a_keepalive_of_zero_fails_links_and_does_not_hang() {
    on_all(|kind| {
        let mut net = Net::new(kind, 1);
        net.keepalive = std::time::Duration::ZERO;
        let (a, b) = (net.add(), net.add());
        net.freeze(b.node);
        let (near, _) = net.connect(a.node, b.node);
        assert_eq!(net.failure(near).kind(), ErrorKind::TimedOut);
        net.drain(near);
    });
}
