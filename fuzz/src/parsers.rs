//! The private parsers of TCP and rdmacm, on raw bytes. Their crates have the seeded tests.

use siphasher::sip::SipHasher13;

use crate::limits::{MAX_CHUNK, MAX_MESSAGE};
use crate::rdmacm;
use crate::wire::address::Address;
use crate::wire::frame::{self, Frame, HEAD};
use crate::wire::handshake::{Decoded, Step};

pub(crate) fn check(input: &[u8]) {
    match input.split_first() {
        Some((0, bytes)) => check_address(bytes),
        Some((1, bytes)) => check_frame(bytes),
        Some((2, bytes)) => check_step(bytes),
        Some((&status, bytes)) => check_rdmacm(status, bytes),
        None => {}
    }
}

/// The address is only decoded, and never dialled.
fn check_address(body: &[u8]) {
    let bytes = [body, &SipHasher13::new().hash(body).to_le_bytes()].concat();
    if let Ok(address) = Address::decode(&bytes) {
        assert_eq!(address.encode(), bytes);
    }
}

fn check_frame(bytes: &[u8]) {
    let Ok(Some((frame, len))) = frame::decode(bytes) else { return };
    assert!((HEAD..=bytes.len()).contains(&len));
    assert!(matches!(frame::decode(&bytes[..len - 1]), Ok(None)));
    match frame {
        Frame::Message(channel, header, body) => {
            assert!(body.len() <= MAX_MESSAGE);
            assert_eq!(
                [&frame::message_head(channel, header, body.len()), body].concat(),
                bytes[..len]
            );
        }
        Frame::Chunk(chunk) => {
            assert!((1..=MAX_CHUNK).contains(&chunk.len));
            assert_eq!(chunk.head(), bytes[..len]);
        }
        Frame::Control(control) => {
            let mut again = Vec::new();
            control.encode(&mut again);
            assert!(matches!(frame::decode(&again), Ok(Some(found)) if found == (frame, len)));
        }
    }
}

fn check_step(bytes: &[u8]) {
    match Step::decode(bytes) {
        Ok(Decoded::Step(step)) => {
            let mut again = Vec::new();
            step.encode(&mut again);
            assert!(again.len() <= bytes.len());
            assert_eq!(Step::decode(&again), Ok(Decoded::Step(step)));
        }
        Ok(Decoded::Missing(len)) => assert!((1..2 * uct_api::MAX_PRIVATE_DATA).contains(&len)),
        Err(_) => {}
    }
}

fn check_rdmacm(status: u8, bytes: &[u8]) {
    if let Ok(record) = rdmacm::read_answer(bytes) {
        assert!(bytes.starts_with(&rdmacm::answer(&record)));
    }
    let refusal = rdmacm::read_refusal((status % 5).into(), bytes);
    assert!(!rdmacm::is_ours(bytes) || refusal.kind() == uct_api::ErrorKind::Refused);
}
