//! Every size arrives intact, in every form of buffer.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use ucx_facade::raw::RawBuffer;
use ucx_facade::{ErrorKind, SendBuffer};

use crate::common::{TIMEOUT, builder, on_transports, pattern};
use crate::pair::{Pair, assert_intact, failure, room};

const EAGER_LIMIT: usize = 256 << 10;

/// The sizes on both sides of each point at which a protocol or a layout changes.
fn sizes() -> impl Iterator<Item = (u64, usize)> {
    let small = [1, 4, 8, 16, 30, 48, 64, 1024, 4096].into_iter();
    let fragments =
        [16 << 10, 32 << 10, 64 << 10].into_iter().flat_map(|size| [size - 64, size - 8, size]);
    let edges = small.chain(fragments).chain([EAGER_LIMIT]);
    let sizes = edges.flat_map(|edge| edge - 1..=edge + 1).chain([1 << 20, (5 << 20) + 3]);
    sizes.map(|len| (len as u64, len))
}

on_transports!([shm, tcp, loopback, rdma]:
    try_send_takes_everything_up_to_the_eager_limit,
    owned_buffers_arrive_expected_and_unexpected,
    synchronous_sends_arrive,
    every_owner_of_bytes_can_be_sent,
    every_owner_of_room_can_receive,
    blocking_calls_carry_slices,
    scopes_carry_slices,
    raw_buffers_arrive,
    a_null_buffer_is_an_empty_message,
    a_small_eager_limit_changes_no_bytes,
);

fn try_send_takes_everything_up_to_the_eager_limit(transport: &str) {
    let pair = Pair::new(transport);
    for (tag, len) in sizes() {
        let mut data = pattern(tag, len);
        if len > EAGER_LIMIT {
            assert_eq!(failure(pair.endpoint.try_send(tag, &data)), ErrorKind::InvalidInput);
            continue;
        }
        pair.until(|| pair.endpoint.try_send(tag, &data).is_ok());
        data.fill(0);
        pair.expect(tag, tag, len);
    }
    pair.assert_drained();
}

fn round_trips(pair: &Pair) {
    for (tag, len) in sizes() {
        let (receive, send) = (pair.receiver.recv(tag, room(len)), pair.send(tag, len));
        assert_intact(&pair.succeed(receive).1, tag, len);
        assert_intact(&pair.succeed(send), tag, len);

        let send = pair.send(tag, len);
        pair.barrier();
        assert_eq!(pair.expect(tag, tag, len).source, pair.sender.id());
        pair.succeed(send);
    }
    pair.assert_drained();
}

fn owned_buffers_arrive_expected_and_unexpected(transport: &str) {
    round_trips(&Pair::new(transport));
}

fn a_small_eager_limit_changes_no_bytes(transport: &str) {
    for limit in [0, 48] {
        round_trips(&Pair::with(transport, builder(transport).eager_limit(limit)));
    }
}

fn synchronous_sends_arrive(transport: &str) {
    let pair = Pair::new(transport);
    for (tag, len) in sizes() {
        let send = pair.endpoint.send_sync(tag, pattern(tag, len));
        pair.expect(tag, tag, len);
        pair.succeed(send);
    }
}

fn every_owner_of_bytes_can_be_sent(transport: &str) {
    fn sends<B: SendBuffer + AsRef<[u8]> + From<Vec<u8>>>(pair: &Pair) {
        for (tag, len) in sizes() {
            let send = pair.endpoint.send(tag, B::from(pattern(tag, len)));
            pair.expect(tag, tag, len);
            assert_intact(pair.succeed(send).as_ref(), tag, len);
        }
    }
    let pair = Pair::new(transport);
    sends::<Box<[u8]>>(&pair);
    sends::<Arc<[u8]>>(&pair);
    sends::<Bytes>(&pair);
}

fn every_owner_of_room_can_receive(transport: &str) {
    let pair = Pair::new(transport);
    for (tag, len) in sizes() {
        let sends = [(); 3].map(|()| pair.send(tag, len));
        let vector = pair.receiver.recv(tag, vec![7; len + 9]);
        let bytes = pair.receiver.recv(tag, BytesMut::zeroed(len + 9));
        let boxed = pair.receiver.recv(tag, vec![7; len + 9].into_boxed_slice());

        assert_intact(&pair.succeed(vector).1, tag, len);
        assert_intact(&pair.succeed(bytes).1, tag, len);
        let (envelope, boxed) = pair.succeed(boxed);
        assert_intact(&boxed[..envelope.len], tag, len);
        assert_eq!(boxed[len..], [7; 9]);
        sends.into_iter().for_each(|send| drop(pair.succeed(send)));
    }
}

/// The side that does not block is left to the helper thread.
fn blocking_calls_carry_slices(transport: &str) {
    let pair = Pair::new(transport);
    for (tag, len) in sizes() {
        let (mut data, receive) = (pattern(tag, len), pair.receiver.recv(tag, room(len)));
        pair.endpoint.send_blocking(tag, &data, TIMEOUT).unwrap();
        data.fill(0);
        assert_intact(&pair.succeed(receive).1, tag, len);

        let send = pair.send(tag, len);
        assert_eq!(pair.receiver.recv_blocking(tag, &mut data, TIMEOUT).unwrap().len, len);
        assert_intact(&data, tag, len);
        pair.succeed(send);
    }
}

fn scopes_carry_slices(transport: &str) {
    let pair = Pair::new(transport);
    let sent: Vec<_> = sizes().map(|(tag, len)| (tag, pattern(tag, len))).collect();
    let mut received: Vec<_> = sizes().map(|(tag, len)| (tag, vec![0; len])).collect();
    let outcome = pair.receiver.scope(TIMEOUT, |receives| {
        received.iter_mut().for_each(|(tag, bytes)| _ = receives.recv(*tag, bytes));
        pair.sender.scope(TIMEOUT, |sends| {
            sent.iter().for_each(|(tag, bytes)| _ = sends.send(&pair.endpoint, *tag, bytes));
        })
    });
    assert_eq!(outcome, Ok(Ok(())));
    assert!(sent == received);
}

fn raw_buffers_arrive(transport: &str) {
    let pair = Pair::new(transport);
    for (tag, len) in sizes() {
        let (mut source, mut target) = (pattern(tag, len), vec![0; len]);
        // SAFETY: both vectors are left alone until both operations are over.
        let (from, to) = unsafe {
            (RawBuffer::new(source.as_mut_ptr(), len), RawBuffer::new(target.as_mut_ptr(), len))
        };
        let (send, receive) = (pair.endpoint.send(tag, from), pair.receiver.recv(tag, to));
        assert_eq!(pair.succeed(receive).0.len, len);
        pair.succeed(send);
        assert_intact(&target, tag, len);
    }
}

fn a_null_buffer_is_an_empty_message(transport: &str) {
    let pair = Pair::new(transport);
    // SAFETY: there are no bytes.
    let null = unsafe { RawBuffer::new(std::ptr::null_mut(), 0) };
    for send in [pair.endpoint.send(1, null), pair.endpoint.send_sync(1, null)] {
        let (envelope, _) = pair.succeed(pair.receiver.recv(1, null));
        assert_eq!((envelope.tag, envelope.len), (1, 0));
        pair.succeed(send);
    }
}
