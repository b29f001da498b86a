//! Requests as C holds them: without their types, and with user areas.

use std::ptr::NonNull;
use std::sync::mpsc;

use ucx_facade::raw::{self, RawBuffer, Taking, Tracked, Untyped};
use ucx_facade::{ErrorKind, Operation, Request};

use crate::common::{on_transports, pattern};
use crate::pair::{LENGTHS, Pair, SHORT, assert_intact, room, stepped};

const AREA: usize = 40;

on_transports!([shm, tcp, loopback, rdma]:
    a_tracked_request_stays_put_and_keeps_its_outcome,
    a_user_area_starts_zeroed_and_survives_reuse,
    a_request_can_be_kept_beyond_its_worker,
    tracked_requests_are_reported_once,
    only_a_short_message_that_fits_is_received_at_once,
    the_flags_of_an_active_message_arrive_with_it,
);

fn with_areas(transport: &str) -> Pair {
    Pair::with(transport, stepped(transport).request_area(AREA as u32))
}

/// # Safety
/// `bytes` must be left alone until the operations on the result are over.
unsafe fn lend(bytes: &mut [u8]) -> RawBuffer {
    // SAFETY: the caller's promise.
    unsafe { RawBuffer::new(bytes.as_mut_ptr(), bytes.len()) }
}

fn track<O: Operation>(request: Request<O>, cookie: Option<raw::Cookie>) -> Tracked {
    let Untyped::Started(started) = raw::untyped(request) else { panic!("it has to wait") };
    started.track(cookie)
}

fn a_tracked_request_stays_put_and_keeps_its_outcome(transport: &str) {
    let pair = with_areas(transport);
    assert!(matches!(raw::untyped(pair.endpoint.send(2, "over at once")), Untyped::Immediate(_)));
    for len in LENGTHS {
        let (mut source, mut target) = (pattern(1, len), vec![0; len]);
        // SAFETY: both vectors are left alone until both operations are over.
        let (from, to) = unsafe { (lend(&mut source), lend(&mut target)) };
        let receive = track(pair.receiver.recv(1, to), None);
        // Enough to make the pool grow.
        let _others: Vec<_> = (0..500).map(|_| pair.receiver.recv(9, room(0))).collect();
        pair.succeed(pair.endpoint.send_sync(1, from));
        pair.until(|| raw::has_ended(&pair.receiver));
        assert_eq!(raw::next_ended(&pair.receiver), Some((receive.area().cast(), false)));
        // SAFETY: it is the receiver's, and has left the list.
        unsafe {
            let envelope = receive.outcome().outputs.envelope;
            assert_eq!((receive.outcome().error(), envelope.tag, envelope.len), (None, 1, len));
            receive.release(&pair.receiver);
        }
        assert_intact(&target, 1, len);
    }
}

fn a_user_area_starts_zeroed_and_survives_reuse(transport: &str) {
    let pair = with_areas(transport);
    let mut contents = std::collections::HashMap::new();
    for round in 1..=2 {
        let requests: Vec<_> =
            (0..200).map(|_| track(pair.receiver.recv(9, room(0)), None)).collect();
        for (index, area) in (0..).zip(requests.iter().map(|it| it.area().cast::<[u8; AREA]>())) {
            assert_eq!(area.addr().get() % 16, 0);
            let mark = [round ^ index; AREA];
            // SAFETY: the area has this size, and is ours until its request is released.
            let found = unsafe { area.replace(mark) };
            assert_eq!(found, contents.insert(area, mark).unwrap_or([0; AREA]));
        }
        for request in requests {
            // SAFETY: it is the receiver's, and cancelling takes it off the list.
            unsafe {
                assert!(request.cancel(&pair.receiver));
                assert_eq!(request.outcome().error().unwrap().kind(), ErrorKind::Cancelled);
                request.release(&pair.receiver);
            }
        }
    }
    assert_eq!(contents.len(), 200, "the second round reuses the requests of the first");
}

fn a_request_can_be_kept_beyond_its_worker(transport: &str) {
    let pair = with_areas(transport);
    let areas = raw::Areas::of(&pair.receiver);
    let Untyped::Started(started) = raw::untyped(pair.receiver.recv(9, room(0))) else {
        panic!("it has to wait")
    };
    let area = track(pair.receiver.recv(9, room(0)), None).area();
    drop(pair);
    assert_eq!(started.outcome(|outcome| outcome.error().unwrap().kind()), ErrorKind::Closed);
    assert!(areas.list().contains(&area));
}

fn tracked_requests_are_reported_once(transport: &str) {
    let pair = Pair::stepped(transport);
    let cookies = [0_u8; 2].each_ref().map(|byte| NonNull::from(byte).cast());
    let mut target = [0; SHORT];
    // SAFETY: the array is left alone until the receive is reported.
    let room_lent = unsafe { lend(&mut target) };
    let posted = raw::try_recv(&pair.receiver, (1, u64::MAX), room_lent, Some(cookies[0]));
    assert!(matches!(posted, Some(raw::Posted::Tracked(_))));
    let unwanted = pair.receiver.recv(2, room(0));
    unwanted.cancel();
    let _unwanted = track(unwanted, Some(cookies[1]));
    pair.succeed(pair.send(1, SHORT));
    pair.barrier();

    // SAFETY: the closure does not use the worker.
    assert!(unsafe { raw::progress(&pair.receiver, |_, _| Taking::Later) }.1);
    let mut reports = Vec::new();
    for _ in 0..2 {
        // SAFETY: as above.
        unsafe {
            raw::progress(&pair.receiver, |cookie, outcome| {
                let received = Ok((outcome.outputs.envelope.tag, outcome.outputs.envelope.len));
                reports.push((cookie, outcome.error().map_or(received, |e| Err(e.kind()))));
                Taking::Release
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
        let posted = raw::try_recv(&pair.receiver, (tag, u64::MAX), room, None)?;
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

fn the_flags_of_an_active_message_arrive_with_it(transport: &str) {
    let pair = Pair::stepped(transport);
    let (tell, told) = mpsc::channel();
    pair.receiver.set_handler(7, move |message| {
        tell.send((raw::am_flags(&message), message.data().is_some(), message.data_len())).unwrap();
    });
    for (bits, len) in (0..8).flat_map(|bits| [(bits, 0), (bits, SHORT)]) {
        let mut flags = raw::AmFlags::default();
        [flags.reply, flags.eager, flags.rndv] = [1, 2, 4].map(|bit| bits & bit != 0);
        pair.succeed(raw::send_active(&pair.endpoint, 7, flags, b"head", pattern(1, len)));
        pair.barrier();
        assert_eq!(told.try_recv(), Ok((flags, !flags.rndv, len)));
    }
}
