//! Every packet that RC or DC accepts has a receive posted for it, however many links there are.

use uct_api::conformance::{End, numbered};
use uct_api::{Busy, MAX_RESERVE};
use uct_ib_sim::Faults;

use crate::on_reliable;
use crate::support::{KEEPALIVE, Kind, MILLISECOND, Net, RECEIVES, Worker, frugal};

const FRUGAL: [Kind; 2] =
    [|device| frugal(uct_ib_rc::IbRc::new(device)), |device| frugal(uct_ib_dc::IbDc::new(device))];

/// Senders with a link each to `receiver`, and their ends of those.
fn senders(net: &mut Net, receiver: &Worker, count: usize) -> (Vec<(Worker, End)>, Vec<End>) {
    net.star(receiver, count).into_iter().map(|(worker, near, far)| ((worker, near), far)).unzip()
}

fn completed_sends_survive(kind: Kind, count: usize, len: usize) {
    let mut net = Net::new(kind, 1);
    let receiver = net.add();
    let (senders, ends) = senders(&mut net, &receiver, count);
    // They all get as much credit as they can.
    for number in 0..100 {
        ends.iter().for_each(|&end| net.send(end, &numbered(number, 8000)));
    }
    senders.iter().for_each(|sender| net.expect(sender.1, 0..100, 8000));
    net.pass(MILLISECOND);
    net.freeze(receiver.node);
    let sent = net.clog(&ends, len);
    assert!(sent.iter().sum::<usize>() > 0);
    net.pass(KEEPALIVE);
    for (worker, _) in &senders {
        net.transport(worker.node).before_exit();
        worker.host.kill();
    }

    net.thaw(receiver.node);
    net.pass(100 * MILLISECOND);
    for ((_, end), sent) in senders.iter().zip(sent) {
        assert_eq!(net.log(*end).messages.len(), sent, "of {count} senders of {len} bytes");
        net.expect(*end, 0..sent, len);
    }
    assert_eq!(net.fabric.stats().rnr_retries, 0);
}

#[test]
fn what_several_senders_have_accepted_outlives_them_while_the_receiver_is_stopped() {
    for (count, len) in [(3, 8), (8, 400), (8, 8000), (30, 600)] {
        on_reliable(|kind| completed_sends_survive(kind, count, len));
        FRUGAL.into_iter().for_each(|kind| completed_sends_survive(kind, count, len));
    }
}

#[test]
fn more_links_than_buffers_all_get_through_a_bad_network() {
    for (seed, kind) in (0..6).zip(FRUGAL.into_iter().cycle()) {
        let mut net = Net::new(kind, seed);
        let (a, b) = (net.add(), net.add());
        let links: Vec<_> = (0..3 * RECEIVES).map(|_| net.link(a.node, b.node)).collect();
        let faults = Faults::new().loss(0.1).duplication(0.2).reordering(0.3, MILLISECOND);
        net.fabric.set_faults(faults);
        let mut sent = vec![0; links.len()];
        net.until("all to be accepted", |rig| {
            for (&(near, _), sent) in links.iter().zip(&mut sent) {
                while *sent < 10 && rig.try_send(near, &numbered(*sent, 600)).is_ok() {
                    *sent += 1;
                }
            }
            sent.iter().all(|&sent| sent == 10)
        });
        links.iter().for_each(|&(_, far)| net.expect(far, 0..10, 600));
        assert_eq!(net.fabric.stats().rnr_retries, 0);
        net.expect_rest(&a);
        net.expect_rest(&b);
    }
}

#[test]
fn a_busy_link_takes_the_credit_of_idle_ones() {
    for kind in FRUGAL {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        let (near, far) = (0..RECEIVES).map(|_| net.link(a.node, b.node)).last().unwrap();
        assert_eq!(net.try_send(near, &numbered(0, 600)), Err(Busy));
        let (pinned, start) = (b.pinned(), net.time());
        net.carry(near, far, 500, 600);
        assert!(net.time() - start < 5 * MILLISECOND, "it has waited for a timer");
        net.pass(MILLISECOND);
        net.freeze(b.node);
        assert!(net.clog(&[near], 600)[0] >= RECEIVES / 4);
        assert_eq!(b.pinned(), pinned);
    }
}

#[test]
fn the_queue_grows_past_its_budget_only_for_senders_that_return_nothing() {
    for kind in FRUGAL {
        let mut net = Net::new(kind, 1);
        let (receiver, stopped, healthy) = (net.add(), net.add(), net.add());
        (0..RECEIVES).for_each(|_| _ = net.link(stopped.node, receiver.node));
        net.freeze(stopped.node);
        let ((near, far), pinned) = (net.link(healthy.node, receiver.node), receiver.pinned());
        net.retry(near, |rig| rig.transport(healthy.node).reserve(near.link, MAX_RESERVE));
        net.carry(near, far, 500, 600);
        assert!((1..=RECEIVES << 13).contains(&(receiver.pinned() - pinned)));
    }
}

#[test]
fn the_credit_of_links_that_have_ended_is_used_again() {
    on_reliable(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b) = (net.add(), net.add());
        let pinned = b.pinned();
        for _ in 0..50 {
            let (near, far) = net.link(a.node, b.node);
            assert_eq!(net.fill(near, 0, 600), RECEIVES / 2);
            [far, near].into_iter().for_each(|end| net.drain(end));
            net.pass(10 * MILLISECOND);
        }
        assert_eq!(b.pinned(), pinned);
    });
}

#[test]
fn stopped_peers_hold_nothing_that_a_reservation_needs() {
    on_reliable(|kind| {
        let mut net = Net::new(kind, 1);
        let (a, b, stopped) = (net.add(), net.add(), net.add());
        let (near, far) = net.link(a.node, b.node);
        // More than there can be DCIs.
        let stuck: Vec<_> = (0..150).map(|_| net.link(a.node, stopped.node).0).collect();
        net.freeze(stopped.node);
        net.clog(&stuck, 600);
        let longest = net.peek(a.node).attributes().max_message;
        net.retry(near, |rig| rig.transport(a.node).reserve(near.link, MAX_RESERVE));
        let count = MAX_RESERVE.div_ceil(longest);
        assert!(net.fill(near, 0, longest) >= count);
        assert!(net.receive(far, count)[count - 1] == numbered(count - 1, longest));
    });
}

#[test]
fn a_reservation_covers_the_buffers_and_dcis_that_links_share() {
    on_reliable(|kind| {
        let mut net = Net::new(kind, 1);
        let a = net.add();
        let spokes = net.star(&a, 12);
        let longest = net.peek(a.node).attributes().max_message;
        // The first round runs out of the 32 buffers, and the second of the 8 DCIs.
        for (limit, packets) in [(Some(0), 20), (None, 2)] {
            a.host.set_lock_limit(limit);
            let mut reserved = Vec::new();
            for &(_, near, far) in &spokes {
                if net.transport(a.node).reserve(near.link, packets * longest).is_ok() {
                    for number in 0..packets {
                        assert_eq!(net.try_send(near, &numbered(number, longest)), Ok(()));
                    }
                    reserved.push(far);
                }
            }
            assert!(!reserved.is_empty());
            reserved.into_iter().for_each(|far| net.expect(far, 0..packets, longest));
            net.pass(50 * MILLISECOND);
        }
    });
}
