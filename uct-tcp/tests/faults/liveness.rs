//! Dead paths fail, and busy peers do not. The kernel's timers run in real time.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use socket2::{SockFilter, SockRef};
use uct_api::conformance::{End, Node, Rig, Subject, numbered, pattern};
use uct_api::{ErrorKind, Header};
use uct_tcp::limits::{HELLO_GRACE, STRANGER_TIMEOUT};

use crate::raw::Raw;
use crate::{listen, listening, pair, tcp};

const KEEPALIVE: Duration = Duration::from_secs(2);

fn short_keepalive_pair() -> (Rig, Node, Node) {
    let mut rig = Rig::new(&Subject::new(tcp()));
    rig.sleep_when_idle();
    let [a, b] =
        [(); 2].map(|()| rig.add_with(&tcp(), |params| params.keepalive = Some(KEEPALIVE)));
    (rig, a, b)
}

/// Makes the kernel drop every packet for this socket, silently.
fn black_hole(socket: SockRef<'_>) {
    const RETURN: u16 = 6;
    socket.attach_filter(&[SockFilter::new(RETURN, 0, 0, 0)]).unwrap();
}

/// Runs keepalives as a worker does, until the link fails or `time` has passed.
fn keepalive_for(rig: &mut Rig, end: End, time: Duration) {
    let (start, mut last) = (Instant::now(), Instant::now());
    rig.until("the keepalives to end", |rig| {
        if last.elapsed() >= KEEPALIVE / 4 {
            last = Instant::now();
            let now = rig.now();
            rig.transport(end.node).keepalive(end.link, now);
        }
        rig.log(end).failure.is_some() || start.elapsed() > time
    });
}

#[test]
#[ignore = "needs root, for a filter on a TCP socket"]
fn an_idle_link_into_a_black_hole_times_out() {
    let (mut rig, server, _) = short_keepalive_pair();
    let address = listen(&mut rig, server);
    let (raw, end) = Raw::accepted(&mut rig, server, address);
    let token = rig.flush(end);
    rig.completion(end, token).unwrap();
    black_hole(SockRef::from(&raw.stream));
    assert_eq!(rig.failure(end).kind(), ErrorKind::TimedOut);
}

#[test]
#[ignore = "needs root, for a filter on a TCP socket"]
fn data_into_a_black_hole_times_out() {
    let (mut rig, server, _) = short_keepalive_pair();
    let address = listen(&mut rig, server);
    let (raw, end) = Raw::accepted(&mut rig, server, address);
    black_hole(SockRef::from(&raw.stream));
    rig.send(end, &numbered(0, 8));
    let token = rig.flush(end);
    keepalive_for(&mut rig, end, KEEPALIVE * 5);
    let error = rig.log(end).failure.expect("a failure");
    let from = raw.stream.local_addr().unwrap();
    assert_eq!((error.kind(), error.peer()), (ErrorKind::TimedOut, Some(from.into())));
    assert_eq!(rig.completion(end, token), Err(error));
}

#[test]
#[ignore = "needs root, for a filter on a TCP socket"]
fn a_dial_into_a_black_hole_times_out() {
    let (mut rig, client, _) = short_keepalive_pair();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    black_hole(SockRef::from(&listener));
    let near = rig.dial(client, listener.local_addr().unwrap(), b"").unwrap();
    assert_eq!(rig.failure(near).kind(), ErrorKind::TimedOut);
}

#[test]
fn a_stopped_peer_with_a_zero_rwnd_is_alive() {
    let (mut rig, a, b) = short_keepalive_pair();
    let (near, _) = rig.link(a, b);
    rig.freeze(b);
    let token = rig.send_zcopy(near, Header::new(1, 1), &pattern(1, 64 << 20)).unwrap();
    keepalive_for(&mut rig, near, KEEPALIVE * 3);
    assert!(rig.log(near).failure.is_none() && !rig.log(near).completed.contains_key(&token));
    rig.thaw(b);
    assert_eq!(rig.completion(near, token), Ok(()));
}

#[test]
fn a_connect_waits_for_a_stopped_peer() {
    let (mut rig, a, b) = short_keepalive_pair();
    rig.freeze(b);
    let (near, ticket) = rig.connect(a, b);
    rig.skip(Duration::from_secs(3600));
    keepalive_for(&mut rig, near, KEEPALIVE * 2);
    rig.thaw(b);
    let far = rig.far_end(b, ticket);
    rig.exchange(near, far);
}

#[test]
fn a_dialler_that_was_stopped_in_its_handshake_dials_again() {
    let (mut rig, client, server, address) = listening();
    let worker = rig.add();
    let call = rig.dial(client, address, b"hi").unwrap();
    let (near, ticket) = rig.connect(worker, server);
    rig.freeze(client);
    rig.freeze(worker);
    for wait in [HELLO_GRACE, STRANGER_TIMEOUT, Duration::ZERO] {
        rig.settle();
        rig.skip(wait);
    }
    assert_eq!(rig.peek(server).deadline(), None, "the handshakes are still there");
    rig.thaw(client);
    rig.thaw(worker);
    let far = rig.far_end(server, ticket);
    rig.exchange(near, far);
    let id = rig.request(server, b"hi").id;
    let far = rig.accept(server, id, b"").unwrap();
    rig.exchange(call, far);
}

#[test]
fn a_flush_does_not_need_the_peers_process() {
    let (mut rig, a, b) = pair();
    rig.sleep_when_idle();
    let (near, far) = rig.link(a, b);
    // A conversation makes the kernel delay its acknowledgements.
    (0..50).for_each(|_| rig.exchange(near, far));
    rig.freeze(b);
    rig.send(near, &numbered(0, 8));
    let token = rig.flush(near);
    assert_eq!(rig.completion(near, token), Ok(()));
}

#[test]
fn timeouts_start_at_a_tick_and_not_at_a_stale_time() {
    let (mut rig, client, server, address) = listening();
    rig.skip(Duration::from_secs(3600));
    let near = rig.dial(client, address, b"hi").unwrap();
    // Polls alone take the request, so the transport does not learn the time.
    let mut sink = std::mem::take(rig.recorder(server));
    rig.freeze(server);
    rig.until("the request", |rig| rig.transport(server).poll(&mut sink) > 0);
    *rig.recorder(server) = sink;
    rig.thaw(server);
    rig.settle();
    assert!(!rig.request(server, b"hi").disconnected && rig.log(near).failure.is_none());
}
