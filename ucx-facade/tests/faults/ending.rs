//! A completed send arrives although its process ends without dropping the worker.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use ucx_facade::{ErrorKind, Selector, SharedEndpoint, SharedWorker};

use crate::cast::{as_peer, with_peer};
use crate::common::{Parent, TIMEOUT, builder, on_transports, pattern};
use crate::traffic::{EAGER, FRAGMENTED, assert_fails, outcome, receive, send};

on_transports!([shm, tcp, cards]:
    sends_arrive_after_process_exit,
    sends_of_a_worker_in_a_static_arrive_while_another_thread_polls,
);
on_transports!([shm, tcp]: sends_arrive_at_a_receiver_that_is_stopped_until_the_sender_has_gone);

const LENGTHS: [usize; 6] = [EAGER, FRAGMENTED, 8, 8, 8, 8];

fn sends_arrive_after_process_exit(transport: &str) {
    if let Some((_parent, _worker, endpoint)) = as_peer(builder(transport)) {
        (0..).zip(LENGTHS).for_each(|(tag, len)| send(&endpoint, tag, len));
        std::process::exit(0);
    }
    let (peer, worker, endpoint) = with_peer(builder(transport), "exits");
    peer.finish();
    (0..).zip(LENGTHS).for_each(|(tag, len)| receive(&worker, &endpoint, tag, len));
    if matches!(transport, "shm" | "tcp") {
        // An exit is no orderly close, so a stream that it cuts short does not look whole.
        assert_fails(
            outcome(worker.recv_from(&endpoint, Selector::ANY, Vec::new())),
            ErrorKind::Reset,
        );
    }
}

fn sends_of_a_worker_in_a_static_arrive_while_another_thread_polls(transport: &str) {
    static KEPT: OnceLock<(SharedWorker, SharedEndpoint)> = OnceLock::new();
    static POLLS: AtomicBool = AtomicBool::new(false);
    if let Some(mut parent) = Parent::of_this_process() {
        let worker = builder(transport).build().unwrap().shared_worker().unwrap();
        parent.lines.say(worker.address());
        let endpoint = worker.connect(&parent.lines.hear()).unwrap();
        parent.lines.say("connected");
        parent.lines.expect("go");
        let (worker, endpoint) = KEPT.get_or_init(|| (worker, endpoint));
        std::thread::spawn(|| {
            loop {
                worker.progress();
                POLLS.store(true, Ordering::Relaxed);
                std::thread::yield_now();
            }
        });
        while !POLLS.load(Ordering::Relaxed) {
            std::thread::yield_now();
        }
        for (tag, len) in (0..).zip(LENGTHS) {
            endpoint.send_blocking(tag, &pattern(tag, len), TIMEOUT).unwrap();
        }
        return;
    }
    let (peer, worker, endpoint) = with_peer(builder(transport), "returns from main");
    peer.finish();
    (0..).zip(LENGTHS).for_each(|(tag, len)| receive(&worker, &endpoint, tag, len));
}

fn sends_arrive_at_a_receiver_that_is_stopped_until_the_sender_has_gone(transport: &str) {
    const LEN: usize = 150_000;
    let settings = || builder(transport).linger(std::time::Duration::from_millis(10));
    if let Some((mut parent, worker, endpoint)) = as_peer(settings()) {
        // The first messages open the credit window wide.
        let primed = 0..100;
        if parent.role == "receiver" {
            primed.for_each(|tag| receive(&worker, &endpoint, tag, LEN));
            parent.lines.say("primed");
            (0..parent.lines.hear()).for_each(|tag| receive(&worker, &endpoint, tag, LEN));
            return;
        }
        primed.for_each(|tag| send(&endpoint, tag, LEN));
        parent.lines.expect("stopped");
        let accepted = (0..).take_while(|&tag| endpoint.try_send(tag, &pattern(tag, LEN)).is_ok());
        parent.lines.say(accepted.count());
        std::process::exit(0);
    }
    let [mut sender, mut receiver] = crate::cast::two_peers(["sender", "receiver"]);
    receiver.lines.expect("primed");
    receiver.stop();
    sender.lines.say("stopped");
    let accepted: u64 = sender.lines.hear();
    assert!(accepted > 0);
    sender.finish();
    receiver.resume();
    receiver.lines.say(accepted);
    receiver.finish();
}
