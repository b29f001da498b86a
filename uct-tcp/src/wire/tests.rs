//! Round trips, and parsers that are fed junk. A failure prints its input.

use std::net::{IpAddr, SocketAddr};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use uct_api::{ErrorKind, Header, MAX_PRIVATE_DATA, Ticket, WorkerId};

use super::address::{self, Address, Entry, HostId};
use super::frame::{self, Channel, Chunk, Control, Frame, HEAD};
use super::handshake::{Decoded, Reason, Step};
use crate::limits::{MAX_ADDRESSES, MAX_CHUNK, MAX_MESSAGE};
use crate::session::{Nonce, Party, Proof};

fn config() -> ProptestConfig {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().expect("a number"));
    println!("SEED={seed}");
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(seed), None);
    ProptestConfig { cases: 1000, rng_seed, failure_persistence, ..ProptestConfig::default() }
}

fn bytes() -> impl Strategy<Value = Vec<u8>> {
    vec(any::<u8>(), 0..100)
}

fn addresses() -> impl Strategy<Value = Address> {
    let entry = any::<((IpAddr, u16), u8, u16)>().prop_map(|(socket, nic, speed)| Entry {
        socket: socket.into(),
        nic,
        speed,
    });
    (any::<(u64, bool)>(), vec(entry, 0..=MAX_ADDRESSES)).prop_map(
        |((host, is_exclusive), entries)| Address { host: HostId(host), is_exclusive, entries },
    )
}

fn controls() -> impl Strategy<Value = Control> {
    (any::<(u32, u64, [u8; 16])>(), 0..8_usize).prop_map(|((channel, ticket, proof), which)| {
        let channel = Channel(channel);
        [
            Control::Open(channel, Ticket(ticket), Proof(proof)),
            Control::Accept(channel),
            Control::Decline(channel),
            Control::Close(channel),
            Control::AckRequest(ticket),
            Control::Ack(ticket),
            Control::Fin,
            Control::Padding,
        ][which]
    })
}

fn steps() -> impl Strategy<Value = Step> {
    let party = (1..=u64::MAX, any::<[u8; 16]>())
        .prop_map(|(id, nonce)| Party { id: WorkerId::new(id).unwrap(), nonce: Nonce(nonce) });
    let proof = || any::<[u8; 16]>().prop_map(Proof);
    prop_oneof![
        (party.clone(), 0..3_u64)
            .prop_map(|(from, to)| Step::Hello { from, to: WorkerId::new(to) }),
        (party.clone(), proof())
            .prop_map(|(to, credential)| Step::Handover { to: to.id, credential }),
        (party, proof()).prop_map(|(from, credential)| Step::Challenge { from, credential }),
        (proof(), proof(), bytes()).prop_map(|(credential, access, data)| Step::Request {
            credential,
            access,
            data
        }),
        bytes().prop_map(|data| Step::Accept { data }),
        prop::sample::select(&Reason::ALL[..]).prop_map(Step::Refusal),
    ]
}

fn encoded(step: &Step) -> Vec<u8> {
    let mut bytes = Vec::new();
    step.encode(&mut bytes);
    bytes
}

fn assert_whole_frame(bytes: &[u8], frame: Frame<'_>) {
    assert_eq!(frame::decode(&[bytes, b"next"].concat()), Ok(Some((frame, bytes.len()))));
    for len in 0..bytes.len() {
        assert_eq!(frame::decode(&bytes[..len]), Ok(None));
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn an_address_survives_and_damage_is_noticed(address in addresses(), at: usize, bits in 1..=255_u8) {
        let mut bytes = address.encode();
        let at = at % bytes.len();
        assert!(bytes.len() <= 1024);
        assert_eq!(Address::decode(&bytes), Ok(address));
        assert!(Address::decode(&bytes[..at]).is_err());
        bytes[at] ^= bits;
        assert!(Address::decode(&bytes).is_err());
    }

    #[test]
    fn a_forged_address_is_an_error_or_what_it_says(body in vec(0..8_u8, 0..60)) {
        let mut bytes = [&super::VERSION.to_le_bytes(), &body[..]].concat();
        bytes.extend(address::checksum(&bytes));
        match Address::decode(&bytes) {
            Ok(address) => assert_eq!(address.encode(), bytes),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Unreachable),
        }
    }

    #[test]
    fn frames_survive(channel: u32, kind: u8, word: u64, body in bytes(), len in 1..=MAX_CHUNK, control in controls()) {
        let (channel, header) = (Channel(channel), Header::new(kind, word));
        let message = [&frame::message_head(channel, header, body.len())[..], &body].concat();
        assert_whole_frame(&message, Frame::Message(channel, header, &body));
        let chunk = Chunk { channel, header, len };
        assert_whole_frame(&chunk.head(), Frame::Chunk(chunk));
        let mut bytes = Vec::new();
        control.encode(&mut bytes);
        assert_whole_frame(&bytes, Frame::Control(control));
    }

    #[test]
    fn junk_is_never_an_oversized_frame(front: u16, len in prop_oneof![Just(0), any::<u16>()], rest in bytes()) {
        let bytes = [&front.to_le_bytes()[..], &len.to_le_bytes(), &rest].concat();
        match frame::decode(&bytes) {
            Ok(Some((Frame::Chunk(chunk), _))) => assert!((1..=MAX_CHUNK).contains(&chunk.len)),
            Ok(Some((_, len))) => assert!((HEAD..=bytes.len()).contains(&len)),
            Ok(None) => assert!(bytes.len() < HEAD || usize::from(len) << 6 <= MAX_MESSAGE),
            Err(_) => assert!(bytes.len() >= HEAD),
        }
    }

    #[test]
    fn a_step_survives_and_never_asks_for_too_much(step in steps()) {
        let bytes = encoded(&step);
        assert_eq!(Step::decode(&bytes), Ok(Decoded::Step(step)));
        for len in 0..bytes.len() {
            let Ok(Decoded::Missing(missing)) = Step::decode(&bytes[..len]) else { panic!("{len}") };
            assert!((1..=bytes.len() - len).contains(&missing));
        }
    }

    #[test]
    fn a_damaged_step_stays_within_bounds(step in steps(), at: usize, bits in 1..=255_u8) {
        let mut bytes = encoded(&step);
        let at = at % bytes.len();
        bytes[at] ^= bits;
        match Step::decode(&bytes) {
            Ok(Decoded::Step(other)) => assert!(other != step && bytes.starts_with(&encoded(&other))),
            Ok(Decoded::Missing(len)) => assert!((1..=MAX_PRIVATE_DATA + 32).contains(&len)),
            Err(error) => assert_eq!(error.kind() == ErrorKind::Incompatible, at < 10),
        }
    }
}

#[test]
fn an_address_of_another_version_is_incompatible() {
    let mut bytes = vec![1, 0, 9, 9];
    bytes.extend(address::checksum(&bytes));
    assert_eq!(Address::decode(&bytes).unwrap_err().kind(), ErrorKind::Incompatible);
}

#[test]
fn an_address_with_too_many_sockets_is_refused() {
    let sockets = vec![SocketAddr::from(([127, 0, 0, 1], 1)); MAX_ADDRESSES + 1];
    assert!(
        Address::decode(
            &Address {
                host: HostId(0),
                is_exclusive: false,
                entries: sockets.into_iter().map(SocketAddr::into).collect()
            }
            .encode()
        )
        .is_err()
    );
}
