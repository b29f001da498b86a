//! Zero-copy sends and rendezvous gets.

use std::num::NonZeroU64;

use super::{numbered, pattern};
use crate::conformance::{End, Message, Rig, Subject};
use crate::{Header, Rkey, RndvGet};

const ZCOPY: Header = Header::new(200, 0xfeed_f00d_0000_0001);

/// A zero-copy send of any length arrives whole, in order with the link's other messages.
pub fn zcopy_sends_arrive_as_messages(subject: &Subject) {
    check_zcopy(subject, None);
}

/// The same holds if the sink receives in place, into a shorter or a longer buffer.
pub fn zcopy_sends_arrive_in_place(subject: &Subject) {
    check_zcopy(subject, Some(10_007));
    check_zcopy(subject, Some(8 << 20));
}

fn check_zcopy(subject: &Subject, in_place: Option<usize>) {
    let (mut rig, a, b) = Rig::pair(subject);
    let (near, far) = rig.link(a, b);
    if !supports_zcopy(&mut rig, near) {
        return;
    }
    for len in [1, 100, 4096, 65_537, 1 << 20, (1 << 20) + 1, 6_000_001] {
        for (from, to) in [(near, far), (far, near)] {
            rig.recorder(to.node).in_place_len = in_place;
            let bytes = pattern(len as u64, 2 * len);
            rig.send(from, &numbered(0, 8));
            let halves = bytes.chunks(len).map(|half| rig.send_zcopy(from, ZCOPY, half));
            let tokens: Vec<_> = halves.map(|token| token.expect("zcopy is supported")).collect();
            rig.send(from, &numbered(1, 8));
            for token in tokens {
                rig.completion(from, token).expect("the send");
                rig.buffer(from, token).fill(0);
            }
            rig.until("the message after the sends", |rig| {
                rig.log(to).messages.last() == Some(&numbered(1, 8))
            });
            let messages = rig.receive(to, 3);
            assert_eq!(messages[0], numbered(0, 8));
            let arrived = join(&messages[1..messages.len() - 1]);
            assert!(arrived == bytes, "sends of {len} bytes arrived damaged");
        }
    }
}

/// Once an aborted zero-copy send's token has completed, its source may change: the peer gets a
/// prefix of the old bytes, and its other links are not disturbed.
pub fn an_aborted_zcopy_send_never_shows_changed_bytes(subject: &Subject) {
    let bytes = pattern(3, 24 << 20);
    for (steps, in_place) in [(0, None), (0, Some(1 << 20)), (1, None), (2, Some(1 << 20))] {
        let (mut rig, a, b) = Rig::pair(subject);
        let ((near, far), (other, other_far)) = (rig.link(a, b), rig.link(a, b));
        if !supports_zcopy(&mut rig, near) {
            return;
        }
        rig.recorder(b).in_place_len = in_place;
        let token = rig.send_zcopy(near, ZCOPY, &bytes).expect("zcopy is supported");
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

/// Whether the transport supports zero-copy sends. If it does not, it must refuse them.
fn supports_zcopy(rig: &mut Rig, end: End) -> bool {
    let supported = rig.peek(end.node).attributes().zcopy_from.is_some();
    assert!(supported || rig.send_zcopy(end, ZCOPY, b"x").is_none(), "unsupported zcopy worked");
    supported
}

fn join(pieces: &[Message]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for piece in pieces {
        assert_eq!(piece.header, ZCOPY);
        bytes.extend_from_slice(&piece.payload);
    }
    bytes
}

/// A get reads any part of an exposed buffer, in either direction, while its owner does nothing.
pub fn rndv_get_reads_an_exposed_buffer(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    let (near, far) = rig.link(a, b);
    let bytes = pattern(4, 3 << 20);
    for (owner, reader) in [(near, far), (far, near)] {
        let Some(rkey) = expose(&mut rig, owner, reader, &bytes) else { return };
        rig.freeze(owner.node);
        for (offset, len) in [(0, bytes.len()), (0, 1), (4099, 70_001), (bytes.len() - 1, 1)] {
            let token = rig.rndv_get(reader, rkey, offset, len).expect("gets are supported");
            rig.completion(reader, token).expect("the get");
            assert!(
                rig.buffer(reader, token) == &bytes[offset..][..len],
                "wrong bytes at {offset}"
            );
        }
        rig.thaw(owner.node);
        rig.transport(owner.node).revoke(owner.link, rkey);
    }
}

/// A get fails after `revoke`, and the link goes on. It also fails after the owner's abort.
pub fn rndv_get_fails_once_the_rkey_has_ended(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    let (near, far) = rig.link(a, b);
    let bytes = pattern(5, 1 << 20);
    let Some(revoked) = expose(&mut rig, near, far, &bytes) else { return };
    rig.transport(a).revoke(near.link, revoked);
    // A new rkey must not make the old one valid again.
    let valid = expose(&mut rig, near, far, &bytes).expect("a second rkey");
    let token = rig.rndv_get(far, revoked, 0, bytes.len()).expect("gets are supported");
    assert!(rig.completion(far, token).is_err(), "a revoked rkey worked");
    rig.exchange(near, far);

    rig.freeze(b);
    rig.drain(near);
    let started = rig.try_rndv_get(far, valid, 0, bytes.len());
    rig.thaw(b);
    if let Ok(token) = started {
        assert!(rig.completion(far, token).is_err(), "an aborted link's rkey worked");
    }
}

/// Exposes `bytes`, if the transport supports that. If not, it must refuse to expose and to get.
fn expose(rig: &mut Rig, owner: End, reader: End, bytes: &[u8]) -> Option<Rkey> {
    rig.exchange(owner, reader);
    if rig.peek(owner.node).attributes().rndv_get != RndvGet::Never {
        return Some(rig.wait_for("an rkey", |rig| rig.expose(owner, bytes)));
    }
    assert_eq!(rig.expose(owner, bytes), None);
    assert_eq!(rig.rndv_get(reader, Rkey::new(0, NonZeroU64::MIN, false), 0, 1), None);
    None
}
