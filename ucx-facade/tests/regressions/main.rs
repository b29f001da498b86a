//! Failures of C UCX that this library exists to rule out. Each is one test.

#[path = "../common/mod.rs"]
mod common;

mod closing;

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
