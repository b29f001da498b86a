//! Devices and ports.

use std::net::TcpListener;
use std::time::Instant;

use uct_api::{Component, Error, ErrorKind, Identity, ListenerId, Params, Secret, WorkerId};
use uct_tcp::{IpVersion, Tcp};

use crate::{pair, tcp, worker_port};

fn open_error(tcp: &Tcp) -> Error {
    let identity = Identity { id: WorkerId::new(1).unwrap(), secret: Secret::new([1; 16]) };
    tcp.open(&Params::new(identity, Instant::now())).err().expect("an error")
}

#[test]
fn devices_are_checked() {
    assert!(uct_tcp::devices().unwrap().contains(&"lo".to_owned()));
    assert_eq!(open_error(&Tcp::new().devices(["lo", "nonesuch"])).kind(), ErrorKind::InvalidInput);
    assert_eq!(open_error(&Tcp::new().devices([""; 0])).kind(), ErrorKind::Unreachable);
}

#[test]
fn with_only_lo_any_address_means_loopback() {
    let (mut rig, client, server) = pair();
    let address = rig.manager(server).listen(ListenerId(1), ([0, 0, 0, 0], 0).into()).unwrap();
    assert!(address.ip().is_loopback());
    let (near, far) = rig.link_by_call(client, server, address);
    rig.exchange(near, far);
}

#[test]
fn a_port_range_is_kept_to_and_can_run_out() {
    let (mut rig, a, _) = pair();
    let v4 = tcp().ip_version(IpVersion::V4);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    assert_eq!(open_error(&v4.clone().port_range(port..=port)).kind(), ErrorKind::Limit);
    assert_eq!(open_error(&v4.clone().port_range(port..=port - 1)).kind(), ErrorKind::InvalidInput);

    let ranged = v4.port_range(21_000..=21_099);
    let workers = [(); 3].map(|()| rig.add_with(&ranged, |params| params.seed = 99));
    for worker in workers {
        assert!((21_000..=21_099).contains(&worker_port(&rig, worker).port()));
        let (near, far) = rig.link(a, worker);
        rig.exchange(near, far);
    }
}
