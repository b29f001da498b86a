//! No wakeup is lost, however a worker sleeps.

use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::event::{Timespec, epoll};
use ucx_facade::{Builder, Operation, Request, Selector, Worker};

use crate::cast::{as_peer, with_peer};
use crate::common::{self, TIMEOUT, builder, on_transports, pattern, seeded};
use crate::traffic::{EAGER, FRAGMENTED, assert_intact, receive};

on_transports!([shm, tcp, cards]:
    blocking_calls_miss_no_message,
    blocking_calls_that_never_spin_miss_no_message,
    worker_wait_misses_no_message,
    a_level_triggered_descriptor_misses_no_message,
    an_edge_triggered_descriptor_misses_no_message,
    a_sender_asleep_for_lack_of_room_is_woken,
    every_signal_from_another_thread_ends_a_sleep,
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    Blocking,
    Wait,
    Level,
    Edge,
}

fn blocking_calls_miss_no_message(transport: &str) {
    ping_pong(builder(transport), Way::Blocking);
}

fn blocking_calls_that_never_spin_miss_no_message(transport: &str) {
    ping_pong(builder(transport).spin(Duration::ZERO), Way::Blocking);
}

fn worker_wait_misses_no_message(transport: &str) {
    ping_pong(builder(transport), Way::Wait);
}

fn a_level_triggered_descriptor_misses_no_message(transport: &str) {
    ping_pong(builder(transport), Way::Level);
}

fn an_edge_triggered_descriptor_misses_no_message(transport: &str) {
    ping_pong(builder(transport), Way::Edge);
}

/// Only one message is under way at a time, so no later one can make up for a lost wakeup.
fn ping_pong(settings: Builder, way: Way) {
    let (peer, _parent, worker, endpoint) = match as_peer(settings.clone()) {
        Some((parent, worker, endpoint)) => (None, Some(parent), worker, endpoint),
        None => {
            let (peer, worker, endpoint) = with_peer(settings, "echo");
            (Some(peer), None, worker, endpoint)
        }
    };
    let (sleeper, mut random) = (Sleeper::new(&worker, way), seeded());
    for tag in 0..2000 {
        let len = match random.u8(..100) {
            0 => FRAGMENTED,
            1 => 2 * FRAGMENTED,
            _ => EAGER,
        };
        let pause = random_pause(&mut random);
        if (tag % 2 == 0) == peer.is_some() {
            pause_for(pause);
            sleeper.finish(endpoint.send(tag, pattern(tag, len))).unwrap();
        } else {
            let request = worker.recv(Selector::ANY, Vec::with_capacity(len));
            assert_intact(&sleeper.finish(request).unwrap(), tag, len);
        }
    }
    peer.into_iter().for_each(common::Peer::finish);
}

fn a_sender_asleep_for_lack_of_room_is_woken(transport: &str) {
    let ways = [Way::Blocking, Way::Wait, Way::Level, Way::Edge];
    let messages = || (0..600).zip([8 << 10, FRAGMENTED, EAGER, 1 << 20].into_iter().cycle());
    if let Some((mut parent, worker, endpoint)) = as_peer(builder(transport)) {
        messages().for_each(|(tag, len)| receive(&worker, &endpoint, tag, len));
        return parent.lines.expect("leave");
    }
    let (mut peer, worker, endpoint) = with_peer(builder(transport).spin(Duration::ZERO), "slow");
    let (sleepers, mut random) = (ways.map(|way| Sleeper::new(&worker, way)), seeded());
    let (done, start) = (AtomicBool::new(false), Instant::now());
    thread::scope(|scope| {
        // Anything less than stopping it would leave the peer's helper thread to make room.
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) && start.elapsed() < 2 * TIMEOUT {
                peer.stop();
                thread::sleep(Duration::from_micros(random.u64(..3000)));
                peer.resume();
                thread::sleep(Duration::from_micros(random.u64(..3000)));
            }
        });
        for (tag, len) in messages() {
            let sleeper = &sleepers[tag as usize / 20 % ways.len()];
            sleeper.finish(endpoint.send(tag, pattern(tag, len))).unwrap();
        }
        done.store(true, Ordering::Relaxed);
    });
    peer.lines.say("leave");
    peer.finish();
}

fn every_signal_from_another_thread_ends_a_sleep(transport: &str) {
    const SIGNALS: u64 = 500;
    let (worker, mut random) = (common::worker(transport), seeded());
    for way in [Way::Wait, Way::Level, Way::Edge] {
        let (sleeper, signal) = (Sleeper::new(&worker, way), worker.signal());
        let (raised, (seen, wait_until_seen)) = (AtomicU64::new(0), std::sync::mpsc::channel());
        thread::scope(|scope| {
            let (raised, random, seen) = (&raised, &mut random, seen);
            scope.spawn(move || {
                for count in 1..=SIGNALS {
                    pause_for(random_pause(random));
                    raised.store(count, Ordering::Relaxed);
                    signal.raise();
                    wait_until_seen.recv().unwrap();
                }
            });
            for count in 1..=SIGNALS {
                sleeper.sleep_until(|| raised.load(Ordering::Relaxed) == count);
                seen.send(()).unwrap();
            }
        });
    }
}

/// Mostly about as long as falling asleep takes, and sometimes until the helper thread steps in.
fn random_pause(random: &mut Rng) -> Duration {
    let longest = [5_000, 5_000, 100_000, 100_000, 100_000, 3_000_000][random.usize(..6)];
    Duration::from_nanos(random.u64(..longest))
}

fn pause_for(time: Duration) {
    let start = Instant::now();
    if time > Duration::from_micros(200) {
        thread::sleep(time);
    }
    while start.elapsed() < time {}
}

struct Sleeper<'w> {
    worker: &'w Worker,
    way: Way,
    epoll: OwnedFd,
}

impl<'w> Sleeper<'w> {
    fn new(worker: &'w Worker, way: Way) -> Self {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC).unwrap();
        let mut flags = epoll::EventFlags::IN;
        flags.set(epoll::EventFlags::ET, way == Way::Edge);
        epoll::add(&epoll, worker, epoll::EventData::new_u64(0), flags).unwrap();
        Self { worker, way, epoll }
    }

    #[track_caller]
    fn finish<O: Operation>(&self, request: Request<O>) -> Result<O::Output, O::Error> {
        let start = Instant::now();
        match self.way {
            Way::Blocking => _ = request.completes_by(TIMEOUT),
            _ => self.sleep_until(|| request.is_complete()),
        }
        assert!(start.elapsed() < TIMEOUT, "a wakeup was lost");
        request.wait()
    }

    #[track_caller]
    fn sleep_until(&self, done: impl Fn() -> bool) {
        let (start, timeout) = (Instant::now(), Timespec::try_from(TIMEOUT).unwrap());
        while !done() {
            if self.way == Way::Wait {
                self.worker.wait(TIMEOUT);
            } else if self.worker.arm() {
                // An interruption is an early wakeup.
                let _ = epoll::wait(&self.epoll, &mut [MaybeUninit::uninit()], Some(&timeout));
            }
            assert!(start.elapsed() < TIMEOUT, "a wakeup was lost ({:?})", self.way);
            self.worker.progress();
        }
    }
}
