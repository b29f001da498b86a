//! A receive buffer that is too short.

use ucx_facade::{Error, ErrorKind};

use crate::common::{TIMEOUT, on_transports, pattern};
use crate::pair::{LENGTHS, Pair, SHORT, room};

const GUARD: usize = 64;
const UNTOUCHED: u8 = 0xa5;

on_transports!([shm, tcp, loopback, rdma]:
    an_expected_message_is_cut_at_the_buffers_end,
    an_unexpected_message_is_cut_at_the_buffers_end,
    a_claimed_message_is_cut_at_the_buffers_end,
    a_vector_comes_back_with_the_front_of_the_message,
);

#[track_caller]
fn assert_truncated(error: Error, len: usize) {
    assert_eq!(error.kind(), ErrorKind::Truncated);
    assert_eq!((error.message_tag(), error.message_len()), (Some(1), Some(len)));
    assert!(error.peer().is_some(), "the error does not name the sender");
}

/// For each protocol and several short buffers, `receive` must call the function that it is given to
/// have a message with tag 1 sent, and receive that.
fn check(transport: &str, receive: impl Fn(&Pair, &mut dyn FnMut(), &mut [u8]) -> Error) {
    let pair = Pair::new(transport);
    for (len, sync) in [20].into_iter().chain(LENGTHS).flat_map(|len| [(len, false), (len, true)]) {
        for capacity in [0, 1, len / 2, len - 1] {
            let (message, mut sends) = (pattern(1, len), Vec::new());
            let mut send = || {
                sends.push(match sync {
                    true => pair.endpoint.send_sync(1, message.clone()),
                    false => pair.endpoint.send(1, message.clone()),
                });
                sends.push(pair.send(2, SHORT));
            };
            let mut memory = vec![UNTOUCHED; GUARD + len + GUARD];
            assert_truncated(receive(&pair, &mut send, &mut memory[GUARD..][..capacity]), len);

            pair.expect(2, 2, SHORT);
            sends.into_iter().for_each(|send| drop(pair.succeed(send)));
            assert!(memory.drain(GUARD..GUARD + capacity).as_slice() == &message[..capacity]);
            assert!(memory.iter().all(|&byte| byte == UNTOUCHED), "{capacity} of {len} overran");
        }
    }
    pair.assert_drained();
}

fn an_expected_message_is_cut_at_the_buffers_end(transport: &str) {
    check(transport, |pair, send, buffer| {
        let outcome = pair.receiver.scope(TIMEOUT, |scope| {
            scope.recv(1, buffer);
            send();
        });
        outcome.unwrap_err()
    });
}

fn an_unexpected_message_is_cut_at_the_buffers_end(transport: &str) {
    check(transport, |pair, send, buffer| {
        send();
        pair.barrier();
        pair.receiver.recv_blocking(1, buffer, TIMEOUT).unwrap_err()
    });
}

fn a_claimed_message_is_cut_at_the_buffers_end(transport: &str) {
    check(transport, |pair, send, buffer| {
        send();
        let message = pair.receiver.claim_blocking(1, TIMEOUT).unwrap();
        message.recv_blocking(buffer, TIMEOUT).unwrap_err()
    });
}

fn a_vector_comes_back_with_the_front_of_the_message(transport: &str) {
    let pair = Pair::new(transport);
    for len in LENGTHS {
        let send = pair.send(1, len);
        let failed = pair.finish(pair.receiver.recv(1, room(len / 2))).unwrap_err();
        assert_truncated(failed.error, len);
        assert!(failed.buffer == pair.succeed(send)[..len / 2]);
    }
}
