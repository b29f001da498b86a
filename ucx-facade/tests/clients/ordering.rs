//! What is posted before the connection is up.

use ucx_facade::{Endpoint, ErrorKind, Selector, SendRequest, Worker};

use crate::common::{TIMEOUT, on_transports, pattern, worker};
use crate::support::{ANY_PORT, Pair, SIZES, accept, dial};

on_transports!([all, tcp, shm, rdma]:
    sends_posted_while_connecting_keep_their_order,
    a_client_may_send_and_leave_before_it_is_accepted,
    a_server_may_send_and_leave_before_the_client_knows,
    recv_from_can_be_posted_before_the_connection_is_up,
    recv_from_fails_with_the_connection,
    two_clients_are_told_apart,
);

/// Starts a send of each size, with tags that count up from `first`.
pub(crate) fn send_all(endpoint: &Endpoint, first: u64) -> Vec<SendRequest<Vec<u8>>> {
    (first..).zip(SIZES).map(|(tag, size)| endpoint.send(tag, pattern(tag, size))).collect()
}

/// Checks that the next messages are those of `send_all`, in order.
#[track_caller]
pub(crate) fn receive_all(worker: &Worker, first: u64) {
    for (tag, size) in (first..).zip(SIZES) {
        let receive = worker.recv(Selector::ANY, Vec::with_capacity(size));
        let (envelope, bytes) = receive.wait_timeout(TIMEOUT).unwrap();
        assert!(envelope.tag == tag && bytes == pattern(tag, size), "{envelope:?} is not {tag}");
    }
}

fn sends_posted_while_connecting_keep_their_order(transports: &str) {
    let (client, server) = (worker(transports), worker(transports));
    let listener = server.listen(ANY_PORT).unwrap();
    let to_server = dial(&client, listener.address());
    let mut sends = send_all(&to_server, 0);
    let to_client = accept(&listener);
    sends.extend(send_all(&to_client, 0));
    sends.extend(send_all(&to_server, 100));
    to_server.connected().wait_timeout(TIMEOUT).unwrap();
    sends.extend(send_all(&to_client, 100));
    sends.extend(send_all(&to_server, 200));

    [0, 100, 200].into_iter().for_each(|first| receive_all(&server, first));
    [0, 100].into_iter().for_each(|first| receive_all(&client, first));
    sends.into_iter().for_each(|send| drop(send.wait_timeout(TIMEOUT).unwrap()));
}

fn a_client_may_send_and_leave_before_it_is_accepted(transports: &str) {
    let (client, server) = (worker(transports), worker(transports));
    let listener = server.listen(ANY_PORT).unwrap();
    drop(send_all(&dial(&client, listener.address()), 0));
    let to_client = accept(&listener);
    receive_all(&server, 0);
    to_client.closed().wait_timeout(TIMEOUT).unwrap();
}

fn a_server_may_send_and_leave_before_the_client_knows(transports: &str) {
    let (client, server) = (worker(transports), worker(transports));
    let listener = server.listen(ANY_PORT).unwrap();
    let to_server = dial(&client, listener.address());
    drop(send_all(&accept(&listener), 0));
    receive_all(&client, 0);
    to_server.closed().wait_timeout(TIMEOUT).unwrap();
}

fn recv_from_can_be_posted_before_the_connection_is_up(transports: &str) {
    let (client, server) = (worker(transports), worker(transports));
    let listener = server.listen(ANY_PORT).unwrap();
    let to_server = dial(&client, listener.address());
    let receive = client.recv_from(&to_server, 1, Vec::with_capacity(16));
    accept(&listener).send(1, "welcome").wait_timeout(TIMEOUT).unwrap();
    let (envelope, bytes) = receive.wait_timeout(TIMEOUT).unwrap();
    assert_eq!((envelope.source, &bytes[..]), (to_server.peer(), &b"welcome"[..]));
}

fn recv_from_fails_with_the_connection(transports: &str) {
    let pair = Pair::new(transports);
    let second = dial(&pair.client, pair.listener.address());
    let before = pair.client.recv_from(&second, 1, Vec::new());
    pair.listener.next_blocking(TIMEOUT).unwrap().reject();
    assert_eq!(before.wait_timeout(TIMEOUT).unwrap_err().error.kind(), ErrorKind::Rejected);
    let after = pair.client.recv_from(&second, 1, Vec::new());
    assert_eq!(after.wait_timeout(TIMEOUT).unwrap_err().error.kind(), ErrorKind::Rejected);
}

fn two_clients_are_told_apart(transports: &str) {
    let pair = Pair::new(transports);
    // They are even endpoints of one worker.
    let second = dial(&pair.client, pair.listener.address());
    let to_second = accept(&pair.listener);
    assert_ne!(pair.to_client.peer(), to_second.peer());

    pair.to_server.send(1, "first").wait_timeout(TIMEOUT).unwrap();
    pair.server.probe(1).wait_timeout(TIMEOUT).unwrap();
    second.send(1, "second").wait_timeout(TIMEOUT).unwrap();
    for (endpoint, text) in [(&to_second, "second"), (&pair.to_client, "first")] {
        let receive = pair.server.recv_from(endpoint, 1, Vec::with_capacity(16));
        let (envelope, bytes) = receive.wait_timeout(TIMEOUT).unwrap();
        assert_eq!((envelope.source, &bytes[..]), (endpoint.peer(), text.as_bytes()));
    }
}
