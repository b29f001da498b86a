//! Messages whose bytes follow from their tags, and what to expect of operations.

use std::time::Duration;

use ucx_facade::{Endpoint, Envelope, Error, ErrorKind, Operation, Request, Selector, Worker};

use crate::common::{TIMEOUT, pattern};

/// A length that each protocol is chosen for.
pub(crate) const EAGER: usize = 100;
pub(crate) const FRAGMENTED: usize = 200_000;
pub(crate) const RENDEZVOUS: usize = 2 << 20;
pub(crate) const PROTOCOLS: [usize; 3] = [EAGER, FRAGMENTED, RENDEZVOUS];
/// Far more than any ring or socket holds.
pub(crate) const HUGE: usize = 64 << 20;

/// Long enough for something to show that must not happen. No test needs it to be enough to pass.
pub(crate) const A_WHILE: Duration = Duration::from_millis(200);

#[track_caller]
pub(crate) fn send(endpoint: &Endpoint, tag: u64, len: usize) {
    endpoint.send_blocking(tag, &pattern(tag, len), TIMEOUT).unwrap();
}

/// Checks that the next message from the endpoint's peer is this one.
#[track_caller]
pub(crate) fn receive(worker: &Worker, from: &Endpoint, tag: u64, len: usize) {
    let request = worker.recv_from(from, Selector::ANY, Vec::with_capacity(len));
    assert_intact(&outcome(request).unwrap(), tag, len);
}

#[track_caller]
pub(crate) fn assert_intact((envelope, bytes): &(Envelope, Vec<u8>), tag: u64, len: usize) {
    assert_eq!((envelope.tag, envelope.len), (tag, len));
    assert!(*bytes == pattern(tag, len), "the bytes of message {tag} were changed");
}

/// The result of an operation that has to end by itself, with no deadline to help it.
#[track_caller]
pub(crate) fn outcome<O: Operation>(request: Request<O>) -> Result<O::Output, O::Error> {
    assert!(request.completes_by(TIMEOUT), "the operation hangs");
    request.wait()
}

#[track_caller]
pub(crate) fn assert_fails<T>(result: Result<T, impl Into<Error>>, kind: ErrorKind) {
    match result.map_err(Into::into) {
        Ok(_) => panic!("it succeeded, and should have failed as {kind:?}"),
        Err(error) => assert_eq!(error.kind(), kind, "{error}"),
    }
}

/// Sends and receives a message of each protocol. The other side does the same.
#[track_caller]
pub(crate) fn exchange(worker: &Worker, endpoint: &Endpoint) {
    for (tag, len) in (0..).zip(PROTOCOLS) {
        let sent = endpoint.send(tag, pattern(tag, len));
        receive(worker, endpoint, tag, len);
        outcome(sent).unwrap();
    }
}
