//! Changes to the network interface under Soft-RoCE.

use std::net::SocketAddr;
use std::time::Duration;

use uct_api::{Error, ErrorKind};
use uct_ib::verbs::*;
use uct_ib_verbs::{Addressing, Card};

use super::cm::{Side, exchange};
use super::rig::{Rig, TIMEOUT, eventually, interface_of, ip, open, readable, turn};

/// Runs `ip` with these arguments when it is dropped, so that a failure spares the other tests.
struct Undo(String);

impl Drop for Undo {
    fn drop(&mut self) {
        ip(&self.0);
    }
}

fn usable(card: &Card) -> Result<(), Error> {
    uct_ib_verbs::ports()
        .unwrap()
        .into_iter()
        .find(|port| port.name == card.port().name)
        .unwrap()
        .usable
}

#[test]
#[ignore = "needs an RDMA device: Soft-RoCE, and root"]
fn every_queue_learns_that_the_port_is_down_and_up_again() {
    let (_turn, mut rig) = (turn(), Rig::new());
    let [mut qp, _peer] = rig.connected_pair();
    let (card, interface) = (&rig.card, interface_of(&rig.card));
    let (mut reader, mut other) = (card.create_cq(4).unwrap(), card.create_cq(4).unwrap());
    let mut both_learn = |health| {
        while card.take_events(&mut reader) != health {
            assert!(readable(card.event_fd(&reader), TIMEOUT));
        }
        assert!(readable(card.event_fd(&other), Duration::ZERO));
        assert_eq!(card.take_events(&mut other), health);
    };

    let up = Undo(format!("link set {interface} up"));
    ip(&format!("link set {interface} down"));
    both_learn(Health::PortDown);
    assert!(usable(card).unwrap_err().to_string().contains("is down"));
    assert_eq!(Card::open(&card.port().name, &Addressing::default()).err(), usable(card).err());
    drop(up);
    both_learn(Health::Up);
    assert_eq!(usable(card), Ok(()));
    assert_eq!(rig.run(&mut qp, Operation::Write(RemotePlace::default()), &[]), Status::SUCCESS);
}

#[test]
#[ignore = "needs an RDMA device: Soft-RoCE, and root"]
fn a_small_mtu_makes_the_port_unusable() {
    let (_turn, card) = (turn(), open());
    let interface = interface_of(&card);
    let mtu = std::fs::read_to_string(format!("/sys/class/net/{interface}/mtu")).unwrap();
    let _restore = Undo(format!("link set {interface} mtu {}", mtu.trim()));
    ip(&format!("link set {interface} mtu 1000"));
    let error = usable(&card).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("MTU is under 1024"), "{error}");
}

#[test]
#[ignore = "needs an RDMA device: Soft-RoCE, and root"]
fn ipv6_can_be_chosen_and_resolved() {
    let (_turn, card) = (turn(), open());
    let (interface, name) = (interface_of(&card), &card.port().name);
    let address: SocketAddr = "[2001:db8::1]:0".parse().unwrap();
    ip(&format!("address add {}/64 dev {interface} nodad", address.ip()));
    let _remove = Undo(format!("address del {}/64 dev {interface}", address.ip()));
    let chosen = eventually("the new GID", || {
        (0..8).find_map(|index| {
            let mut addressing = Addressing::default();
            addressing.gid_index = Some(index);
            let card = Card::open(name, &addressing).ok()?;
            (super::rig::ip_of(&card) == address.ip()).then_some(card)
        })
    });
    assert_eq!(open().port().location, card.port().location, "IPv4 is still preferred");
    let error = chosen.create_ah(card.port().location).unwrap_err();
    assert!(error.to_string().contains("IPv6"), "{error}");
    chosen.create_ah(chosen.port().location).unwrap();

    let (mut server, mut client) = (Side::new(), Side::new());
    let bound = server.listen(address);
    assert_eq!(exchange(&mut server, &mut client, bound, Some(&[6; 64])), Ok([6; 64]));
}
