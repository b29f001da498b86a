//! Peers that die, stall and are cut off, on the software device and a clock that the test moves. The
//! same happens to real processes on a real device in `faults`.

use std::sync::Arc;
use std::time::Duration;

use uct_ib_sim::{Audit, Fabric};
use ucx_facade::sim::{Clock, Helper};
use ucx_facade::{Cancel, Endpoint, ErrorKind, Selector};

use crate::common::rdma::{Rank, has_remote_access};
use crate::common::{on_transports, pattern, seeded};

on_transports!([rc, ud, dc]:
    an_idle_peers_death_shows_within_the_keepalive,
    a_link_that_drops_everything_fails_within_the_keepalive,
    an_outage_of_a_second_loses_nothing,
    a_stopped_peer_is_not_dead,
    every_send_ends_when_the_receiver_dies_at_any_step,
    a_half_sent_message_fails_its_receive_and_is_freed,
    the_others_keep_arriving_through_1000_kills,
);

const KEEPALIVE: Duration = Duration::from_secs(20);

struct World {
    transport: &'static str,
    clock: Clock,
    fabric: Audit,
}

impl World {
    fn new(transport: &str) -> Self {
        let (clock, transport) = (Clock::manual(), transport.to_owned().leak());
        Self { transport, fabric: Fabric::new(seeded().u64(..), clock.clone()).audited(), clock }
    }

    fn rank(&self) -> Rank {
        let (host, helper) = (self.fabric.add_host(), Arc::new(Helper::manual(self.clock.clone())));
        let seed = host.id().index() as u64;
        Rank::new(self.transport, host, |s| s.simulated(self.clock.clone(), helper, seed))
    }

    /// Lets the ranks run, and then time pass: until the device's next event, or for 10 ms at most.
    fn step(&self, ranks: &[&Rank]) {
        if ranks.iter().map(|rank| rank.worker.progress()).sum::<usize>() == 0 {
            let soon = self.clock.now() + Duration::from_millis(10);
            self.clock.advance_to(self.fabric.next_due().map_or(soon, |due| due.min(soon)));
            self.fabric.run_due();
        }
    }

    /// Steps until `done`, which must be within `limit`, and says how long that took.
    #[track_caller]
    fn within(&self, limit: Duration, ranks: &[&Rank], mut done: impl FnMut() -> bool) -> Duration {
        let start = self.clock.now();
        while !done() {
            assert!(self.clock.now() - start <= limit, "it takes longer than {limit:?}");
            self.step(ranks);
        }
        self.clock.now() - start
    }

    fn pass(&self, time: Duration, ranks: &[&Rank]) {
        let end = self.clock.now() + time;
        self.within(2 * time, ranks, || self.clock.now() >= end);
    }

    fn connect(&self, from: &Rank, to: &Rank) -> Endpoint {
        let endpoint = from.worker.connect(to.worker.address()).unwrap();
        let connected = endpoint.connected();
        self.within(KEEPALIVE, &[from, to], || connected.is_complete());
        connected.wait().map(|()| endpoint).unwrap()
    }

    /// Sends messages of every protocol, lets `meanwhile` happen, and checks that all arrive.
    fn assert_survives(&self, meanwhile: impl FnOnce(&Rank, &Rank)) {
        let (a, b) = (self.rank(), self.rank());
        let (endpoint, back) = (self.connect(&a, &b), self.connect(&b, &a));
        let plan = || (0..).zip([8, 100_000, 1 << 20].repeat(20));
        let sends: Vec<_> =
            plan().map(|(tag, len)| endpoint.send(tag, pattern(tag, len))).collect();
        meanwhile(&a, &b);
        for (tag, len) in plan() {
            let receive = b.worker.recv(Selector::ANY, Vec::with_capacity(len));
            self.within(KEEPALIVE, &[&a, &b], || receive.is_complete());
            assert!(receive.wait().unwrap().1 == pattern(tag, len), "message {tag}");
        }
        self.within(KEEPALIVE, &[&a, &b], || sends.iter().all(|send| send.is_complete()));
        assert_eq!((endpoint.error(), back.error()), (None, None));
    }
}

fn an_idle_peers_death_shows_within_the_keepalive(transport: &str) {
    for idle in [0, 1, 4999, 5001].map(Duration::from_millis) {
        let world = World::new(transport);
        let (a, b) = (world.rank(), world.rank());
        let endpoint = world.connect(&a, &b);
        world.pass(idle, &[&a, &b]);
        b.device.verbs().kill();
        let (closed, receive) = (endpoint.closed(), a.worker.recv_from(&endpoint, 1, vec![0; 8]));
        // The clock moves in steps, which each wait can overshoot.
        world.within(KEEPALIVE * 21 / 20, &[&a], || closed.is_complete() && receive.is_complete());
        let error = closed.wait().unwrap_err();
        assert_eq!((error.kind(), error.peer().is_some()), (ErrorKind::TimedOut, true), "{error}");
    }
}

fn a_link_that_drops_everything_fails_within_the_keepalive(transport: &str) {
    let world = World::new(transport);
    let (a, b, c) = (world.rank(), world.rank(), world.rank());
    let [to_b, to_a, to_c] =
        [(&a, &b), (&b, &a), (&a, &c)].map(|(from, to)| world.connect(from, to));
    world.fabric.set_cut(a.device.verbs(), b.device.verbs(), true);
    let send = to_b.send(1, pattern(1, 1 << 20));
    world.within(KEEPALIVE * 21 / 20, &[&a, &b, &c], || {
        send.is_complete() && to_a.error().is_some()
    });
    assert_eq!(send.wait().unwrap_err().error.kind(), ErrorKind::TimedOut);
    world.pass(2 * KEEPALIVE, &[&a, &c]);
    assert_eq!(to_c.error(), None);
}

fn an_outage_of_a_second_loses_nothing(transport: &str) {
    let world = World::new(transport);
    world.assert_survives(|a, b| {
        b.device.verbs().set_port_down(true);
        world.pass(Duration::from_secs(1), &[a, b]);
        b.device.verbs().set_port_down(false);
    });
}

/// Over UD only the process itself can answer, so there it must be back within the keepalive.
fn a_stopped_peer_is_not_dead(transport: &str) {
    let (world, for_ever) = (World::new(transport), has_remote_access(transport));
    world.assert_survives(|a, _| {
        world.pass(if for_ever { 10 * KEEPALIVE } else { KEEPALIVE / 2 }, &[a])
    });
}

fn every_send_ends_when_the_receiver_dies_at_any_step(transport: &str) {
    let data = Arc::new(pattern(1, 64 << 20));
    for steps in [0, 1, 2, 3, 5, 8, 13, 50, 200] {
        let world = World::new(transport);
        let (a, b) = (world.rank(), world.rank());
        let endpoint = world.connect(&a, &b);
        let _receive = b.worker.recv(0, Vec::with_capacity(data.len()));
        let sends = [0, 1].map(|tag| endpoint.send(tag, data.clone()));
        (0..steps).for_each(|_| world.step(&[&a, &b]));
        b.device.verbs().kill();
        world.within(KEEPALIVE * 21 / 20, &[&a], || sends.iter().all(|send| send.is_complete()));
        let [_, unmatched] = sends.map(|send| send.wait().map(drop).map_err(|failed| failed.error));
        assert_eq!(unmatched.unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(Arc::strong_count(&data), 1, "the worker has kept a buffer");
    }
}

fn a_half_sent_message_fails_its_receive_and_is_freed(transport: &str) {
    let mut cut_short = 0;
    for (len, steps) in
        [250_000, 9 << 20].into_iter().flat_map(|len| (0..12).map(move |n| (len, n)))
    {
        let world = World::new(transport);
        let (a, b) = (world.rank(), world.rank());
        let (endpoint, back) = (world.connect(&a, &b), world.connect(&b, &a));
        let receive = b.worker.recv(1, Vec::with_capacity(len));
        let _send = endpoint.send(1, pattern(1, len));
        (0..steps).for_each(|_| world.step(&[&a, &b]));
        a.device.verbs().kill();
        let end = b.worker.recv_from(&back, 2, Vec::new());
        world.within(KEEPALIVE * 21 / 20, &[&b], || end.is_complete());
        if receive.cancel() != Cancel::Cancelled {
            assert!(receive.is_complete(), "a matched receive outlives its sender");
            match receive.wait() {
                Ok((_, bytes)) => assert!(bytes == pattern(1, len)),
                Err(_) => cut_short += 1,
            }
        }
        assert_eq!(b.worker.unexpected_bytes(), 0);
    }
    assert!(cut_short > 0, "no message was cut short");
}

/// The dead are not waited for, so many of them are being timed out at any moment.
fn the_others_keep_arriving_through_1000_kills(transport: &str) {
    let (world, mut random) = (World::new(transport), seeded());
    let (receiver, survivors) = (world.rank(), [world.rank(), world.rank()]);
    let endpoints = survivors.each_ref().map(|survivor| world.connect(survivor, &receiver));
    let (nth, mut dead) = (|n: u64| pattern(n, (n * 37 % 20_000) as usize), Vec::new());
    for n in 0..1000 {
        let victim = world.rank();
        let (flood, back) = (world.connect(&victim, &receiver), world.connect(&receiver, &victim));
        (0..20).for_each(|_| drop((flood.send(2, nth(n)), back.send(2, nth(n)))));
        (0..).zip(&endpoints).for_each(|(tag, endpoint)| drop(endpoint.send(tag, nth(n))));
        let all = [&receiver, &survivors[0], &survivors[1], &victim];
        (0..random.u32(..10)).for_each(|_| world.step(&all));
        victim.device.verbs().kill();
        for tag in [0, 1] {
            let receive = receiver.worker.recv(tag, Vec::with_capacity(20_000));
            world.within(KEEPALIVE, &all[..3], || receive.is_complete());
            assert!(receive.wait().unwrap().1 == nth(n), "message {n} of survivor {tag}");
        }
        while receiver.worker.try_claim(2).is_some() {}
        dead.push(back);
        world.pass(Duration::from_millis(100), &all[..3]);
    }
    let all = [&receiver, &survivors[0], &survivors[1]];
    world.within(4 * KEEPALIVE, &all, || dead.iter().all(|endpoint| endpoint.error().is_some()));
    assert_eq!(endpoints.map(|endpoint| endpoint.error()), [None, None]);
}
