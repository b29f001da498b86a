//! A peer reads an exposed buffer, and nothing else, for as long as it is exposed.

use std::collections::HashSet;
use std::ptr::NonNull;

use uct_api::ErrorKind;
use uct_api::conformance::pattern;
use uct_ib::Device;
use uct_ib::rcache::{Builder, Invalidation};
use uct_ib::verbs::Access;
use uct_ib_sim::{Call, Fabric};

use crate::reach::{self, LEN, assert_exact, place_of, read};
use crate::support::{Kind, MILLISECOND, Net, Worker};
use crate::{DC, on_reliable};

/// How a buffer gets its rkey.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    Window,
    DeviceWithoutWindows,
    NoCache,
}

/// A network with a reader and a sender.
fn pair(kind: Kind, way: Way, seed: u64) -> (Net, Worker, Worker) {
    let mut net = Net::new(kind, seed);
    net.caches = way != Way::NoCache;
    let reader = net.add();
    let sender = net.add_with(|port| {
        if way == Way::DeviceWithoutWindows {
            port.max_window = 0;
        }
    });
    (net, reader, sender)
}

fn each_way(test: impl Fn(Kind, Way)) {
    on_reliable(|kind| {
        for way in [Way::Window, Way::DeviceWithoutWindows, Way::NoCache] {
            println!("{way:?}");
            test(kind, way);
        }
    });
}

#[test]
fn an_rkey_opens_no_other_byte() {
    each_way(|kind, way| {
        let (mut net, reader, sender) = pair(kind, way, 1);
        reach::an_rkey_opens_no_other_byte(&mut net, [reader.node, sender.node]);
        assert_eq!(sender.host.stats().binds, u64::from(way == Way::Window));
    });
}

#[test]
fn the_rkey_dies_with_its_exposure() {
    each_way(|kind, way| {
        let (mut net, reader, sender) = pair(kind, way, 1);
        reach::the_rkey_dies_with_its_exposure(&mut net, [reader.node, sender.node]);
    });
}

#[test]
fn a_registered_window_opens_no_other_byte() {
    on_reliable(|kind| {
        let (mut net, reader, owner) = pair(kind, Way::Window, 1);
        let (near, _) = net.link(reader.node, owner.node);
        let (window, place) = net.window(&owner, near, LEN).unwrap();
        assert_exact(&mut net, [reader.node, owner.node], place, &window.read(0, LEN));
    });
}

#[test]
fn only_the_two_tables_stay_open_and_they_show_no_rkey() {
    each_way(|kind, way| {
        let (mut net, reader, sender) = pair(kind, way, 1);
        let tables = [&reader, &sender].map(|worker| worker.host.exposed());
        let rights: HashSet<_> = tables[1].iter().map(|(span, to)| (span.size(), *to)).collect();
        assert_eq!(
            rights,
            [(32 << 10, Access::REMOTE_READ), (36 << 10, Access::REMOTE_WRITE)].into()
        );

        let (near, far) = net.link(sender.node, reader.node);
        let (window, place) = net.window(&reader, near, LEN).unwrap();
        let rkey = net.expose(near, &pattern(1, LEN)).unwrap();
        let get = net.rndv_get(far, rkey, 0, LEN).unwrap();
        assert_eq!(net.completion(far, get), Ok(()));
        for token in [net.put(near, &pattern(2, LEN), place), net.get(near, place, LEN)] {
            assert_eq!(net.completion(near, token.unwrap()), Ok(()));
        }
        net.carry(near, far, 100, 5000);

        let (table, _) = tables[1].iter().find(|table| table.1 == Access::REMOTE_READ).unwrap();
        let start = std::ptr::with_exposed_provenance::<u32>(table.start());
        // SAFETY: the transport keeps the table, and nothing runs meanwhile.
        let words = unsafe { std::slice::from_raw_parts(start, table.size() / 4) };
        assert!(!words.contains(&(place_of(rkey).key as u32)));

        net.transport(sender.node).release(near.link, rkey);
        drop(window);
        assert_eq!([&reader, &sender].map(|worker| worker.host.exposed()), tables);
    });
}

#[test]
fn a_revocation_that_races_with_a_get_never_fails_the_link() {
    each_way(|kind, way| {
        let mut outcomes = HashSet::new();
        for seed in 0..8 {
            let (mut net, reader, sender) = pair(kind, way, seed);
            let (near, far) = net.link(sender.node, reader.node);
            for steps in 0..8 {
                let bytes = pattern(steps, LEN);
                let rkey = net.expose(near, &bytes).unwrap();
                let get = net.rndv_get(far, rkey, 0, LEN).unwrap();
                for _ in 0..steps {
                    net.step();
                }
                let revoked = net.transport(sender.node).try_revoke(near.link, rkey);
                let was_read = net.completion(far, get).is_ok();
                assert!(!was_read || !revoked && net.buffer(far, get) == bytes);
                outcomes.insert((revoked, was_read));

                // Even if it was refused, it keeps the reader from starting more.
                let late = net.rndv_get(far, rkey, 0, LEN).unwrap();
                assert_eq!(net.completion(far, late).unwrap_err().kind(), ErrorKind::Access);
                net.transport(sender.node).release(near.link, rkey);
                net.exchange(near, far);
            }
        }
        assert!(outcomes.contains(&(true, false)) && outcomes.contains(&(false, true)));
    });
}

#[test]
fn a_reader_that_is_stopped_after_its_claim_does_not_meet_the_dead_rkey() {
    each_way(|kind, way| {
        let mut refusals = 0;
        for steps in 0..8 {
            let (mut net, reader, sender) = pair(kind, way, steps);
            let ((near, far), bytes) = (net.link(sender.node, reader.node), pattern(1, LEN));
            let rkey = net.expose(near, &bytes).unwrap();
            let get = net.rndv_get(far, rkey, 0, LEN).unwrap();
            for _ in 0..steps {
                net.step();
            }
            net.freeze(reader.node);
            net.pass(MILLISECOND);
            refusals += u32::from(!net.transport(sender.node).try_revoke(near.link, rkey));
            net.pass(MILLISECOND);
            net.transport(sender.node).revoke(near.link, rkey);
            net.thaw(reader.node);
            assert!(net.completion(far, get).is_err() || net.buffer(far, get) == bytes);
            net.exchange(near, far);
        }
        assert_eq!(refusals, 8);
    });
}

#[test]
fn an_abort_that_overtakes_a_dc_get_shows_as_a_reset() {
    for steps in 0..8 {
        let (mut net, reader, sender) = pair(DC, Way::Window, 1);
        let (near, far) = net.link(sender.node, reader.node);
        let rkey = net.expose(near, &pattern(1, LEN)).unwrap();
        net.rndv_get(far, rkey, 0, LEN).unwrap();
        for _ in 0..steps {
            net.step();
        }
        // The datagram with the reset comes later than any denial.
        sender.host.fail_next_calls(Call::PostSend, 1);
        net.abort(near);
        assert_eq!(net.failure(far).kind(), ErrorKind::Reset);
    }
}

#[test]
fn no_rkey_comes_twice_and_windows_are_reused() {
    on_reliable(|kind| {
        let (mut net, reader, sender) = pair(kind, Way::Window, 1);
        let (near, _) = net.link(sender.node, reader.node);
        let (bytes, mut rkeys) = (pattern(1, LEN), HashSet::new());
        let before = sender.host.stats().registrations;
        for _ in 0..600 {
            let transport = net.transport(sender.node);
            // SAFETY: the bytes outlive the rkey.
            let rkey =
                unsafe { transport.expose(near.link, NonNull::from(&bytes[..]).into()) }.unwrap();
            transport.release(near.link, rkey);
            assert!(rkeys.insert(place_of(rkey).key));
        }
        let stats = sender.host.stats();
        assert_eq!((stats.registrations - before, stats.mws.peak), (1, 1));
        // The last use of each of four windows has no unbind.
        assert_eq!(stats.binds, 2 * 600 - 4);
    });
}

#[test]
fn a_window_that_fails_gives_way_to_a_region_and_that_to_a_copy() {
    on_reliable(|kind| {
        for call in [Call::Register, Call::CreateMw, Call::Bind] {
            let (mut net, reader, sender) = pair(kind, Way::Window, 1);
            let ((near, far), bytes) = (net.link(sender.node, reader.node), pattern(1, LEN));
            sender.host.fail_next_calls(call, 1);
            let rkey = net.expose(near, &bytes).unwrap();
            assert_eq!(sender.host.stats().mws.live, 0, "{call:?}");
            assert_exact(&mut net, [reader.node, sender.node], place_of(rkey), &bytes);

            sender.host.fail_next_calls(Call::Register, u32::MAX);
            assert_eq!(net.expose(near, &bytes), None);
            net.exchange(near, far);
        }
    });
}

#[test]
fn a_window_that_cannot_be_unbound_is_freed() {
    on_reliable(|kind| {
        let (mut net, reader, sender) = pair(kind, Way::Window, 1);
        let (near, far) = net.link(sender.node, reader.node);
        let rkeys = [1, 2, 3, 4].map(|seed| net.expose(near, &pattern(seed, LEN)).unwrap());
        sender.host.fail_next_calls(Call::Bind, 3);
        for rkey in rkeys {
            net.transport(sender.node).release(near.link, rkey);
        }
        // After three failures the worker does without windows.
        assert!(net.expose(near, &pattern(5, LEN)).is_some());
        assert_eq!(sender.host.stats().mws.live, 0);
        assert_eq!(read(&mut net, far, place_of(rkeys[0]), 8), None);
    });
}

#[test]
fn safe_code_gets_no_cache_that_relies_on_its_reports() {
    let host = Fabric::new(1, Default::default()).add_host();
    let made = |mode| Device::with_cache(host.clone(), Builder::new(mode)).map(drop);
    for mode in [Invalidation::Host, Invalidation::Explicit] {
        assert_eq!(made(mode).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    assert_eq!([Invalidation::Userfaultfd, Invalidation::None].map(made), [Ok(()); 2]);
}

#[test]
fn a_pinned_region_has_no_remote_rights() {
    let host = Fabric::new(1, Default::default()).add_host();
    let (device, bytes) = (Device::new(host.clone()).unwrap(), pattern(1, LEN));
    // SAFETY: the bytes are borrowed.
    let _pinned = unsafe { device.pin(bytes[..].into(), Access::all()) }.unwrap();
    assert_eq!((host.stats().regions.live, host.exposed()), (1, Vec::new()));
}
