//! A flush or a graceful close covers everything that was started before it.
//!
//! Each test then cuts the sender off by force, so what the flush has not covered cannot arrive.

use std::cell::Cell;
use std::rc::Rc;

use ucx_facade::Fill;

use crate::common::{TIMEOUT, on_transports, pattern};
use crate::pair::{FRAGMENTED, LONG, Pair, SHORT, assert_intact, room, stepped};

on_transports!([shm, tcp, rdma]:
    it_covers_a_stream_write,
    it_covers_throttled_sends_with_the_whole_budget,
    it_waits_for_throttled_sends_and_holds_up_no_later_one,
    it_covers_active_messages_that_wait_for_credit,
    it_covers_a_long_send_that_matches_a_posted_receive,
    an_unmatched_long_send_holds_it_up_on_no_peer,
    a_close_covers_throttled_sends,
    a_worker_flush_covers_an_endpoint_that_is_closing,
    a_worker_flush_succeeds_at_every_step_of_a_close,
);

const KIB: usize = 1024;
const BUDGET: usize = 4 << 20;

fn with_budget(transport: &str) -> Pair {
    Pair::with(transport, stepped(transport).unexpected_budget(BUDGET))
}

fn flush_and_vanish(pair: &Pair) {
    pair.succeed(pair.endpoint.flush());
    pair.succeed(pair.endpoint.force_close());
}

/// Starts so many bytes of short sends.
fn flood(pair: &Pair, bytes: usize) -> std::ops::Range<u64> {
    let tags = 0..(bytes / (KIB + 128)) as u64;
    tags.clone().for_each(|tag| drop(pair.send(tag, KIB)));
    tags
}

fn it_covers_a_stream_write(transport: &str) {
    let pair = Pair::stepped(transport);
    let reader = pair.receiver.connect(pair.sender.address()).unwrap();
    let write = pair.endpoint.stream_send(pattern(1, 4 * LONG));
    flush_and_vanish(&pair);
    assert!(write.wait().is_ok());
    assert_intact(&pair.succeed(reader.stream_recv(room(4 * LONG), Fill::All)).1, 1, 4 * LONG);
}

fn it_covers_throttled_sends_with_the_whole_budget(transport: &str) {
    let pair = with_budget(transport);
    let tags = flood(&pair, BUDGET / 20 * 19);
    flush_and_vanish(&pair);
    assert!(pair.receiver.unexpected_bytes() <= BUDGET);
    tags.for_each(|tag| _ = pair.expect(tag, tag, KIB));
}

fn it_waits_for_throttled_sends_and_holds_up_no_later_one(transport: &str) {
    let pair = with_budget(transport);
    let mut tags = flood(&pair, 2 * BUDGET);
    let flush = pair.endpoint.flush();
    pair.barrier();
    pair.step(100);
    assert!(!flush.is_complete() && pair.receiver.unexpected_bytes() <= BUDGET);
    let _later = pair.endpoint.stream_send(pattern(1, 2 * BUDGET));
    while !flush.is_complete() {
        match tags.next() {
            Some(tag) => _ = pair.expect(tag, tag, KIB),
            None => pair.until(|| flush.is_complete()),
        }
    }
    pair.succeed(flush);
    pair.succeed(pair.endpoint.force_close());
    tags.for_each(|tag| _ = pair.expect(tag, tag, KIB));
}

fn it_covers_active_messages_that_wait_for_credit(transport: &str) {
    let pair = with_budget(transport);
    let (handled, counter) = (Rc::new(Cell::new(0)), 0..100);
    let count = handled.clone();
    pair.receiver.set_handler(1, move |message| {
        assert_intact(message.data().unwrap(), count.get(), FRAGMENTED);
        count.set(count.get() + 1);
    });
    counter.for_each(|n| drop(pair.endpoint.send_active(1, b"", pattern(n, FRAGMENTED))));
    flush_and_vanish(&pair);
    pair.until(|| handled.get() == 100);
}

fn it_covers_a_long_send_that_matches_a_posted_receive(transport: &str) {
    let pair = Pair::stepped(transport);
    let receive = pair.receiver.recv(1, room(8 * LONG));
    let send = pair.send(1, 8 * LONG);
    let flush = pair.endpoint.flush();
    // The receiver gets its turns first, so that it answers however slow this host is.
    pair.until(|| pair.receiver.counters()[0].bytes_arrived > 0);
    pair.succeed(flush);
    pair.succeed(pair.endpoint.force_close());
    assert!(send.wait().is_ok());
    assert_intact(&pair.succeed(receive).1, 1, 8 * LONG);
}

fn an_unmatched_long_send_holds_it_up_on_no_peer(transport: &str) {
    let pair = Pair::stepped(transport);
    let send = pair.send(1, LONG);
    pair.succeed(pair.endpoint.flush());
    // Only these can confirm an arrival while the receiver makes no progress.
    if matches!(transport, "shm" | "tcp") {
        pair.endpoint.flush().wait_timeout(TIMEOUT).unwrap();
    }
    assert!(!send.is_complete());
    pair.expect(1, 1, LONG);
}

fn a_close_covers_throttled_sends(transport: &str) {
    let pair = with_budget(transport);
    let tags = flood(&pair, BUDGET / 20 * 19);
    pair.succeed(pair.endpoint.close(TIMEOUT));
    tags.for_each(|tag| _ = pair.expect(tag, tag, KIB));
}

fn a_worker_flush_covers_an_endpoint_that_is_closing(transport: &str) {
    let pair = Pair::stepped(transport);
    let sends: Vec<_> = (0..20).map(|tag| pair.send(tag, FRAGMENTED)).collect();
    let unmatched = pair.send(20, LONG);
    let close = pair.endpoint.close(TIMEOUT);
    pair.succeed(pair.sender.flush());
    assert!(sends.iter().all(|send| send.is_complete()));
    assert!(!unmatched.is_complete() && !close.is_complete());
    pair.succeed(pair.endpoint.force_close());
    (0..20).for_each(|tag| _ = pair.expect(tag, tag, FRAGMENTED));
}

fn a_worker_flush_succeeds_at_every_step_of_a_close(transport: &str) {
    let mut pair = Pair::stepped(transport);
    for (steps, flushes_first) in (0..12).flat_map(|steps| [(steps, true), (steps, false)]) {
        pair.succeed(pair.send(1, SHORT));
        let early = flushes_first.then(|| pair.sender.flush());
        let close = pair.endpoint.close(TIMEOUT);
        pair.step(steps);
        let late = pair.sender.flush();
        early.into_iter().chain([late, close]).for_each(|request| pair.succeed(request));
        pair.expect(1, 1, SHORT);
        pair.endpoint = pair.sender.connect(pair.receiver.address()).unwrap();
    }
}
