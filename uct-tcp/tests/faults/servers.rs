//! Each way for a dial to fail has its own kind of error, which names the peer.

use std::net::{SocketAddr, TcpListener};

use socket2::{Domain, SockRef, Socket, Type};
use uct_api::{Error, ErrorKind};

use crate::raw::{Raw, VERSION, prefix};
use crate::{listening, pair};

/// Dials a server that reads our hello, and then does as it likes.
fn dial(server: impl FnOnce(Raw) -> Option<Raw>) -> Error {
    let (mut rig, client, _) = pair();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let near = rig.dial(client, address, b"").unwrap();
    let mut raw = Raw::new(listener.accept().unwrap().0);
    rig.until("the hello", |_| !raw.has_ended() && raw.received.len() == 48);
    let _kept = server(raw);
    let error = rig.failure(near);
    assert_eq!(error.peer(), Some(address.into()));
    error
}

fn dial_and_get(reply: &[u8]) -> Error {
    dial(|mut raw| {
        raw.send(reply);
        Some(raw)
    })
}

#[test]
fn nobody_listening_is_refused() {
    let (mut rig, client, _) = pair();
    let bound = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    bound.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = bound.local_addr().unwrap().as_socket().unwrap();
    let near = rig.dial(client, address, b"").unwrap();
    let error = rig.failure(near);
    assert_eq!((error.kind(), error.peer()), (ErrorKind::Refused, Some(address.into())));
}

#[test]
fn another_protocol_or_version_is_incompatible() {
    let errors = [
        (dial_and_get(b"HTTP/1.1 400 Bad Request\r\n\r\n"), "another protocol"),
        (dial_and_get(&prefix(1, 4, 1)), "another wire version"),
        (dial(|_| None), "with no reply"),
    ];
    for (error, cause) in errors {
        assert!(
            error.kind() == ErrorKind::Incompatible && error.to_string().contains(cause),
            "{error}"
        );
    }
}

#[test]
fn a_malformed_reply_is_a_protocol_error() {
    for reply in [prefix(VERSION, 1, u32::MAX), prefix(VERSION, 1, 0), prefix(VERSION, 3, 0)] {
        assert_eq!(dial_and_get(&reply).kind(), ErrorKind::Protocol);
    }
}

#[test]
fn a_reset_is_a_reset() {
    let error = dial(|raw| {
        SockRef::from(&raw.stream).set_linger(Some(std::time::Duration::ZERO)).unwrap();
        None
    });
    assert_eq!(error.kind(), ErrorKind::Reset);
}

#[test]
fn a_server_that_goes_resets_its_links_and_rejects_its_requests() {
    let (mut rig, client, server, address) = listening();
    let (near, _) = rig.link_by_request(client, server, address);
    let waiting = rig.dial(client, address, b"waiting").unwrap();
    rig.request(server, b"waiting");
    rig.remove(server);
    let error = rig.failure(near);
    assert_eq!((error.kind(), error.peer()), (ErrorKind::Reset, Some(address.into())));
    assert_eq!(rig.failure(waiting).kind(), ErrorKind::Rejected);
}

#[test]
fn a_listener_and_a_workers_port_are_not_the_same() {
    let (mut rig, client, server) = pair();
    let near = rig.dial(client, crate::worker_port(&rig, server), b"").unwrap();
    assert_eq!(rig.failure(near).kind(), ErrorKind::Refused);
}
