//! Devices and ports.

use std::net::{TcpListener, TcpStream};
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
    let (near, far) = rig.link_by_request(client, server, address);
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

#[test]
fn a_port_that_does_not_listen_yet_is_kept_from_other_workers() {
    let (mut rig, client, _) = pair();
    let v4 = tcp().ip_version(IpVersion::V4);
    let deferred = |params: &mut Params| params.defer_listen = true;
    let mut worker = rig.add_with(&v4.clone().port_range(21_100..=21_199), deferred);
    let at = worker_port(&rig, worker);
    let same_port = v4.port_range(at.port()..=at.port());
    // From the second round on, the port still has a connection of its last owner.
    for _ in 0..3 {
        assert!(!rig.peek(worker).is_listening() && TcpStream::connect(at).is_err());
        assert_eq!(open_error(&same_port).kind(), ErrorKind::Limit);
        rig.transport(worker).publish();
        assert_eq!(open_error(&same_port).kind(), ErrorKind::Limit);
        let (near, far) = rig.link(client, worker);
        rig.exchange(near, far);
        rig.remove(worker);
        worker = rig.add_with(&same_port, deferred);
    }
}
