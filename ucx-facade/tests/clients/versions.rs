//! Peers of another release, or of another protocol altogether.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use ucx_facade::{Address, AddressError, Error, ErrorKind, Worker};

use crate::common::{TIMEOUT, on_transports, worker};
use crate::support::{ANY_PORT, Pair, dial, failure, loopback, spare_port, worker_at};

/// Where an address has the version of its format, and that of the wire protocol.
const FORMAT_VERSION_AT: usize = 4;
const WIRE_VERSION_AT: usize = 5;
/// A handshake message has a prefix that ends with its body's length. These are places in it.
const PREFIX: usize = 16;
const TCP_VERSION_AT: usize = 8;
const PRIVATE_DATA_AT: usize = PREFIX + 32;
const ANSWER_AT: usize = PREFIX;

on_transports!([all, tcp, shm]:
    an_address_of_another_wire_version_is_refused,
    private_data_of_another_version_is_turned_away,
    a_handshake_of_another_version_is_turned_away,
);

/// A worker's address, intact but with one byte counted up.
fn address_with_next(worker: &Worker, byte: usize) -> Result<Address, AddressError> {
    let mut bytes = worker.address().as_bytes().to_vec();
    bytes[byte] += 1;
    let (body, checksum) = bytes.split_last_chunk_mut().unwrap();
    *checksum = crc32fast::hash(body).to_le_bytes();
    Address::from_bytes(&bytes)
}

#[track_caller]
fn assert_incompatible(error: Error, cause: &str) {
    assert_eq!(error.kind(), ErrorKind::Incompatible, "{error}");
    assert!(error.to_string().contains(cause) && error.peer().is_some(), "{error}");
}

fn an_address_of_another_wire_version_is_refused(transports: &str) {
    let (ours, theirs) = (worker(transports), worker(transports));
    let address = address_with_next(&theirs, WIRE_VERSION_AT).unwrap();
    assert_incompatible(ours.connect(&address).unwrap_err(), "version");
}

#[test]
fn an_address_of_another_format_is_refused() {
    let error = address_with_next(&worker("all"), FORMAT_VERSION_AT).unwrap_err();
    assert!(matches!(error, AddressError::Version(_)), "{error}");
}

/// Dials through a relay that passes one handshake message for each of `changes`, in turns, and
/// counts that byte up. So each side sees a newer release in the other.
fn dial_with_changes(client: &Worker, server: SocketAddr, changes: &[Option<usize>]) -> Error {
    let relay = TcpListener::bind(ANY_PORT).unwrap();
    let to_server = dial(client, relay.local_addr().unwrap());
    let (mut from, mut to) = (relay.accept().unwrap().0, TcpStream::connect(server).unwrap());
    for change in changes {
        from.set_read_timeout(Some(TIMEOUT)).unwrap();
        let mut message = vec![0; PREFIX];
        from.read_exact(&mut message).unwrap();
        let len = u32::from_le_bytes(*message.last_chunk().unwrap());
        (&from).take(len.into()).read_to_end(&mut message).unwrap();
        change.iter().for_each(|&byte| message[byte] += 1);
        to.write_all(&message).unwrap();
        (from, to) = (to, from);
    }
    failure(Ok(to_server))
}

fn private_data_of_another_version_is_turned_away(transports: &str) {
    let pair = Pair::new(transports);
    let changes = [None, None, Some(PRIVATE_DATA_AT), Some(ANSWER_AT)];
    assert_incompatible(
        dial_with_changes(&pair.client, pair.listener.address(), &changes),
        "version",
    );
    assert!(pair.listener.try_next().is_none());
    pair.assert_works();
}

fn a_handshake_of_another_version_is_turned_away(transports: &str) {
    let pair = Pair::new(transports);
    let changes = [Some(TCP_VERSION_AT); 2];
    assert_incompatible(
        dial_with_changes(&pair.client, pair.listener.address(), &changes),
        "version",
    );
    assert!(pair.listener.try_next().is_none());
    pair.assert_works();
}

#[test]
fn dialling_a_web_server_names_the_cause() {
    let (client, web) = (worker("all"), TcpListener::bind(ANY_PORT).unwrap());
    let to_server = dial(&client, web.local_addr().unwrap());
    let (mut stream, _) = web.accept().unwrap();
    stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
    assert_incompatible(failure(Ok(to_server)), "another protocol");
}

#[test]
fn dialling_a_workers_port_instead_of_a_listener_is_refused() {
    let port = spare_port();
    let (client, _other) = (worker("all"), worker_at(port));
    assert_eq!(failure(client.dial(loopback(port), &[], TIMEOUT)).kind(), ErrorKind::Refused);
}
