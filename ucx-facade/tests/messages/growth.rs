//! The budget grows while a program waits for a sender that is held back, and only then.

use std::sync::mpsc::channel;
use std::thread;
use std::time::{Duration, Instant};

use ucx_facade::{Address, Builder, Endpoint, Fill, Selector, Worker};

use crate::common::{TIMEOUT, builder, on_transports, pattern};
use crate::pair::{Pair, assert_intact, room};

on_transports!([shm, tcp, rc, ud, dc]:
    ranks_that_all_send_before_they_receive_finish,
    ranks_that_all_write_before_they_read_finish,
    a_receiver_that_only_probes_gets_its_message,
);
on_transports!([shm, tcp]:
    the_default_budget_grows,
    a_budget_that_was_set_does_not_grow,
    a_receiver_that_computes_or_waits_for_nothing_stays_within_the_budget,
);

const BUDGET: usize = 1 << 20;
const LEN: usize = 10_000;
/// Several times what it takes to grow. No test needs it to be enough to pass.
const A_WHILE: Duration = Duration::from_millis(400);

fn growing(transport: &str) -> Builder {
    builder(transport).unexpected_budget(BUDGET).set("UCX_UNEXPECTED_MAX", "64M")
}

/// Runs `rank` on two threads, each with an endpoint to the other.
fn on_two_ranks(settings: Builder, rank: impl Fn(&Worker, &Endpoint) + Sync) {
    let ((to_left, left), (to_right, right)) = (channel::<Address>(), channel::<Address>());
    let (context, done) = (settings.build().unwrap(), std::sync::Barrier::new(2));
    thread::scope(|threads| {
        for (tell, hear) in [(to_right, left), (to_left, right)] {
            let (context, rank, done) = (&context, &rank, &done);
            threads.spawn(move || {
                let worker = context.worker().unwrap();
                tell.send(worker.address().clone()).unwrap();
                let endpoint = worker.connect(&hear.recv().unwrap()).unwrap();
                let run = std::panic::AssertUnwindSafe(|| rank(&worker, &endpoint));
                let outcome = std::panic::catch_unwind(run);
                done.wait();
                assert!(outcome.is_ok());
            });
        }
    });
}

fn send_and_then_receive(worker: &Worker, endpoint: &Endpoint, count: u64, len: usize) {
    for tag in 0..count {
        endpoint.send_blocking(tag, &pattern(tag, len), TIMEOUT).unwrap();
    }
    for tag in 0..count {
        let (_, bytes) = worker.recv(Selector::ANY, room(len)).wait_timeout(TIMEOUT).unwrap();
        assert_intact(&bytes, tag, len);
    }
}

fn ranks_that_all_send_before_they_receive_finish(transport: &str) {
    on_two_ranks(growing(transport), |worker, endpoint| {
        send_and_then_receive(worker, endpoint, 400, LEN);
    });
}

fn the_default_budget_grows(transport: &str) {
    on_two_ranks(builder(transport), |worker, endpoint| {
        send_and_then_receive(worker, endpoint, 400, 200_000);
    });
}

fn ranks_that_all_write_before_they_read_finish(transport: &str) {
    on_two_ranks(growing(transport), |_, endpoint| {
        let len = 4 * BUDGET;
        let write = endpoint.stream_send(pattern(1, len));
        assert!(write.completes_by(TIMEOUT));
        let read = endpoint.stream_recv(room(len), Fill::All).wait_timeout(TIMEOUT);
        assert_intact(&read.unwrap().1, 1, len);
    });
}

/// Sends each message only once the one before is complete, and says how many have been started.
struct Flood<'p> {
    pair: &'p Pair,
    started: u64,
    send: Option<ucx_facade::SendRequest<Vec<u8>>>,
}

impl<'p> Flood<'p> {
    fn new(pair: &'p Pair) -> Self {
        Self { pair, started: 0, send: None }
    }

    fn step(&mut self) {
        self.pair.sender.progress();
        if self.send.as_ref().is_none_or(|send| send.is_complete()) {
            self.send = Some(self.pair.send(self.started, LEN));
            self.started += 1;
        }
    }

    /// Goes on until the receiver is over half full, and then for a while. `receiver` is called each time.
    fn run_into_the_budget(&mut self, receiver: impl Fn()) {
        let mut start = Instant::now();
        while self.started as usize * LEN < BUDGET / 2 {
            assert!(start.elapsed() < TIMEOUT);
            self.step();
        }
        start = Instant::now();
        while start.elapsed() < A_WHILE {
            self.step();
            receiver();
        }
        assert!(self.started as usize * LEN < BUDGET + (352 << 10), "{} sends", self.started);
    }
}

fn a_receiver_that_only_probes_gets_its_message(transport: &str) {
    let pair = Pair::with(transport, growing(transport));
    let mut flood = Flood::new(&pair);
    pair.until(|| {
        flood.step();
        pair.receiver.try_probe(300).is_some()
    });
    (0..=300).for_each(|tag| _ = pair.expect(Selector::ANY, tag, LEN));
}

fn a_budget_that_was_set_does_not_grow(transport: &str) {
    let pair = Pair::with(transport, builder(transport).unexpected_budget(BUDGET));
    let _waiting = pair.receiver.recv(1 << 40, room(0));
    Flood::new(&pair).run_into_the_budget(|| _ = pair.receiver.progress());
}

fn a_receiver_that_computes_or_waits_for_nothing_stays_within_the_budget(transport: &str) {
    let pair = Pair::with(transport, growing(transport));
    let mut flood = Flood::new(&pair);
    flood.run_into_the_budget(|| _ = pair.receiver.progress());
    let _posted_before_computing = pair.receiver.recv(1 << 40, room(0));
    flood.run_into_the_budget(|| {});
}
