//! Ports: opening no more than were asked for, taking them again, keeping to a range, and sharing a connection.

use std::net::TcpStream;
use std::process::Command;
use std::{env, fs};

use ucx_facade::{Address, Endpoint, ErrorKind};

use crate::common::{Parent, Peer, TIMEOUT, builder, on_transports, progress_until, worker};
use crate::support::{
    ANY_PORT, Pair, accept, alone, assert_carries, dial, failure, loopback, spare_port, worker_at,
};

on_transports!([all, tcp, shm]:
    a_server_and_its_clients_listen_only_where_the_server_asked,
    a_worker_listens_once_its_address_is_taken,
    a_port_can_be_bound_again_at_once,
    a_server_restarts_on_its_old_port,
);

/// The ports of this process's listening TCP sockets, in order.
fn listening_ports() -> Vec<u16> {
    const LISTEN: &str = "0A";
    let files = fs::read_dir("/proc/self/fd").unwrap();
    let files: Vec<_> = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok()).collect();
    let mut ports = Vec::new();
    for table in ["/proc/net/tcp", "/proc/net/tcp6"] {
        for line in fs::read_to_string(table).unwrap().lines() {
            let fields: Vec<&str> = line.split_whitespace().collect();
            if fields[3] == LISTEN && files.contains(&format!("socket:[{}]", fields[9]).into()) {
                ports.push(u16::from_str_radix(fields[1].rsplit_once(':').unwrap().1, 16).unwrap());
            }
        }
    }
    ports.sort_unstable();
    ports
}

fn a_server_and_its_clients_listen_only_where_the_server_asked(transports: &str) {
    alone(|| {
        let (client, server) = (worker(transports), worker(transports));
        assert_eq!(listening_ports(), []);
        let pair = Pair::of(client, server);
        pair.assert_works();

        let (second, acceptor) = (worker(transports), worker(transports));
        let to_server = dial(&second, pair.listener.address());
        let referral = pair.listener.next_blocking(TIMEOUT).unwrap().refer();
        let to_client = acceptor.accept(referral).unwrap();
        assert_carries(&to_server, &acceptor);
        assert_carries(&to_client, &second);
        assert_eq!(to_client.transport(), pair.to_client.transport());
        assert_eq!(listening_ports(), [pair.listener.address().port()]);
    });
}

fn a_worker_listens_once_its_address_is_taken(transports: &str) {
    alone(|| {
        let (ours, theirs) = (worker(transports), worker(transports));
        // Under `shm` this opens the spare connection manager.
        drop(theirs.listen(ANY_PORT).unwrap());
        assert_eq!(listening_ports(), []);
        let address = theirs.address();
        let ports = listening_ports();
        assert_eq!(ports.is_empty(), transports == "shm");
        assert_carries(&ours.connect(address).unwrap(), &theirs);
        assert_eq!(listening_ports(), ports);
    });
}

fn a_port_can_be_bound_again_at_once(transports: &str) {
    alone(|| {
        let (client, address) = (worker(transports), loopback(spare_port()));
        for _ in 0..3 {
            let server = worker(transports);
            let listener = server.listen(address).unwrap();
            let to_server = dial(&client, address);
            let _to_client = accept(&listener);
            assert_carries(&to_server, &server);
            drop(listener);
            assert_eq!(server.listen(address).unwrap().address(), address);
        }
    });
}

#[track_caller]
fn assert_is_reset(endpoint: &Endpoint) {
    assert_eq!(endpoint.closed().wait_timeout(TIMEOUT).unwrap_err().kind(), ErrorKind::Reset);
    assert_eq!(endpoint.try_send(1, b"stale").unwrap_err().kind(), ErrorKind::Reset);
}

/// Starts a peer that picks a port or, if there is one, takes `port`.
fn start(port: Option<u16>) -> (Peer, u16) {
    let mut peer = Peer::spawn(&port.map_or_else(String::new, |port| port.to_string()));
    let port = peer.lines.hear();
    (peer, port)
}

fn port_for(parent: &Parent) -> u16 {
    parent.role.parse().unwrap_or_else(|_| spare_port())
}

fn a_server_restarts_on_its_old_port(transports: &str) {
    let ours = worker(transports);
    if let Some(mut parent) = Parent::of_this_process() {
        let listener = ours.listen(loopback(port_for(&parent))).unwrap();
        parent.lines.say(listener.address().port());
        let _to_client = accept(&listener);
        return parent.lines.say(ours.probe(1).wait_timeout(TIMEOUT).unwrap().len);
    }
    let (mut first, port) = start(None);
    let old = dial(&ours, loopback(port));
    old.connected().wait_timeout(TIMEOUT).unwrap();
    first.kill();

    let (mut second, _) = start(Some(port));
    assert_is_reset(&old);
    dial(&ours, loopback(port)).send(1, "new").wait_timeout(TIMEOUT).unwrap();
    second.lines.expect("3");
}

#[test]
fn a_worker_restarts_on_its_old_port() {
    if let Some(mut parent) = Parent::of_this_process() {
        let port = port_for(&parent);
        let ours = worker_at(port);
        parent.lines.say(port);
        parent.lines.say(ours.address());
        return parent.lines.say(ours.probe(1).wait_timeout(TIMEOUT).unwrap().len);
    }
    let ours = worker("tcp");
    let (mut first, port) = start(None);
    let old_address: Address = first.lines.hear();
    let old = ours.connect(&old_address).unwrap();
    old.connected().wait_timeout(TIMEOUT).unwrap();
    first.kill();

    let (mut second, _) = start(Some(port));
    assert_is_reset(&old);
    assert_eq!(failure(ours.connect(&old_address)).kind(), ErrorKind::Refused);
    ours.connect(&second.lines.hear()).unwrap().send(1, "new").wait_timeout(TIMEOUT).unwrap();
    second.lines.expect("3");
}

#[test]
fn workers_keep_to_the_port_range_of_the_environment() {
    if let Some(parent) = Parent::of_this_process() {
        let port: u16 = parent.role.parse().unwrap();
        let context = builder("tcp").build().unwrap();
        let workers = [context.worker().unwrap(), context.worker().unwrap()];
        assert_carries(&workers[0].connect(workers[1].address()).unwrap(), &workers[1]);

        let error = context.worker().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit);
        assert!(error.to_string().contains("port range"), "{error}");
        workers[0].address();
        assert!([port, port + 1].iter().all(|&port| TcpStream::connect(loopback(port)).is_ok()));
        drop(workers);
        return drop(context.worker().expect("the ports are free again"));
    }
    let mut pairs = (0..100).map(|_| (spare_port(), spare_port()));
    let (first, last) = pairs.find(|(first, last)| first + 1 == *last).unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    command.env("UCX_TCP_PORT_RANGE", format!("{first}-{last}"));
    Peer::spawn_with(&first.to_string(), command).finish();
}

/// How many established connections were accepted at these ports.
fn connections_at(ports: [u16; 2]) -> usize {
    const ESTABLISHED: &str = "01";
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|path| fs::read_to_string(path).unwrap());
    let is_ours = |line: &&str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        fields[3] == ESTABLISHED
            && ports.iter().any(|port| fields[1].ends_with(&format!(":{port:04X}")))
    };
    tables.iter().flat_map(|table| table.lines()).filter(is_ours).count()
}

#[test]
fn workers_that_connect_to_each_other_at_once_share_one_connection() {
    // The ids, which decide whose connection stays, differ each time.
    for _ in 0..6 {
        let ports = [spare_port(), spare_port()];
        let [a, b] = ports.map(worker_at);
        let (to_b, to_a) = (a.connect(b.address()).unwrap(), b.connect(a.address()).unwrap());
        let connected = [to_b.connected(), to_a.connected()];
        progress_until(&[&a, &b], || connected.iter().all(|request| request.is_complete()));
        assert_carries(&to_b, &b);
        assert_carries(&to_a, &a);
        progress_until(&[&a, &b], || connections_at(ports) == 1);
    }
}
