//! Faults that are aimed at a host, and random failures of requests and calls.

use std::mem::MaybeUninit;

use uct_api::ErrorKind;
use uct_ib::verbs::*;
use uct_ib_sim::{Call, Faults, QueueKind};

use crate::rig::{DC_KEY, Post, RETRIES};
use crate::{FLUSHED, OK, each_seed};

#[test]
fn a_killed_host_vanishes_and_can_be_dropped_in_any_order() {
    each_seed(|sim, a, b| {
        let (mut ours, mut theirs) = a.pair(b, RETRIES);
        let (region, keys) = b.register(0, 8, Access::all()).unwrap();
        let (ah, mut datagrams) = (b.ah_to(a), b.datagram_qp());
        let bytes = Segment { key: keys.local, ..b.put(0, "x") };
        b.post(&mut theirs, Post::write(1, bytes, a.place(0)));
        b.post(&mut datagrams, Post::send(2, bytes).to(&ah, QpNumber(0)));
        b.verbs.kill();
        let stats = b.verbs.stats();
        assert_eq!((stats.qps.live, stats.regions.live, sim.fabric.take_woken()), (0, 0, vec![]));
        drop((region, ah));
        a.post(&mut ours, Post::empty_write(3));
        assert_eq!(
            (a.outcomes(1), a.text(0, 1)),
            (vec![(3, Status::RETRIES_EXCEEDED)], ".".into())
        );

        assert!(b.try_post(&mut theirs, &[Post::empty_write(4), Post::empty_write(5)]).is_err());
        assert!(b.receive(&mut datagrams, 6, bytes).is_err() && b.share(7, 0, 8).is_err());
        assert!(b.verbs.modify(&mut theirs, Transition::Reset).is_err());
        assert!(b.verbs.poll(&mut b.cq, &mut [MaybeUninit::uninit()]).is_err());
        assert!(matches!(b.verbs.take_events(&mut b.cq), Health::Fatal(_)));
    });
}

#[test]
fn a_port_that_is_down_for_less_than_the_retry_time_loses_only_datagrams() {
    each_seed(|sim, a, b| {
        let (mut ours, _theirs) = a.pair(b, RETRIES);
        let (ah, mut from, mut to) = (a.ah_to(b), a.datagram_qp(), b.datagram_qp());
        b.receive(&mut to, 9, b.segment(0, 64)).unwrap();
        b.verbs.set_port_down(true);
        assert!(b.is_readable() && !a.is_readable());
        assert_eq!((b.verbs.take_events(&mut b.cq), b.is_readable()), (Health::PortDown, false));
        a.post(&mut ours, Post::empty_write(1));
        a.post(&mut from, Post::send(2, a.put(0, "x")).to(&ah, b.number(&to)));
        sim.pace.pass(RETRIES.wait() * 6);
        assert_eq!(a.outcomes(1), [(2, OK)]);
        b.verbs.set_port_down(false);
        assert_eq!((b.is_readable(), b.verbs.take_events(&mut b.cq)), (true, Health::Up));
        assert_eq!((a.outcomes(1), b.drain()), (vec![(1, OK)], Vec::new()));
    });
}

#[test]
fn a_cut_is_silent_and_spares_others() {
    each_seed(|sim, a, b| {
        let c = sim.node();
        let ((mut to_b, _at_b), (mut to_c, _at_c)) = (a.pair(b, RETRIES), a.pair(&c, RETRIES));
        sim.fabric.set_cut(b.verbs.id(), a.verbs.id(), true);
        a.post(&mut to_b, Post::empty_write(1));
        a.post(&mut to_c, Post::empty_write(2));
        assert_eq!(a.outcomes(2), [(2, OK), (1, Status::RETRIES_EXCEEDED)]);
        assert_eq!((a.is_readable(), a.verbs.take_events(&mut a.cq)), (false, Health::Up));
    });
}

#[test]
fn a_broken_device_completes_nothing_until_a_reset_ends_the_requests() {
    each_seed(|_, a, b| {
        let (mut ours, _theirs) = a.pair(b, RETRIES);
        a.post(&mut ours, Post::write(1, a.put(0, "x"), b.place(0)));
        a.verbs.fail_fatally();
        assert!(a.is_readable() && matches!(a.verbs.take_events(&mut a.cq), Health::Fatal(_)));
        assert!(a.verbs.create_cq(1).is_err());
        a.post(&mut ours, Post::empty_write(2));
        assert_eq!(a.take(1), []);
        a.verbs.modify(&mut ours, Transition::Error).unwrap();
        assert!(a.take(1).is_empty() && a.verbs.is_using(a.span(0, 1)));
        a.verbs.modify(&mut ours, Transition::Reset).unwrap();
        assert_eq!((a.verbs.is_using(a.span(0, 1)), b.text(0, 1)), (false, ".".into()));
    });
}

#[test]
fn held_sends_stay_in_flight_but_can_be_flushed() {
    each_seed(|_, a, b| {
        let ((mut first, mut theirs), (mut second, _other)) =
            (a.pair(b, RETRIES), a.pair(b, RETRIES));
        a.verbs.hold_sends(true);
        a.post(&mut first, Post::write(1, a.put(0, "x"), b.place(0)));
        a.post(&mut second, Post::write(2, a.put(1, "y"), b.place(1)));
        b.post(&mut theirs, Post::empty_write(3));
        assert_eq!((a.take(1), b.outcomes(1)), (Vec::new(), vec![(3, OK)]));
        a.verbs.modify(&mut second, Transition::Error).unwrap();
        assert_eq!(a.outcomes(1), [(2, FLUSHED)]);
        a.verbs.hold_sends(false);
        assert_eq!((a.outcomes(1), b.text(0, 2)), (vec![(1, OK)], "x.".into()));
    });
}

#[test]
fn the_lock_limit_counts_live_regions_and_names_its_fix() {
    each_seed(|_, a, _| {
        a.verbs.set_lock_limit(Some(crate::rig::MEMORY + 100));
        let first = a.register(0, 100, Access::empty()).unwrap();
        let error = a.register(0, 1, Access::empty()).unwrap_err();
        assert!(error.kind() == ErrorKind::Limit && error.to_string().contains("ulimit -l"));
        drop(first);
        let _second = a.register(0, 100, Access::empty()).unwrap();
        a.verbs.set_lock_limit(None);
        assert!(a.register(0, 100, Access::empty()).is_ok());
    });
}

#[test]
fn a_chosen_failure_waits_for_its_kind_of_queue() {
    each_seed(|_, a, b| {
        let (mut ours, _theirs) = a.pair(b, RETRIES);
        let (ah, target, mut dci) = (a.ah_to(b), b.dct(), a.dci());
        a.verbs.fail_next_send(QueueKind::Dci, Status(7));
        a.post(&mut ours, Post::empty_write(1));
        assert_eq!(a.outcomes(1), [(1, OK)]);
        let write = Post::write(2, a.put(0, "x"), b.place(0));
        a.post(&mut dci, write.via_dc(&ah, b.number(&target), DC_KEY));
        assert_eq!((a.outcomes(1), b.text(0, 1)), (vec![(2, Status(7))], ".".into()));
        assert_eq!(a.verbs.stats().errors().collect::<Vec<_>>(), [(Status(7), 1)]);
    });
}

#[test]
fn a_reliable_request_that_fails_at_random_may_have_run() {
    let written = each_seed(|sim, a, b| {
        sim.fabric.set_faults(Faults::new().send_errors(QueueKind::Connected, 1.0));
        let (mut ours, _theirs) = a.pair(b, RETRIES);
        a.post(&mut ours, Post::write(1, a.put(0, "x"), b.place(0)));
        a.post(&mut ours, Post::write(2, a.put(1, "y"), b.place(1)));
        let outcomes = a.outcomes(2);
        assert!(![OK, FLUSHED].contains(&outcomes[0].1) && outcomes[1] == (2, FLUSHED));
        assert_eq!(sim.fabric.stats().errors_of(outcomes[0].1), 1);
        b.text(0, 2)
    });
    assert_eq!(written, ["..", "x."]);
}

#[test]
fn each_kind_of_call_fails_on_its_own() {
    use Call::*;
    let calls = [
        Register,
        CreateAh,
        CreateCq,
        CreateSrq,
        CreateQp,
        CreateCm,
        Modify,
        PostSend,
        PostRecv,
        PostSharedRecv,
        Arm,
    ];
    each_seed(|sim, a, b| {
        let host = a.verbs.clone();
        let ((mut ours, _theirs), mut datagrams) = (a.pair(b, RETRIES), a.datagram_qp());
        let mut failures = || {
            let results = [
                a.register(0, 1, Access::empty()).map(drop),
                host.create_ah(host.port().location).map(drop),
                host.create_cq(1).map(drop),
                host.create_srq(&a.cq, 1).map(drop),
                host.create_qp(&a.cq, QpSpec::Dci { sends: 1 }).map(drop),
                host.create_cm(&a.cq).map(drop),
                host.modify(&mut datagrams, Transition::Error),
                a.try_post(&mut ours, &[Post::empty_write(1)]),
                a.receive(&mut datagrams, 2, a.segment(0, 64)),
                a.share(3, 0, 8),
                host.arm(&mut a.cq),
            ];
            a.settle(0);
            calls
                .into_iter()
                .zip(results)
                .filter(|(_, result)| result.is_err())
                .map(|(call, _)| call)
        };
        for call in calls {
            host.fail_next_calls(call, 2);
            assert!(failures().chain(failures()).eq([call, call]));
        }
        sim.fabric.set_faults(Faults::new().failing_calls(1.0).failing_call(Register, 0.0));
        assert!(failures().eq(calls.into_iter().skip(1)));
    });
}

#[test]
fn a_failing_post_takes_a_part_of_its_chain_and_a_failing_modify_changes_nothing() {
    let posted = each_seed(|_, a, b| {
        let (mut ours, _theirs) = a.pair(b, RETRIES);
        a.verbs.fail_next_calls(Call::Modify, 1);
        assert!(a.verbs.modify(&mut ours, Transition::Error).is_err());
        a.verbs.fail_next_calls(Call::PostSend, 1);
        assert!(a.try_post(&mut ours, &[0, 1, 2].map(Post::empty_write)).is_err());
        let outcomes = a.outcomes(0);
        assert!(outcomes.iter().zip(0..).all(|(&outcome, id)| outcome == (id, OK)));
        outcomes.len()
    });
    assert_eq!(posted, [0, 1, 2]);
}
