//! Whoever does not speak our protocol loses their socket, and nobody else notices.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use ucx_facade::Selector;

use crate::common::{TIMEOUT, on_transports, pattern, worker};
use crate::support::{Pair, accept, assert_carries, dial, loopback, spare_port, worker_at};

fn stranger(at: SocketAddr, words: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(at).unwrap();
    stream.write_all(words).unwrap();
    stream
}

/// Connections that have sent HTTP, junk, and the start of a handshake message of 4 GiB.
fn strangers(at: SocketAddr) -> [TcpStream; 3] {
    [
        stranger(at, b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"),
        stranger(at, &pattern(1, 4096)),
        stranger(at, b"UCXr\r\n\r\n\x02\x00\x00\x00\xff\xff\xff\xff"),
    ]
}

#[track_caller]
fn assert_dropped(mut stranger: TcpStream) {
    stranger.set_read_timeout(Some(TIMEOUT)).unwrap();
    let end = stranger.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
    assert!(matches!(end, Ok(_) | Err(ErrorKind::ConnectionReset)), "{end:?}");
}

on_transports!([all, tcp, shm]: a_listener_drops_strangers_and_serves_clients);

fn a_listener_drops_strangers_and_serves_clients(transports: &str) {
    let pair = Pair::new(transports);
    let strangers = strangers(pair.listener.address());
    let newcomer = dial(&pair.client, pair.listener.address());
    let _to_newcomer = accept(&pair.listener);
    assert_carries(&newcomer, &pair.server);

    strangers.into_iter().for_each(assert_dropped);
    assert!(pair.listener.try_next().is_none());
    assert_eq!(pair.server.try_probe(Selector::ANY), None);
    pair.assert_works();
}

#[test]
fn a_workers_port_drops_strangers_and_serves_peers() {
    let port = spare_port();
    let (ours, peer) = (worker_at(port), worker("tcp"));
    let address = ours.address();
    let strangers = strangers(loopback(port));
    let to_us = peer.connect(address).unwrap();
    assert_carries(&to_us, &ours);

    strangers.into_iter().for_each(assert_dropped);
    assert_eq!(ours.try_probe(Selector::ANY), None);
    assert_carries(&to_us, &ours);
}

/// One test for all kinds of silence, because it takes ten seconds.
#[test]
fn both_kinds_of_port_outwait_silence_and_serve_meanwhile() {
    let port = spare_port();
    let pair = Pair::of(worker("tcp"), worker_at(port));
    let address = pair.server.address();
    let silent = [loopback(port), pair.listener.address()]
        .map(|at| [stranger(at, b""), stranger(at, b"UCXr\r\n")]);

    let newcomer = worker("tcp");
    assert_carries(&newcomer.connect(address).unwrap(), &pair.server);
    let second = dial(&pair.client, pair.listener.address());
    let _to_second = accept(&pair.listener);

    silent.into_iter().flatten().for_each(assert_dropped);
    assert_carries(&second, &pair.server);
}
