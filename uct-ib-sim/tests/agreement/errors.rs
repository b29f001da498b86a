//! RC, when something fails.

use uct_api::DeviceAtomic::FetchAdd;
use uct_ib::verbs::*;

use crate::rig::{Node, Post, RETRIES};
use crate::{Trace, agree};

/// A peer's silence shows within 70 ms.
const IMPATIENT: Retries = Retries { timeout: 12, count: 3, ..RETRIES };

fn no_receive<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    for not_ready in [0, 3] {
        let (mut ours, _theirs) = a.pair(b, Retries { not_ready, ..RETRIES });
        let posts =
            [Post::send(1, a.put(0, "data")).unsignalled(), Post::empty_write(2).unsignalled()];
        a.try_post(&mut ours, &posts).unwrap();
        trace.sends(&format!("{not_ready} retries"), a, 2);
    }
}
agree!(
    no_receive,
    Expected::trace(&["0 retries: 1 not ready, 2 flushed", "3 retries: 1 not ready, 2 flushed"])
);

fn silent_peer<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    let ways =
        [("error", Some(Transition::Error)), ("reset", Some(Transition::Reset)), ("gone", None)];
    for (name, way) in ways {
        let (mut ours, mut theirs) = a.pair(b, IMPATIENT);
        match way {
            Some(state) => b.verbs.modify(&mut theirs, state).unwrap(),
            None => drop(theirs),
        }
        let start = a.pace.now();
        a.try_post(&mut ours, &[Post::empty_write(1).unsignalled(), Post::empty_write(2)]).unwrap();
        let ended = a.take(2);
        trace.list(name, ended.iter().map(crate::outcome));
        trace.note("after several tries", a.pace.now() - start >= IMPATIENT.wait() * 3);
    }
}
agree!(
    silent_peer,
    Expected::trace(&[
        "error: 1 retries exceeded, 2 flushed",
        "after several tries: true",
        "reset: 1 retries exceeded, 2 flushed",
        "after several tries: true",
        "gone: 1 retries exceeded, 2 flushed",
        "after several tries: true",
    ])
);

fn remote_access<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    let (_readable, read_only) = b.register(0, 64, Access::REMOTE_READ).unwrap();
    let (_writable, write_only) = b.register(0, 64, Access::REMOTE_WRITE).unwrap();
    let (_, stale) = b.register(0, 64, Access::all()).unwrap();
    let place = |at, keys: Keys| RemotePlace { key: keys.remote, ..b.place(at) };
    let word = a.put(0, "12345678");
    let cases = [
        ("a stale key", Post::write(1, word, place(0, stale))),
        ("another domain's key", Post::write(1, word, a.place(64))),
        ("past the end", Post::write(1, word, place(57, write_only))),
        ("no right to write", Post::write(1, word, place(0, read_only))),
        ("no right to read", Post::read(1, word, place(0, write_only))),
        ("no right to atomics", Post::atomic(1, word, place(0, write_only), FetchAdd(1))),
    ];
    let mut targets = Vec::new();
    for (name, post) in cases {
        let (mut ours, mut theirs) = a.pair(b, RETRIES);
        a.try_post(&mut ours, &[post, Post::write(2, word, b.place(0))]).unwrap();
        trace.sends(name, a, 2);
        b.post(&mut theirs, Post::empty_write(3));
        targets.extend(b.take(1).iter().map(crate::outcome));
    }
    targets.dedup();
    trace.list("each target's own request", targets.into_iter());
    trace.note("untouched", b.bytes(0, 72) == [0; 72] && a.bytes(64, 8) == [0; 8]);
}
agree!(
    remote_access,
    Expected::trace(&[
        "a stale key: 1 remote access, 2 flushed",
        "another domain's key: 1 remote access, 2 flushed",
        "past the end: 1 remote access, 2 flushed",
        "no right to write: 1 remote access, 2 flushed",
        "no right to read: 1 remote access, 2 flushed",
        "no right to atomics: 1 remote access, 2 flushed",
        "each target's own request: 3 flushed",
        "untouched: true",
    ])
);

fn local_protection<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    let (_region, keys) = a.register(0, 64, Access::empty()).unwrap();
    let segment = |at| Segment { key: keys.local, ..a.segment(at, 8) };
    let cases = [
        ("within the region", Post::write(1, segment(56), b.place(0))),
        ("past the end", Post::write(1, segment(57), b.place(0))),
        ("no right to write", Post::read(1, segment(0), b.place(0))),
    ];
    for (name, post) in cases {
        let (mut ours, _theirs) = a.pair(b, RETRIES);
        a.try_post(&mut ours, &[post, Post::empty_write(2)]).unwrap();
        trace.sends(name, a, 2);
    }
}
agree!(
    local_protection,
    Expected::trace(&[
        "within the region: 1 ok, 2 ok",
        "past the end: 1 local protection, 2 flushed",
        "no right to write: 1 local protection, 2 flushed",
    ])
);

fn flush<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    let (mut ours, _theirs) = a.pair(b, RETRIES);
    a.share(10, 64, 8).unwrap();
    a.post(&mut ours, Post::empty_write(1).unsignalled());
    a.pace.pause();
    // The peer has no receive, so these stay in the queue.
    let data = a.put(0, "data");
    a.try_post(&mut ours, &[Post::send(2, data).unsignalled(), Post::send(3, data)]).unwrap();
    trace.call("to the error state", a.verbs.modify(&mut ours, Transition::Error));
    trace.sends("neither what was done nor shared receives", a, 2);
    trace.call(
        "posting",
        a.try_post(&mut ours, &[Post::empty_write(4).unsignalled(), Post::empty_write(5)]),
    );
    trace.sends("those", a, 2);
    trace.call("to the error state again", a.verbs.modify(&mut ours, Transition::Error));
}
agree!(
    flush,
    Expected::trace(&[
        "to the error state: accepted",
        "neither what was done nor shared receives: 2 flushed, 3 flushed",
        "posting: accepted",
        "those: 4 flushed, 5 flushed",
        "to the error state again: accepted",
    ])
);

fn reset<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    let (mut ours, mut theirs) = a.pair(b, RETRIES);
    a.post(&mut ours, Post::send(1, a.put(0, "lost")));
    a.pace.pause();
    a.verbs.modify(&mut ours, Transition::Reset).unwrap();
    b.verbs.modify(&mut theirs, Transition::Reset).unwrap();
    trace.sends("completions", a, 0);
    let (to_b, to_a) = (b.connection(&theirs), a.connection(&ours));
    a.connect(&mut ours, to_b, RETRIES);
    b.connect(&mut theirs, to_a, RETRIES);
    b.share(10, 0, 8).unwrap();
    a.post(&mut ours, Post::send(2, a.put(8, "anew")));
    trace.sends("connected again", a, 1);
    trace.note("data", b.text(0, 4));
}
agree!(reset, Expected::trace(&["completions: nothing", "connected again: 2 ok", "data: anew"]));

fn wrong_states<V: Verbs>(a: &mut Node<V>, _: &mut Node<V>, trace: &mut Trace) {
    let mut qp = a.unconnected();
    let ready = Transition::ReadyToReceive(Some(a.connection(&qp)));
    trace.call("skipping a state", a.verbs.modify(&mut qp, ready));
    trace.call("the next state after that", a.verbs.modify(&mut qp, Transition::Init));
    trace.call("from init to error", a.verbs.modify(&mut qp, Transition::Error));
    trace.call("from error to init", a.verbs.modify(&mut qp, Transition::Init));
    trace.call("from error to reset", a.verbs.modify(&mut qp, Transition::Reset));
    trace.call("from reset to reset", a.verbs.modify(&mut qp, Transition::Reset));
    trace.call("from reset to error", a.verbs.modify(&mut qp, Transition::Error));
}
agree!(
    wrong_states,
    Expected::trace(&[
        "skipping a state: refused",
        "the next state after that: accepted",
        "from init to error: accepted",
        "from error to init: refused",
        "from error to reset: accepted",
        "from reset to reset: accepted",
        "from reset to error: accepted",
    ])
    .with_violations(2)
);

/// Soft-RoCE takes the short receive for a malformed one, and so both ends see other statuses.
fn short_receive<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    let (mut ours, mut theirs) = a.pair(b, RETRIES);
    b.share(10, 0, 4).unwrap();
    b.share(11, 8, 8).unwrap();
    a.try_post(&mut ours, &[Post::send(1, a.put(0, "12345")), Post::empty_write(2)]).unwrap();
    trace.sends("sent", a, 2);
    trace.receives("received", b, 1);
    trace.note("beyond the receive", b.text(4, 8));
    b.post(&mut theirs, Post::empty_write(3));
    trace.sends("the target's own request", b, 1);
}
agree!(
    short_receive,
    Expected::trace(&[
        "sent: 1 remote invalid, 2 flushed",
        "received: 10 local length",
        "beyond the receive: ........",
        "the target's own request: 3 flushed",
    ])
    .or_on_soft_roce(&["sent: 1 remote operation, 2 flushed", "received: 10 local operation"])
);
