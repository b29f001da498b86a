//! Sleeping and waking.

use super::{FLOOD, expect_numbered, flood, flood_len, numbered, pattern, two_workers};
use crate::Header;
use crate::conformance::{Node, Rig, Subject};

/// Arms a worker that has nothing to do, and stops driving it.
#[track_caller]
fn put_to_sleep(rig: &mut Rig, node: Node) {
    rig.settle();
    rig.until("a worker to fall asleep", |rig| {
        rig.transport(node).arm().is_ok() && !rig.woken(node)
    });
    rig.freeze(node);
}

#[track_caller]
fn expect_wakeup(rig: &mut Rig, node: Node) {
    rig.until("a wakeup", |rig| rig.woken(node));
    rig.thaw(node);
}

/// A message wakes its receiver, on a link that is new or busy, in either direction.
pub fn a_message_wakes(subject: &Subject) {
    let Some((mut rig, a, b)) = two_workers(subject) else { return };
    let (near, far) = rig.link(a, b);
    for exchanges in [0, 100] {
        for (from, to) in [(near, far), (far, near)] {
            for _ in 0..exchanges {
                rig.exchange(from, to);
            }
            put_to_sleep(&mut rig, to.node);
            let sent = rig.try_send(from, &numbered(0, 8));
            expect_wakeup(&mut rig, to.node);
            if sent.is_err() {
                rig.send(from, &numbered(0, 8));
            }
            expect_numbered(&mut rig, to, 1, 8);
        }
    }
}

/// A connect wakes its target, for the first link and for a later one.
pub fn an_incoming_link_wakes(subject: &Subject) {
    let Some((mut rig, a, b)) = two_workers(subject) else { return };
    for _ in 0..2 {
        put_to_sleep(&mut rig, b);
        let (near, ticket) = rig.connect(a, b);
        expect_wakeup(&mut rig, b);
        let far = rig.far_end(b, ticket);
        rig.exchange(near, far);
    }
}

/// A sender that sleeps on a busy link wakes when the receiver makes room.
pub fn room_wakes(subject: &Subject) {
    let Some((mut rig, a, b)) = two_workers(subject) else { return };
    let (near, far) = rig.link(a, b);
    rig.exchange(near, far);
    rig.freeze(b);
    let (len, mut sent) = (flood_len(&rig, near), 0);
    let seen = loop {
        sent = flood(&mut rig, near, sent);
        assert!(sent * len < FLOOD, "the link took {FLOOD} bytes and was never busy");
        let seen = rig.log(near).writable;
        put_to_sleep(&mut rig, a);
        if rig.log(near).writable == seen {
            break seen;
        }
        rig.thaw(a);
    };
    rig.thaw(b);
    expect_wakeup(&mut rig, a);
    rig.until("writable", |rig| rig.log(near).writable > seen);
    expect_numbered(&mut rig, far, sent, len);
}

/// A worker wakes when its peer's transport is dropped, and the link fails.
pub fn a_dropped_peer_wakes(subject: &Subject) {
    for sleeper_connected in [false, true] {
        let Some((mut rig, a, b)) = two_workers(subject) else { return };
        let (near, far) = rig.link(a, b);
        let (sleeper, leaver) = if sleeper_connected { (near, far) } else { (far, near) };
        put_to_sleep(&mut rig, sleeper.node);
        rig.remove(leaver.node);
        expect_wakeup(&mut rig, sleeper.node);
        rig.failure(sleeper);
    }
}

/// With nothing to do, a transport has no deadline and its descriptor stays quiet: when it is new,
/// after traffic, and after a peer has left.
pub fn an_idle_transport_sleeps(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    assert_rests(&mut rig, a);
    let (near, far) = rig.link(a, b);
    rig.exchange(near, far);
    assert_rests(&mut rig, a);
    assert_rests(&mut rig, b);
    if subject.one_worker {
        rig.drain(far);
    } else {
        rig.remove(b);
    }
    rig.failure(near);
    assert_rests(&mut rig, a);
    rig.drain(near);
    assert_rests(&mut rig, a);
}

#[track_caller]
fn assert_rests(rig: &mut Rig, node: Node) {
    rig.until("the last deadline to pass", |rig| rig.peek(node).deadline().is_none());
    put_to_sleep(rig, node);
    rig.settle();
    assert!(!rig.woken(node), "an idle worker was woken");
    rig.thaw(node);
}

/// The whole life of a link goes by between workers that run only when they are woken.
pub fn no_wakeup_is_lost(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    rig.sleep_when_idle();
    rig.settle();
    let (near, far) = rig.link(a, b);
    for _ in 0..200 {
        rig.exchange(near, far);
    }
    let len = flood_len(&rig, near);
    for number in 0..3000 {
        rig.send(near, &numbered(number, len));
    }
    expect_numbered(&mut rig, far, 3000, len);
    let zcopy = rig.send_zcopy(far, Header::new(1, 1), &pattern(1, 8 << 20));
    for token in zcopy.into_iter().chain([rig.flush(far)]) {
        rig.completion(far, token).expect("a send or flush");
    }
    rig.drain(far);
    rig.failure(near);
    rig.drain(near);
}
