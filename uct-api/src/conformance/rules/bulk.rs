//! Streams and pulls.

use std::num::NonZeroU64;

use super::{numbered, pattern};
use crate::conformance::{End, Message, Rig, Subject};
use crate::{Header, Rkey, RndvGet};

const STREAM: Header = Header::new(200, 0xfeed_f00d_0000_0001);

/// A stream of any length arrives whole, in its place among the link's messages.
pub fn streams_arrive_as_messages(subject: &Subject) {
    check_streams(subject, None);
}

/// The same holds if the sink offers a landing, shorter or longer than the stream.
pub fn streams_arrive_in_a_landing(subject: &Subject) {
    check_streams(subject, Some(10_007));
    check_streams(subject, Some(8 << 20));
}

fn check_streams(subject: &Subject, landing: Option<usize>) {
    let (mut rig, a, b) = Rig::pair(subject);
    let (near, far) = rig.link(a, b);
    if !offers_streams(&mut rig, near) {
        return;
    }
    for len in [1, 100, 4096, 65_537, 1 << 20, (1 << 20) + 1, 6_000_001] {
        for (from, to) in [(near, far), (far, near)] {
            rig.recorder(to.node).landing = landing;
            let bytes = pattern(len as u64, 2 * len);
            rig.send(from, &numbered(0, 8));
            let halves = bytes.chunks(len).map(|half| rig.send_zcopy(from, STREAM, half));
            let tokens: Vec<_> = halves.map(|token| token.expect("streams are offered")).collect();
            rig.send(from, &numbered(1, 8));
            for token in tokens {
                rig.completion(from, token).expect("the stream");
                rig.buffer(from, token).fill(0);
            }
            rig.until("the message after the streams", |rig| {
                rig.log(to).messages.last() == Some(&numbered(1, 8))
            });
            let messages = rig.receive(to, 3);
            assert_eq!(messages[0], numbered(0, 8));
            let arrived = join(&messages[1..messages.len() - 1]);
            assert!(arrived == bytes, "streams of {len} bytes arrived damaged");
        }
    }
}

/// Once an aborted stream's token has completed, its source may change: the peer gets a prefix of
/// the old bytes, and its other links are not disturbed.
pub fn an_aborted_stream_never_shows_changed_bytes(subject: &Subject) {
    let bytes = pattern(3, 24 << 20);
    for (steps, landing) in [(0, None), (0, Some(1 << 20)), (1, None), (2, Some(1 << 20))] {
        let (mut rig, a, b) = Rig::pair(subject);
        let ((near, far), (other, other_far)) = (rig.link(a, b), rig.link(a, b));
        if !offers_streams(&mut rig, near) {
            return;
        }
        rig.recorder(b).landing = landing;
        let token = rig.send_zcopy(near, STREAM, &bytes).expect("streams are offered");
        for _ in 0..steps {
            rig.step();
        }
        rig.freeze(b);
        rig.drain(near);
        rig.buffer(near, token).fill(0xee);
        rig.thaw(b);
        rig.exchange(other, other_far);
        rig.failure(far);
        assert!(bytes.starts_with(&join(&rig.log(far).messages)), "the peer saw changed bytes");
    }
}

/// Whether the transport offers streams. If it does not, it must refuse them.
fn offers_streams(rig: &mut Rig, end: End) -> bool {
    let offered = rig.peek(end.node).attributes().zcopy_from.is_some();
    assert!(offered || rig.send_zcopy(end, STREAM, b"x").is_none(), "a stream that is not offered");
    offered
}

fn join(pieces: &[Message]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for piece in pieces {
        assert_eq!(piece.header, STREAM);
        bytes.extend_from_slice(&piece.payload);
    }
    bytes
}

/// A pull reads any part of a loan, in either direction, while the lender does nothing.
pub fn pull_reads_a_loan(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    let (near, far) = rig.link(a, b);
    let bytes = pattern(4, 3 << 20);
    for (lender, puller) in [(near, far), (far, near)] {
        let Some(loan) = expose(&mut rig, lender, puller, &bytes) else { return };
        rig.freeze(lender.node);
        for (offset, len) in [(0, bytes.len()), (0, 1), (4099, 70_001), (bytes.len() - 1, 1)] {
            let token = rig.rndv_get(puller, loan, offset, len).expect("pulls are offered");
            rig.completion(puller, token).expect("the pull");
            assert!(
                rig.buffer(puller, token) == &bytes[offset..][..len],
                "wrong bytes at {offset}"
            );
        }
        rig.thaw(lender.node);
        rig.transport(lender.node).revoke(lender.link, loan);
    }
}

/// A pull fails after `revoke`, and the link goes on. It also fails after the lender's abort.
pub fn pull_fails_once_the_loan_has_ended(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    let (near, far) = rig.link(a, b);
    let bytes = pattern(5, 1 << 20);
    let Some(revoked) = expose(&mut rig, near, far, &bytes) else { return };
    rig.transport(a).revoke(near.link, revoked);
    // A new loan must not bring the old one back.
    let standing = expose(&mut rig, near, far, &bytes).expect("a second loan");
    let token = rig.rndv_get(far, revoked, 0, bytes.len()).expect("pulls are offered");
    assert!(rig.completion(far, token).is_err(), "a revoked loan was read");
    rig.exchange(near, far);

    rig.freeze(b);
    rig.drain(near);
    let pulled = rig.try_pull(far, standing, 0, bytes.len());
    rig.thaw(b);
    if let Ok(token) = pulled {
        assert!(rig.completion(far, token).is_err(), "an aborted link's loan was read");
    }
}

/// Lends `bytes`, if the transport offers that. If it does not, it must refuse to lend and to pull.
fn expose(rig: &mut Rig, lender: End, puller: End, bytes: &[u8]) -> Option<Rkey> {
    rig.exchange(lender, puller);
    if rig.peek(lender.node).attributes().rndv_get != RndvGet::Never {
        return Some(rig.wait_for("a loan", |rig| rig.expose(lender, bytes)));
    }
    assert_eq!(rig.expose(lender, bytes), None);
    assert_eq!(
        rig.rndv_get(puller, Rkey { address: 0, key: NonZeroU64::MIN, prefer_get: false }, 0, 1),
        None
    );
    None
}
