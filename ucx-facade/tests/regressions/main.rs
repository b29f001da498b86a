//! Failures of C UCX that this library exists to rule out. Each is one test, with its variants for other
//! transports beside it.

#[path = "../common/mod.rs"]
mod common;

mod closing;
mod finalize;
mod remote_access;
mod teardown;
mod zero_copy;

use common::on_transports;
use common::rdma::{name_of, settings};

/// In C UCX, a forced close left zero-copy sends on the shared UD queue. Their memory was deregistered,
/// the device raised a local protection error, and the process aborted.
#[test]
fn ud_force_close_with_zcopy_in_flight() {
    zero_copy::on_the_software_device();
}

#[test]
#[ignore = "needs an RDMA device"]
fn ud_force_close_with_zcopy_in_flight_on_card_ud() {
    zero_copy::on_a_card();
}

/// In C UCX, one side forced its endpoint shut after a client-server connect, and the other's
/// graceful close never completed.
#[test]
fn close_after_peer_force_closed() {
    for (transports, carrier) in [("tcp", "tcp"), ("all", "shm")] {
        let context = common::builder(transports).build().unwrap();
        for listen_at in ["127.0.0.1:0", "[::1]:0"].map(|address| address.parse().unwrap()) {
            closing::Case::all()
                .into_iter()
                .for_each(|case| closing::check(&context, listen_at, case, carrier));
        }
    }
}

on_transports!([rdma]: close_after_peer_force_closed_over_rdma, teardown_with_rendezvous_in_flight_over_rdma);

/// Through rdmacm, and through TCP with a move to RDMA. A real device, which is slow in a virtual
/// machine, gets a sample.
fn close_after_peer_force_closed_over_rdma(transport: &str) {
    let stride = if transport.starts_with("card_") { 29 } else { 1 };
    for (by_rdmacm, stride) in [(true, stride), (false, 3 * stride + 4)] {
        let (settings, address) = settings(transport, by_rdmacm);
        // An InfiniBand port's GID is no address to listen at.
        if matches!(address.ip(), std::net::IpAddr::V6(ip) if ip.is_unicast_link_local()) {
            continue;
        }
        let listen_at = if by_rdmacm { address } else { "[::1]:0".parse().unwrap() };
        let context = settings.build().unwrap();
        for case in closing::Case::all().into_iter().step_by(stride) {
            closing::check(&context, listen_at, case, name_of(transport));
        }
    }
}

/// In C UCX, a remote access error on a DC send among 64 OpenSHMEM ranks came out as an unhandled
/// endpoint timeout.
#[test]
fn dc_remote_access_error() {
    remote_access::on_the_software_device();
}

#[test]
#[ignore = "needs an mlx5 card"]
fn dc_remote_access_error_on_card_dc() {
    remote_access::check(|| uct_ib_verbs::Card::first().unwrap());
}

/// In C UCX, the registration cache was destroyed with a region in use after a rendezvous from a
/// generic datatype into a contiguous buffer, and the process aborted.
#[test]
fn teardown_with_rendezvous_in_flight() {
    assert!(teardown::at_every_step(1, teardown::on_the_test_device) >= 3);
}

/// There are many more steps here, so each gets a share of the orders.
fn teardown_with_rendezvous_in_flight_over_rdma(transport: &str) {
    let steps = match transport.strip_prefix("card_") {
        Some(name) => teardown::at_every_step(359, |case| teardown::on_a_card(name, case)),
        None => {
            teardown::at_every_step(23, |case| teardown::on_the_software_device(transport, case))
        }
    };
    assert!(steps >= 2);
}

/// In C UCX, 1,536 ranks seemed to hang in finalize, while one worked off deferred deregistrations.
#[test]
fn finalize_after_alltoallv() {
    finalize::a_job_ends_with_nothing_left();
    finalize::all_endpoints_close_at_once_and_a_dump_says_which_is_left();
    finalize::the_backlog_of_deregistrations_is_bounded();
}
