//! Each way of not getting through has an error of its own, which names the peer.

use std::io;
use std::net::{SocketAddr, TcpListener};

use rustix::net::{AddressFamily, SocketType, bind, getsockname, socket};
use ucx_facade::{Error, ErrorKind, PeerName};

use crate::common::{TIMEOUT, on_transports, worker};
use crate::support::{A_WHILE, ANY_PORT, Pair, dial, failure};

on_transports!([all, tcp, shm, rdma]:
    nobody_listening_is_refused,
    a_server_saying_no_is_rejected,
    a_forced_close_is_reset,
    no_answer_is_timed_out,
    an_orderly_close_is_peer_closed,
    a_port_in_use_says_so,
);

#[track_caller]
fn assert_error(error: Error, kind: ErrorKind, as_io: io::ErrorKind, peer: impl Into<PeerName>) {
    let peer = peer.into();
    assert_eq!((error.kind(), error.peer()), (kind, Some(peer)), "{error}");
    let converted = io::Error::from(error);
    assert_eq!(converted.kind(), as_io);
    assert!(converted.to_string().contains(&peer.to_string()), "{converted}");
    assert_eq!(converted.downcast::<Error>().unwrap(), error);
}

fn nobody_listening_is_refused(transports: &str) {
    // Bound, so that no other program gets the port, but not listening.
    let deaf = socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    bind(&deaf, &ANY_PORT).unwrap();
    let address = SocketAddr::try_from(getsockname(&deaf).unwrap()).unwrap();
    let error = failure(worker(transports).dial(address, &[], TIMEOUT));
    assert_error(error, ErrorKind::Refused, io::ErrorKind::ConnectionRefused, address);
}

fn a_server_saying_no_is_rejected(transports: &str) {
    let pair = Pair::new(transports);
    let second = dial(&pair.client, pair.listener.address());
    pair.listener.next_blocking(TIMEOUT).unwrap().reject();
    let error = failure(Ok(second));
    assert_error(
        error,
        ErrorKind::Rejected,
        io::ErrorKind::PermissionDenied,
        pair.listener.address(),
    );
}

fn a_forced_close_is_reset(transports: &str) {
    let pair = Pair::new(transports);
    pair.to_client.force_close().wait().unwrap();
    let error = pair.to_server.closed().wait_timeout(TIMEOUT).unwrap_err();
    assert_error(error, ErrorKind::Reset, io::ErrorKind::ConnectionReset, pair.listener.address());
    assert_eq!(pair.to_server.error(), Some(error));
}

fn no_answer_is_timed_out(transports: &str) {
    let pair = Pair::new(transports);
    let error = failure(pair.client.dial(pair.listener.address(), &[], A_WHILE));
    assert_error(error, ErrorKind::TimedOut, io::ErrorKind::TimedOut, pair.listener.address());
}

fn an_orderly_close_is_peer_closed(transports: &str) {
    let pair = Pair::new(transports);
    pair.to_client.close(TIMEOUT).wait().unwrap();
    pair.to_server.closed().wait_timeout(TIMEOUT).unwrap();
    let error = pair.to_server.try_send(1, b"late").unwrap_err();
    assert_error(error, ErrorKind::PeerClosed, io::ErrorKind::BrokenPipe, pair.listener.address());
}

#[test]
fn no_way_to_the_peer_is_unreachable() {
    let (ours, theirs) = (worker("shm"), worker("tcp"));
    let error = failure(ours.connect(theirs.address()));
    assert_error(error, ErrorKind::Unreachable, io::ErrorKind::HostUnreachable, theirs.id());
}

fn a_port_in_use_says_so(transports: &str) {
    let other = TcpListener::bind(ANY_PORT).unwrap();
    let error = worker(transports).listen(other.local_addr().unwrap()).unwrap_err();
    assert_eq!(io::Error::from(error).kind(), io::ErrorKind::AddrInUse, "{error}");
}
