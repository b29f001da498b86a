//! Whoever does not speak our protocol loses their socket, and nobody else notices.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use ucx_facade::Selector;

use crate::common::{PATIENCE, on_transports, pattern, worker};
use crate::support::{Pair, accept, assert_carries, dial, loopback, spare_port, worker_at};

/// Connections that have sent HTTP, junk, a handshake of 4 GiB, half a handshake, and nothing.
fn strangers(at: SocketAddr) -> [TcpStream; 5] {
    let words: [&[u8]; 5] = [
        b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
        &pattern(1, 4096),
        b"UCXr\r\n\r\n\x01\x00\x00\x00\xff\xff\xff\xff",
        b"UCXr\r\n",
        b"",
    ];
    words.map(|words| {
        let mut stream = TcpStream::connect(at).unwrap();
        stream.write_all(words).unwrap();
        stream
    })
}

#[track_caller]
fn assert_dropped(mut stranger: TcpStream) {
    stranger.set_read_timeout(Some(PATIENCE)).unwrap();
    let end = stranger.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
    assert!(matches!(end, Ok(_) | Err(ErrorKind::ConnectionReset)), "{end:?}");
}

on_transports!([all, shm]: a_listener_drops_strangers_and_serves_clients);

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
    let strangers = strangers(loopback(port));
    let to_us = peer.connect(ours.address()).unwrap();
    assert_carries(&to_us, &ours);

    strangers.into_iter().for_each(assert_dropped);
    assert_eq!(ours.try_probe(Selector::ANY), None);
    assert_carries(&to_us, &ours);
}
