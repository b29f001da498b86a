//! Misbehaving clients of our own ports.

use std::io::Write;
use std::time::Duration;

use uct_api::ErrorKind;
use uct_api::conformance::{numbered, pattern};
use uct_tcp::limits::{
    CALL_TIMEOUT, HELLO_GRACE, LINGER, MAX_CHUNK, MAX_MESSAGE, MAX_STRANGERS, STRANGER_TIMEOUT,
};

use crate::raw::{MAGIC, Raw, VERSION, frame, hello, prefix, request};
use crate::{listening, worker_port};

#[test]
fn junk_drops_only_its_socket() {
    let (mut rig, client, server, address) = listening();
    let (near, far) = rig.link_by_request(client, server, address);
    let events = rig.recorder(server).events;
    let inputs = [
        b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".to_vec(),
        vec![0],
        pattern(1, 10_000),
        prefix(VERSION, 0, u32::MAX),
        prefix(1, 0, 32),
        prefix(VERSION, 99, 0),
        request(b"out of turn"),
        [hello(), hello()].concat(),
        [hello(), frame(0, 1, 0, 1, b"x")].concat(),
    ];
    for port in [address, worker_port(&rig, server)] {
        for input in &inputs {
            let mut raw = Raw::connect(port, input);
            rig.until("the socket to be dropped", |_| raw.has_ended());
            assert!(raw.received.starts_with(MAGIC), "the client was not told our version");
        }
    }
    assert_eq!(rig.recorder(server).events, events);
    rig.exchange(near, far);
}

#[test]
fn silence_at_any_step_is_dropped_in_time() {
    let (mut rig, _, server, address) = listening();
    let whole = [hello(), request(b"hi")].concat();
    let mut raws: Vec<_> =
        [0, 5, 20, 48, 90].map(|len| Raw::connect(address, &whole[..len])).into();
    raws.push(Raw::connect(worker_port(&rig, server), b""));
    rig.sleep_when_idle();
    for wait in [HELLO_GRACE, STRANGER_TIMEOUT] {
        rig.settle();
        assert!(!raws.iter_mut().any(Raw::has_ended));
        rig.skip(wait);
    }
    rig.until("the sockets to be dropped", |_| raws.iter_mut().all(Raw::has_ended));
    assert_eq!((rig.recorder(server).events, rig.peek(server).deadline()), (0, None));
}

#[test]
fn a_flood_of_silent_sockets_locks_nobody_out() {
    crate::process::isolated(|| {
        let (mut rig, client, server, address) = listening();
        for port in [address, worker_port(&rig, server)] {
            let mut flood: Vec<_> =
                (0..MAX_STRANGERS + 100).map(|_| Raw::connect(port, b"")).collect();
            let (near, far) = if port == address {
                rig.link_by_request(client, server, address)
            } else {
                let worker = rig.add();
                rig.link(worker, server)
            };
            rig.exchange(near, far);
            rig.until("the surplus to be dropped", |_| {
                flood.iter_mut().filter_map(|raw| raw.has_ended().then_some(())).count() >= 100
            });
        }
    });
}

#[test]
fn a_client_cannot_deliver_before_it_is_accepted() {
    let (mut rig, _, server, address) = listening();
    let mut raw =
        Raw::connect(address, &[hello(), request(b"hi"), frame(0, 1, 0, 1, b"x")].concat());
    rig.until("the socket to be dropped", |_| raw.has_ended());
    let call = rig.request(server, b"hi");
    assert!(call.disconnected && rig.accept(server, call.id, b"").is_err());
}

#[test]
fn a_connection_request_waits_long_but_not_for_ever() {
    let (mut rig, client, server, address) = listening();
    let near = rig.dial(client, address, b"hi").unwrap();
    rig.request(server, b"hi");
    rig.skip(CALL_TIMEOUT - Duration::from_secs(60));
    rig.settle();
    assert_eq!(rig.log(near).failure, None);
    rig.skip(Duration::from_secs(60));
    assert_eq!(rig.failure(near).kind(), ErrorKind::TimedOut);
    assert!(rig.request(server, b"hi").disconnected);
}

#[test]
fn a_bad_frame_fails_only_its_connection() {
    let (mut rig, client, server, address) = listening();
    let (near, far) = rig.link_by_request(client, server, address);
    let frames = [
        frame(3, 0, 0, 0, b""),
        frame(0, 0, 0, MAX_MESSAGE as u32 + 1, b""),
        frame(1, 0, 0, MAX_CHUNK as u32 + 1, b""),
        frame(1, 0, 0, 0, b""),
        frame(2, 99, 0, 0, b""),
        frame(2, 3, 0, 1 << 21, b""),
        // An accepted client still needs the secret to open another link.
        frame(2, 0, 2, 16, &[0; 16]),
    ];
    for bad in frames {
        let (mut raw, end) = Raw::accepted(&mut rig, server, address);
        raw.send(&[frame(0, 1, 0, 2, b"ok"), frame(0, 1, 8, 2, b"no"), bad].concat());
        let (error, from) = (rig.failure(end), raw.stream.local_addr().unwrap());
        assert_eq!((error.kind(), error.peer()), (ErrorKind::Protocol, Some(from.into())));
        assert_eq!(rig.log(end).messages.len(), 1);
    }
    assert_eq!(rig.recorder(server).incoming, []);
    rig.exchange(near, far);
}

#[test]
fn frames_that_trickle_in_from_two_clients_stay_apart() {
    let (mut rig, _, server, address) = listening();
    let mut clients = [0, 1].map(|seed| {
        let (payload, (raw, end)) = (pattern(seed, 60), Raw::accepted(&mut rig, server, address));
        let bytes =
            [frame(0, 1, 0, 30, &payload[..30]), frame(1, 1, 0, 30, &payload[30..])].concat();
        (raw, end, bytes, payload)
    });
    for at in 0..92 {
        for (raw, _, bytes, _) in &mut clients {
            raw.send(&bytes[at..=at]);
            rig.step();
        }
    }
    rig.settle();
    for (_, end, _, payload) in clients {
        let arrived: Vec<_> = rig.receive(end, 2).into_iter().flat_map(|m| m.payload).collect();
        assert_eq!(arrived, payload);
    }
}

#[test]
fn a_peer_that_talks_on_after_our_fin_is_dropped_in_time_and_starves_nobody() {
    let (mut rig, client, server, address) = listening();
    let (near, far) = rig.link_by_request(client, server, address);
    let (mut raw, end) = Raw::accepted(&mut rig, server, address);
    rig.send(end, &numbered(0, 8));
    rig.drain(end);
    for _ in 0..100 {
        raw.send(b"still here");
        rig.exchange(near, far);
    }
    assert!(raw.has_ended() && rig.peek(server).deadline().is_some());
    rig.skip(LINGER);
    rig.until("the socket to be closed", |_| raw.stream.write(b"x").is_err());
    assert_eq!(rig.peek(server).deadline(), None);
}
