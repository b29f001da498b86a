//! A simulated run repeats exactly.

use std::sync::Arc;
use std::time::Duration;

use ucx_facade::sim::{Clock, Helper};
use ucx_facade::{ErrorKind, Selector};

use crate::common::{builder, seeded};
use crate::pair::{LENGTHS, failure, room};

/// All that can be seen of a random run, in which the clock and the helper take part.
fn trace(seed: u64) -> Vec<String> {
    let clock = Clock::manual();
    let (start, helper) = (clock.now(), Arc::new(Helper::manual(clock.clone())));
    let settings = builder("loopback").simulated(clock.clone(), helper.clone(), seed);
    let context = settings.unexpected_budget(1 << 20).build().unwrap();
    let worker = context.worker().unwrap();
    let endpoints = [(); 3].map(|()| worker.connect(worker.address()).unwrap());

    let mut trace = vec![worker.address().to_string(), context.worker().unwrap().id().to_string()];
    let (mut rng, mut sends, mut receives) = (seeded(), Vec::new(), Vec::new());
    for _ in 0..600 {
        let (tag, len) = (rng.u64(..4), rng.choice(LENGTHS).unwrap() / 5);
        match rng.u8(..8) {
            0..3 => sends.push(endpoints[rng.usize(..3)].send(tag, vec![0; len])),
            3 | 4 => receives.push(worker.recv(Selector::masked(tag, rng.u64(..4)), room(len))),
            5 => trace.push(format!("{} events", worker.progress())),
            6 => {
                clock.advance(Duration::from_millis(rng.u64(..3)));
                trace.push(format!("{} tasks", helper.run_due()));
            }
            _ => {
                trace.push(format!("{:?}", worker.probe(tag).wait_timeout(Duration::from_secs(1))))
            }
        }
        let sent = sends.extract_if(.., |send| send.is_complete());
        trace.extend(sent.map(|send| format!("{:?}", send.wait().map(|bytes| bytes.len()))));
        let received = receives.extract_if(.., |receive| receive.is_complete());
        trace.extend(received.map(|receive| format!("{:?}", receive.wait().map(|done| done.0))));
        trace.push(format!("{} held at {:?}", worker.unexpected_bytes(), clock.now() - start));
    }
    trace
}

#[test]
fn the_same_seed_gives_the_same_run() {
    assert_eq!(trace(7), trace(7));
}

#[test]
fn another_seed_gives_other_ids() {
    let (first, second) = (trace(7), trace(8));
    assert!(first[0] != second[0] && first[1] != second[1]);
}

#[test]
fn a_blocking_call_advances_a_manual_clock_to_its_deadline() {
    let (clock, hour) = (Clock::manual(), Duration::from_secs(3600));
    let (start, helper) = (clock.now(), Arc::new(Helper::manual(clock.clone())));
    let context = builder("loopback").simulated(clock.clone(), helper, 1).build().unwrap();
    let outcome = context.worker().unwrap().recv_blocking(1, &mut [], hour);
    assert_eq!((failure(outcome), clock.now() - start), (ErrorKind::TimedOut, hour));
}
