//! Active messages.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::mpsc;

use ucx_facade::{ActiveMessage, Cancel, ErrorKind, MAX_HEADER, Worker};

use crate::common::{TIMEOUT, builder, on_transports, pattern};
use crate::pair::{BRIEFLY, FRAGMENTED, LENGTHS, LONG, Pair, SHORT};
use crate::pair::{assert_intact, failure, room, stepped};

on_transports!([shm, tcp, loopback, rdma]:
    headers_and_data_of_every_size_arrive_in_order,
    a_handler_replies_on_the_reply_endpoint,
    an_unknown_id_and_a_panic_are_reported_and_the_worker_goes_on,
    a_handler_may_replace_itself_and_is_never_entered_twice,
    a_short_buffer_truncates_and_a_dropped_message_releases_its_sender,
    a_rejected_message_fails_at_its_sender_if_the_data_was_still_there,
    data_below_a_high_threshold_comes_with_its_message_in_order,
    handlers_are_dropped_with_their_worker,
    of_messages_that_come_together_only_the_kept_ones_count,
    middle_sized_data_starts_a_cache_line_whatever_its_header,
);
on_transports!([shm, tcp, rdma]:
    kept_messages_hold_the_sender_back_within_the_budget,
    the_headers_of_kept_long_messages_hold_the_sender_back_too,
    a_deferred_receive_fails_once_the_sender_is_gone,
    a_queued_message_can_be_cancelled,
    handlers_run_only_in_the_owners_calls,
    a_shared_worker_handles_messages_in_a_task,
);

type Inbox = Rc<RefCell<Vec<ActiveMessage>>>;

/// Sets a handler that keeps its messages.
fn inbox(worker: &Worker, id: u16) -> Inbox {
    let (inbox, kept): (Inbox, _) = shared();
    worker.set_handler(id, move |message| kept.borrow_mut().push(message));
    inbox
}

/// Two handles to one value: for the test, and for its handler.
fn shared<T: Default>() -> (Rc<RefCell<T>>, Rc<RefCell<T>>) {
    let value = Rc::default();
    (Rc::clone(&value), value)
}

#[track_caller]
fn next(pair: &Pair, inbox: &Inbox) -> ActiveMessage {
    pair.until(|| !inbox.borrow().is_empty());
    inbox.borrow_mut().remove(0)
}

fn headers_and_data_of_every_size_arrive_in_order(transport: &str) {
    let pair = Pair::stepped(transport);
    let inbox = inbox(&pair.receiver, u16::MAX);
    let sizes = [0, 1, 48, 32_767, MAX_HEADER]
        .map(|header| [LONG, 0, 1, SHORT, 32_768, 65_536, FRAGMENTED].map(|data| (header, data)));
    let send = |&(header, data): &(usize, usize)| {
        pair.endpoint.send_active(u16::MAX, &pattern(1, header), pattern(2, data))
    };
    let sends: Vec<_> = sizes.as_flattened().iter().map(send).collect();
    for &(header, len) in sizes.as_flattened() {
        let message = next(&pair, &inbox);
        assert_eq!((message.id(), message.source()), (u16::MAX, pair.sender.id()));
        assert_intact(message.header(), 1, header);
        assert_eq!((message.data_len(), message.data().is_none()), (len, len == LONG));
        message.data().into_iter().for_each(|data| assert_intact(data, 2, len));
        assert_intact(&pair.succeed(message.recv(room(len))).1, 2, len);
    }
    sends.into_iter().for_each(|send| drop(pair.succeed(send)));
    let too_long = pair.endpoint.send_active(1, &[0; MAX_HEADER + 1], "");
    assert_eq!(failure(too_long.wait()), ErrorKind::InvalidInput);
    pair.assert_drained();
}

fn a_handler_replies_on_the_reply_endpoint(transport: &str) {
    let pair = Pair::stepped(transport);
    let (replies, (endpoints, kept)) = (inbox(&pair.sender, 2), shared::<Option<_>>());
    pair.receiver.set_handler(1, move |message| {
        let len = usize::from_le_bytes(message.header().try_into().unwrap());
        drop(message.reply_endpoint().send_active(2, b"", pattern(3, len)));
        kept.replace(Some(message.reply_endpoint()));
    });
    for len in LENGTHS {
        pair.succeed(pair.endpoint.send_active(1, &len.to_le_bytes(), ""));
        assert_intact(&pair.succeed(next(&pair, &replies).recv(room(len))).1, 3, len);
    }
    let back = endpoints.take().unwrap();
    pair.succeed(pair.endpoint.close(TIMEOUT));
    pair.until(|| back.try_send(1, b"").is_err_and(|error| error.kind() != ErrorKind::Busy));
    pair.succeed(back.force_close());
    assert!(back.error().is_some());
}

fn an_unknown_id_and_a_panic_are_reported_and_the_worker_goes_on(transport: &str) {
    let pair = Pair::stepped(transport);
    let (inbox, kept): (Inbox, _) = shared();
    pair.receiver.set_handler(1, move |message| {
        assert!(message.header() != b"panic", "this handler panics on purpose");
        kept.borrow_mut().push(message);
    });
    for len in LENGTHS {
        for (id, cause) in [(77, "no handler is set for its id (id 77"), (1, "panicked (id 1")] {
            let sent = pair.finish(pair.endpoint.send_active(id, b"panic", pattern(1, len)));
            let error = sent.err().map(|failed| failed.error.kind());
            assert_eq!(error, (len == LONG).then_some(ErrorKind::Unhandled));
            pair.barrier();
            let error = pair.receiver.check_handlers().unwrap_err();
            assert_eq!(
                (error.kind(), error.peer()),
                (ErrorKind::Unhandled, Some(pair.sender.id().into()))
            );
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
    pair.succeed(pair.endpoint.send_active(1, b"", "fine"));
    assert_eq!(next(&pair, &inbox).data(), Some(&b"fine"[..]));
    assert_eq!(pair.receiver.check_handlers(), Ok(()));
    pair.assert_drained();
}

fn a_handler_may_replace_itself_and_is_never_entered_twice(transport: &str) {
    let pair = Pair::stepped(transport);
    let ((log, first), worker) = (shared::<Vec<_>>(), pair.receiver.clone());
    pair.receiver.set_handler(1, move |_| {
        let second = first.clone();
        worker.set_handler(1, move |_| second.borrow_mut().push("second"));
        (0..100).for_each(|_| _ = worker.progress());
        first.borrow_mut().push("first");
    });
    (0..3).for_each(|_| drop(pair.endpoint.send_active(1, b"", "")));
    pair.barrier();
    assert_eq!(*log.borrow(), ["first", "second", "second"]);
    pair.receiver.clear_handler(1);
    assert_eq!(Rc::strong_count(&log), 1);
}

fn a_short_buffer_truncates_and_a_dropped_message_releases_its_sender(transport: &str) {
    let pair = Pair::stepped(transport);
    let inbox = inbox(&pair.receiver, 1);
    for len in LENGTHS {
        let sends = [(); 2].map(|()| pair.endpoint.send_active(1, b"", pattern(1, len)));
        let failed = pair.finish(next(&pair, &inbox).recv(Box::from([0; 10]))).unwrap_err();
        assert_eq!(failed.error.message_len(), Some(len));
        assert_eq!(failed.buffer[..], pattern(1, len)[..10]);
        drop(next(&pair, &inbox));
        sends.into_iter().for_each(|send| drop(pair.succeed(send)));
    }
    pair.assert_drained();
}

fn a_rejected_message_fails_at_its_sender_if_the_data_was_still_there(transport: &str) {
    let pair = Pair::stepped(transport);
    pair.receiver.set_handler(1, ActiveMessage::reject);
    pair.succeed(pair.endpoint.send_active(1, b"", pattern(1, FRAGMENTED)));
    let error = pair.finish(pair.endpoint.send_active(1, b"", pattern(1, LONG))).unwrap_err().error;
    assert_eq!(error.kind(), ErrorKind::Unhandled);
    assert!(error.to_string().contains("rejected"), "{error}");
    assert_eq!(pair.receiver.check_handlers(), Ok(()));
    pair.assert_drained();
}

fn data_below_a_high_threshold_comes_with_its_message_in_order(transport: &str) {
    // With the smaller budget, the data is fetched only when its handler is next.
    for budget in [64 << 20, 1 << 20] {
        let settings = stepped(transport).set("UCX_RNDV_THRESH", "inf").unexpected_budget(budget);
        let pair = Pair::with(transport, settings);
        let ((seen, kept), lengths) =
            (shared::<Vec<_>>(), [LONG, SHORT, LONG, LONG, 0, FRAGMENTED]);
        pair.receiver.set_handler(1, move |message| {
            assert_intact(message.header(), 2, 9);
            assert_intact(message.data().unwrap(), 1, message.data_len());
            kept.borrow_mut().push(message.data_len());
        });
        let sends =
            lengths.map(|len| pair.endpoint.send_active(1, &pattern(2, 9), pattern(1, len)));
        pair.until(|| seen.borrow().len() == lengths.len());
        assert_eq!(*seen.borrow(), lengths);
        sends.into_iter().for_each(|send| drop(pair.succeed(send)));
        pair.assert_drained();
    }
}

fn handlers_are_dropped_with_their_worker(transport: &str) {
    let Pair { endpoint, sender, receiver, .. } = Pair::stepped(transport);
    let (count, held) = shared::<()>();
    drop(receiver);
    sender.set_handler(1, move |_| _ = (&endpoint, &held));
    let (sender, _) = sender.detach(Vec::new()).expect_err("its handler may not be `Send`");
    drop(sender);
    assert_eq!(Rc::strong_count(&count), 1);
}

fn kept_messages_hold_the_sender_back_within_the_budget(transport: &str) {
    const BUDGET: usize = 2 << 20;
    let pair = Pair::with(transport, stepped(transport).unexpected_budget(BUDGET));
    let inbox = inbox(&pair.receiver, 1);
    let sends: Vec<_> =
        (0..1000).map(|n| pair.endpoint.send_active(1, b"", pattern(n, 10_000))).collect();
    pair.until(|| pair.receiver.unexpected_bytes() > BUDGET / 2);
    pair.step(1000);
    assert!(!sends[999].is_complete());
    for n in 0..1000 {
        assert!(pair.receiver.unexpected_bytes() <= BUDGET);
        assert_intact(next(&pair, &inbox).data().expect("it is short"), n, 10_000);
    }
    pair.assert_drained();
}

fn the_headers_of_kept_long_messages_hold_the_sender_back_too(transport: &str) {
    const BUDGET: usize = 2 << 20;
    let settings = stepped(transport).unexpected_budget(BUDGET).eager_limit(8).max_offers(8);
    let pair = Pair::with(transport, settings);
    let inbox = inbox(&pair.receiver, 1);
    let send = |n| pair.endpoint.send_active(1, &pattern(n, 4096), pattern(n, SHORT));
    let sends: Vec<_> = (0..1000).map(send).collect();
    pair.until(|| pair.receiver.unexpected_bytes() > BUDGET / 2);
    pair.step(1000);
    assert!(inbox.borrow().len() * 4096 <= BUDGET);
    for (n, send) in (0..).zip(sends) {
        assert_intact(&pair.succeed(next(&pair, &inbox).recv(room(SHORT))).1, n, SHORT);
        pair.succeed(send);
    }
    pair.assert_drained();
}

fn a_deferred_receive_fails_once_the_sender_is_gone(transport: &str) {
    let pair = Pair::stepped(transport);
    let inbox = inbox(&pair.receiver, 1);
    let _send = pair.endpoint.send_active(1, b"", pattern(1, LONG));
    let message = next(&pair, &inbox);
    pair.succeed(pair.endpoint.force_close());
    assert_eq!(failure(pair.finish(message.recv(room(LONG)))), ErrorKind::Reset);
}

fn a_queued_message_can_be_cancelled(transport: &str) {
    let pair = Pair::stepped(transport);
    let inbox = inbox(&pair.receiver, 1);
    let sends = [b"1", b"2", b"3"].map(|n| pair.endpoint.send_active(1, n, pattern(1, FRAGMENTED)));
    assert_eq!(sends[1].cancel(), Cancel::Cancelled);
    assert_eq!([(); 2].map(|()| next(&pair, &inbox).header()[0]), *b"13");
    pair.assert_drained();
}

fn handlers_run_only_in_the_owners_calls(transport: &str) {
    let pair = Pair::new(transport);
    let inbox = inbox(&pair.receiver, 1);
    assert_eq!(failure(pair.receiver.handle_next_blocking(BRIEFLY)), ErrorKind::TimedOut);
    // Only the helper can give the credit for the second, so it has seen the first.
    for _ in 0..2 {
        pair.endpoint.send_active_blocking(1, b"", &pattern(1, FRAGMENTED), TIMEOUT).unwrap();
    }
    assert!(inbox.borrow().is_empty());
    let offered = pair.endpoint.send_active(1, b"", pattern(1, LONG));
    pair.endpoint.flush().wait_timeout(TIMEOUT).unwrap();
    assert_eq!(offered.cancel(), Cancel::Pending);
    assert_eq!(failure(offered.wait_timeout(TIMEOUT)), ErrorKind::Cancelled);
    while inbox.borrow().len() < 2 {
        pair.receiver.handle_next_blocking(TIMEOUT).unwrap();
    }
    let mut bytes = vec![0; FRAGMENTED];
    next(&pair, &inbox).recv_blocking(&mut bytes, TIMEOUT).unwrap();
    assert_intact(&bytes, 1, FRAGMENTED);
}

fn a_shared_worker_handles_messages_in_a_task(transport: &str) {
    let context = builder(transport).build().unwrap();
    let (server, client) = (context.shared_worker().unwrap(), context.worker().unwrap());
    let (lengths, handled) = mpsc::channel();
    server.set_handler(1, move |message| lengths.send(message.data_len()).unwrap());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let serving = server.clone();
    let task = runtime.spawn(async move {
        loop {
            if let Err(error) = serving.handle_next().await {
                return error.kind();
            }
        }
    });
    let endpoint = client.connect(server.address()).unwrap();
    for len in LENGTHS {
        runtime.block_on(endpoint.send_active(1, b"", pattern(1, len))).unwrap();
        assert_eq!(handled.recv_timeout(TIMEOUT), Ok(len));
    }
    server.close(TIMEOUT).wait().unwrap();
    assert_eq!(runtime.block_on(task).unwrap(), ErrorKind::Closed);
}

fn of_messages_that_come_together_only_the_kept_ones_count(transport: &str) {
    const COUNT: u8 = 200;
    let pair = Pair::stepped(transport);
    let ((order, noted), (kept, keeping)) = (shared::<Vec<u8>>(), shared::<Vec<ActiveMessage>>());
    pair.receiver.set_handler(1, move |message| {
        let number = message.header()[0];
        noted.borrow_mut().push(number);
        match number % 5 {
            0 => keeping.borrow_mut().push(message),
            1 => assert_intact(&message.recv(room(8)).wait().unwrap().1, number.into(), 8),
            2 => message.reject(),
            // One that was kept goes while another is being handled.
            3 if number % 2 == 0 => drop(keeping.borrow_mut().pop()),
            _ => {}
        }
    });
    let sends: Vec<_> = (0..COUNT)
        .map(|number| pair.endpoint.send_active(1, &[number], pattern(number.into(), 8)))
        .collect();
    sends.into_iter().for_each(|send| drop(pair.succeed(send)));
    pair.until(|| order.borrow().len() == COUNT.into());

    assert!(order.take().into_iter().eq(0..COUNT));
    assert_eq!(pair.receiver.check_handlers(), Ok(()));
    assert_eq!(pair.receiver.unexpected_bytes(), usize::from(COUNT / 10) * (128 + 9));
    for (message, number) in kept.take().into_iter().zip((0..COUNT).step_by(10)) {
        assert_intact(message.data().unwrap(), number.into(), 8);
    }
    assert_eq!(pair.receiver.unexpected_bytes(), 0);
}

fn middle_sized_data_starts_a_cache_line_whatever_its_header(transport: &str) {
    let pair = Pair::stepped(transport);
    let inbox = inbox(&pair.receiver, 1);
    let lengths = [(0, 2048), (5, 2048), (40, 3000), (0, 8), (63, 4096), (1, FRAGMENTED)];
    for (header, data) in lengths {
        drop(pair.endpoint.send_active(1, &pattern(2, header), pattern(1, data)));
    }
    pair.until(|| inbox.borrow().len() == lengths.len());
    for (message, (header, len)) in inbox.take().into_iter().zip(lengths) {
        assert_eq!(message.header(), pattern(2, header));
        let data = message.data().unwrap();
        assert_intact(data, 1, len);
        assert!(len == 8 || data.as_ptr().addr().is_multiple_of(64), "{header} and {len} bytes");
    }
}
