//! What messages cost on the heap.

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use common::rdma::Rank;
use common::{TIMEOUT, builder, on_transports, progress_until, stepped};
use ucx_facade::sim::{Clock, Helper};
use ucx_facade::{Endpoint, Operation, Request, Selector, Worker};

/// Counts by thread, so that tests which run at once do not see each other.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static LIVE_BYTES: Cell<isize> = const { Cell::new(0) };
}

// SAFETY: the system allocator does the work, and the counters neither allocate nor have destructors.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        LIVE_BYTES.set(LIVE_BYTES.get() + layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.set(LIVE_BYTES.get() - layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

struct Pair {
    endpoint: Endpoint,
    sender: Worker,
    receiver: Worker,
}

impl Pair {
    /// It has no helper thread, so all that the workers allocate is counted.
    fn new(transport: &str) -> Self {
        // A probe allocates, and would come at any time.
        let context =
            stepped(builder(transport)).keepalive(None).eager_limit(1024).build().unwrap();
        let sender = context.worker().unwrap();
        let receiver =
            if transport == "loopback" { sender.clone() } else { context.worker().unwrap() };
        Self { endpoint: sender.connect(receiver.address()).unwrap(), sender, receiver }
    }

    fn until(&self, done: impl FnMut() -> bool) {
        progress_until(&[&self.sender, &self.receiver], done);
    }

    fn finish<O: Operation<Error: std::fmt::Debug>>(&self, request: Request<O>) -> O::Output {
        self.until(|| request.is_complete());
        request.wait().unwrap()
    }
}

/// Checks that `exchange` allocates nothing once it is warm. It gets a new tag each time, and two
/// buffers that it gives back.
fn assert_steady(transport: &str, exchange: impl Fn(&Pair, u64, [Vec<u8>; 2]) -> [Vec<u8>; 2]) {
    const ROUNDS: u64 = 3000;
    for len in [0, 8, 100, 1024] {
        let pair = Pair::new(transport);
        let run = |buffers, tags: std::ops::Range<u64>| {
            tags.fold(buffers, |buffers, tag| exchange(&pair, tag, buffers))
        };
        let buffers = run([vec![1; len], vec![0; len]], 0..ROUNDS);
        let before = ALLOCATIONS.get();
        let [sent, received] = run(buffers, ROUNDS..2 * ROUNDS);
        // UD keeps packets until they are acknowledged, so a real device's delays can set a new record
        // for their number at any time. That grows their queue, the pool of buffers, and the list of
        // buffers that the device still has.
        let (count, allowed) =
            (ALLOCATIONS.get() - before, if transport == "card_ud" { 4 } else { 0 });
        assert!(count <= allowed, "{count} allocations for {ROUNDS} messages of {len} B");
        assert_eq!(sent, received);
    }
}

on_transports!([shm, tcp, loopback, cards]:
    try_send_allocates_nothing,
    owned_buffers_allocate_nothing,
    unexpected_messages_allocate_nothing,
    claims_allocate_nothing,
    blocking_calls_allocate_nothing,
    expected_synchronous_sends_allocate_nothing,
    unexpected_synchronous_sends_allocate_nothing,
);
on_transports!([shm, tcp]: an_unmatched_rts_costs_at_most_128_bytes);

fn try_send_allocates_nothing(transport: &str) {
    assert_steady(transport, |pair, tag, [data, room]| {
        let receive = pair.receiver.recv(tag, room);
        pair.until(|| pair.endpoint.try_send(tag, &data).is_ok());
        [data, pair.finish(receive).1]
    });
}

fn owned_buffers_allocate_nothing(transport: &str) {
    assert_steady(transport, |pair, tag, [data, room]| {
        let receive = pair.receiver.recv(Selector::masked(tag, 0xff), room);
        [pair.finish(pair.endpoint.send(tag, data)), pair.finish(receive).1]
    });
}

fn unexpected_messages_allocate_nothing(transport: &str) {
    assert_steady(transport, |pair, tag, [data, room]| {
        let data = pair.finish(pair.endpoint.send(tag, data));
        pair.finish(pair.receiver.probe(tag));
        [data, pair.finish(pair.receiver.recv(tag, room)).1]
    });
}

fn claims_allocate_nothing(transport: &str) {
    assert_steady(transport, |pair, tag, [data, room]| {
        let data = pair.finish(pair.endpoint.send(tag, data));
        pair.until(|| pair.receiver.try_probe(Selector::ANY).is_some());
        [data, pair.finish(pair.receiver.try_claim(Selector::ANY).unwrap().recv(room)).1]
    });
}

fn blocking_calls_allocate_nothing(transport: &str) {
    assert_steady(transport, |pair, tag, [data, mut room]| {
        // With no helper, a blocking call must find that the other side has done its part.
        if tag == 0 {
            pair.finish(pair.endpoint.connected());
        }
        pair.endpoint.send_blocking(tag, &data, TIMEOUT).unwrap();
        pair.sender.progress();
        pair.receiver.recv_blocking(tag, &mut room, TIMEOUT).unwrap();
        pair.receiver.progress();
        [data, room]
    });
}

fn expected_synchronous_sends_allocate_nothing(transport: &str) {
    assert_steady(transport, |pair, tag, [data, room]| {
        let receive = pair.receiver.recv(tag, room);
        [pair.finish(pair.endpoint.send_sync(tag, data)), pair.finish(receive).1]
    });
}

fn unexpected_synchronous_sends_allocate_nothing(transport: &str) {
    assert_steady(transport, |pair, tag, [data, room]| {
        let send = pair.endpoint.send_sync(tag, data);
        pair.finish(pair.receiver.probe(tag));
        let receive = pair.receiver.recv(tag, room);
        [pair.finish(send), pair.finish(receive).1]
    });
}

fn an_unmatched_rts_costs_at_most_128_bytes(transport: &str) {
    // Just under a power of two: spare capacity is never touched, so it is not what is measured.
    const OFFERS: u64 = 65_000;
    static DATA: [u8; 2048] = [0; 2048];
    let pair = Pair::new(transport);
    pair.finish(pair.endpoint.connected());
    let _sends: Vec<_> = (0..OFFERS).map(|tag| pair.endpoint.send(tag, &DATA)).collect();

    let mut cost = 0;
    progress_until(&[&pair.sender], || {
        let before = LIVE_BYTES.get();
        let all_there = pair.receiver.try_probe(OFFERS - 1).is_some();
        cost += LIVE_BYTES.get() - before;
        all_there
    });
    let each = cost / OFFERS as isize;
    assert!((1..=128).contains(&each), "an RTS costs {each} bytes");
}

/// The two ends of a link are in this process, so each is half of what is counted. On a manual clock the
/// software device has no thread, and the count is the same in every run.
#[test]
fn an_idle_ud_endpoint_costs_under_512_bytes() {
    // With the first, a power of two: so tables which double have no spare room.
    const ENDPOINTS: usize = 2047;
    let clock = Clock::manual();
    let fabric = uct_ib_sim::Fabric::new(1, clock.clone());
    let [sender, receiver] = [1, 2].map(|seed| {
        let helper = Arc::new(Helper::manual(clock.clone()));
        Rank::new("ud", fabric.add_host(), |s| s.simulated(clock.clone(), helper, seed)).worker
    });
    let pass = |steps: usize, each: Duration| {
        for _ in 0..steps {
            clock.advance(each);
            _ = sender.progress() + receiver.progress();
        }
    };
    let used_endpoint = || {
        let endpoint = sender.connect(receiver.address()).unwrap();
        let requests = (endpoint.send(1, "hello"), endpoint.flush(), receiver.recv(1, vec![0; 8]));
        pass(20, Duration::from_micros(5));
        assert!(requests.0.is_complete() && requests.1.is_complete() && requests.2.is_complete());
        requests.2.wait().unwrap();
        endpoint
    };
    let mut endpoints = Vec::with_capacity(ENDPOINTS + 1);
    endpoints.push(used_endpoint());
    let before = LIVE_BYTES.get();
    endpoints.extend((0..ENDPOINTS).map(|_| used_endpoint()));
    // What is remembered of a handshake goes after 2 s.
    pass(300, Duration::from_millis(10));
    let each = (LIVE_BYTES.get() - before) / (2 * ENDPOINTS as isize);
    println!("an idle UD link end costs {each} bytes");
    assert!((1..512).contains(&each), "an idle UD link end costs {each} bytes");
}
