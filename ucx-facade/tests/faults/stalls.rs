//! A peer that is stopped or busy is not dead, and closing by force does not need it.

use std::time::{Duration, Instant};

use ucx_facade::{Endpoint, ErrorKind, RecvRequest, SendRequest, Worker};

use crate::cast::{as_peer, stop_here, with_peer};
use crate::common::{TIMEOUT, builder, on_transports, pattern};
use crate::traffic::{A_WHILE, EAGER, FRAGMENTED, HUGE, PROTOCOLS, RENDEZVOUS};
use crate::traffic::{assert_intact, exchange, outcome, receive};

on_transports!([shm, tcp, cards]:
    a_peer_that_is_stopped_for_three_seconds_loses_nothing,
    a_forced_close_returns_every_buffer_and_lets_no_changed_byte_through,
    a_forced_close_halfway_through_a_transfer_lets_no_changed_byte_through,
);

/// That is three keepalives, except over UD: there only the process itself can answer.
fn a_peer_that_is_stopped_for_three_seconds_loses_nothing(transport: &str) {
    let keepalive = Duration::from_secs(if transport == "card_ud" { 20 } else { 1 });
    if let Some((_parent, worker, endpoint)) = as_peer(builder(transport).keepalive(keepalive)) {
        // The huge message is under way when we stop, so that it fills the ring or the window.
        worker.probe(0).wait_timeout(TIMEOUT).unwrap();
        let traffic = Traffic::start(&worker, &endpoint);
        stop_here();
        return traffic.finish(&worker, &endpoint);
    }
    let (peer, worker, endpoint) = with_peer(builder(transport).keepalive(keepalive), "stopped");
    let traffic = Traffic::start(&worker, &endpoint);
    peer.wait_until_stopped();

    assert!(!endpoint.closed().completes_by(Duration::from_secs(3)), "{:?}", endpoint.error());

    peer.resume();
    traffic.finish(&worker, &endpoint);
    peer.finish();
}

#[test]
#[ignore = "needs over a minute"]
fn a_peer_that_computes_for_a_minute_loses_nothing_on_shm() {
    compute_for_a_minute("shm");
}

#[test]
#[ignore = "needs over a minute"]
fn a_peer_that_computes_for_a_minute_loses_nothing_on_tcp() {
    compute_for_a_minute("tcp");
}

fn compute_for_a_minute(transport: &str) {
    const MINUTE: Duration = Duration::from_secs(60);
    if let Some((_parent, worker, endpoint)) = as_peer(builder(transport)) {
        let traffic = Traffic::start(&worker, &endpoint);
        let start = Instant::now();
        while start.elapsed() < MINUTE {
            std::hint::black_box(pattern(0, 1 << 20));
            // Leaves the processor to other tests. The library sees no difference.
            std::thread::sleep(Duration::from_millis(10));
        }
        return traffic.finish(&worker, &endpoint);
    }
    let (peer, worker, endpoint) = with_peer(builder(transport), "busy");
    let traffic = Traffic::start(&worker, &endpoint);

    assert!(!endpoint.closed().completes_by(MINUTE), "{:?}", endpoint.error());

    traffic.finish(&worker, &endpoint);
    peer.finish();
}

/// Messages of every protocol in both directions. Only the first has its receive posted early.
struct Traffic {
    sends: Vec<SendRequest<Vec<u8>>>,
    first: RecvRequest<Vec<u8>>,
}

impl Traffic {
    fn plan() -> impl Iterator<Item = (u64, usize)> {
        (0..).zip([HUGE / 2].into_iter().chain(PROTOCOLS.repeat(10)))
    }

    fn start(worker: &Worker, endpoint: &Endpoint) -> Self {
        let sends = Self::plan().map(|(tag, len)| endpoint.send(tag, pattern(tag, len))).collect();
        Self { sends, first: worker.recv_from(endpoint, 0, Vec::with_capacity(HUGE / 2)) }
    }

    fn finish(self, worker: &Worker, endpoint: &Endpoint) {
        assert_intact(&outcome(self.first).unwrap(), 0, HUGE / 2);
        for (tag, len) in Self::plan().skip(1) {
            receive(worker, endpoint, tag, len);
        }
        self.sends.into_iter().for_each(|send| drop(outcome(send).unwrap()));
        exchange(worker, endpoint);
    }
}

fn a_forced_close_returns_every_buffer_and_lets_no_changed_byte_through(transport: &str) {
    let kinds = [(RENDEZVOUS, false), (EAGER, true), (EAGER, false), (FRAGMENTED, false)];
    let plan: Vec<(u64, (usize, bool))> = (0..).zip(kinds.repeat(8)).collect();
    if let Some((mut parent, worker, endpoint)) = as_peer(builder(transport)) {
        let post = |&(tag, (len, _)): &_| worker.recv_from(&endpoint, tag, vec![0; len]);
        let receives: Vec<_> = plan.iter().map(post).collect();
        stop_here();
        // The sender is still alive, and its buffers could be read.
        receives.last().unwrap().completes_by(A_WHILE);
        parent.lines.say("looked");
        for ((tag, (len, _)), request) in plan.into_iter().zip(receives) {
            outcome(request).iter().for_each(|message| assert_intact(message, tag, len));
        }
        return;
    }
    let (mut peer, worker, endpoint) = with_peer(builder(transport), "stopped");
    peer.wait_until_stopped();
    let start = |&(tag, (len, sync)): &_| match sync {
        true => endpoint.send_sync(tag, pattern(tag, len)),
        false => endpoint.send(tag, pattern(tag, len)),
    };
    let sends: Vec<_> = plan.iter().map(start).collect();

    outcome(endpoint.force_close()).unwrap();

    assert!(sends.iter().all(SendRequest::is_complete), "the close has overtaken a send");
    let mut buffers = Vec::new();
    for ((_, (len, sync)), request) in plan.into_iter().zip(sends) {
        let result = request.wait();
        assert!(result.is_err() || (!sync && len != RENDEZVOUS), "nobody has matched it");
        buffers.push(result.unwrap_or_else(|failed| {
            assert_eq!(failed.error.kind(), ErrorKind::Cancelled);
            failed.buffer
        }));
    }
    buffers.iter_mut().for_each(|buffer| buffer.fill(0xee));
    peer.resume();
    peer.lines.expect("looked");
    drop((endpoint, worker));
    peer.finish();
    std::hint::black_box(buffers);
}

fn a_forced_close_halfway_through_a_transfer_lets_no_changed_byte_through(transport: &str) {
    if let Some((_parent, worker, _endpoint)) = as_peer(builder(transport)) {
        let request = worker.claim_blocking(1, TIMEOUT).unwrap().recv_vec();
        stop_here();
        return match outcome(request) {
            // Only if the whole transfer was quicker than the stop.
            Ok(message) => assert_intact(&message, 1, HUGE),
            Err(failed) => assert_eq!(failed.error.kind(), ErrorKind::Reset, "{failed}"),
        };
    }
    let (peer, _worker, endpoint) = with_peer(builder(transport), "stopped");
    let request = endpoint.send(1, pattern(1, HUGE));
    peer.wait_until_stopped();
    request.completes_by(A_WHILE);

    outcome(endpoint.force_close()).unwrap();

    assert!(request.is_complete(), "the close has overtaken the send");
    let mut buffer = request.wait().unwrap_or_else(|failed| failed.buffer);
    buffer.fill(0xee);
    peer.resume();
    peer.finish();
    std::hint::black_box(buffer);
}
