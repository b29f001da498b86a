//! Workers' addresses whose paths lead astray, and impostors.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use socket2::{Domain, Socket, Type};
use uct_api::conformance::{End, Node, Rig, Subject};
use uct_api::{ErrorKind, Remote, Ticket, WorkerId};

use crate::session::{Nonce, Party, Proof};
use crate::wire::address::{Address, HostId};
use crate::wire::handshake::{Decoded, Reason, Step};
use crate::{IpVersion, Tcp};

const TICKET: Ticket = Ticket(u64::MAX);

fn pair() -> (Rig, Node, Node) {
    Rig::pair(&Subject::new(Tcp::new().devices(["lo"]).ip_version(IpVersion::V4)))
}

fn port_of(rig: &Rig, node: Node) -> SocketAddr {
    Address::decode(&rig.address(node)).unwrap().entries[0].socket
}

fn connect_by(rig: &mut Rig, from: Node, to: Node, sockets: &[SocketAddr]) -> End {
    let address = Address {
        entries: sockets.iter().map(|&socket| socket.into()).collect(),
        ..Address::decode(&rig.address(to)).unwrap()
    };
    rig.try_connect(from, Remote::new(rig.identity(to), &address.encode()), TICKET).unwrap()
}

/// A port that is ours, and refuses connections.
fn closed_port() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

fn send(stream: &mut TcpStream, step: &Step) {
    let mut bytes = Vec::new();
    step.encode(&mut bytes);
    stream.write_all(&bytes).unwrap();
}

/// The next message, or `None` at the end of the input.
fn receive(rig: &mut Rig, stream: &mut TcpStream) -> Option<Step> {
    stream.set_nonblocking(true).unwrap();
    let mut bytes = Vec::new();
    rig.wait_for("a handshake message", |_| {
        let ended = stream.read_to_end(&mut bytes).is_ok();
        match Step::decode(&bytes).unwrap() {
            Decoded::Step(step) => Some(Some(step)),
            Decoded::Missing(_) => ended.then_some(None),
        }
    })
}

#[test]
fn the_path_that_works_is_found() {
    let (mut rig, a, b) = pair();
    let bystander = rig.add();
    let (silent, (_closed, refusing)) = (TcpListener::bind("127.0.0.1:0").unwrap(), closed_port());
    let [ourselves, another, right] = [a, bystander, b].map(|node| port_of(&rig, node));
    rig.sleep_when_idle();
    let paths = [refusing, silent.local_addr().unwrap(), ourselves, another, right];
    let near = connect_by(&mut rig, a, b, &paths);
    let far = rig.far_end(b, TICKET);
    rig.exchange(near, far);
    assert!(rig.recorder(bystander).incoming.is_empty() && rig.recorder(a).incoming.is_empty());
}

#[test]
fn a_port_that_another_worker_has_now_is_refused() {
    let (mut rig, a, b) = pair();
    let successor = rig.add();
    let port = port_of(&rig, successor);
    let near = connect_by(&mut rig, a, b, &[port]);
    let error = rig.failure(near);
    assert_eq!((error.kind(), error.peer()), (ErrorKind::Refused, Some(port.into())));
}

#[test]
fn another_hosts_loopback_is_unreachable() {
    let (mut rig, a, b) = pair();
    let address =
        Address { host: HostId(0), is_exclusive: false, entries: vec![port_of(&rig, b).into()] }
            .encode();
    let error = rig.try_connect(a, Remote::new(rig.identity(b), &address), TICKET).unwrap_err();
    assert_eq!(
        (error.kind(), error.peer()),
        (ErrorKind::Unreachable, Some(rig.identity(b).id.into()))
    );
}

#[test]
fn an_impostor_at_a_wrong_address_hears_nothing_but_hello() {
    let (mut rig, a, b) = pair();
    let impostor = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = connect_by(&mut rig, a, b, &[impostor.local_addr().unwrap()]);
    let (mut stream, _) = impostor.accept().unwrap();
    assert!(matches!(receive(&mut rig, &mut stream), Some(Step::Hello { .. })));
    let from = Party { id: rig.identity(b).id, nonce: Nonce([1; 16]) };
    send(&mut stream, &Step::Challenge { from, credential: Proof([0; 16]) });
    assert_eq!(receive(&mut rig, &mut stream), None);
    assert_eq!(rig.failure(near).kind(), ErrorKind::Rejected);
}

#[test]
fn a_worker_port_wants_the_secret() {
    let (mut rig, _, b) = pair();
    let mut stream = TcpStream::connect(port_of(&rig, b)).unwrap();
    let from = Party { id: WorkerId::new(7).unwrap(), nonce: Nonce([1; 16]) };
    send(&mut stream, &Step::Hello { from, to: Some(rig.identity(b).id) });
    let Some(Step::Challenge { credential, .. }) = receive(&mut rig, &mut stream) else { panic!() };
    // The worker's own proof is the best that an outsider has.
    send(&mut stream, &Step::Request { credential, access: credential, data: Vec::new() });
    assert_eq!(receive(&mut rig, &mut stream), Some(Step::Refusal(Reason::WrongSecret)));
    assert_eq!(rig.recorder(b).events, 0);
}

#[test]
fn a_worker_with_no_open_port_is_reached_over_its_own_connection() {
    let (mut rig, hidden, public) = pair();
    let (_closed, refusing) = closed_port();
    rig.link(hidden, public);
    let near = connect_by(&mut rig, public, hidden, &[refusing]);
    let far = rig.far_end(hidden, TICKET);
    rig.exchange(near, far);
}

#[test]
fn a_dial_that_hangs_yields_to_the_peers_connection() {
    let (mut rig, hidden, public) = pair();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = connect_by(&mut rig, public, hidden, &[silent.local_addr().unwrap()]);
    rig.settle();
    rig.link(hidden, public);
    let far = rig.far_end(hidden, TICKET);
    rig.exchange(near, far);
}
