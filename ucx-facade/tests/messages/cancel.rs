//! An operation is cancelled or delivered, never both, and `Cancel` says which.

use ucx_facade::{Cancel, ErrorKind};

use crate::common::{TIMEOUT, on_transports, pattern, progress_until};
use crate::pair::{FRAGMENTED, LENGTHS, LONG, Pair, SHORT, assert_intact, failure, room};

on_transports!([shm, tcp, loopback, rdma]:
    a_receive_cancelled_at_any_step_gets_the_message_or_leaves_it,
    a_send_cancelled_at_any_step_is_delivered_or_withdrawn,
    a_queued_send_is_cancelled_at_once,
    an_unmatched_send_is_withdrawn_from_the_receiver,
    only_the_cancelled_one_of_equal_sends_is_withdrawn,
    a_claimed_send_cannot_be_withdrawn,
    a_completed_send_is_too_late_to_cancel,
    what_a_scope_cancels_is_no_error,
);

const STEPS: usize = 8;

/// Each protocol, synchronous or not, at each of its first steps.
fn moments() -> impl Iterator<Item = (usize, bool, usize)> {
    let protocols = LENGTHS.into_iter().flat_map(|len| [(len, false), (len, true)]);
    protocols.flat_map(|(len, sync)| (0..STEPS).map(move |steps| (len, sync, steps)))
}

fn start(pair: &Pair, len: usize, sync: bool) -> ucx_facade::SendRequest<Vec<u8>> {
    if sync { pair.endpoint.send_sync(1, pattern(1, len)) } else { pair.send(1, len) }
}

fn a_receive_cancelled_at_any_step_gets_the_message_or_leaves_it(transport: &str) {
    let (pair, mut verdicts) = (Pair::stepped(transport), Vec::new());
    for (len, sync, steps) in moments() {
        let (receive, send) = (pair.receiver.recv(1, vec![0; len]), start(&pair, len, sync));
        pair.step(steps);
        // A card may take longer than any number of steps.
        if steps == STEPS - 1 && len == LENGTHS[0] {
            progress_until(&[&pair.sender, &pair.receiver], || receive.is_complete());
        }
        let verdict = receive.cancel();
        match (verdict, pair.finish(receive)) {
            (Cancel::TooLate, Ok((_, bytes))) => assert_intact(&bytes, 1, len),
            (Cancel::Cancelled, Err(failed)) => {
                assert_eq!(failed.error.kind(), ErrorKind::Cancelled);
                assert!(failed.buffer == vec![0; len]);
                pair.expect(1, 1, len);
            }
            (_, result) => panic!("{verdict:?}, but {:?}", result.map(drop)),
        }
        pair.succeed(send);
        pair.assert_drained();
        verdicts.push(verdict);
    }
    assert!(verdicts.contains(&Cancel::Cancelled) && verdicts.contains(&Cancel::TooLate));
}

fn a_send_cancelled_at_any_step_is_delivered_or_withdrawn(transport: &str) {
    let pair = Pair::stepped(transport);
    for (len, sync, steps) in moments() {
        for posted_early in [true, false] {
            let post = || pair.receiver.recv(1, room(len));
            let (early, send) = (posted_early.then(post), start(&pair, len, sync));
            pair.step(steps);
            let verdict = send.cancel();
            pair.step(steps % 2);
            let receive = early.unwrap_or_else(post);
            match (verdict, pair.finish(send)) {
                (Cancel::TooLate | Cancel::Pending, Ok(_)) => {
                    assert_intact(&pair.succeed(receive).1, 1, len);
                }
                (Cancel::Cancelled | Cancel::Pending, Err(failed)) => {
                    assert_eq!(failed.error.kind(), ErrorKind::Cancelled);
                    pair.barrier();
                    assert_eq!(receive.cancel(), Cancel::Cancelled);
                }
                (_, result) => panic!("{verdict:?}, but {:?}", result.map(drop)),
            }
            pair.assert_drained();
        }
    }
}

fn a_queued_send_is_cancelled_at_once(transport: &str) {
    for len in LENGTHS {
        let pair = Pair::copying(transport);
        let _ahead = [pair.send(2, FRAGMENTED), pair.send(3, SHORT)];
        let (send, _behind) = (pair.send(1, len), pair.send(4, SHORT));
        assert_eq!(send.cancel(), Cancel::Cancelled);
        assert_eq!(send.cancel(), Cancel::TooLate);
        let failed = send.wait().unwrap_err();
        assert_eq!(failed.error.kind(), ErrorKind::Cancelled);
        assert_intact(&failed.buffer, 1, len);

        for (tag, len) in [(2, FRAGMENTED), (3, SHORT), (4, SHORT)] {
            pair.expect(ucx_facade::Selector::ANY, tag, len);
        }
        pair.assert_drained();
    }
}

fn an_unmatched_send_is_withdrawn_from_the_receiver(transport: &str) {
    let pair = Pair::stepped(transport);
    for (len, sync) in [(0, true), (SHORT, true), (LONG, true), (LONG, false)] {
        let send = start(&pair, len, sync);
        pair.succeed(pair.receiver.probe(1));
        assert_eq!([send.cancel(), send.cancel()], [Cancel::Pending; 2]);
        assert_eq!(failure(pair.finish(send)), ErrorKind::Cancelled);
        pair.assert_drained();
    }
}

fn only_the_cancelled_one_of_equal_sends_is_withdrawn(transport: &str) {
    let pair = Pair::new(transport);
    let [first, middle, last] = [LONG, LONG + 1, LONG + 2].map(|len| pair.send(1, len));
    pair.barrier();
    middle.cancel();
    assert_eq!(failure(pair.finish(middle)), ErrorKind::Cancelled);
    for (send, len) in [(first, LONG), (last, LONG + 2)] {
        pair.expect(1, 1, len);
        pair.succeed(send);
    }
}

fn a_claimed_send_cannot_be_withdrawn(transport: &str) {
    let pair = Pair::new(transport);
    for len in [SHORT, LONG] {
        let send = start(&pair, len, true);
        let message = pair.receiver.claim_blocking(1, TIMEOUT).unwrap();
        assert_eq!(send.cancel(), Cancel::Pending);
        pair.barrier();
        assert_intact(&pair.succeed(message.recv_vec()).1, 1, len);
        pair.succeed(send);
    }
}

fn a_completed_send_is_too_late_to_cancel(transport: &str) {
    let pair = Pair::new(transport);
    for len in [SHORT, FRAGMENTED] {
        let send = pair.send(1, len);
        pair.until(|| send.is_complete());
        assert_eq!(send.cancel(), Cancel::TooLate);
        pair.succeed(send);
        pair.expect(1, 1, len);
    }
}

fn what_a_scope_cancels_is_no_error(transport: &str) {
    let pair = Pair::new(transport);
    let (data, mut buffer) = (pattern(1, LONG), [0; SHORT]);
    let verdicts = pair.sender.scope(TIMEOUT, |scope| {
        [scope.recv(2, &mut buffer).cancel(), scope.send(&pair.endpoint, 1, &data).cancel()]
    });
    assert_eq!(verdicts, Ok([Cancel::Cancelled, Cancel::Pending]));
    pair.assert_drained();
}
