//! Devices that access memory.

use std::sync::atomic::Ordering;
use std::thread;

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use uct_ib::verbs::{Atomicity, Verbs};
use uct_ib_verbs::Card;
use ucx_facade::raw::RawBuffer;
use ucx_facade::{Atomic, ErrorKind, Rights};

use crate::common::rdma::{Rank, fabric, finish, on_device};
use crate::common::{TIMEOUT, on_transports, pattern};

on_transports!([rc, dc, card_rc]:
    windows_and_long_messages_need_nothing_of_their_owner,
    a_denied_access_fails_only_its_endpoint,
);
on_transports!([rc, dc]: atomics_hold_against_the_owners_whatever_the_device_promises);
on_transports!([cards]: the_cache_serves_a_buffer_until_it_is_remapped);

/// Calls a function that is generic over the device with the two ranks that `transport` means.
macro_rules! with_ranks {
    ($transport:expr, $test:ident) => {
        if $transport.starts_with("card_") {
            $test([(); 2].map(|()| Rank::new($transport, Card::first().unwrap(), |s| s)))
        } else {
            let fabric = fabric();
            $test([(); 2].map(|()| Rank::new($transport, fabric.add_host(), |s| s)))
        }
    };
}

fn windows_and_long_messages_need_nothing_of_their_owner(transport: &str) {
    fn test<V: Verbs>([origin, owner]: [Rank<V>; 2]) {
        const LEN: usize = 1 << 20;
        let (endpoint, back) = (origin.connect(&owner), owner.connect(&origin));
        let window = owner.context.map_window(vec![0; LEN], Rights::ReadWrite).unwrap();
        let remote = endpoint.remote_window(window.key()).unwrap();
        let send = back.send(1, pattern(2, LEN));
        finish(&[&origin, &owner], back.flush()).unwrap();
        // The owner has no helper, and is not called again.
        finish(&[&origin], remote.put(0, pattern(1, LEN))).unwrap();
        assert!(finish(&[&origin], remote.get(0, LEN, vec![0; LEN])).unwrap() == pattern(1, LEN));
        assert!(
            finish(&[&origin], origin.worker.recv(1, vec![0; LEN])).unwrap().1 == pattern(2, LEN)
        );
        finish(&[&origin, &owner], send).unwrap();
    }
    with_ranks!(transport, test);
}

fn a_denied_access_fails_only_its_endpoint(transport: &str) {
    fn test<V: Verbs>([origin, owner]: [Rank<V>; 2]) {
        let (ranks, bystander) = ([&origin, &owner], origin.connect(&owner));
        for is_put in [true, false] {
            let endpoint = origin.connect(&owner);
            let window = owner.context.map_window(vec![7; 64], Rights::ReadWrite).unwrap();
            let remote = endpoint.remote_window(window.key()).unwrap();
            let bytes = window.into_vec();
            let error = match is_put {
                true => finish(&ranks, remote.put(0, vec![1; 8])).unwrap_err().error,
                false => finish(&ranks, remote.get(0, 8, vec![0; 8])).unwrap_err().error,
            };
            assert_eq!((error.kind(), error.peer().is_some()), (ErrorKind::Access, true));
            assert_eq!(finish(&ranks, endpoint.closed()), Err(error));
            assert_eq!(bytes, [7; 64]);
            origin.assert_reaches(&bystander, &owner);
        }
    }
    with_ranks!(transport, test);
}

/// The software device's atomics lose updates unless it says that they are global.
fn atomics_hold_against_the_owners_whatever_the_device_promises(transport: &str) {
    const ROUNDS: u64 = 2000;
    for atomicity in [Atomicity::None, Atomicity::Device, Atomicity::Global] {
        let fabric = fabric();
        let device =
            || uct_ib::Device::new(fabric.add_host_with(|port| port.atomicity = atomicity));
        let [origin, owner] = [(); 2].map(|()| on_device(transport, &device().unwrap(), false));
        let owner = owner.build().unwrap();
        let (worker, window) =
            (owner.worker().unwrap(), owner.allocate_window(8, Rights::ReadWrite).unwrap());
        let (address, key, word) = (worker.address(), window.key(), window.atomic_u64(0).unwrap());
        let mut own = 0;
        thread::scope(|scope| {
            let adder = scope.spawn(move || {
                let worker = origin.build().unwrap().worker().unwrap();
                let endpoint = worker.connect(address).unwrap();
                let remote = endpoint.remote_window(key).unwrap();
                (0..ROUNDS).for_each(|_| drop(remote.post(0, Atomic::Add(1_u64))));
                endpoint.flush().wait_timeout(TIMEOUT).unwrap();
            });
            while !adder.is_finished() {
                own += u64::from(word.fetch_add(1, Ordering::Relaxed) < u64::MAX);
            }
        });
        assert_eq!(word.load(Ordering::SeqCst), own + ROUNDS, "{atomicity:?}");
    }
}

/// Only a real device pins pages, and so would send the old ones.
fn the_cache_serves_a_buffer_until_it_is_remapped(transport: &str) {
    const LEN: usize = 512 << 10;
    let [sender, receiver] = [(); 2].map(|()| Rank::new(transport, Card::first().unwrap(), |s| s));
    let (ranks, endpoint) = ([&sender, &receiver], sender.connect(&receiver));
    let (mut address, mut flags) = (std::ptr::null_mut(), MapFlags::PRIVATE);
    for mapping in 0..3 {
        // SAFETY: it replaces only this test's own mapping, which no operation is using.
        address =
            unsafe { mmap_anonymous(address, LEN, ProtFlags::READ | ProtFlags::WRITE, flags) }
                .unwrap();
        flags |= MapFlags::FIXED;
        for tag in [2 * mapping, 2 * mapping + 1] {
            // SAFETY: the mapping is that long, and stays as it is until the send is over.
            let send = endpoint.send(tag, unsafe {
                address.cast::<u8>().copy_from(pattern(tag, LEN).as_ptr(), LEN);
                RawBuffer::new(address.cast(), LEN)
            });
            assert!(
                finish(&ranks, receiver.worker.recv(tag, vec![0; LEN])).unwrap().1
                    == pattern(tag, LEN)
            );
            finish(&ranks, send).unwrap();
        }
    }
    // With no memory windows, RC registers a send's buffer outside the cache.
    let is_cached = transport == "card_ud" || sender.device.verbs().port().max_window > 0;
    let stats = sender.device.cache_stats();
    let expected = if is_cached { (3, 3, 2) } else { (0, 0, 0) };
    assert_eq!((stats.hits, stats.misses, stats.invalidations), expected, "{stats:?}");
    // SAFETY: nothing uses it any more.
    unsafe { munmap(address, LEN) }.unwrap();
}

#[test]
#[ignore = "needs 11 GiB of memory"]
fn a_message_of_5_gib_arrives_whole() {
    const LEN: usize = 5 << 30;
    // Its length is no power of two, so a piece that lands in another's place shows.
    let unit = pattern(1, (1 << 20) + 1);
    let (mut data, mut room) = (unit.repeat(LEN.div_ceil(unit.len())), Vec::with_capacity(LEN));
    data.truncate(LEN);
    for transport in ["rc", "ud"] {
        let fabric = fabric();
        let [sender, receiver] = [(); 2].map(|()| Rank::new(transport, fabric.add_host(), |s| s));
        let (ranks, endpoint) = ([&sender, &receiver], sender.connect(&receiver));
        let (send, receive) = (endpoint.send(1, data), receiver.worker.recv(1, room));
        let start = std::time::Instant::now();
        while !receive.is_complete() {
            assert!(start.elapsed() < 10 * TIMEOUT, "gave up waiting");
            _ = sender.worker.progress() + receiver.worker.progress();
        }
        (room, data) = (receive.wait().unwrap().1, finish(&ranks, send).unwrap());
        assert!(room == data, "over {transport}");
        room.fill(0);
    }
}
