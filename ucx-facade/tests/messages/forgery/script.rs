//! The calls that two workers make, and what must hold whatever is done to their traffic.

use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ucx_facade::sim::{Clock, Helper};
use ucx_facade::{Address, Atomic, Endpoint, Fill, Listener, Operation, RemoteWindow, Request};
use ucx_facade::{Rights, Selector, Window, Worker};

use super::formats::{forge, forge_key};
use super::{Forger, Input, Network, Tally, entry_of, repack};

const EAGER_LIMIT: usize = 40_000;
/// Inline, short, in fragments, and by rendezvous.
const LENGTHS: [usize; 6] = [0, 8, 100, 3000, 35_000, 50_000];
const WINDOW: usize = 64 << 10;
const UNTOUCHED: u8 = 0x5a;
const MAX_ENDPOINTS: usize = 4;
const MAX_CALLS: usize = 200;

/// A request of any kind.
trait Pending {
    fn is_over(&self) -> bool;
    fn withdraw(&self);
    fn succeeded(self: Box<Self>) -> bool;
}

impl<O: Operation> Pending for Request<O> {
    fn is_over(&self) -> bool {
        self.is_complete()
    }

    fn withdraw(&self) {
        self.cancel();
    }

    fn succeeded(self: Box<Self>) -> bool {
        self.wait().is_ok()
    }
}

struct Side {
    worker: Worker,
    /// Ways to it that lead past the forger.
    address: Address,
    listener: Option<(Listener, SocketAddr)>,
    /// One that peers may write, and one that they may only read.
    windows: [Window; 2],
    endpoints: Vec<Endpoint>,
    remote: Option<RemoteWindow>,
    requests: Vec<Box<dyn Pending>>,
    receives: Vec<Box<dyn Pending>>,
}

impl Side {
    fn new(network: &mut dyn Network, clock: &Clock) -> Self {
        // It decides the worker's id, which must be unique on the host.
        let (seed, helper) = (unguessable(), Arc::new(Helper::manual(clock.clone())));
        let settings = network.settings().simulated(clock.clone(), helper, seed);
        let context = settings.eager_limit(EAGER_LIMIT).linger(Duration::ZERO).build().unwrap();
        let worker = context.worker().unwrap();
        worker.set_handler(0, |message| drop(message.reply_endpoint().send(0, "a reply")));
        worker.set_handler(1, |message| drop(message.recv(Vec::with_capacity(3000))));
        let listener = network.listen_at().map(|at| worker.listen(at).unwrap()).map(|listener| {
            let detour = network.detour_to_listener(listener.address());
            (listener, detour)
        });
        let windows = [Rights::ReadWrite, Rights::Read]
            .map(|rights| context.allocate_window(WINDOW, rights).unwrap());
        windows[1].write(0, &[UNTOUCHED; WINDOW]).unwrap();
        let (address, (endpoints, requests, receives)) =
            (network.detour(worker.address()), Default::default());
        Self { worker, address, listener, windows, endpoints, remote: None, requests, receives }
    }

    fn add(&mut self, endpoint: Option<Endpoint>) {
        self.endpoints.extend(endpoint);
        if self.endpoints.len() > MAX_ENDPOINTS {
            drop(self.endpoints.remove(0).force_close());
        }
    }

    /// Starts an operation on one of the endpoints, or on the window that was opened last.
    fn start(&mut self, input: &mut Input<'_>) -> Option<Box<dyn Pending>> {
        let endpoint = self.endpoints.iter().rev().nth(input.one_of(&[0, 0, 0, 1, 2]))?;
        let (word, len) = (input.below(3) as u64, input.one_of(&LENGTHS));
        let (data, remote) = (vec![1; len], self.remote.as_ref());
        Some(match input.below(20) {
            0..5 => Box::new(endpoint.send(word, data)),
            5 | 6 => Box::new(endpoint.send_sync(word, data)),
            7 | 8 => Box::new(endpoint.send_active(word as u16, &[2; 20], data)),
            9 => Box::new(endpoint.stream_send(data)),
            10 => Box::new(endpoint.stream_recv(data, input.one_of(&[Fill::Some, Fill::All]))),
            11 | 12 => Box::new(remote?.put(8 * word, data)),
            13 | 14 => Box::new(remote?.get(8 * word, len, data)),
            15 => Box::new(remote?.fetch(8 * word, Atomic::Add(1_u64))),
            16 => Box::new(remote?.post(4 * word, Atomic::Add(1_u32))),
            17 | 18 => Box::new(endpoint.flush()),
            _ if word == 0 => Box::new(endpoint.force_close()),
            _ => Box::new(endpoint.close(Duration::from_secs(1))),
        })
    }
}

struct World<'a> {
    sides: Vec<Side>,
    network: &'a mut dyn Network,
    clock: &'a Clock,
}

pub(super) fn run(
    network: &mut dyn Network,
    forger: &Forger,
    clock: &Clock,
    mut input: Input<'_>,
) -> Tally {
    let count = if network.is_within_one_worker() { 1 } else { 2 };
    let sides = (0..count).map(|_| Side::new(network, clock)).collect();
    let mut world = World { sides, network, clock };
    for index in 0..count {
        let endpoint = world.sides[index].worker.connect(&world.sides[count - 1 - index].address);
        world.sides[index].add(Some(endpoint.unwrap()));
    }
    for _ in 0..MAX_CALLS {
        if input.0.is_empty() {
            break;
        }
        world.call(forger, &mut input);
    }
    (0..8).for_each(|_| world.step());
    let forged = forger.retire();

    world.sides.iter().flat_map(|side| &side.receives).for_each(|receive| receive.withdraw());
    world.assert_new_endpoints_work();
    Tally { forged, received: world.assert_everything_ends() }
}

impl World<'_> {
    fn call(&mut self, forger: &Forger, input: &mut Input<'_>) {
        let (choice, last) = (input.byte(), self.sides.len() - 1);
        let (ours, theirs) = (usize::from(choice) & last, usize::from(!choice) & last);
        let (side, other) = (&self.sides[ours], &self.sides[theirs]);
        match choice >> 3 {
            0..7 => (0..=input.below(4)).for_each(|_| self.step()),
            7..11 => forger.order(input),
            11..20 => {
                let request = self.sides[ours].start(input);
                self.sides[ours].requests.extend(request);
            }
            20..24 => {
                let selector = input.one_of(&[Selector::ANY, 0.into(), 1.into()]);
                let receive = side.worker.recv(selector, vec![0; input.one_of(&LENGTHS)]);
                self.sides[ours].receives.push(Box::new(receive));
            }
            24 | 25 => {
                let key = other.windows[input.one_of(&[0, 0, 1])].key();
                let key = if input.below(3) == 0 { forge_key(key, input) } else { key.to_vec() };
                let remote = side.endpoints.last().and_then(|to| to.remote_window(&key).ok());
                self.sides[ours].remote = remote;
            }
            26 => {
                let endpoint = side.worker.connect(&other.address).ok();
                self.sides[ours].add(endpoint);
            }
            27 => {
                let mut entry = forge(&entry_of(&other.address), None, input);
                if self.network.reseal(&mut entry) {
                    let forged = repack(&other.address, other.address.identity(), &entry);
                    let endpoint = side.worker.connect(&forged).ok();
                    self.sides[ours].add(endpoint);
                }
            }
            28 => {
                let (private_data, timeout) = (vec![3; input.one_of(&LENGTHS[..4])], Duration::MAX);
                let dial = |(_, at): &(_, _)| side.worker.dial(*at, &private_data, timeout).ok();
                let endpoint = other.listener.as_ref().and_then(dial);
                self.sides[ours].add(endpoint);
            }
            29 => side
                .requests
                .iter()
                .rev()
                .nth(input.below(4))
                .into_iter()
                .for_each(|r| r.withdraw()),
            30 => drop(side.worker.try_claim(Selector::ANY)),
            _ => self.clock.advance(Duration::from_millis(input.one_of(&[1, 20, 500, 6000]))),
        }
    }

    fn step(&mut self) {
        self.clock.advance(Duration::from_micros(50));
        for side in &mut self.sides {
            self.network.step();
            side.worker.progress();
            let call = side.listener.as_ref().and_then(|(listener, _)| listener.try_next());
            side.add(call.and_then(|call| call.accept().ok()));
        }
    }

    /// The kernel's timers run in real time, so that is what is limited.
    #[track_caller]
    fn until(&mut self, what: &str, done: impl Fn(&Self) -> bool) {
        let (start, mut steps) = (Instant::now(), 0);
        while !done(self) {
            if steps > 5000 && start.elapsed() > Duration::from_secs(10) {
                let dumps: Vec<_> = self.sides.iter().map(|side| side.worker.dump()).collect();
                panic!("gave up waiting for {what}: {dumps:#?}");
            }
            self.step();
            steps += 1;
        }
    }

    /// Forged traffic may end links, but not a worker. The link is to itself, since TCP would put one
    /// to the other worker on the damaged connection.
    fn assert_new_endpoints_work(&mut self) {
        for index in 0..self.sides.len() {
            let (worker, tag) = (self.sides[index].worker.clone(), unguessable());
            let message = tag.to_le_bytes().repeat(LENGTHS[5] / 8);
            let endpoint = worker.connect(worker.address()).unwrap();
            let receive = worker.recv(tag, Vec::with_capacity(message.len()));
            let send = endpoint.send(tag, message);
            self.until("a new endpoint", |_| send.is_complete() && receive.is_complete());
            assert!(receive.wait().unwrap().1 == send.wait().unwrap());
        }
    }

    /// Returns how many receives have succeeded.
    fn assert_everything_ends(mut self) -> usize {
        let closes: Vec<_> = self.sides.iter().map(|s| s.worker.close(Duration::ZERO)).collect();
        self.until("the workers to close", |_| closes.iter().all(Request::is_complete));
        drop(closes);
        let finish = |side: Side| {
            let mut all = side.requests.iter().chain(&side.receives);
            assert!(all.all(|request| request.is_over()), "a request has outlived its worker");
            let received =
                side.receives.into_iter().map(|r| usize::from(r.succeeded())).sum::<usize>();
            drop(side.requests);
            while side.worker.try_claim(Selector::ANY).is_some() || side.worker.progress() > 0 {}
            assert_eq!((side.worker.open_requests(), side.worker.unexpected_bytes()), (0, 0));
            let [_, read_only] = side.windows;
            assert!(read_only.into_vec() == [UNTOUCHED; WINDOW], "a read-only window was written");
            received
        };
        self.sides.into_iter().map(finish).sum()
    }
}

fn unguessable() -> u64 {
    RandomState::new().hash_one(std::process::id())
}
