//! DCIs that fail.

use uct_api::ErrorKind;
use uct_api::conformance::numbered;
use uct_ib::Mishap;
use uct_ib::verbs::Status;
use uct_ib_sim::{Call, Faults, QueueKind};

use crate::DC;
use crate::support::{KEEPALIVE, MILLISECOND, Net};

#[test]
fn a_failed_dci_is_reset_or_else_replaced() {
    for failing_calls in [0, 1, 2, 3, 10] {
        let mut net = Net::new(DC, 1);
        let (a, b) = (net.add(), net.add());
        let [(near, _), (other, its_far)] = [(); 2].map(|()| net.link(a.node, b.node));
        a.host.fail_next_send(QueueKind::Dci, Status::REMOTE_ACCESS);
        a.host.fail_next_calls(Call::Modify, failing_calls);
        net.send_all(near, 0..5, 600);
        assert_eq!(net.failure(near).kind(), ErrorKind::Access);
        net.drain(near);
        // The first call is for the error state, which the DCI is in already.
        let is_reset = u64::from(failing_calls < 2);
        let dcis = || a.host.stats().qps_of(QueueKind::Dci).live;
        assert_eq!((a.count_of(Mishap::Recovered), dcis()), (is_reset, is_reset));
        net.carry(other, its_far, 200, 600);
        assert_eq!(dcis(), 1);
    }
}

#[test]
fn links_fail_if_no_dci_can_be_made_any_more() {
    let mut net = Net::new(DC, 1);
    let (a, b) = (net.add(), net.add());
    let [(near, _), (other, _)] = [(); 2].map(|()| net.link(a.node, b.node));
    a.host.fail_next_send(QueueKind::Dci, Status::REMOTE_ACCESS);
    a.host.fail_next_calls(Call::Modify, u32::MAX);
    net.send_all(near, 0..5, 600);
    assert_eq!(net.failure(near).kind(), ErrorKind::Access);
    net.drain(near);
    net.fill(other, 0, 600);
    assert_eq!(net.failure(other).kind(), ErrorKind::System);
}

#[test]
fn many_peers_dying_together_cost_the_others_nothing() {
    let mut net = Net::new(DC, 1);
    let hub = net.add();
    let spokes = net.star(&hub, 60);
    let (living, dying) = spokes.split_at(10);
    net.pass(MILLISECOND);
    for (worker, near, _) in dying {
        net.freeze(worker.node);
        worker.host.kill();
        net.fill(*near, 0, 600);
    }
    for number in 0..40 {
        living.iter().for_each(|spoke| net.send(spoke.1, &numbered(number, 600)));
        // The dying take no turn that they are given, so they must find DCIs free.
        net.pass(MILLISECOND);
        dying.iter().for_each(|spoke| _ = net.fill(spoke.1, 0, 600));
        net.pass(KEEPALIVE / 40);
    }
    for &(_, near, _) in dying {
        assert_eq!(net.log(near).failure, Status::RETRIES_EXCEEDED.result().err());
        net.drain(near);
    }
    living.iter().for_each(|spoke| net.expect(spoke.2, 0..40, 600));
    assert_eq!(hub.count_of(Mishap::Recovered), dying.len() as u64);
    net.expect_rest(&hub);
}

#[test]
fn random_errors_leave_each_link_a_prefix_and_spare_the_rest() {
    for seed in 0..10 {
        let mut net = Net::new(DC, seed);
        let (a, b) = (net.add(), net.add());
        let links = [(); 24].map(|()| net.link(a.node, b.node));
        let faults = Faults::new().send_errors(QueueKind::Dci, 0.003);
        net.fabric.set_faults(faults.failing_call(Call::Modify, 0.2));
        let mut sent = [0; 24];
        for _ in 0..100 {
            for (&(near, _), sent) in links.iter().zip(&mut sent) {
                while *sent < 100 && net.try_send(near, &numbered(*sent, 600)).is_ok() {
                    *sent += 1;
                }
            }
            (0..10).for_each(|_| _ = net.step());
        }
        net.expect_rest(&a);
        let failed = links.iter().filter(|link| net.log(link.0).failure.is_some()).count();
        let errors =
            net.fabric.stats().errors().filter(|e| e.0 != Status::FLUSHED).map(|e| e.1).sum();
        assert!(failed > 0 && failed as u64 <= errors, "{failed} links for {errors} errors");
        for ((near, far), sent) in links.into_iter().zip(sent) {
            let has_failed = net.log(near).failure.is_some();
            let count = if has_failed { net.log(far).messages.len() } else { sent };
            net.expect(far, 0..count, 600);
        }
    }
}
