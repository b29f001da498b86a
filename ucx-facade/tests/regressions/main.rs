//! Failures of C UCX that this library exists to rule out. Each is one test.

#[path = "../common/mod.rs"]
mod common;

mod closing;
mod teardown;

/// In C UCX, one side forced its endpoint shut after a client-server connect, and the other's
/// graceful close never completed.
#[test]
fn close_after_peer_force_closed() {
    for (transports, listen_at) in
        [("tcp", "127.0.0.1:0"), ("tcp", "[::1]:0"), ("all", "127.0.0.1:0"), ("all", "[::1]:0")]
    {
        let context = common::builder(transports).build().unwrap();
        for case in closing::Case::all() {
            closing::check(&context, listen_at.parse().unwrap(), case, transports);
        }
    }
}

/// In C UCX, the registration cache was destroyed with a region in use after a rendezvous from a
/// generic datatype into a contiguous buffer, and the process aborted.
#[test]
fn teardown_with_rendezvous_in_flight() {
    let orders = (1..=teardown::THINGS).product();
    let last = (0..20).find(|&steps| {
        (0..orders).filter(|&order| teardown::check(steps, order)).count() == orders
    });
    assert!(last.is_some_and(|steps| steps >= 3), "the transfer was over after {last:?} steps");
}
