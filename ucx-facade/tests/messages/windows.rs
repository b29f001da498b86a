//! Put, get and atomics, on memory that is mapped and on memory that the target serves.

use std::sync::atomic::Ordering;

use ucx_facade::{Atomic, AtomicWord, Cancel, ErrorKind, RemoteWindow, Rights, Window};

use crate::common::rdma::has_remote_access;
use crate::common::{TIMEOUT, on_transports, pattern, seeded};
use crate::pair::{BRIEFLY, FRAGMENTED, LONG, Pair, SHORT, assert_intact, failure, room};

on_transports!([shm, tcp, loopback, device, rdma]:
    puts_and_gets_of_every_size_move_exactly_their_bytes,
    every_atomic_gives_the_old_value_and_leaves_the_new,
    fenced_accesses_agree_with_a_model,
    forbidden_accesses_change_nothing,
    an_empty_window_allows_only_empty_accesses,
);
// Soft-RoCE has carried out the get before the call returns.
on_transports!([shm, tcp, loopback, device, rc, ud, dc, card_ud]: accesses_end_with_their_endpoint);
// An RDMA device that denies an access fails the endpoint, and needs nothing of the target: see `rdma`.
on_transports!([shm, tcp, loopback, device, ud, card_ud]:
    a_dropped_window_denies_every_access,
    a_long_put_to_a_dropped_window_harms_no_later_one,
    a_key_that_claims_too_much_is_found_out,
);
on_transports!([shm, tcp, ud, card_ud]:
    a_flush_waits_until_the_target_has_the_puts,
    a_fence_holds_a_direct_put_behind_one_that_is_on_its_way,
    a_close_waits_for_puts_and_tells_of_a_denied_one,
    a_get_can_be_cancelled_and_an_atomic_given_up,
);
on_transports!([shm, tcp, rdma]: blocking_forms_work_while_the_target_makes_no_call);

/// A window that the library has allocated, and one that it has mapped.
fn windows(pair: &Pair, len: usize, rights: Rights) -> [(Window, RemoteWindow); 2] {
    let context = &pair.context;
    [context.allocate_window(len, rights), context.map_window(vec![0; len], rights)].map(|window| {
        let window = window.unwrap();
        let remote = pair.endpoint.remote_window(window.key()).unwrap();
        (window, remote)
    })
}

/// A window that only its own process reaches. On one host, those are the ones that the kernel's copy has no room to list.
fn served(pair: &Pair, len: usize, rights: Rights) -> (Window, RemoteWindow) {
    let map = |len| pair.context.map_window(vec![0; len], rights).unwrap();
    let is_listed =
        |window: &Window| pair.endpoint.remote_window(window.key()).unwrap().is_direct();
    let listed: Vec<_> = std::iter::repeat_with(|| map(1)).take_while(is_listed).collect();
    let window = map(len);
    drop(listed);
    let remote = pair.endpoint.remote_window(window.key()).unwrap();
    assert!(!remote.is_direct());
    (window, remote)
}

fn contents(window: &Window) -> Vec<u8> {
    let mut bytes = vec![0; window.len()];
    window.read(0, &mut bytes).unwrap();
    bytes
}

/// The error of a put, which may come only with the flush.
fn put_and_flush(pair: &Pair, remote: &RemoteWindow, offset: u64) -> Result<(), ucx_facade::Error> {
    pair.finish(remote.put(offset, &[1; 8]))?;
    pair.finish(pair.endpoint.flush())
}

fn puts_and_gets_of_every_size_move_exactly_their_bytes(transport: &str) {
    let pair = Pair::stepped(transport);
    let [allocated, mapped] = windows(&pair, LONG + 10, Rights::ReadWrite);
    let by_device = transport == "device" || has_remote_access(transport);
    let is_direct = by_device || matches!(transport, "shm" | "loopback");
    assert_eq!((allocated.1.is_direct(), mapped.1.is_direct()), (is_direct, is_direct));
    for (window, remote) in [allocated, mapped] {
        let mut expected = vec![0; window.len()];
        for len in [LONG, FRAGMENTED, 65_536, 32_768, 16_384, 16_368, SHORT, 9, 8, 4, 1, 0] {
            pair.succeed(remote.put(3, pattern(len as u64, len)));
            pair.succeed(pair.sender.flush());
            expected[3..][..len].copy_from_slice(&pattern(len as u64, len));
            assert!(contents(&window) == expected, "after a put of {len} bytes");
            assert_intact(&pair.succeed(remote.get(3, len, room(len + 5))), len as u64, len);
        }
        assert!(window.into_vec() == expected);
    }
}

fn every_atomic_gives_the_old_value_and_leaves_the_new(transport: &str) {
    fn check<W: AtomicWord>(pair: &Pair, (window, remote): &(Window, RemoteWindow)) {
        let word = W::truncate;
        let steps = [
            (Atomic::Swap(word(u64::MAX)), u64::MAX),
            (Atomic::Add(word(13)), 12),
            (Atomic::And(word(0b0110)), 0b0100),
            (Atomic::Or(word(0b0011)), 0b0111),
            (Atomic::Xor(word(0b1010)), 0b1101),
            (Atomic::CompareSwap { expected: word(12), new: word(99) }, 13),
            (Atomic::CompareSwap { expected: word(13), new: word(0) }, 0),
        ];
        for fetching in [true, false] {
            let mut old = 0;
            for (atomic, new) in steps {
                if fetching {
                    assert_eq!(pair.succeed(remote.fetch(8, atomic)).into(), old);
                } else {
                    pair.succeed(remote.post(8, atomic));
                    pair.succeed(pair.endpoint.flush());
                }
                old = word(new).into();
                let now = match size_of::<W>() {
                    4 => window.atomic_u32(8).unwrap().load(Ordering::SeqCst).into(),
                    _ => window.atomic_u64(8).unwrap().load(Ordering::SeqCst),
                };
                assert_eq!(now, old);
                let beside = contents(window);
                assert!(beside[..8].iter().chain(&beside[8 + size_of::<W>()..]).all(|&b| b == 0));
            }
        }
    }
    let pair = Pair::stepped(transport);
    for window in windows(&pair, 24, Rights::ReadWrite) {
        check::<u32>(&pair, &window);
        check::<u64>(&pair, &window);
    }
}

fn fenced_accesses_agree_with_a_model(transport: &str) {
    const LEN: usize = 300_000;
    let (pair, mut random) = (Pair::stepped(transport), seeded());
    let windows = windows(&pair, LEN, Rights::ReadWrite);
    let (mut models, mut gets, mut fetches) =
        ([vec![0; LEN], vec![0; LEN]], Vec::new(), Vec::new());
    for step in 0..600 {
        let which = random.usize(..2);
        let (remote, model) = (&windows[which].1, &mut models[which]);
        let offset = random.usize(..8) * 8;
        let len = random.usize(..LEN - offset) >> random.usize(..16);
        match random.u8(..3) {
            0 => {
                model[offset..][..len].copy_from_slice(&pattern(step, len));
                drop(remote.put(offset as u64, pattern(step, len)));
            }
            1 => gets
                .push((remote.get(offset as u64, len, room(len)), model[offset..][..len].to_vec())),
            _ => {
                let word: &mut [u8; 8] = model[offset..].first_chunk_mut().unwrap();
                let old = u64::from_ne_bytes(*word);
                *word = old.wrapping_add(step).to_ne_bytes();
                fetches.push((remote.fetch(offset as u64, Atomic::Add(step)), old));
            }
        }
        pair.endpoint.fence();
        pair.step(random.usize(..3));
    }
    pair.succeed(pair.endpoint.flush());
    assert!(gets.into_iter().all(|(get, bytes)| get.is_complete() && get.wait().unwrap() == bytes));
    assert!(fetches.into_iter().all(|(fetch, old)| fetch.is_complete() && fetch.wait() == Ok(old)));
    assert!(windows.iter().map(|(window, _)| contents(window)).eq(models));
}

fn forbidden_accesses_change_nothing(transport: &str) {
    let pair = Pair::stepped(transport);
    let add = Atomic::Add(1_u64);
    for (window, remote) in windows(&pair, 64, Rights::ReadWrite) {
        for offset in [57, 64, 65, 1 << 40, u64::MAX - 7, u64::MAX] {
            assert_eq!(failure(remote.put(offset, &[1; 8]).wait()), ErrorKind::Access);
            assert_eq!(failure(remote.get(offset, 8, room(8)).wait()), ErrorKind::Access);
            assert_eq!(failure(remote.fetch(offset, add).wait()), ErrorKind::Access);
        }
        let misaligned = remote.post(4, add).wait().unwrap_err();
        assert!(misaligned.to_string().contains("not aligned"), "{misaligned}");
        assert_eq!(failure(remote.fetch(2, Atomic::Add(1_u32)).wait()), ErrorKind::Access);
        assert_eq!(failure(remote.get(0, 9, Box::from([0; 8])).wait()), ErrorKind::InvalidInput);
        assert_eq!(failure(window.write(57, &[1; 8])), ErrorKind::Access);
        assert_eq!(failure(window.atomic_u64(4)), ErrorKind::Access);
        assert_eq!(contents(&window), [0; 64]);
    }
    for rights in [Rights::Read, Rights::Write] {
        for (window, remote) in windows(&pair, 8, rights) {
            assert_eq!(failure(remote.post(0, add).wait()), ErrorKind::Access);
            assert_eq!(pair.finish(remote.get(0, 8, room(8))).is_ok(), rights == Rights::Read);
            assert_eq!(put_and_flush(&pair, &remote, 0).is_ok(), rights == Rights::Write);
            assert_eq!(contents(&window), [u8::from(rights == Rights::Write); 8]);
        }
    }
    pair.assert_drained();
}

fn a_dropped_window_denies_every_access(transport: &str) {
    let pair = Pair::stepped(transport);
    let old = windows(&pair, 64, Rights::ReadWrite)
        .map(|(window, remote)| (window.key().to_vec(), remote));
    // These take over the ids, the descriptor and perhaps the address.
    let new = windows(&pair, 64, Rights::ReadWrite);
    for (key, opened_before) in old {
        for remote in [opened_before, pair.endpoint.remote_window(&key).unwrap()] {
            let error = put_and_flush(&pair, &remote, 0).unwrap_err();
            assert_eq!((error.kind(), error.peer().is_some()), (ErrorKind::Access, true));
            assert_eq!(failure(pair.finish(remote.get(0, 8, room(8)))), ErrorKind::Access);
            assert_eq!(
                failure(pair.finish(remote.fetch(0, Atomic::Add(1_u32)))),
                ErrorKind::Access
            );
            pair.succeed(pair.endpoint.flush());
        }
    }
    assert!(new.iter().all(|(window, _)| contents(window) == [0; 64]));
    pair.assert_drained();
}

/// Each byte of the key is changed in turn, and its checksum made to fit.
fn a_long_put_to_a_dropped_window_harms_no_later_one(transport: &str) {
    let pair = Pair::stepped(transport);
    let [_, (dropped, stale)] = windows(&pair, LONG, Rights::ReadWrite);
    drop(dropped);
    let [_, (window, remote)] = windows(&pair, 2 * LONG, Rights::ReadWrite);
    let denied = pair.finish(stale.put(0, pattern(1, LONG))).map_err(ucx_facade::Error::from);
    assert_eq!(failure(denied.and_then(|_| pair.finish(pair.endpoint.flush()))), ErrorKind::Access);
    assert!(contents(&window) == vec![0; 2 * LONG]);

    let puts =
        [(LONG, 2), (0, 3)].map(|(offset, seed)| remote.put(offset as u64, pattern(seed, LONG)));
    puts.into_iter().for_each(|put| drop(pair.succeed(put)));
    pair.succeed(pair.endpoint.flush());
    assert!(contents(&window) == [pattern(3, LONG), pattern(2, LONG)].concat());
}

fn a_key_that_claims_too_much_is_found_out(transport: &str) {
    let pair = Pair::stepped(transport);
    for (window, _) in windows(&pair, 64, Rights::Read) {
        let (key, mut opened) = (window.key(), 0);
        for (position, flip) in (0..key.len() - 4).flat_map(|at| [2, 0x80].map(|flip| (at, flip))) {
            let mut forged = key.to_vec();
            forged[position] ^= flip;
            assert_eq!(failure(pair.endpoint.remote_window(&forged)), ErrorKind::Access);
            let (body, sum) = forged.split_last_chunk_mut().unwrap();
            *sum = crc32fast::hash(body).to_le_bytes();
            let Ok(remote) = pair.endpoint.remote_window(&forged) else { continue };
            opened += 1;
            assert_eq!(failure(put_and_flush(&pair, &remote, 0)), ErrorKind::Access);
            assert_eq!(failure(pair.finish(remote.get(64, 8, room(8)))), ErrorKind::Access);
            let is_the_secret = (12..20).contains(&position);
            if is_the_secret && !remote.is_direct() {
                assert_eq!(failure(pair.finish(remote.get(0, 8, room(8)))), ErrorKind::Access);
            }
        }
        assert!(opened > 60);
        assert_eq!(contents(&window), [0; 64]);
    }
    pair.assert_drained();
}

fn an_empty_window_allows_only_empty_accesses(transport: &str) {
    let pair = Pair::stepped(transport);
    for (_window, remote) in windows(&pair, 0, Rights::ReadWrite) {
        pair.succeed(remote.put(0, ""));
        assert_eq!(pair.succeed(remote.get(0, 0, Vec::new())), []);
        assert_eq!(failure(remote.put(0, "x").wait()), ErrorKind::Access);
    }
    assert_eq!(failure(pair.context.allocate_window(usize::MAX, Rights::Read)), ErrorKind::Limit);
}

fn accesses_end_with_their_endpoint(transport: &str) {
    let pair = Pair::stepped(transport);
    let [(_allocated, direct), (_mapped, served)] = windows(&pair, LONG, Rights::ReadWrite);
    if served.is_direct() {
        // A device would finish the get by itself. This holds it back, since only the target can do it.
        drop(served.fetch(0, Atomic::Or(0_u32)));
        pair.endpoint.fence();
    }
    let open = served.get(0, LONG, room(LONG));
    pair.endpoint.fence();
    let queued = direct.put(0, "behind the fence");
    pair.succeed(pair.endpoint.force_close());
    assert_eq!(failure(open.wait()), ErrorKind::Cancelled);
    assert_eq!(failure(queued.wait()), ErrorKind::Cancelled);
    drop(pair);
    assert!(
        direct.put(0, "late").wait().is_err() && served.post(0, Atomic::Or(1_u32)).wait().is_err()
    );
}

fn a_flush_waits_until_the_target_has_the_puts(transport: &str) {
    let pair = Pair::stepped(transport);
    let (window, remote) = served(&pair, 8, Rights::Write);
    remote.put(0, &[7; 8]).wait_timeout(TIMEOUT).unwrap();
    let flush = pair.endpoint.flush();
    assert!(!flush.completes_by(BRIEFLY));
    pair.succeed(flush);
    assert_eq!(contents(&window), [7; 8]);
}

fn a_fence_holds_a_direct_put_behind_one_that_is_on_its_way(transport: &str) {
    let pair = Pair::stepped(transport);
    let ([(flag, to_flag), _], (data, to_data)) =
        (windows(&pair, 8, Rights::Write), served(&pair, 8, Rights::Write));
    to_data.put(0, &[7; 8]).wait_timeout(TIMEOUT).unwrap();
    pair.sender.fence();
    let raise = to_flag.put(0, &[1; 8]);
    assert_eq!(raise.completes_by(BRIEFLY), !to_flag.is_direct());
    assert_eq!(contents(&flag), [0; 8]);
    pair.until(|| contents(&flag) == [1; 8]);
    assert_eq!(contents(&data), [7; 8]);
}

fn a_close_waits_for_puts_and_tells_of_a_denied_one(transport: &str) {
    let pair = Pair::stepped(transport);
    let (window, remote) = served(&pair, LONG, Rights::Write);
    drop(remote.put(0, pattern(1, LONG)));
    pair.succeed(pair.endpoint.close(TIMEOUT));
    assert_intact(&contents(&window), 1, LONG);

    let pair = pair.another_sender();
    let remote = pair.endpoint.remote_window(window.key()).unwrap();
    drop(window);
    pair.succeed(remote.put(0, "too late"));
    assert_eq!(failure(pair.finish(pair.endpoint.close(TIMEOUT))), ErrorKind::Access);
}

fn a_get_can_be_cancelled_and_an_atomic_given_up(transport: &str) {
    let pair = Pair::stepped(transport);
    let (_window, remote) = served(&pair, LONG, Rights::Read);
    let get = remote.get(0, LONG, room(LONG));
    assert_eq!(get.cancel(), Cancel::Cancelled);
    assert_eq!(failure(remote.get_blocking(0, &mut [0; 8], BRIEFLY)), ErrorKind::TimedOut);
    let [_, (_window, remote)] = windows(&pair, 8, Rights::ReadWrite);
    let fetch = remote.fetch(0, Atomic::Add(5_u64));
    assert_eq!(fetch.cancel(), Cancel::TooLate);
    let error = fetch.wait_timeout(BRIEFLY).unwrap_err();
    assert!(error.may_yet_happen(), "{error}");
    assert_eq!(pair.succeed(remote.fetch(0, Atomic::Add(0_u64))), 5);
    pair.assert_drained();
}

fn blocking_forms_work_while_the_target_makes_no_call(transport: &str) {
    let pair = Pair::new(transport);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    for (_window, remote) in windows(&pair, LONG + 8, Rights::ReadWrite) {
        remote.put_blocking(8, &pattern(1, LONG), TIMEOUT).unwrap();
        pair.endpoint.fence();
        let mut bytes = vec![0; LONG];
        remote.get_blocking(8, &mut bytes, TIMEOUT).unwrap();
        assert_intact(&bytes, 1, LONG);
        runtime.block_on(async {
            remote.put(0, &[1; 4]).await.unwrap();
            pair.endpoint.flush().await.unwrap();
            assert_eq!(remote.fetch(0, Atomic::Swap(0x0202_0202_u32)).await, Ok(0x0101_0101));
            assert_eq!(remote.get(0, 4, room(4)).await.unwrap(), [2; 4]);
        });
    }
}
