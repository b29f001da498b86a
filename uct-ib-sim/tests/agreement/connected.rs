//! RC, when all goes well.

use std::sync::atomic::Ordering::SeqCst;

use uct_api::DeviceAtomic::{CompareSwap, FetchAdd};
use uct_ib::verbs::*;

use crate::rig::{DEPTH, Node, Post, RETRIES};
use crate::{Trace, agree};

fn send<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    let ((mut first, at_first), (mut second, at_second)) = (a.pair(b, RETRIES), a.pair(b, RETRIES));
    (0..4).for_each(|id| b.share(10 + id as u64, id * 16, 16).unwrap());
    let gathered = [a.put(0, "two "), a.put(100, "parts")];
    let posts = [
        Post::new(1, Operation::Send, &gathered),
        Post::send(2, a.put(200, "inline")).inline().unsignalled(),
        Post::new(3, Operation::Send, &[]),
    ];
    a.try_post(&mut first, &posts).unwrap();
    trace.sends("sent", a, 2);
    trace.receives("received", b, 3);
    a.post(&mut second, Post::send(4, a.put(300, "other")));
    let got = b.take(1)[0];
    trace.note("the next shared receive", got.id);
    let numbers = [&at_first, &at_second].map(|qp| got.qp == b.number(qp));
    trace.note("names its queue pair", numbers == [false, true]);
    trace.note("data", b.text(0, 10) + &b.text(16, 7) + &b.text(48, 6));
}
agree!(
    send,
    Expected::trace(&[
        "sent: 1 ok, 3 ok",
        "received: 10 of 9 bytes, 11 of 6 bytes, 12 of 0 bytes",
        "the next shared receive: 13",
        "names its queue pair: true",
        "data: two parts.inline.other.",
    ])
);

fn write_and_read<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    let (mut ours, _theirs) = a.pair(b, RETRIES);
    let pattern: Vec<u8> = (0..20_001_u32).map(|at| (at % 251) as u8 + 1).collect();
    let posts = [
        Post::write(1, a.put(3, &pattern), b.place(5)).unsignalled(),
        Post::read(2, a.segment(30_001, pattern.len()), b.place(5)),
    ];
    a.try_post(&mut ours, &posts).unwrap();
    trace.sends("done", a, 1);
    trace.receives("at the target", b, 0);
    let framed = [&[0], &pattern[..], &[0]].concat();
    trace.note("written exactly", b.bytes(4, framed.len()) == framed);
    trace.note("read exactly", a.bytes(30_000, framed.len()) == framed);
}
agree!(
    write_and_read,
    Expected::trace(&[
        "done: 2 ok",
        "at the target: nothing",
        "written exactly: true",
        "read exactly: true",
    ])
);

fn fence<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    let (mut ours, _theirs) = a.pair(b, RETRIES);
    b.put(30_000, "old");
    let posts = [
        Post::read(1, a.segment(0, 30_003), b.place(0)),
        Post::write(2, a.put(40_000, "new"), b.place(30_000)).fenced(),
        Post::read(3, a.segment(50_000, 3), b.place(30_000)).fenced(),
    ];
    a.try_post(&mut ours, &posts).unwrap();
    trace.sends("done", a, 3);
    trace.note("read", a.text(30_000, 4) + &a.text(50_000, 3));
}
agree!(fence, Expected::trace(&["done: 1 ok, 2 ok, 3 ok", "read: old.new"]));

/// Soft-RoCE refuses to post a misaligned atomic, which the specification leaves to the target.
fn atomics<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    let (mut ours, _theirs) = a.pair(b, RETRIES);
    b.word(8).store(40, SeqCst);
    // More than may be under way at once.
    let atomics = [
        FetchAdd(2),
        CompareSwap { expected: 41, new: 1 },
        CompareSwap { expected: 42, new: 7 },
        FetchAdd(u64::MAX),
        FetchAdd(1 << 32),
        FetchAdd(0),
    ];
    let post = |id: usize| Post::atomic(id as u64, a.segment(id * 8, 8), b.place(8), atomics[id]);
    a.try_post(&mut ours, &(0..6).map(post).collect::<Vec<_>>()).unwrap();
    trace.sends("done", a, 6);
    trace.list("found", (0..6).map(|id| a.word(id * 8).load(SeqCst).to_string()));
    match a.try_post(&mut ours, &[Post::atomic(6, a.segment(0, 8), b.place(12), FetchAdd(1))]) {
        Ok(()) => trace.sends("misaligned", a, 1),
        refusal => trace.call("misaligned", refusal),
    }
    trace.note("left", b.word(8).load(SeqCst));
}
agree!(
    atomics,
    Expected::trace(&[
        "done: 0 ok, 1 ok, 2 ok, 3 ok, 4 ok, 5 ok",
        "found: 40, 42, 42, 7, 6, 4294967302",
        "misaligned: 6 remote invalid",
        "left: 4294967302",
    ])
    .or_on_soft_roce(&["misaligned: refused"])
);

fn empty_write<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    let (mut ours, _theirs) = a.pair(b, RETRIES);
    a.try_post(&mut ours, &[Post::empty_write(1), Post::empty_write(2).inline()]).unwrap();
    trace.sends("with no key and no receive", a, 2);
}
agree!(empty_write, Expected::trace(&["with no key and no receive: 1 ok, 2 ok"]));

/// Soft-RoCE frees a place as soon as its request is done, so it hides a queue that would fill on a card.
fn unsignalled_places<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    let (mut ours, _theirs) = a.pair(b, RETRIES);
    for round in 0..8 {
        (1..DEPTH).for_each(|_| a.post(&mut ours, Post::empty_write(99).unsignalled()));
        a.post(&mut ours, Post::empty_write(round));
        assert_eq!(a.take(1).iter().map(|done| done.id).collect::<Vec<_>>(), [round]);
    }
    trace.sends("more than the signalled ones", a, 0);
    // A device may round its depth up, but not this far.
    let is_refused = (0..8 * DEPTH).any(|_| {
        a.pace.pass(std::time::Duration::from_millis(2));
        a.try_post(&mut ours, &[Post::empty_write(99).unsignalled()]).is_err()
    });
    trace.note("unsignalled requests fill the queue", is_refused);
}
agree!(
    unsignalled_places,
    Expected::trace(&[
        "more than the signalled ones: nothing",
        "unsignalled requests fill the queue: true",
    ])
    .or_on_soft_roce(&["unsignalled requests fill the queue: false"])
    .with_violations(1)
);

fn late_receive<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    let (mut ours, _theirs) = a.pair(b, RETRIES);
    let posts = [Post::send(1, a.put(0, "first")), Post::write(2, a.put(8, "second"), b.place(8))];
    a.try_post(&mut ours, &posts).unwrap();
    trace.sends("with no receive", a, 0);
    trace.note("the write waits too", b.text(8, 6));
    b.share(10, 0, 8).unwrap();
    trace.sends("with one", a, 2);
    trace.receives("received", b, 1);
}
agree!(
    late_receive,
    Expected::trace(&[
        "with no receive: nothing",
        "the write waits too: ......",
        "with one: 1 ok, 2 ok",
        "received: 10 of 5 bytes",
    ])
);

fn late_peer<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    let (mut ours, mut theirs) = (a.unconnected(), b.unconnected());
    a.connect(&mut ours, b.connection(&theirs), Retries { timeout: 17, ..RETRIES });
    b.verbs.modify(&mut theirs, Transition::Init).unwrap();
    a.post(&mut ours, Post::write(1, a.put(0, "data"), b.place(0)));
    trace.sends("before the peer is ready", a, 0);
    b.verbs.modify(&mut theirs, Transition::ReadyToReceive(Some(a.connection(&ours)))).unwrap();
    trace.sends("afterwards", a, 1);
    trace.note("data", b.text(0, 4));
}
agree!(
    late_peer,
    Expected::trace(&["before the peer is ready: nothing", "afterwards: 1 ok", "data: data"])
);
