//! The CM under loss and death.

use std::net::{Ipv4Addr, SocketAddr};

use uct_api::{ErrorKind, LinkId, ListenerId};
use uct_ib::verbs::*;
use uct_ib_sim::{Faults, SimCm};

use crate::{Node, Sim, each_seed};

const LINK: LinkId = LinkId::new(1, 2);

fn server(node: &Node) -> (SimCm, SocketAddr) {
    let mut cm = node.verbs.create_cm(&node.cq).unwrap();
    let bound = cm.listen(ListenerId(1), (Ipv4Addr::UNSPECIFIED, 0).into()).unwrap();
    (cm, SocketAddr::new(node.ip, bound.port()))
}

fn asking(node: &Node, address: SocketAddr) -> SimCm {
    let mut cm = node.verbs.create_cm(&node.cq).unwrap();
    cm.lookup(LINK, address).unwrap();
    cm
}

fn failure(sim: &Sim, client: &mut SimCm) -> ErrorKind {
    match sim.pace.until(|| client.next_event()) {
        Some(CmEvent::Reply(LINK, Err(error))) => error.kind(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_client_whose_answer_is_lost_asks_again() {
    let counts = each_seed(|sim, a, b| {
        sim.fabric.set_faults(Faults::new().loss(0.4));
        let (mut server, address) = server(b);
        let (mut client, mut requests) = (asking(a, address), Vec::new());
        let event = sim.pace.until(|| {
            if let Some(CmEvent::Request { request, .. }) = server.next_event() {
                assert!(!requests.contains(&request));
                requests.push(request);
                server.answer(request, Some(&[7; 64]));
            }
            client.next_event()
        });
        assert_eq!(event, Some(CmEvent::Reply(LINK, Ok([7; 64]))));
        requests.len()
    });
    assert!(counts[0] == 1 && counts.len() > 1, "{counts:?}");
}

#[test]
fn every_ask_ends() {
    each_seed(|sim, a, b| {
        let unknown = SocketAddr::new(Ipv4Addr::new(192, 0, 2, 1).into(), 1);
        assert_eq!(failure(sim, &mut asking(a, unknown)), ErrorKind::Unreachable);
        let (silent, address) = server(b);
        assert_eq!(failure(sim, &mut asking(a, address)), ErrorKind::TimedOut);
        let mut client = asking(a, address);
        sim.pace.pause();
        drop(silent);
        assert!(!b.is_readable());
        assert_eq!(failure(sim, &mut client), ErrorKind::Refused);

        let (mut dying, address) = server(b);
        let mut client = asking(a, address);
        sim.pace.pause();
        b.verbs.kill();
        assert_eq!((failure(sim, &mut client), dying.next_event()), (ErrorKind::TimedOut, None));
        assert!(dying.lookup(LINK, address).is_err());
    });
}

#[test]
fn cancelling_withdraws_an_answer_that_has_arrived() {
    each_seed(|sim, a, b| {
        let mut client = asking(a, SocketAddr::new(b.ip, 1));
        sim.pace.pause();
        assert_eq!((a.is_readable(), sim.fabric.take_woken()), (true, vec![a.verbs.id()]));
        client.cancel(LINK);
        assert_eq!((a.is_readable(), client.next_event()), (false, None));
    });
}

#[test]
fn a_host_listens_only_at_its_own_address_and_can_look_itself_up() {
    each_seed(|sim, a, b| {
        let (mut cm, address) = server(a);
        let error = cm.listen(ListenerId(2), SocketAddr::new(b.ip, 0)).unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::EADDRNOTAVAIL));
        let _client = asking(a, address);
        let event = sim.pace.until(|| cm.next_event());
        assert!(matches!(event, Some(CmEvent::Request { from, .. }) if from.ip() == a.ip));
    });
}
