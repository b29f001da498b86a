use std::collections::BTreeMap;
use std::time::Duration;

use super::*;

const STEP: Nanos = 100_000;
const SECOND: Nanos = 1_000_000_000;

fn limits() -> Timeouts {
    let give_up = Duration::from_secs(15);
    Timeouts { longest_wait: give_up / 16, give_up: Some(give_up) }
}

fn sender() -> Sender<u32> {
    let mut sender = Sender::new();
    sender.set_limit(WINDOW);
    sender
}

enum Datagram {
    Packet(Transmission, u32),
    Ack(Ack),
}

/// A network that loses, doubles and delays one in so many datagrams each.
struct Network {
    random: fastrand::Rng,
    one_in: u32,
    sent: u64,
    under_way: BTreeMap<(Nanos, u64), Datagram>,
}

impl Network {
    fn send(&mut self, now: Nanos, datagram: impl Fn() -> Datagram) {
        let mut happens = || self.random.u32(..self.one_in) == 0;
        let (copies, late) = (usize::from(!happens()) + usize::from(happens()), happens());
        for _ in 0..copies {
            let delay = STEP * if late { self.random.u64(2..40) } else { 1 };
            self.sent += 1;
            self.under_way.insert((now + delay, self.sent), datagram());
        }
    }
}

/// Moves `count` packets, and returns how many transmissions that took, and how long.
fn transfer(seed: u64, one_in: u32, count: u32) -> (u32, Nanos) {
    println!("seed {seed}");
    let random = fastrand::Rng::with_seed(seed);
    let mut network = Network { random, one_in, sent: 0, under_way: BTreeMap::new() };
    let (mut sender, mut receiver, mut now) = (sender(), Receiver::new(), 0);
    let (mut pushed, mut freed, mut delivered, mut transmissions) = (0, 0, 0, 0);
    let mut ack_due = NEVER;
    while freed < count {
        now += STEP;
        while let Some(entry) = network.under_way.first_entry().filter(|e| e.key().0 <= now) {
            match entry.remove() {
                Datagram::Packet(transmission, value) => match receiver.on_packet(transmission) {
                    Arrival::InOrder => {
                        for value in std::iter::successors(Some(value), |_| receiver.next_kept()) {
                            assert_eq!(value, delivered);
                            delivered += 1;
                        }
                    }
                    Arrival::Early => receiver.keep(transmission.number, value),
                    Arrival::Discard => {}
                },
                Datagram::Ack(ack) => {
                    sender.on_delivered(ack.next, |value| {
                        assert!(value == freed && value < delivered, "{value} was freed too soon");
                        freed += 1;
                    });
                    sender.on_ack(&ack, now);
                }
            }
        }
        ack_due = match receiver.ack_due() {
            AckDue::No => NEVER,
            AckDue::Later => ack_due.min(now + ACK_DELAY.as_nanos() as u64),
            AckDue::Now => now,
        };
        if ack_due <= now {
            let ack = receiver.ack();
            network.send(now, || Datagram::Ack(ack));
        }
        assert_ne!(sender.on_time(now, limits()), Timer::GiveUp);
        while sender.has_lost() || pushed < count && sender.has_room() {
            let (transmission, &mut value) = if sender.has_lost() {
                sender.resend(now).unwrap()
            } else {
                pushed += 1;
                sender.push(pushed - 1, false, now)
            };
            network.send(now, || Datagram::Packet(transmission, value));
            transmissions += 1;
        }
    }
    (transmissions, now)
}

#[test]
fn every_packet_comes_once_and_in_order_across_the_wrap() {
    for seed in 0..60 {
        transfer(seed, [3, 10, 100][seed as usize % 3], 1500);
    }
}

#[test]
fn nothing_is_sent_twice_without_loss() {
    assert_eq!(transfer(1, u32::MAX, 5000).0, 5000);
}

#[test]
fn rare_losses_cost_few_packets_and_no_timeouts_to_speak_of() {
    let (transmissions, time) = transfer(2, 100, 20_000);
    assert!(transmissions < 20_700, "{transmissions} transmissions");
    assert!(time < STEP * 5000, "{time:?}");
}

#[test]
fn a_silent_peer_is_given_up_in_time_with_one_packet_for_each_timeout() {
    let (mut sender, mut now, mut resent) = (sender(), 0, 0);
    (0..20).for_each(|value| _ = sender.push(value, false, now));
    loop {
        match sender.on_time(now, limits()) {
            Timer::Wait(due) => now = due,
            Timer::Resend(timeouts, due) => {
                assert_eq!(sender.resend(now).map(|sent| *sent.1), Some(0));
                assert!(!sender.has_lost());
                (now, resent) = (due, timeouts);
            }
            Timer::GiveUp => break,
            Timer::Idle => panic!("packets are under way"),
        }
    }
    assert_eq!(now / SECOND, 15);
    assert!((16..30).contains(&resent), "{resent} timeouts");
}

#[test]
fn a_sender_that_was_stopped_for_an_hour_does_not_blame_its_peer() {
    let mut sender = sender();
    sender.push(0, true, 0);
    sender.on_time(0, limits());
    let verdict = sender.on_time(3600 * SECOND, limits());
    assert!(matches!(verdict, Timer::Resend(1, _)), "{verdict:?}");
}

#[test]
fn random_acks_and_packets_break_nothing() {
    let mut random = fastrand::Rng::with_seed(7);
    let (mut sender, mut receiver, mut freed, mut now) = (sender(), Receiver::new(), 0, 0);
    let mut pushed = 0;
    for _ in 0..200_000 {
        let mut near = |to: Serial| Serial(to.0.wrapping_add_signed(random.i32(-300..300)));
        let (next, echo, number) =
            (near(sender.next()), near(sender.next()), near(receiver.next()));
        sender.on_delivered(next, |value| {
            assert_eq!(value, std::mem::replace(&mut freed, value + 1))
        });
        sender.on_ack(&Ack { next, echo, sack: std::array::from_fn(|_| random.u8(..)) }, now);
        now += STEP * random.u64(..100);
        sender.on_time(now, Timeouts { longest_wait: Duration::from_secs(1), give_up: None });
        while sender.has_lost() {
            assert!(sender.resend(now).is_some());
        }
        while sender.has_room() {
            sender.push(pushed, false, now);
            pushed += 1;
        }
        assert!(sender.in_flight() <= WINDOW);
        match receiver.on_packet(Transmission { number, stamp: echo, ack_request: false }) {
            Arrival::Early => receiver.keep(number, number),
            Arrival::InOrder => {
                while let Some(kept) = receiver.next_kept() {
                    assert_eq!(kept.plus(1), receiver.next());
                }
            }
            Arrival::Discard => {}
        }
        receiver.ack();
    }
    assert!(freed > 10_000);
}
