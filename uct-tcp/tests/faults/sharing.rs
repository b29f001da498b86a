//! Links that share a connection.

use uct_api::conformance::{numbered, pattern};
use uct_api::{Header, Remote, Ticket};

use crate::pair;

const ZCOPY: Header = Header::new(9, 9);

#[test]
fn a_long_zcopy_send_lets_other_links_through() {
    let (mut rig, a, b) = pair();
    let [long, short, chat] = [(); 3].map(|()| rig.link(a, b));
    let bytes = pattern(1, 96 << 20);
    let token = rig.send_zcopy(long.0, ZCOPY, &bytes).unwrap();
    let other = rig.send_zcopy(short.0, ZCOPY, &bytes[..2 << 20]).unwrap();
    rig.exchange(chat.0, chat.1);
    rig.completion(short.0, other).unwrap();
    assert!(!rig.log(long.0).completed.contains_key(&token), "the others waited for the long send");
    rig.completion(long.0, token).unwrap();
}

#[test]
fn most_of_a_zcopy_send_is_received_in_place() {
    let (mut rig, a, b) = pair();
    let (near, far) = rig.link(a, b);
    rig.recorder(b).in_place_len = Some(1 << 20);
    rig.send_zcopy(near, ZCOPY, &pattern(1, 8 << 20)).unwrap();
    rig.send(near, &numbered(0, 8));
    rig.until("the end of the send", |rig| rig.log(far).messages.last() == Some(&numbered(0, 8)));
    // Up to a page of each chunk is read with its head. Chunks are shorter until the rwnd has grown.
    assert!(
        rig.log(far).bytes_in_place >= (8 << 20) - 32 * 4096,
        "{} bytes in place",
        rig.log(far).bytes_in_place
    );
}

#[test]
fn only_the_first_message_of_a_burst_goes_out_before_the_next_poll() {
    let (mut rig, a, b) = pair();
    let (near, far) = rig.link(a, b);
    for _ in 0..3 {
        rig.freeze(a);
        for number in 0..10 {
            rig.try_send(near, &numbered(number, 8)).unwrap();
        }
        rig.settle();
        assert_eq!(rig.receive(far, 1).len(), 1);
        rig.thaw(a);
        assert_eq!(rig.receive(far, 9).len(), 9);
    }
}

#[test]
fn a_fill_that_panics_leaves_the_connection_whole() {
    let (mut rig, a, b) = pair();
    let (near, far) = rig.link(a, b);
    let overflow = || rig.transport(a).send_with(near.link, ZCOPY, 4, &mut |slot| slot.put_word(1));
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(overflow)).is_err());
    rig.exchange(near, far);
}

#[test]
#[should_panic = "the link's id is in use"]
fn a_link_with_an_open_zcopy_send_cannot_be_opened_again() {
    let (mut rig, a, b) = pair();
    let (near, _) = rig.link(a, b);
    let c = rig.add();
    rig.freeze(b);
    rig.send_zcopy(near, ZCOPY, &pattern(1, 16 << 20)).unwrap();
    let (identity, address) = (rig.identity(c), rig.address(c));
    let _ = rig.transport(a).connect(near.link, Remote::new(identity, &address), Ticket::NONE);
}

/// Links come and go at random between workers that stall at random. None may fail unless its peer
/// aborted it, and none may hang.
#[test]
fn churn_loses_no_link() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("SEED={seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut rig, a, b) = pair();
    rig.sleep_when_idle();
    let mut old = Vec::new();
    for _ in 0..400 {
        let mut new = Vec::new();
        while new.len() < 2 || !old.is_empty() {
            let (from, to) = if random.bool() { (a, b) } else { (b, a) };
            match random.u8(..6) {
                0 if new.len() < 2 => new.push((rig.connect(from, to), to)),
                1 | 2 => {
                    if let Some(end) = old.pop() {
                        rig.abort(end);
                    }
                }
                _ => {
                    rig.freeze(to);
                    rig.step();
                    rig.thaw(to);
                }
            }
        }
        for ((near, ticket), to) in new {
            let far = rig.far_end(to, ticket);
            rig.exchange(near, far);
            old.push(if random.bool() { near } else { far });
        }
        if random.bool() {
            old.drain(..).for_each(|end| rig.abort(end));
        }
    }
}
