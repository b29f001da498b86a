//! The rules, by subject, and the test data that they share.

pub(super) mod bulk;
pub(super) mod ending;
pub(super) mod links;
pub(super) mod manager;
pub(super) mod messages;
pub(super) mod sleep;
pub(super) mod windows;

use super::{End, Message, Node, Rig, Subject};
use crate::Header;

/// A transport that takes this many bytes for a peer that does not poll has no back-pressure.
const FLOOD: usize = 64 << 20;

/// `len` bytes that depend on `seed` and on their position.
pub fn pattern(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(len + 8);
    let mut state = seed;
    while bytes.len() < len {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(0x1405_7b7e_f767_814f);
        bytes.extend_from_slice(&(state ^ state >> 32).to_le_bytes());
    }
    bytes.truncate(len);
    bytes
}

/// The message of `len` bytes with this number, which is its header's word.
pub fn numbered(number: usize, len: usize) -> Message {
    Message {
        header: Header::new(number as u8, number as u64),
        payload: pattern(number as u64, len),
    }
}

/// Checks that `messages` are the first [`numbered`] ones.
#[track_caller]
fn assert_numbered(messages: &[Message], len: usize) {
    for (number, message) in messages.iter().enumerate() {
        assert_eq!(message.header, numbered(number, 0).header, "message {number} is out of order");
        assert!(message.payload == pattern(number as u64, len), "message {number} is damaged");
    }
}

/// Checks that exactly the first `count` [`numbered`] messages arrive.
#[track_caller]
fn expect_numbered(rig: &mut Rig, end: End, count: usize, len: usize) {
    let messages = rig.receive(end, count);
    assert_eq!(messages.len(), count);
    assert_numbered(&messages, len);
}

/// A length that fills a link soon, and is not round.
fn flood_len(rig: &Rig, end: End) -> usize {
    rig.peek(end.node).attributes().max_message.min(4001)
}

/// Sends [`numbered`] messages from `next` on, without a step, until the link is busy or has taken
/// [`FLOOD`] bytes. Returns the number of the first message that was not sent.
fn flood(rig: &mut Rig, end: End, mut next: usize) -> usize {
    let len = flood_len(rig, end);
    while next * len < FLOOD && rig.try_send(end, &numbered(next, len)).is_ok() {
        next += 1;
    }
    next
}

/// Two different workers, if the subject can have them.
fn two_workers(subject: &Subject) -> Option<(Rig, Node, Node)> {
    if subject.one_worker {
        println!("this rule needs two workers, so it does not apply");
        return None;
    }
    Some(Rig::pair(subject))
}
