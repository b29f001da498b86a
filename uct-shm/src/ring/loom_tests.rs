//! The ring and its wakeups under every interleaving.

use loom::sync::Arc;
use loom::thread;

use super::model::{Tiny, read, ring, write};
use super::*;
use crate::doorbell::Doorbell;

/// What a send does after publishing. Says whether it wakes the consumer.
fn notify(producer: &Producer<Tiny>, doorbell: &Doorbell, bell: usize) -> bool {
    !producer.is_unfenced() && producer.needs_bell(true).unwrap() && doorbell.ring(bell).is_some()
}

fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = builder.preemption_bound.or(Some(3));
    builder.check(model);
}

/// The smallest tier holds two records, so the third wraps and reuses the first one's line.
#[test]
fn loom_records_arrive_whole_and_in_order_across_a_wrap() {
    check(|| {
        let (mut producer, mut consumer) = ring();
        let sender = thread::spawn(move || {
            let sent = (1..=3).take_while(|&word| write(&mut producer, word, 8, 0).is_ok());
            sent.count() as u64
        });
        let mut next = 1;
        let mut receive = || {
            if let (Some(message), _) = read(&mut consumer).unwrap() {
                assert_eq!(message, (next, 8));
                next += 1;
            }
            consumer.audit().unwrap();
        };
        (0..3).for_each(|_| receive());
        let sent = sender.join().unwrap();
        (0..3).for_each(|_| receive());
        assert_eq!(next, sent + 1);
    });
}

#[test]
fn loom_a_record_behind_a_growth_is_not_lost() {
    check(|| {
        let (mut producer, mut consumer) = ring();
        let sender = thread::spawn(move || {
            producer.grow(1);
            write(&mut producer, 5, 100, 0).unwrap();
        });
        let early = read(&mut consumer).unwrap().0;
        sender.join().unwrap();
        assert_eq!(early.or_else(|| read(&mut consumer).unwrap().0), Some((5, 100)));
    });
}

#[test]
fn loom_a_send_that_races_with_demotion_and_sleep_is_seen_or_wakes() {
    for (mode, barrier_is_ready) in
        [(Mode::Cold, true), (Mode::Polled, true), (Mode::Unfenced, true), (Mode::Unfenced, false)]
    {
        barrier::set_ready(barrier_is_ready);
        check(move || {
            let ((mut producer, consumer), doorbell) = (ring(), Arc::new(Doorbell::new()));
            consumer.set_mode(mode);
            let theirs = doorbell.clone();
            let sender = thread::spawn(move || {
                write(&mut producer, 1, 8, 0).unwrap();
                notify(&producer, &theirs, 3)
            });
            consumer.set_mode(Mode::Cold);
            mode_barrier(mode == Mode::Unfenced);
            let sleeps = !consumer.is_ready() && doorbell.fall_asleep(1);
            let woken = sender.join().unwrap();
            assert!(woken || !sleeps, "asleep with a message in a {mode:?} ring");
        });
    }
}

#[test]
fn loom_draining_the_doorbell_loses_no_bell() {
    check(|| {
        let doorbell = Arc::new(Doorbell::new());
        let spawn = |bell: usize| {
            let ((mut producer, consumer), doorbell) = (ring(), doorbell.clone());
            consumer.set_mode(Mode::Cold);
            let sender = thread::spawn(move || {
                write(&mut producer, 1, 8, 0).unwrap();
                notify(&producer, &doorbell, bell);
            });
            (sender, consumer)
        };
        let [(first, a), (second, b)] = [0, 1].map(spawn);
        let mut seen = [false; 2];
        let mut drain = || doorbell.drain(|bell| seen[bell] = [&a, &b][bell].is_ready());
        drain();
        [first, second].into_iter().for_each(|sender| sender.join().unwrap());
        if doorbell.is_rung() {
            drain();
        }
        assert_eq!(seen, [true; 2]);
    });
}

#[test]
fn loom_a_producer_that_sleeps_for_room_is_woken() {
    check(|| {
        let (mut producer, mut consumer) = ring();
        while write(&mut producer, 1, 8, 0).is_ok() {}
        let receiver = thread::spawn(move || read(&mut consumer).unwrap().1);
        let sleeps = producer.await_room();
        let woken = receiver.join().unwrap();
        assert!(woken || !sleeps);
    });
}
