//! Requests as C holds them: as pointers, and in its own storage.

use std::ptr::NonNull;
use std::sync::mpsc;

use ucx_facade::raw::{self, REQUEST_SIZE, RawBuffer};
use ucx_facade::{Cancel, ErrorKind, Local};

use crate::common::{on_transports, pattern};
use crate::pair::{LENGTHS, Pair, SHORT, assert_intact, failure, room, stepped};

const AREA: usize = 40;

on_transports!([shm, tcp, loopback, rdma]:
    a_request_becomes_a_pointer_and_comes_back,
    a_user_area_starts_zeroed_and_survives_reuse,
    a_pointer_keeps_its_request_after_the_worker_is_dropped,
    requests_stand_in_the_callers_storage,
    tracked_requests_are_reported_once,
    only_a_short_message_that_fits_is_received_at_once,
    the_manner_of_an_active_message_arrives_with_it,
);

fn with_areas(transport: &str) -> Pair {
    Pair::with(transport, stepped(transport).request_area(AREA as u16))
}

/// # Safety
/// `bytes` must be left alone until the operations on the result are over.
unsafe fn lend(bytes: &mut [u8]) -> RawBuffer {
    // SAFETY: the caller's promise.
    unsafe { RawBuffer::new(bytes.as_mut_ptr(), bytes.len()) }
}

/// The user area of a new receive, which has no buffer.
fn post(pair: &Pair) -> NonNull<[u8; AREA]> {
    raw::into_raw(pair.receiver.recv(9, room(0))).unwrap().cast()
}

fn a_request_becomes_a_pointer_and_comes_back(transport: &str) {
    let pair = with_areas(transport);
    assert_eq!(raw::into_raw(pair.endpoint.send(2, "over at once")), None);
    for len in LENGTHS {
        let (mut source, mut target) = (pattern(1, len), vec![0; len]);
        // SAFETY: both vectors are left alone until both operations are over.
        let (from, to) = unsafe { (lend(&mut source), lend(&mut target)) };
        let receive = raw::into_raw(pair.receiver.recv(1, to)).unwrap();
        let send = raw::into_raw(pair.endpoint.send_sync(1, from)).unwrap();
        // Enough to make the pool grow.
        let _others: Vec<_> = (0..500).map(|_| pair.receiver.recv(9, room(0))).collect();

        // SAFETY: each pointer is taken back once for each time that it was given out.
        let (send, receive) = unsafe {
            assert_eq!(raw::into_raw(raw::from_raw::<Local>(receive)), Some(receive));
            (raw::from_raw(send), raw::recv_from_raw(receive))
        };
        let (envelope, _) = pair.succeed(receive);
        pair.succeed(send);
        assert_eq!((envelope.tag, envelope.len), (1, len));
        assert_intact(&target, 1, len);
    }
}

fn a_user_area_starts_zeroed_and_survives_reuse(transport: &str) {
    let pair = with_areas(transport);
    let mut contents = std::collections::HashMap::new();
    for round in 1..=2 {
        let areas: Vec<_> = (0..200).map(|_| post(&pair)).collect();
        for (index, area) in (0..).zip(&areas) {
            assert_eq!(area.addr().get() % 16, 0);
            let mark = [round ^ index; AREA];
            // SAFETY: the area has this size, and is ours until its request is taken back.
            let found = unsafe { area.replace(mark) };
            assert_eq!(found, contents.insert(*area, mark).unwrap_or([0; AREA]));
        }
        for area in areas {
            // SAFETY: it came from `into_raw`, and is taken back once.
            assert_eq!(unsafe { raw::from_raw::<Local>(area.cast()) }.cancel(), Cancel::Cancelled);
        }
    }
    assert_eq!(contents.len(), 200, "the second round reuses the requests of the first");
}

fn a_pointer_keeps_its_request_after_the_worker_is_dropped(transport: &str) {
    let area = post(&with_areas(transport));
    // SAFETY: it came from `into_raw`, and is taken back once.
    let request = unsafe { raw::from_raw::<Local>(area.cast()) };
    assert_eq!(failure(request.wait()), ErrorKind::Closed);
}

fn requests_stand_in_the_callers_storage(transport: &str) {
    const WORDS: usize = REQUEST_SIZE / 8;
    const GUARD: u64 = 0x5a5a_5a5a_5a5a_5a5a;
    let pair = Pair::new(transport);
    // Each request has a guard word before it and after it.
    let mut storage = [[GUARD; WORDS + 2]; 2];
    for len in LENGTHS {
        let (mut source, mut target) = (pattern(1, len), vec![0; len]);
        // SAFETY: each end has an aligned request's worth before it, and the storage and the vectors
        // are left alone until both requests are gone.
        let (send, receive) = unsafe {
            let [first, second] = storage
                .each_mut()
                .map(|words| NonNull::from(words).cast::<u64>().add(WORDS + 1).cast());
            let receive = raw::recv_in(first, &pair.receiver, 1.into(), lend(&mut target));
            (raw::send_in(second, &pair.endpoint, 1, lend(&mut source)), receive)
        };
        assert_eq!(pair.succeed(receive).0.len, len);
        pair.succeed(send);
        assert_intact(&target, 1, len);
        assert!(storage.iter().all(|words| [words[0], words[WORDS + 1]] == [GUARD; 2]));

        // If the worker had kept the storage for its pool, the next requests would show here.
        storage = [[GUARD; WORDS + 2]; 2];
        let _send = pair.endpoint.send_sync(2, pattern(2, SHORT));
        pair.expect(2, 2, SHORT);
        assert_eq!(std::hint::black_box(&storage), &[[GUARD; WORDS + 2]; 2]);
    }
}

fn tracked_requests_are_reported_once(transport: &str) {
    let pair = Pair::stepped(transport);
    let cookies = [0_u8; 2].each_ref().map(|byte| NonNull::from(byte).cast());
    let mut target = [0; SHORT];
    // SAFETY: the array is left alone until the receive is reported.
    let room_lent = unsafe { lend(&mut target) };
    let posted = raw::try_recv(&pair.receiver, (1, u64::MAX), room_lent, cookies[0]);
    assert!(matches!(posted, Some(raw::Posted::Tracked(_))));
    let raw::Bare::Started(unwanted) = raw::bare(pair.receiver.recv(2, room(0))) else {
        panic!("a receive always has a place");
    };
    let unwanted = unwanted.track(cookies[1]);
    // SAFETY: nothing was reported yet.
    assert_eq!(unsafe { raw::cancel(&pair.receiver, &unwanted) }, Cancel::Cancelled);
    pair.succeed(pair.send(1, SHORT));
    pair.barrier();

    let mut reports = Vec::new();
    for _ in 0..2 {
        // SAFETY: the closure does not use the worker.
        unsafe {
            raw::progress(&pair.receiver, |cookie, outcome| {
                let received = Ok((outcome.word(), outcome.message_len()));
                reports.push((cookie, outcome.error().map_or(received, |e| Err(e.kind()))));
            });
        }
    }
    assert_eq!(reports, [(cookies[1], Err(ErrorKind::Cancelled)), (cookies[0], Ok((1, SHORT)))]);
    assert_intact(&target, 1, SHORT);
    assert_eq!(pair.receiver.open_requests(), 0);
}

fn only_a_short_message_that_fits_is_received_at_once(transport: &str) {
    let (pair, mut target) = (Pair::stepped(transport), [0; SHORT]);
    for (tag, len) in [(1, 8), (2, SHORT), (3, 30), (4, 9)] {
        pair.succeed(pair.send(tag, len));
    }
    pair.barrier();
    let mut receive = |tag, capacity| {
        // SAFETY: no receive is left waiting.
        let room = unsafe { lend(&mut target[..capacity]) };
        let posted = raw::try_recv(&pair.receiver, (tag, u64::MAX), room, NonNull::dangling())?;
        let raw::Posted::Received(envelope) = posted else { panic!("tag {tag} has come") };
        assert_intact(&target[..envelope.len], tag, envelope.len);
        Some((envelope.tag, envelope.len))
    };
    assert_eq!(receive(3, SHORT), Some((3, 30)));
    assert_eq!([receive(1, 7), receive(2, SHORT), receive(4, 8)], [None; 3]);
    assert_eq!([receive(1, 8), receive(4, SHORT)], [Some((1, 8)), Some((4, 9))]);
    pair.expect(2, 2, SHORT);
    pair.assert_drained();
}

fn the_manner_of_an_active_message_arrives_with_it(transport: &str) {
    let pair = Pair::stepped(transport);
    let (tell, told) = mpsc::channel();
    pair.receiver.set_handler(7, move |message| {
        tell.send((raw::manner(&message), message.data().is_some(), message.data_len())).unwrap();
    });
    for (bits, len) in (0..8).flat_map(|bits| [(bits, 0), (bits, SHORT)]) {
        let mut manner = raw::Manner::default();
        [manner.wants_reply, manner.whole, manner.offered] = [1, 2, 4].map(|bit| bits & bit != 0);
        pair.succeed(raw::send_active(&pair.endpoint, 7, manner, b"head", pattern(1, len)));
        pair.barrier();
        assert_eq!(told.try_recv(), Ok((manner, !manner.offered, len)));
    }
}
