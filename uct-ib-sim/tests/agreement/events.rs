//! The descriptor, and the CM.

use std::net::SocketAddr;

use uct_api::{LinkId, ListenerId};
use uct_ib::verbs::*;

use crate::rig::{Node, Post, RETRIES};
use crate::{Trace, agree};

fn fires<V: Verbs>(node: &Node<V>) -> bool {
    node.pace.until(|| node.is_readable().then_some(())).is_some()
}

fn stays_quiet<V: Verbs>(node: &Node<V>) -> bool {
    node.pace.pause();
    !node.is_readable()
}

fn arm<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    let (mut ours, _theirs) = a.pair(b, RETRIES);
    // The peer's receive shows when a send has run, without polling for that.
    let mut send = |a: &mut Node<V>, post| {
        b.share(10, 0, 8).unwrap();
        a.post(&mut ours, post);
        assert_eq!(b.settle(1).len(), 1);
    };
    let data = a.put(0, "data");
    send(a, Post::send(1, data));
    trace.note("quiet when not armed", stays_quiet(a));
    a.verbs.arm(&mut a.cq).unwrap();
    trace.note("quiet for what is there already", stays_quiet(a));
    send(a, Post::send(2, data).unsignalled());
    trace.note("quiet for an unsignalled request", stays_quiet(a));
    send(a, Post::send(3, data));
    trace.note("fires for a new completion", fires(a));
    trace.sends("polled", a, 2);
    trace.note("stays readable", a.is_readable());
    trace.note("health", format_args!("{:?}", a.verbs.take_events(&mut a.cq)));
    send(a, Post::send(4, data));
    trace.note("fires only once", stays_quiet(a));
    a.verbs.arm(&mut a.cq).unwrap();
    a.post(&mut ours, Post::send(5, data).unsignalled());
    a.verbs.modify(&mut ours, Transition::Error).unwrap();
    trace.note("fires for a flush", fires(a));
}
agree!(
    arm,
    Expected::trace(&[
        "quiet when not armed: true",
        "quiet for what is there already: true",
        "quiet for an unsignalled request: true",
        "fires for a new completion: true",
        "polled: 1 ok, 3 ok",
        "stays readable: true",
        "health: Up",
        "fires only once: true",
        "fires for a flush: true",
    ])
);

fn cm<V: Verbs>(a: &mut Node<V>, b: &mut Node<V>, trace: &mut Trace) {
    let mut client = a.verbs.create_cm(&a.cq).unwrap();
    let mut server = b.verbs.create_cm(&b.cq).unwrap();
    let address = server.listen(ListenerId(7), SocketAddr::new(b.ip, 0)).unwrap();
    trace.note("has a port", address.ip() == b.ip && address.port() != 0);
    trace.call("that port again", server.listen(ListenerId(8), address));

    let record: SidrReply = std::array::from_fn(|at| at as u8);
    let cases = [("answered", Some(&record)), ("turned down", None), ("stopped", None)];
    for (index, (name, reply)) in (0..).zip(cases) {
        if name == "stopped" {
            server.stop(ListenerId(7));
        }
        let link = LinkId::new(index, 1);
        client.lookup(link, address).unwrap();
        // A driver's client takes several steps, so both sides must be called.
        let event = a.pace.until(|| {
            if b.is_readable()
                && let Some(CmEvent::Request { listener, from, request }) = server.next_event()
            {
                trace.note(
                    "asked",
                    format_args!("{listener:?} by the client: {}", from.ip() == a.ip),
                );
                server.answer(request, reply);
            }
            a.is_readable().then(|| client.next_event()).flatten()
        });
        match event {
            Some(CmEvent::Reply(to, answer)) if to == link => {
                let answer = answer.map(|got| got == record).map_err(|error| error.kind());
                trace.note(name, format_args!("{answer:?}"));
            }
            other => trace.note(name, format_args!("{other:?}")),
        }
    }
    trace.call("the freed port", server.listen(ListenerId(9), address));
    client.lookup(LinkId::new(9, 1), address).unwrap();
    client.cancel(LinkId::new(9, 1));
    a.pace.pause();
    trace.note("cancelled", format_args!("{:?}", client.next_event()));
    trace.note("quiet with no events", stays_quiet(a));
}
agree!(
    cm,
    Expected::trace(&[
        "has a port: true",
        "that port again: refused",
        "asked: ListenerId(7) by the client: true",
        "answered: Ok(true)",
        "asked: ListenerId(7) by the client: true",
        "turned down: Err(Refused)",
        "stopped: Err(Refused)",
        "the freed port: accepted",
        "cancelled: None",
        "quiet with no events: true",
    ])
);
