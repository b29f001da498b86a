//! Requests as C holds them: without their types, and with user areas.

use std::ptr::NonNull;
use std::sync::mpsc;

use ucx_facade::raw::{self, RawBuffer, RawRequest, Untyped};
use ucx_facade::{ErrorKind, Operation, Request, Worker};

use crate::common::{on_transports, pattern};
use crate::pair::{LENGTHS, Pair, SHORT, assert_intact, room, stepped};

const AREA: usize = 40;

on_transports!([shm, tcp, loopback, rdma]:
    a_tracked_request_stays_put_and_keeps_its_outcome,
    a_user_area_starts_zeroed_and_survives_reuse,
    a_request_can_be_kept_beyond_its_worker,
    tracked_requests_are_reported_once,
    a_message_that_has_come_takes_no_request_if_it_fits,
    a_binding_sees_active_messages_first_and_may_keep_them,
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

/// With no cookie, the user area is that.
fn track<O: Operation>(
    worker: &Worker,
    request: Request<O>,
    cookie: Option<raw::Cookie>,
) -> RawRequest {
    let Untyped::Started(started) = raw::untyped(request) else { panic!("it has to wait") };
    let request = started.into_raw();
    // SAFETY: it has just started on this worker.
    unsafe { request.track(worker, cookie.unwrap_or(request.area().cast())) };
    request
}

fn ended(worker: &Worker) -> Vec<raw::Cookie> {
    let mut cookies = Vec::new();
    raw::progress(worker, |_| false, |cookie| cookies.push(cookie));
    cookies
}

fn a_tracked_request_stays_put_and_keeps_its_outcome(transport: &str) {
    let pair = with_areas(transport);
    assert!(matches!(raw::untyped(pair.endpoint.send(2, "over at once")), Untyped::Immediate(_)));
    for len in LENGTHS {
        let (mut source, mut target) = (pattern(1, len), vec![0; len]);
        // SAFETY: both vectors are left alone until both operations are over.
        let (from, to) = unsafe { (lend(&mut source), lend(&mut target)) };
        let receive = track(&pair.receiver, pair.receiver.recv(1, to), None);
        // Enough to make the pool grow.
        let _others: Vec<_> = (0..500).map(|_| pair.receiver.recv(9, room(0))).collect();
        pair.succeed(pair.endpoint.send_sync(1, from));
        pair.until(|| raw::has_ended(&pair.receiver));
        assert_eq!(ended(&pair.receiver), [receive.area().cast()]);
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
            (0..200).map(|_| track(&pair.receiver, pair.receiver.recv(9, room(0)), None)).collect();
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
    let area = track(&pair.receiver, pair.receiver.recv(9, room(0)), None).area();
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
    let wanted = track(&pair.receiver, pair.receiver.recv(1, room_lent), Some(cookies[0]));
    let unwanted = pair.receiver.recv(2, room(0));
    unwanted.cancel();
    let unwanted = track(&pair.receiver, unwanted, Some(cookies[1]));
    pair.succeed(pair.send(1, SHORT));
    pair.barrier();

    assert_eq!([(); 2].map(|()| ended(&pair.receiver)), [vec![cookies[1], cookies[0]], vec![]]);
    // SAFETY: both are the receiver's, and have left the list.
    let reports = [unwanted, wanted].map(|request| unsafe {
        let received =
            Ok((request.outcome().outputs.envelope.tag, request.outcome().outputs.envelope.len));
        let report = request.outcome().error().map_or(received, |error| Err(error.kind()));
        request.release(&pair.receiver);
        report
    });
    assert_eq!(reports, [Err(ErrorKind::Cancelled), Ok((1, SHORT))]);
    assert_intact(&target, 1, SHORT);
    assert_eq!(pair.receiver.open_requests(), 0);
}

fn a_message_that_has_come_takes_no_request_if_it_fits(transport: &str) {
    let (pair, mut target) = (Pair::stepped(transport), [0; SHORT]);
    for (tag, len) in [(1, 8), (3, 30), (4, 9), (2, SHORT)] {
        pair.succeed(pair.send(tag, len));
    }
    pair.barrier();
    let mut receive = |tag: u64, capacity| {
        // SAFETY: each message has come, so no receive is left waiting.
        let room = unsafe { raw::RawData::new((&mut target[..capacity]).into()) };
        match raw::recv(&pair.receiver, tag.into(), room, |_| None) {
            raw::Receipt::Now(envelope) => {
                assert_intact(&target[..envelope.len], tag, envelope.len);
                Ok((envelope.tag, envelope.len))
            }
            // SAFETY: it is the receiver's.
            raw::Receipt::Started(raw) => Err(unsafe { raw.into_started(&pair.receiver) }
                .outcome(|it| it.error().unwrap().kind())),
            raw::Receipt::Posted(_) => panic!("tag {tag} has come"),
        }
    };
    assert_eq!([receive(3, SHORT), receive(1, 8)], [Ok((3, 30)), Ok((1, 8))]);
    assert_eq!([receive(4, 8), receive(2, SHORT)], [Err(ErrorKind::Truncated), Ok((2, SHORT))]);
    pair.assert_drained();
}

fn a_binding_sees_active_messages_first_and_may_keep_them(transport: &str) {
    let (pair, (tell, told)) = (Pair::stepped(transport), mpsc::channel());
    pair.receiver.set_handler(7, move |message| tell.send(message.header()[0]).unwrap());
    pair.barrier();
    let (mut seen, mut kept) = (Vec::new(), Vec::new());
    for number in 0..9 {
        drop(pair.endpoint.send_active(7, &[number], pattern(1, 8)));
    }
    while seen.len() < 9 {
        // On loopback the sender is the receiver, whose handler would get the messages.
        if transport != "loopback" {
            pair.sender.progress();
        }
        raw::progress(
            &pair.receiver,
            |arrival| {
                let header = arrival.parts().2;
                let (number, address) = (header.to_vec()[0], header.as_ptr().cast::<u8>());
                seen.push(number);
                kept.extend((number % 3 == 0).then(|| (address, arrival.keep())));
                number % 3 != 1
            },
            drop,
        );
    }
    assert_eq!((seen, told.try_iter().collect()), ((0..9).collect(), vec![1, 4, 7]));
    // SAFETY: the messages are kept.
    assert!(kept.iter().map(|(header, _)| unsafe { header.read() }).eq([0, 3, 6]));
    assert_eq!(pair.receiver.unexpected_bytes(), 3 * (128 + 9));
    drop(kept);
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
