//! Lists of blocks with a notification, fences before messages, and windows over what the program has.

use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};
use ucx_facade::sim::{Clock, Helper};
use ucx_facade::{ErrorKind, Fill, Notification, Rights, Window};

use crate::common::{builder, on_transports, pattern};
use crate::datatypes::with_reader;
use crate::pair::{LONG, Pair, failure, room, stepped};

on_transports!([shm, tcp, loopback, device, rdma]:
    a_notification_comes_once_all_blocks_are_there,
    a_list_that_fails_gives_no_notification,
    a_fence_keeps_messages_behind_puts,
    a_read_only_window_lends_its_elements);
on_transports!([shm, tcp, loopback]:
    a_file_is_a_window_even_if_it_shrinks,
    a_message_does_not_overtake_short_puts_that_have_completed);

const BLOCK: usize = 4096;
const BLOCKS: usize = 600;

/// Every other block, from the back.
fn places() -> impl Iterator<Item = std::ops::Range<u64>> {
    (0..BLOCKS).rev().map(|block| (2 * block * BLOCK) as u64..((2 * block + 1) * BLOCK) as u64)
}

fn blocks_in(window: &Window) -> Vec<u8> {
    let mut bytes = vec![0; BLOCKS * BLOCK];
    for (block, place) in bytes.chunks_mut(BLOCK).zip(places()) {
        window.read(place.start as usize, block).unwrap();
    }
    bytes
}

fn windows(pair: &Pair, len: usize) -> [Window; 2] {
    [
        pair.context.map_window(vec![0; len], Rights::ReadWrite),
        pair.context.allocate_window(len, Rights::ReadWrite),
    ]
    .map(Result::unwrap)
}

fn a_notification_comes_once_all_blocks_are_there(transport: &str) {
    let (pair, bytes) = (Pair::stepped(transport), pattern(1, BLOCKS * BLOCK));
    for window in windows(&pair, 2 * BLOCKS * BLOCK) {
        let (remote, told) =
            (pair.endpoint.remote_window(window.key()).unwrap(), Rc::new(Cell::new(0)));
        let (expected, count) = (bytes.clone(), told.clone());
        pair.receiver.set_handler(7, move |message| {
            assert!(message.header() == b"layer" && blocks_in(&window) == expected);
            if count.replace(count.get() + 1) == 1 {
                // The get is over, so this must not show in it.
                window.write(0, &vec![0; window.len()]).unwrap();
            }
        });
        drop(remote.put_blocks(places(), bytes.clone(), Some(Notification::new(7, b"layer"))));
        pair.succeed(pair.endpoint.flush());
        pair.until(|| told.get() == 1);

        let get =
            remote.get_blocks(places(), room(bytes.len()), Some(Notification::new(7, b"layer")));
        pair.until(|| told.get() == 2);
        assert!(pair.succeed(get) == bytes);
        pair.receiver.check_handlers().unwrap();
    }
    pair.assert_drained();
    assert_eq!(pair.sender.open_requests(), 0);
}

fn a_list_that_fails_gives_no_notification(transport: &str) {
    let (pair, notification) = (Pair::stepped(transport), Some(Notification::new(7, b"")));
    let [window, _] = windows(&pair, 2 * BLOCKS * BLOCK);
    let remote = pair.endpoint.remote_window(window.key()).unwrap();
    let put = |len| failure(pair.finish(remote.put_blocks(places(), vec![1; len], notification)));
    assert_eq!(put(BLOCKS * BLOCK - 1), ErrorKind::InvalidInput);
    assert_eq!(
        failure(pair.finish(remote.put_blocks(
            [0..1, remote.len()..remote.len() + 1],
            "ab",
            notification
        ))),
        ErrorKind::Access
    );
    assert_eq!(
        failure(pair.finish(remote.get_blocks(places(), room(BLOCK), notification))),
        ErrorKind::InvalidInput
    );
    assert!(window.into_vec().iter().all(|&byte| byte == 0));

    assert_eq!(put(BLOCKS * BLOCK), ErrorKind::Access);
    let _ = pair.finish(pair.endpoint.flush());
    pair.step(100);
    // There is no handler, so a notification would be an error here.
    pair.receiver.check_handlers().unwrap();
}

fn a_fence_keeps_messages_behind_puts(transport: &str) {
    let (pair, reader) = with_reader(transport);
    for (window, is_stream) in windows(&pair, 4 * LONG)
        .into_iter()
        .zip([false, true])
        .chain(windows(&pair, 4 * LONG).into_iter().zip([true, false]))
    {
        let (remote, bytes) =
            (pair.endpoint.remote_window(window.key()).unwrap(), pattern(1, 4 * LONG));
        drop(remote.put(0, bytes.clone()));
        pair.endpoint.fence();
        drop(if is_stream { pair.endpoint.stream_send("!") } else { pair.endpoint.send(1, "!") });
        let told = if is_stream {
            reader.stream_recv(room(1), Fill::All)
        } else {
            pair.receiver.recv(1, room(1))
        };
        pair.succeed(told);
        assert!(window.into_vec() == bytes, "the message has overtaken the put");
    }
}

fn a_message_does_not_overtake_short_puts_that_have_completed(transport: &str) {
    let pair = Pair::stepped(transport);
    let [window, _] = windows(&pair, 8000);
    let remote = pair.endpoint.remote_window(window.key()).unwrap();
    let told = pair.receiver.recv(1, room(0));
    for word in 0..1000_u64 {
        pair.succeed(remote.put(8 * word, word.to_ne_bytes().to_vec()));
    }
    drop(pair.endpoint.send(1, ""));
    pair.succeed(told);
    assert!(window.into_typed_vec::<u64>().into_iter().eq(0..1000));
}

fn a_read_only_window_lends_its_elements(transport: &str) {
    let (pair, elements) = (Pair::stepped(transport), Arc::<[u32]>::from([1, 2, 3]));
    let (words, text) = (
        pair.context.lend_window(elements).unwrap(),
        pair.context.lend_window(bytes::Bytes::from_static(b"static")).unwrap(),
    );
    assert_eq!((&words[..], &text[..]), (&[1, 2, 3][..], &b"static"[..]));

    let [to_words, to_text] =
        [words.key(), text.key()].map(|key| pair.endpoint.remote_window(key).unwrap());
    assert_eq!(pair.succeed(to_words.get(4, 8, [0_u32; 2])), [2, 3]);
    assert_eq!(pair.succeed(to_text.get(0, 6, room(6))), b"static");
    assert_eq!(failure(pair.finish(to_text.put(0, "x"))), ErrorKind::Access);
    assert_eq!(*words.into_inner(), [1, 2, 3]);
    assert_eq!(failure(pair.finish(to_words.get(0, 4, room(4)))), ErrorKind::Access);
}

fn a_file_is_a_window_even_if_it_shrinks(transport: &str) {
    let (pair, file) = (
        Pair::stepped(transport),
        File::from(memfd_create("window", MemfdFlags::CLOEXEC).unwrap()),
    );
    file.write_all_at(&pattern(1, LONG), 0).unwrap();
    let window = pair.context.map_file(&file, Rights::ReadWrite).unwrap();
    let (remote, mut bytes) = (pair.endpoint.remote_window(window.key()).unwrap(), [0; 3]);
    assert!(pair.succeed(remote.get(0, LONG, room(LONG))) == pattern(1, LONG));
    pair.succeed(remote.put(5, "new"));
    pair.succeed(pair.endpoint.flush());
    file.read_exact_at(&mut bytes, 5).unwrap();
    assert_eq!(&bytes, b"new");

    file.set_len(BLOCK as u64).unwrap();
    assert_eq!(failure(pair.finish(remote.get(0, LONG, room(LONG)))), ErrorKind::Access);
    assert_eq!(
        (failure(window.read(LONG - 3, &mut bytes)), failure(window.atomic_u64(0))),
        (ErrorKind::Access, ErrorKind::Access)
    );
    assert_eq!(pair.succeed(remote.get(5, 3, room(3))), b"new");
    assert_eq!(
        failure(pair.context.map_file(&file, Rights::Read).unwrap().write(0, b"x")),
        ErrorKind::Access
    );
}

/// Whether a request ends although only the origin runs.
fn ends_alone(pair: &Pair, is_complete: impl Fn() -> bool) -> bool {
    (0..1000).any(|_| {
        pair.sender.progress();
        is_complete()
    })
}

#[test]
fn a_list_with_a_notification_needs_no_target_that_is_away_and_uses_one_that_polls() {
    let (pair, bytes) = (Pair::stepped("shm"), pattern(1, BLOCKS * BLOCK));
    let [window, _] = windows(&pair, 2 * BLOCKS * BLOCK);
    let (remote, notification) =
        (pair.endpoint.remote_window(window.key()).unwrap(), Some(Notification::new(7, b"")));
    pair.receiver.set_handler(7, drop);
    pair.barrier();
    for target_polls in [false, true, false] {
        window.write(0, &vec![0; window.len()]).unwrap();
        let put = remote.put_blocks(places(), bytes.clone(), notification);
        if target_polls {
            pair.receiver.progress();
        }
        assert_eq!(ends_alone(&pair, || put.is_complete()), !target_polls);
        pair.succeed(put);
        assert!(blocks_in(&window) == bytes);

        let get = remote.get_blocks(places(), room(bytes.len()), notification);
        if target_polls {
            (0..3).for_each(|_| _ = pair.receiver.progress());
        }
        assert_eq!(ends_alone(&pair, || get.is_complete()), !target_polls);
        assert!(pair.succeed(get) == bytes);
        pair.barrier();

        let flush = pair.endpoint.flush();
        assert!(ends_alone(&pair, || flush.is_complete()), "a flush needs the target");
    }
}

#[test]
fn the_helper_of_a_target_that_computes_is_given_no_blocks_to_copy() {
    let clock = Clock::manual();
    let helper = Arc::new(Helper::manual(clock.clone()));
    let context = builder("shm").simulated(clock.clone(), helper.clone(), 1).build().unwrap();
    let (sender, receiver) =
        (stepped("shm").build().unwrap().worker().unwrap(), context.worker().unwrap());
    let endpoint = sender.connect(receiver.address()).unwrap();
    let pair = Pair { endpoint, sender, receiver, context };
    let [window, _] = windows(&pair, 2 * BLOCKS * BLOCK);
    let compute = || {
        for _ in 0..3 {
            clock.advance(Duration::from_millis(200));
            helper.run_due();
        }
    };
    let greeting = pair.endpoint.send_sync(1, "");
    let _receive = pair.receiver.recv(1, room(0));
    pair.until(|| {
        compute();
        greeting.is_complete()
    });
    let (remote, bytes) =
        (pair.endpoint.remote_window(window.key()).unwrap(), pattern(1, BLOCKS * BLOCK));

    let put = remote.put_blocks(places(), bytes.clone(), Some(Notification::new(7, b"")));
    compute();

    assert!(ends_alone(&pair, || put.is_complete()));
    assert!(blocks_in(&window) == bytes);
    pair.succeed(pair.endpoint.force_close());
}
