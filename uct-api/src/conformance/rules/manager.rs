//! Listening and dialling.

use std::net::SocketAddr;

use super::{expect_numbered, numbered, pattern};
use crate::conformance::{End, Node, Rig, Subject};
use crate::{Busy, DetachedRequest, ErrorKind, ListenerId, MAX_PRIVATE_DATA};

const LISTENER: ListenerId = ListenerId(0xabcd_0000_0000_0001);

/// A client, a server, and the address that the server listens on.
fn listening(subject: &Subject) -> (Rig, Node, Node, SocketAddr) {
    let (mut rig, client, server) = Rig::pair(subject);
    let wanted = SocketAddr::new(subject.listen_ip, 0);
    let address = rig.manager(server).listen(LISTENER, wanted).expect("listen");
    assert!(address.ip() == wanted.ip() && address.port() != 0, "listening on {address}");
    (rig, client, server, address)
}

/// Private data arrives both ways. The client is busy until then, and the server can send first.
pub fn an_accepted_request_is_a_link(subject: &Subject) {
    let (mut rig, client, server, address) = listening(subject);
    let near = rig.dial(client, address, b"hello").expect("dial");
    let flush = rig.flush(near);
    let request = rig.request(server, b"hello");
    assert_eq!((request.listener, request.from.ip()), (LISTENER, address.ip()));
    rig.settle();
    assert_eq!(rig.try_send(near, &numbered(0, 8)), Err(Busy));
    assert!(rig.log(near).completed.is_empty(), "a flush completed before the accept");

    let far = rig.accept(server, request.id, b"welcome").expect("accept");
    rig.send(far, &numbered(0, 8));
    expect_numbered(&mut rig, near, 1, 8);
    assert_eq!(rig.log(near).answer.as_deref(), Some(&b"welcome"[..]));
    assert_eq!(rig.completion(near, flush), Ok(()));
    rig.until("writable after Busy", |rig| rig.log(near).writable > 0);
    rig.exchange(near, far);
    assert!(rig.accept(server, request.id, b"").is_err(), "a request was accepted twice");
    assert_eq!(rig.recorder(server).incoming, []);
    rig.drain(near);
    rig.failure(far);
}

/// Private data of up to [`MAX_PRIVATE_DATA`] bytes arrives, both ways. More is an error.
pub fn private_data_is_bounded(subject: &Subject) {
    let (mut rig, client, server, address) = listening(subject);
    for len in [0, 1, MAX_PRIVATE_DATA] {
        let near = rig.dial(client, address, &pattern(1, len)).expect("dial");
        let request = rig.request(server, &pattern(1, len));
        rig.accept(server, request.id, &pattern(2, len)).expect("accept");
        assert!(rig.wait_for("the reply", |rig| rig.log(near).answer.clone()) == pattern(2, len));
    }
    let long = pattern(3, MAX_PRIVATE_DATA + 1);
    assert!(rig.dial(client, address, &long).is_err(), "a request was too long");
    rig.dial(client, address, b"short").expect("dial");
    let request = rig.request(server, b"short");
    assert!(rig.accept(server, request.id, &long).is_err(), "a reply was too long");
}

/// A rejected client fails as `Rejected`, with the server's address, and the request is over.
pub fn a_rejected_request_fails_as_rejected(subject: &Subject) {
    let (mut rig, client, server, address) = listening(subject);
    let near = rig.dial(client, address, b"hello").expect("dial");
    let flush = rig.flush(near);
    let request = rig.request(server, b"hello");
    rig.manager(server).reject(request.id);
    rig.manager(server).reject(request.id);
    let error = rig.failure(near);
    assert_eq!((error.kind(), error.peer()), (ErrorKind::Rejected, Some(address.into())));
    assert!(rig.completion(near, flush).is_err(), "a flush succeeded");
    assert!(rig.accept(server, request.id, b"").is_err(), "a rejected request was accepted");
    rig.drain(near);
    rig.settle();
    assert!(!rig.request(server, b"hello").disconnected, "a rejected client disconnected");
}

/// Stopping a listener refuses new clients, and leaves its requests, links and other listeners
/// alone.
pub fn stop_keeps_requests_and_links(subject: &Subject) {
    let (mut rig, client, server, address) = listening(subject);
    let any_port = SocketAddr::new(address.ip(), 0);
    let second = rig.manager(server).listen(ListenerId(2), any_port).expect("listen");
    let (near, far) = rig.link_by_request(client, server, address);
    let waiting = rig.dial(client, address, b"waiting").expect("dial");
    rig.dial(client, second, b"elsewhere").expect("dial");
    let (stopped, elsewhere) = (rig.request(server, b"waiting"), rig.request(server, b"elsewhere"));

    rig.manager(server).stop(LISTENER);
    rig.manager(server).stop(LISTENER);
    let late =
        rig.dial(client, address, b"late").map_or_else(|error| error, |end| rig.failure(end));
    assert_eq!((late.kind(), late.peer()), (ErrorKind::Refused, Some(address.into())));
    let accepted = rig.accept(server, stopped.id, b"").expect("accept after stop");
    rig.exchange(accepted, waiting);
    assert_eq!(elsewhere.listener, ListenerId(2));
    rig.accept(server, elsewhere.id, b"").expect("accept");
    rig.exchange(near, far);
}

/// A client that aborts or exits while it waits is reported, and cannot be accepted afterwards.
pub fn a_client_that_leaves_disconnects(subject: &Subject) {
    for exits in [false, true] {
        let (mut rig, client, server, address) = listening(subject);
        let near = rig.dial(client, address, b"hello").expect("dial");
        let request = rig.request(server, b"hello");
        if exits && !subject.one_worker {
            rig.remove(client);
        } else {
            rig.drain(near);
        }
        rig.until("disconnected", |rig| rig.request(server, b"hello").disconnected);
        assert!(rig.accept(server, request.id, b"").is_err(), "a client that left was accepted");
    }
}

/// A port that is in use is an error, and one that was just given up can be used at once.
pub fn a_port_has_one_listener_at_a_time(subject: &Subject) {
    let (mut rig, client, server, address) = listening(subject);
    for _ in 0..3 {
        assert!(rig.manager(server).listen(ListenerId(2), address).is_err(), "a port was shared");
        let (near, far) = rig.link_by_request(client, server, address);
        rig.drain(far);
        rig.failure(near);
        rig.manager(server).stop(LISTENER);
        assert_eq!(rig.manager(server).listen(LISTENER, address), Ok(address));
    }
}

/// Many connection requests wait at once, and are accepted or rejected in any order.
pub fn requests_are_independent(subject: &Subject) {
    let (mut rig, client, server, address) = listening(subject);
    let ends: Vec<_> = (0..40).map(|n| rig.dial(client, address, &[n]).expect("dial")).collect();
    for (n, &near) in ends.iter().enumerate().rev() {
        let request = rig.request(server, &[n as u8]);
        if n % 3 == 0 {
            rig.manager(server).reject(request.id);
            assert_eq!(rig.failure(near).kind(), ErrorKind::Rejected);
        } else {
            let far = rig.accept(server, request.id, &request.private_data).expect("accept");
            rig.exchange(near, far);
            assert_eq!(rig.log(near).answer, Some(request.private_data));
        }
    }
}

/// A connect, a message, a flush and an abort work between workers that run only when woken.
pub fn a_request_loses_no_wakeup(subject: &Subject) {
    let (mut rig, client, server, address) = listening(subject);
    rig.sleep_when_idle();
    rig.settle();
    let (near, far) = rig.link_by_request(client, server, address);
    rig.send(near, &numbered(0, 8));
    let flush = rig.flush(near);
    rig.completion(near, flush).expect("the flush");
    rig.drain(near);
    rig.failure(far);
    expect_numbered(&mut rig, far, 1, 8);
}

/// A client's end and its detached request. `None` if the manager cannot detach, and keeps it.
fn detached(
    rig: &mut Rig,
    (client, server): (Node, Node),
    address: SocketAddr,
) -> Option<(End, DetachedRequest)> {
    let data = rig.serial().to_le_bytes();
    let near = rig.dial(client, address, &data).expect("dial");
    let id = rig.request(server, &data).id;
    let request = rig.manager(server).detach(id);
    let accepted = rig.accept(server, id, b"");
    match request {
        Ok(request) => {
            assert!(accepted.is_err(), "a detached request was accepted");
            Some((near, request))
        }
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::Unsupported);
            rig.exchange(near, accepted.expect("accept"));
            None
        }
    }
}

/// Another worker accepts a detached request. The client's links by address still reach the right
/// worker, and the accepted link outlives the listener's worker.
pub fn a_detached_request_goes_to_another_worker(subject: &Subject) {
    let (mut rig, client, server, address) = listening(subject);
    let other = rig.add();
    let Some((near, request)) = detached(&mut rig, (client, server), address) else { return };
    let id = rig.manager(other).attach(request).expect("attach");
    let far = rig.accept(other, id, b"welcome").expect("accept");
    rig.exchange(near, far);
    assert_eq!(rig.log(near).answer.as_deref(), Some(&b"welcome"[..]));
    for (from, to) in [(client, server), (client, other), (other, client)] {
        let (near, far) = rig.link(from, to);
        rig.exchange(near, far);
    }
    if server != other {
        rig.remove(server);
    }
    rig.exchange(near, far);
}

/// A detached request is rejected by being dropped or by its new manager, and its client may leave.
pub fn a_detached_request_can_end_on_either_side(subject: &Subject) {
    let (mut rig, client, server, address) = listening(subject);
    let other = rig.add();
    for attaches in [false, true] {
        let Some((near, request)) = detached(&mut rig, (client, server), address) else { return };
        if attaches {
            let id = rig.manager(other).attach(request).expect("attach");
            rig.manager(other).reject(id);
        } else {
            drop(request);
        }
        assert_eq!(rig.failure(near).kind(), ErrorKind::Rejected);
    }
    let Some((near, request)) = detached(&mut rig, (client, server), address) else { return };
    rig.drain(near);
    let accepted = rig.manager(other).attach(request).and_then(|id| rig.accept(other, id, b""));
    if let Ok(far) = accepted {
        rig.failure(far);
    }
    assert!(rig.manager(other).attach(Box::new(7)).is_err(), "a foreign request was attached");
}
