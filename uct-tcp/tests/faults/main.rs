//! What the conformance suite cannot ask of every transport. All traffic stays on loopback.

mod clients;
mod harness;
mod identity;
mod leaving;
mod liveness;
mod process;
mod raw;
mod servers;
mod settings;
mod sharing;

use std::net::SocketAddr;

use uct_api::ListenerId;
use uct_api::conformance::{Node, Rig, Subject};
use uct_tcp::Tcp;

fn tcp() -> Tcp {
    Tcp::new().devices(["lo"])
}

fn pair() -> (Rig, Node, Node) {
    Rig::pair(&Subject::new(tcp()))
}

fn listen(rig: &mut Rig, server: Node) -> SocketAddr {
    rig.manager(server).listen(ListenerId(1), ([127, 0, 0, 1], 0).into()).unwrap()
}

/// A client, a server, and the address that the server listens on.
fn listening() -> (Rig, Node, Node, SocketAddr) {
    let (mut rig, client, server) = pair();
    let address = listen(&mut rig, server);
    (rig, client, server, address)
}

/// The IPv4 socket in a worker's address.
fn worker_port(rig: &Rig, node: Node) -> SocketAddr {
    let address = rig.address(node);
    assert_eq!(address[11..16], [4, 127, 0, 0, 1]);
    ([127, 0, 0, 1], u16::from_le_bytes([address[16], address[17]])).into()
}
