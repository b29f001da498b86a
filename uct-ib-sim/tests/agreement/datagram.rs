//! UD.

use uct_ib::verbs::*;

use crate::rig::{Node, Post};
use crate::{Trace, agree};

fn send<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    let (ah, mtu) = (a.ah_to(b), usize::from(a.verbs.port().mtu));
    let (mut from, mut to) = (a.datagram_qp(), b.datagram_qp());
    let number = b.number(&to);
    for id in 0..4 {
        b.receive(&mut to, 10 + id as u64, b.segment(id * 8192, GRH + mtu)).unwrap();
    }
    let gathered = [a.put(0, "two "), a.put(100, "parts")];
    let keyless = Segment { key: LocalKey(0), ..a.put(200, "inline") };
    let posts = [
        Post::new(1, Operation::Send, &gathered).to(&ah, number),
        Post::send(2, keyless).to(&ah, number).inline().unsignalled(),
        Post::new(3, Operation::Send, &[]).to(&ah, number),
    ];
    a.try_post(&mut from, &posts).unwrap();
    a.put(200, "CHANGE");
    trace.sends("sent", a, 2);
    trace.receives("received", b, 3);
    trace.note("data", b.text(GRH, 10) + &b.text(8192 + GRH, 7));
    a.post(&mut from, Post::send(4, a.segment(0, mtu)).to(&ah, number));
    let whole = b.take(1).iter().any(|got| got.qp == number && got.len as usize == GRH + mtu);
    trace.note("a whole MTU arrives", whole);
}
agree!(
    send,
    Expected::trace(&[
        "sent: 1 ok, 3 ok",
        "received: 10 of 49 bytes, 11 of 46 bytes, 12 of 40 bytes",
        "data: two parts.inline.",
        "a whole MTU arrives: true",
    ])
);

fn no_receive<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    let ah = a.ah_to(b);
    let (mut from, mut to) = (a.datagram_qp(), b.datagram_qp());
    a.post(&mut from, Post::send(1, a.put(0, "early")).to(&ah, b.number(&to)));
    a.post(&mut from, Post::send(2, a.put(8, "astray")).to(&ah, QpNumber(0xab_cdef)));
    trace.sends("sent", a, 2);
    b.receive(&mut to, 10, b.segment(0, 64)).unwrap();
    trace.receives("kept for a later receive", b, 0);
    a.post(&mut from, Post::send(3, a.put(16, "in time")).to(&ah, b.number(&to)));
    trace.receives("received", b, 1);
}
agree!(
    no_receive,
    Expected::trace(&[
        "sent: 1 ok, 2 ok",
        "kept for a later receive: nothing",
        "received: 10 of 47 bytes",
    ])
);

/// Soft-RoCE drops the datagram and reports success, where cards report a length error.
fn too_long<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    let (ah, mtu) = (a.ah_to(b), usize::from(a.verbs.port().mtu));
    let (mut from, mut to) = (a.datagram_qp(), b.datagram_qp());
    b.receive(&mut to, 10, b.segment(0, 8192)).unwrap();
    a.post(&mut from, Post::send(1, a.segment(0, mtu + 1)).to(&ah, b.number(&to)));
    trace.sends("sent", a, 1);
    trace.receives("received", b, 0);
}
agree!(
    too_long,
    Expected::trace(&["sent: 1 local length", "received: nothing"])
        .or_on_soft_roce(&["sent: 1 ok"])
);

/// Soft-RoCE has another status for the key.
fn bad_key_and_recovery<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    let (there, back) = (a.ah_to(b), b.ah_to(a));
    let (mut ours, mut theirs) = (a.datagram_qp(), b.datagram_qp());
    let (number, peer) = (a.number(&ours), b.number(&theirs));
    b.receive(&mut theirs, 10, b.segment(0, 64)).unwrap();
    let (_, stale) = a.register(0, 64, Access::empty()).unwrap();
    let good = a.put(0, "data");
    let bad = Segment { key: stale.local, ..good };
    let posts =
        [(1, bad), (2, good)].map(|(id, it)| Post::send(id, it).to(&there, peer).unsignalled());
    a.try_post(&mut ours, &posts).unwrap();
    trace.sends("with a stale key", a, 2);
    trace.call("a marker", a.try_post(&mut ours, &[Post::send(3, good).to(&there, peer)]));
    trace.sends("the marker", a, 1);
    trace.receives("received", b, 0);

    trace.call("reset", a.verbs.modify(&mut ours, Transition::Reset));
    a.start(&mut ours, None);
    trace.note("the number is kept", a.number(&ours) == number);
    a.post(&mut ours, Post::send(4, good).to(&there, peer));
    trace.sends("sent afterwards", a, 1);
    trace.receives("received afterwards", b, 1);
    a.receive(&mut ours, 11, a.segment(64, 64)).unwrap();
    b.post(&mut theirs, Post::send(5, b.put(64, "reply")).to(&back, number));
    trace.receives("the reply", a, 1);
}
agree!(
    bad_key_and_recovery,
    Expected::trace(&[
        "with a stale key: 1 local protection, 2 flushed",
        "a marker: accepted",
        "the marker: 3 flushed",
        "received: nothing",
        "reset: accepted",
        "the number is kept: true",
        "sent afterwards: 4 ok",
        "received afterwards: 10 of 44 bytes",
        "the reply: 11 of 45 bytes",
    ])
    .or_on_soft_roce(&["with a stale key: 1 local operation, 2 flushed"])
);

/// Soft-RoCE does not flush a receive that is posted in the error state, so only a send can be a marker.
fn receives_by_state<V: Verbs>(a: &mut Node<V>, _: &mut Node<V>, trace: &mut Trace) {
    let (mut qp, room) = (a.datagram_qp(), a.segment(0, 64));
    a.receive(&mut qp, 10, room).unwrap();
    a.verbs.modify(&mut qp, Transition::Reset).unwrap();
    trace.receives("after a reset", a, 0);
    a.verbs.modify(&mut qp, Transition::Init).unwrap();
    trace.call("in the init state", a.receive(&mut qp, 11, room));
    a.receive(&mut qp, 12, room).unwrap();
    a.verbs.modify(&mut qp, Transition::Error).unwrap();
    trace.receives("after an error", a, 2);
    trace.call("in the error state", a.receive(&mut qp, 13, room));
    trace.receives("that one", a, 0);
}
agree!(
    receives_by_state,
    Expected::trace(&[
        "after a reset: nothing",
        "in the init state: accepted",
        "after an error: 11 flushed, 12 flushed",
        "in the error state: accepted",
        "that one: 13 flushed",
    ])
    .or_on_soft_roce(&["that one: nothing"])
);
