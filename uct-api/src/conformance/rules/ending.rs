//! How links end.

use std::time::{Duration, Instant};

use super::{assert_numbered, flood, flood_len, numbered, pattern, two_workers};
use crate::conformance::{End, Node, Rig, Subject};
use crate::{Busy, Header};

/// What was flushed arrives after an abort, before the peer's link fails.
pub fn flushed_messages_survive_abort(subject: &Subject) {
    for full in [false, true] {
        let (rig, a, b) = Rig::pair(subject);
        flush_and_end(rig, a, b, full, Rig::drain);
    }
}

/// What was flushed arrives after the sender's transport is gone, before the peer's link fails.
pub fn flushed_messages_survive_drop(subject: &Subject) {
    for full in [false, true] {
        let Some((rig, a, b)) = two_workers(subject) else { return };
        flush_and_end(rig, a, b, full, |rig, end| rig.remove(end.node));
    }
}

fn flush_and_end(mut rig: Rig, a: Node, b: Node, full: bool, end: fn(&mut Rig, End)) {
    let (near, far) = rig.link(a, b);
    rig.exchange(near, far);
    let len = flood_len(&rig, near);
    rig.freeze(b);
    let flushed = if full {
        flood(&mut rig, near, 0)
    } else {
        (0..3).take_while(|&number| rig.try_send(near, &numbered(number, len)).is_ok()).count()
    };
    // The rule is hardest to keep if the peer has not read anything, so it runs only if it must.
    let (token, start) = (rig.flush(near), Instant::now());
    rig.until("the flush", |rig| {
        if start.elapsed() > Duration::from_millis(100) {
            rig.thaw(b);
        }
        rig.log(near).completed.contains_key(&token)
    });
    rig.completion(near, token).expect("the flush");

    // Unflushed output, unread input and input that comes too late must not spoil it.
    flood(&mut rig, near, flushed);
    let _ = rig.try_send(far, &numbered(0, 8));
    rig.freeze(b);
    end(&mut rig, near);
    let _ = rig.try_send(far, &numbered(1, 8));
    rig.thaw(b);
    rig.failure(far);
    assert_numbered(&rig.receive(far, flushed), len);
    rig.drain(far);
}

/// With a peer that never polls, an abort completes every token and drains. The peer gets a prefix.
pub fn abort_needs_nothing_from_the_peer(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    let (near, far) = rig.link(a, b);
    let (bulk, bulk_far) = rig.link(a, b);
    rig.freeze(b);
    let _ = rig.try_send_zcopy(bulk, Header::new(1, 1), &pattern(1, 16 << 20));
    flood(&mut rig, near, 0);
    for end in [near, bulk] {
        let token = rig.flush(end);
        rig.drain(end);
        assert!(rig.log(end).completed.contains_key(&token));
    }
    rig.thaw(b);
    rig.failure(far);
    rig.failure(bulk_far);
    assert_numbered(&rig.log(far).messages, flood_len(&rig, near));
}

/// A link drains at any step of its set-up. If the peer has heard of it, it fails there.
pub fn abort_works_while_connecting(subject: &Subject) {
    for steps in 0..6 {
        let (mut rig, a, b) = Rig::pair(subject);
        let (near, _) = rig.connect(a, b);
        let _ = rig.try_send(near, &numbered(0, 8));
        let token = rig.flush(near);
        for _ in 0..steps {
            rig.step();
        }
        rig.freeze(b);
        rig.drain(near);
        assert!(rig.log(near).completed.contains_key(&token));
        rig.thaw(b);
        rig.settle();
        for link in rig.recorder(b).incoming.clone().into_iter().filter_map(|(_, link)| link) {
            rig.failure(End { node: b, link });
        }
        let (near, far) = rig.link(a, b);
        rig.exchange(near, far);
    }
}

/// Calls on a link that has failed, was aborted, has drained or never was do nothing.
pub fn dead_links_do_nothing(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    let (near, far) = rig.link(a, b);
    let unknown = End { node: a, link: rig.recorder(a).new_link() };
    assert_dead(&mut rig, unknown);
    rig.transport(a).abort(unknown.link);

    rig.abort(near);
    rig.abort(near);
    assert_dead(&mut rig, near);
    rig.until("drained", |rig| rig.log(near).drained);
    assert_dead(&mut rig, near);
    rig.abort(near);

    rig.failure(far);
    assert_dead(&mut rig, far);
    rig.drain(far);
    rig.settle();
    assert_eq!(rig.log(far).messages, []);
}

#[track_caller]
fn assert_dead(rig: &mut Rig, end: End) {
    let (header, now) = (Header::new(1, 1), rig.now());
    let transport = rig.transport(end.node);
    assert_eq!(transport.send(end.link, header, b"late"), Err(Busy));
    assert_eq!(transport.send_with(end.link, header, 8, &mut |_| panic!("fill ran")), Err(Busy));
    transport.keepalive(end.link, now);
    assert!(
        rig.try_send_zcopy(end, header, &[0; 1 << 16]).is_err(),
        "a zero-copy send was accepted"
    );
    assert_eq!(rig.expose(end, &[0; 1 << 16]), None);
    let token = rig.flush(end);
    assert!(rig.completion(end, token).is_err(), "a flush succeeded");
}

/// A link gets nothing that was meant for its index's last user, whose id stays dead.
pub fn an_index_is_reused_with_a_new_generation(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    // This link keeps alive whatever the links of a pair share.
    rig.link(a, b);
    let (mut old, mut old_far) = rig.link(a, b);
    for _ in 0..20 {
        rig.freeze(b);
        rig.drain(old);
        let (near, ticket) = rig.connect(a, b);
        assert_eq!(near.link.index(), old.link.index());
        let _ = rig.try_send(old_far, &numbered(0, 8));
        rig.thaw(b);
        let far = rig.far_end(b, ticket);
        assert_dead(&mut rig, old);
        rig.abort(old);
        rig.exchange(near, far);
        rig.failure(old_far);
        rig.drain(old_far);
        old = near;
        old_far = far;
    }
}
