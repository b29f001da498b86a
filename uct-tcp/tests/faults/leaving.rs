//! What was accepted arrives, although the receiver does not run until the sender has gone.

use std::time::Duration;

use uct_api::Header;
use uct_api::conformance::{End, Rig, numbered, pattern};
use uct_tcp::limits::{LINGER, MAX_MESSAGE, PEER_BUFFER};

use crate::pair;

/// Sends for as long as the link takes messages, and says how many. With `polls`, each goes alone.
fn fill(rig: &mut Rig, end: End, len: usize, polls: bool) -> usize {
    let mut sent = 0;
    loop {
        let before = sent;
        while rig.try_send(end, &numbered(sent, len)).is_ok() {
            sent += 1;
            if polls {
                rig.step();
            }
        }
        if sent == before {
            return sent;
        }
        rig.settle();
    }
}

/// Flushes and drops the sender with input unread. The receiver then writes before it reads.
fn leave(rig: &mut Rig, near: End, far: End) {
    let token = rig.flush(near);
    assert_eq!(rig.completion(near, token), Ok(()));
    rig.transport(far.node).before_exit();
    rig.try_send(far, &numbered(0, 8)).unwrap();
    rig.remove(near.node);
    let _ = rig.try_send(far, &numbered(1, 8));
    rig.thaw(far.node);
    rig.failure(far);
}

#[test]
fn a_full_link_is_flushed_without_the_peers_process_and_outlives_its_sender() {
    for (len, polls) in [(8, false), (100, true), (4001, true), (MAX_MESSAGE, false)] {
        let (mut rig, a, b) = pair();
        let (near, far) = rig.link(a, b);
        rig.freeze(b);
        let sent = fill(&mut rig, near, len, polls);
        assert!(sent * (len + 128) > PEER_BUFFER / 2, "only {sent} messages were accepted");
        leave(&mut rig, near, far);
        let expected = (0..sent).map(|number| numbered(number, len));
        assert!(rig.receive(far, sent).into_iter().eq(expected));
    }
}

/// The kernel tunes its buffers to the traffic, which must not take back the room that we count on.
#[test]
fn a_flush_needs_no_reader_whatever_traffic_came_before() {
    let (mut rig, a, b) = pair();
    let (near, far) = rig.link(a, b);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..16 {
        let len = [8, 600, 4001, MAX_MESSAGE][random.usize(..4)];
        rig.freeze(b);
        let sent = fill(&mut rig, near, len, len > 8 && random.bool());
        let token = rig.flush(near);
        assert_eq!(rig.completion(near, token), Ok(()));
        rig.thaw(b);
        assert_eq!(rig.receive(far, sent).len(), sent);
        rig.settle();
    }
}

#[test]
fn completed_zcopy_sends_and_messages_beside_an_open_one_outlive_their_sender() {
    let (mut rig, a, b) = pair();
    let [(bulk, bulk_far), (near, far)] = [(); 2].map(|()| rig.link(a, b));
    let (bytes, mut completed) = (pattern(1, 300_000), 0);
    rig.freeze(b);
    while let Ok(token) = rig.try_send_zcopy(bulk, Header::new(1, 1), &bytes) {
        rig.settle();
        completed += usize::from(rig.log(bulk).completed.contains_key(&token));
    }
    assert!(completed > 0);
    let sent = fill(&mut rig, near, 1000, false);
    assert!(sent > 0, "the zcopy send left no room for messages");
    leave(&mut rig, near, far);

    assert_eq!(rig.receive(far, sent).len(), sent);
    let arrived: Vec<u8> = rig.receive(bulk_far, 1).into_iter().flat_map(|m| m.payload).collect();
    assert!(arrived.starts_with(&bytes.repeat(completed)));
}

#[test]
fn the_end_of_the_linger_loses_nothing() {
    let (mut rig, a, b) = pair();
    let (near, far) = rig.link(a, b);
    rig.freeze(b);
    let sent = fill(&mut rig, near, 4001, false);
    let token = rig.flush(near);
    assert_eq!(rig.completion(near, token), Ok(()));
    rig.drain(near);
    rig.settle();
    rig.skip(LINGER + Duration::from_secs(1));
    rig.until("the connection to be given up", |rig| rig.peek(a).deadline().is_none());

    rig.try_send(far, &numbered(0, 8)).unwrap();
    rig.thaw(b);
    assert_eq!(rig.receive(far, sent).len(), sent);
}

#[test]
fn before_exit_writes_what_was_gathered_and_gathers_no_more() {
    let (mut rig, a, b) = pair();
    let (near, far) = rig.link(a, b);
    rig.freeze(a);
    for round in 0..2 {
        for number in 0..3 {
            rig.try_send(near, &numbered(number, 8)).unwrap();
        }
        if round == 0 {
            rig.transport(a).before_exit();
        }
        assert_eq!(rig.receive(far, 3).len(), 3);
    }
    rig.thaw(a);
    rig.exchange(near, far);
}
