//! `ulimit -l`.

use rustix::process::{Resource, Rlimit, setrlimit};
use uct_ib::Device;
use uct_ib::verbs::Verbs;
use uct_ib_verbs::Card;
use ucx_facade::{Context, Error, ErrorKind, Rights};

use crate::common::rdma::{Rank, fabric, finish, has_remote_access, on_device};
use crate::common::{Parent, Peer, TIMEOUT, on_transports, pattern};

on_transports!([rc, ud, dc]:
    a_worker_that_cannot_lock_its_buffers_names_the_limit,
    long_messages_are_copied_while_nothing_more_can_be_locked,
);

#[track_caller]
fn assert_names_the_limit<T>(result: Result<T, Error>) {
    let error = result.err().expect("it should have failed");
    assert!(error.kind() == ErrorKind::Limit && error.to_string().contains("ulimit -l"), "{error}");
}

fn a_worker_that_cannot_lock_its_buffers_names_the_limit(transport: &str) {
    let fabric = fabric();
    let host = fabric.add_host();
    let context = on_device(transport, &Device::new(host.clone()).unwrap(), false).build().unwrap();
    host.set_lock_limit(Some(64 << 10));
    assert_names_the_limit(context.worker());
    assert_eq!(host.stats().live_objects(), 0);
    host.set_lock_limit(None);
    context.worker().unwrap();
}

fn long_messages_are_copied_while_nothing_more_can_be_locked(transport: &str) {
    let fabric = fabric();
    for limited in [[true, false], [false, true], [true, true]] {
        let ranks = [(); 2].map(|()| Rank::new(transport, fabric.add_host(), |settings| settings));
        let ([a, b], all) = (&ranks, ranks.each_ref());
        let (endpoint, window) =
            (a.connect(b), b.context.allocate_window(1 << 20, Rights::ReadWrite));
        let remote = endpoint.remote_window(window.as_ref().unwrap().key()).unwrap();
        for (rank, limited) in ranks.iter().zip(limited) {
            rank.device.verbs().set_lock_limit(limited.then_some(0));
        }
        a.assert_reaches(&endpoint, b);
        let bytes = finish(&all, remote.put(0, pattern(1, 1 << 20))).unwrap();
        endpoint.fence();
        assert!(finish(&all, remote.get(0, 1 << 20, vec![0; 1 << 20])).unwrap() == bytes);
        if limited[0] && has_remote_access(transport) {
            assert_names_the_limit(a.context.allocate_window(4096, Rights::Read));
            a.device.verbs().set_lock_limit(None);
            a.context.allocate_window(4096, Rights::Read).unwrap();
        }
    }
}

/// In a process of its own, because root has no limit and cannot become root again.
#[test]
#[ignore = "needs an RDMA device"]
fn card_with_64_kib_of_lockable_memory() {
    if Parent::of_this_process().is_none() {
        return Peer::spawn("limited").finish();
    }
    let limit = |bytes| Rlimit { current: Some(bytes), maximum: Some(64 << 20) };
    setrlimit(Resource::Memlock, limit(64 << 10)).unwrap();
    // SAFETY: neither call has a precondition.
    assert!(unsafe { libc::geteuid() != 0 || libc::setuid(65534) == 0 });
    let devices = format!("lo,{}", Card::first().unwrap().port().name);
    let context = |list| Context::builder().transports(list).net_devices(&devices).build().unwrap();
    let (rc, ud, any) = (context("rc"), context("ud"), context("^sm"));
    assert_names_the_limit(rc.worker());
    assert_names_the_limit(ud.worker());
    assert_names_the_limit(rc.allocate_window(1 << 20, Rights::Read));

    let transport_of = |context: &Context| {
        let [sender, receiver] = [(); 2].map(|()| context.worker().unwrap());
        let window = context.map_window(pattern(1, 1 << 20), Rights::Read).unwrap();
        let endpoint = sender.connect(receiver.address()).unwrap();
        let get = endpoint.remote_window(window.key()).unwrap().get(0, 1 << 20, vec![0; 1 << 20]);
        assert!(get.wait_timeout(TIMEOUT).unwrap() == pattern(1, 1 << 20));
        endpoint.transport()
    };
    assert_eq!(transport_of(&any), Some("tcp"));
    setrlimit(Resource::Memlock, limit(64 << 20)).unwrap();
    assert_eq!([&rc, &ud].map(transport_of), [Some("rc"), Some("ud")]);
}
