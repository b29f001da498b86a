//! Making and dropping things a thousand times leaks nothing.

use std::time::{Duration, Instant};

use ucx_facade::{Endpoint, Worker};

use crate::common::{self, Parent, Peer, TIMEOUT, builder, on_transports};
use crate::procfs::{Holdings, mappings, memory_kib};

on_transports!([shm, tcp]:
    contexts_leak_nothing,
    workers_leak_nothing,
    endpoints_leak_nothing,
    clients_leak_nothing,
);

fn contexts_leak_nothing(transport: &str) {
    alone(|| {
        let server = common::worker(transport);
        assert_no_leak(|| visit(&common::worker(transport), &server));
    });
}

fn workers_leak_nothing(transport: &str) {
    alone(|| {
        let context = builder(transport).build().unwrap();
        let server = context.worker().unwrap();
        assert_no_leak(|| visit(&context.worker().unwrap(), &server));
    });
}

fn endpoints_leak_nothing(transport: &str) {
    alone(|| {
        let (client, server) = (common::worker(transport), common::worker(transport));
        assert_no_leak(|| visit(&client, &server));
    });
}

fn clients_leak_nothing(transport: &str) {
    alone(|| {
        let (client, server) = (common::worker(transport), common::worker(transport));
        let listener = server.listen(([127, 0, 0, 1], 0).into()).unwrap();
        assert_no_leak(|| {
            let endpoint = client.dial(listener.address(), &[], TIMEOUT).unwrap();
            let mut request = None;
            common::progress_until(&[&client], || {
                request = listener.try_next();
                request.is_some()
            });
            let _accepted = request.unwrap().accept().unwrap();
            deliver(&client, &endpoint, &server);
        });
    });
}

fn alone(test: impl FnOnce()) {
    match Parent::of_this_process() {
        Some(_) => test(),
        None => Peer::spawn("alone").finish(),
    }
}

fn visit(client: &Worker, server: &Worker) {
    deliver(client, &client.connect(server.address()).unwrap(), server);
}

fn deliver(client: &Worker, endpoint: &Endpoint, server: &Worker) {
    let (sent, received) = (endpoint.send(1, b"hello"), server.recv(1, vec![0; 5]));
    common::progress_until(&[client, server], || sent.is_complete() && received.is_complete());
    assert_eq!(received.wait().unwrap().1, b"hello");
}

#[track_caller]
fn assert_no_leak(cycle: impl Fn()) {
    // Some things are opened on first use, and kept.
    cycle();
    let before = Holdings::now();
    let repeat = |times| {
        (0..times).for_each(|_| cycle());
        // Dropped endpoints close in the background.
        let start = Instant::now();
        while Holdings::now().exceed(before) {
            assert!(start.elapsed() < TIMEOUT, "{before:?} became {:?}", Holdings::now());
            std::thread::sleep(Duration::from_millis(5));
        }
        (mappings().len(), memory_kib("self", "Anonymous"))
    };
    // The C library keeps some stacks and arenas for reuse.
    let (warm, after) = (repeat(100), repeat(1000));
    assert!(after.0 <= warm.0 + 16, "mappings went from {} to {}", warm.0, after.0);
    eprintln!("private memory went from {} to {} KiB", warm.1, after.1);
}
