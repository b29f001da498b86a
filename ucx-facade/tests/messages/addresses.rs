//! Addresses that are damaged, or lead nowhere.

use std::time::Duration;

use ucx_facade::{Address, AddressError, ErrorKind};

use crate::common::rdma::is_rdma;
use crate::common::{TIMEOUT, builder, on_transports, worker};
use crate::pair::{LONG, Pair, failure};

on_transports!([shm, tcp, loopback, rdma]:
    an_address_works_after_a_trip_as_bytes_or_text,
    every_truncation_is_refused,
    every_flipped_bit_is_refused,
);
on_transports!([shm, tcp, rdma]:
    the_address_of_a_worker_that_is_gone_fails_only_its_endpoint,
    a_closed_worker_takes_no_new_endpoint,
);

fn an_address_works_after_a_trip_as_bytes_or_text(transport: &str) {
    let pair = Pair::new(transport);
    let original = pair.receiver.address();
    let padded = [original.as_bytes(), &[0xff; 100]].concat();
    for address in [Address::from_bytes(&padded), format!(" {original}\n").parse()] {
        let endpoint = pair.sender.connect(&address.unwrap()).unwrap();
        pair.succeed(endpoint.connected());
        assert_eq!(endpoint.peer(), pair.receiver.id());
        assert_eq!(endpoint.transport(), original.transports().next());
    }
}

fn every_truncation_is_refused(transport: &str) {
    let worker = worker(transport);
    let bytes = worker.address().as_bytes();
    for len in 0..bytes.len() {
        let error = Address::from_bytes(&bytes[..len]).unwrap_err();
        assert!(matches!(error, AddressError::Truncated { got, .. } if got == len), "{error}");
    }
}

fn every_flipped_bit_is_refused(transport: &str) {
    let worker = worker(transport);
    for bit in 0..8 * worker.address().as_bytes().len() {
        let mut bytes = worker.address().as_bytes().to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(Address::from_bytes(&bytes).is_err(), "bit {bit} went unnoticed");
    }
}

/// The error may come from `connect` or from the endpoint, but not from the deadline, which names no peer.
fn assert_leads_nowhere(pair: &Pair, address: &Address) -> ErrorKind {
    let outcome = pair.sender.connect(address).and_then(|endpoint| {
        let send = endpoint.send(1, vec![0; LONG]);
        let connected = endpoint.connected().wait_timeout(TIMEOUT);
        assert_eq!(failure(pair.finish(send)), failure(connected));
        connected
    });
    let error = outcome.unwrap_err();
    assert!(error.peer().is_some(), "{error} names no peer");
    pair.assert_drained();
    error.kind()
}

fn the_address_of_a_worker_that_is_gone_fails_only_its_endpoint(transport: &str) {
    let pair = Pair::with(transport, builder(transport).keepalive(Duration::from_secs(3)));
    let address = worker(transport).address().clone();
    // Nothing answers for a queue pair that is gone.
    assert_eq!(assert_leads_nowhere(&pair, &address) == ErrorKind::TimedOut, is_rdma(transport));
}

fn a_closed_worker_takes_no_new_endpoint(transport: &str) {
    let (pair, closed) = (Pair::new(transport), worker(transport));
    closed.close(TIMEOUT).wait().unwrap();
    assert_ne!(assert_leads_nowhere(&pair, closed.address()), ErrorKind::TimedOut);
}

#[test]
fn workers_with_no_transport_in_common_are_unreachable() {
    for (ours, theirs) in [("shm", "tcp"), ("tcp", "shm"), ("loopback", "loopback")] {
        let (ours, theirs) = (worker(ours), worker(theirs));
        assert_eq!(failure(ours.connect(theirs.address())), ErrorKind::Unreachable);
    }
}
