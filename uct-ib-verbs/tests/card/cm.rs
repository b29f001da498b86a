//! SIDR requests and replies over rdmacm.

use std::net::{Ipv4Addr, SocketAddr};
use std::ptr;
use std::time::Duration;

use rdma_core_sys as sys;
use socket2::SockAddr;
use uct_api::{Error, ErrorKind, LinkId, ListenerId};
use uct_ib::verbs::*;
use uct_ib_verbs::{Card, CardCm, Cq};

use super::rig::{TIMEOUT, eventually, ip_of, open, readable, turn};

const LISTENER: ListenerId = ListenerId(7);
const LINK: LinkId = LinkId::new(3, 1);

pub(super) struct Side {
    card: Card,
    cq: Cq,
    cm: CardCm,
}

impl Side {
    pub(super) fn new() -> Self {
        let card = open();
        let cq = card.create_cq(1).unwrap();
        Self { cm: card.create_cm(&cq).unwrap(), card, cq }
    }

    fn any_port(&self) -> SocketAddr {
        SocketAddr::new(ip_of(&self.card), 0)
    }

    pub(super) fn listen(&mut self, address: SocketAddr) -> SocketAddr {
        let bound = self.cm.listen(LISTENER, address).unwrap();
        assert!(bound.ip() == address.ip() && bound.port() != 0, "{bound}");
        bound
    }

    /// Takes an event only if the descriptor says so, as a sleeper would.
    fn event(&mut self, within: Duration) -> Option<CmEvent> {
        readable(self.card.event_fd(&self.cq), within).then(|| self.cm.next_event())?
    }

    fn wait(&mut self) -> CmEvent {
        eventually("an event", || self.event(Duration::ZERO))
    }

    fn outcome(&mut self) -> Result<SidrReply, Error> {
        let CmEvent::Reply(LINK, result) = self.wait() else { panic!("not our answer") };
        result
    }
}

/// Has the client ask, and runs both sides until the server has the SIDR request.
fn lookup(server: &mut Side, client: &mut Side, at: SocketAddr) -> SidrRequest {
    client.cm.lookup(LINK, at).unwrap();
    let event = eventually("the SIDR request", || {
        assert_eq!(client.event(Duration::ZERO), None);
        server.event(Duration::ZERO)
    });
    let CmEvent::Request { listener: LISTENER, from, request } = event else { panic!("{event:?}") };
    assert!(from.ip() == at.ip() && from.port() != 0, "{from}");
    request
}

pub(super) fn exchange(
    server: &mut Side,
    client: &mut Side,
    at: SocketAddr,
    record: Option<&SidrReply>,
) -> Result<SidrReply, Error> {
    let request = lookup(server, client, at);
    server.cm.answer(request, record);
    client.outcome()
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_client_is_answered_or_refused() {
    let (_turn, mut server, mut client) = (turn(), Side::new(), Side::new());
    let at = server.listen(server.any_port());
    let record = std::array::from_fn(|index| index as u8 + 1);
    assert_eq!(exchange(&mut server, &mut client, at, Some(&record)), Ok(record));
    let error = exchange(&mut server, &mut client, at, None).unwrap_err();
    assert_eq!((error.kind(), error.peer()), (ErrorKind::Refused, Some(at.into())));
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_wildcard_listener_is_reached_at_the_ports_address() {
    let (_turn, mut server, mut client) = (turn(), Side::new(), Side::new());
    let port = server.listen((Ipv4Addr::UNSPECIFIED, 0).into()).port();
    let at = SocketAddr::new(ip_of(&server.card), port);
    assert_eq!(exchange(&mut server, &mut client, at, Some(&[1; 64])), Ok([1; 64]));
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_stopped_listener_refuses_and_its_port_is_free_at_once() {
    let (_turn, mut server, mut client) = (turn(), Side::new(), Side::new());
    let at = server.listen(server.any_port());
    let taken = client.cm.listen(LISTENER, at).unwrap_err();
    assert_eq!(taken.raw_os_error(), Some(libc::EADDRINUSE));
    // A SIDR request that is still open must not hold the port.
    let request = lookup(&mut server, &mut client, at);
    server.cm.stop(LISTENER);
    assert_eq!(server.listen(at), at);
    server.cm.answer(request, Some(&[2; 64]));
    assert_eq!(client.outcome(), Ok([2; 64]));
    assert_eq!(exchange(&mut server, &mut client, at, Some(&[3; 64])), Ok([3; 64]));

    server.cm.stop(LISTENER);
    server.cm.stop(LISTENER);
    client.cm.lookup(LINK, at).unwrap();
    let error = client.outcome().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Refused);
    assert!(error.to_string().contains("nothing listens"), "{error}");
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_dropped_cm_refuses_those_who_wait() {
    let (_turn, mut server, mut client) = (turn(), Side::new(), Side::new());
    let at = server.listen(server.any_port());
    lookup(&mut server, &mut client, at);
    drop(server);
    assert_eq!(client.outcome().unwrap_err().kind(), ErrorKind::Refused);
}

#[test]
#[ignore = "needs an RDMA device"]
fn no_event_follows_a_cancel() {
    let (_turn, mut server, mut client) = (turn(), Side::new(), Side::new());
    let at = server.listen(server.any_port());
    client.cm.lookup(LINK, at).unwrap();
    client.cm.cancel(LINK);
    for answer_first in [false, true] {
        let request = lookup(&mut server, &mut client, at);
        if answer_first {
            server.cm.answer(request, Some(&[1; 64]));
            assert!(readable(client.card.event_fd(&client.cq), TIMEOUT));
        }
        client.cm.cancel(LINK);
        server.cm.answer(request, Some(&[1; 64]));
        assert_eq!(client.event(Duration::from_millis(200)), None);
    }
    assert_eq!(exchange(&mut server, &mut client, at, Some(&[2; 64])), Ok([2; 64]));
}

#[test]
#[ignore = "needs an RDMA device"]
fn requests_beyond_the_bound_are_refused() {
    let (_turn, mut server, mut client) = (turn(), Side::new(), Side::new());
    let at = server.listen(server.any_port());
    let mut waiting = Vec::new();
    let refusal = loop {
        client.cm.lookup(LinkId::new(waiting.len() as u32, 9), at).unwrap();
        let next = || client.cm.next_event().or_else(|| server.cm.next_event());
        match eventually("a SIDR request or a refusal", next) {
            CmEvent::Request { request, .. } => waiting.push(request),
            CmEvent::Reply(_, result) => break result.unwrap_err(),
            other => panic!("{other:?}"),
        }
        assert!(waiting.len() <= 1024);
    };
    assert_eq!((waiting.len(), refusal.kind()), (1024, ErrorKind::Refused));
}

#[test]
#[ignore = "needs an RDMA device"]
fn an_address_of_no_rdma_device_is_unreachable() {
    let (_turn, mut server, mut client) = (turn(), Side::new(), Side::new());
    let at = server.listen((Ipv4Addr::LOCALHOST, 0).into());
    let result = client.cm.lookup(LINK, at).and_then(|()| client.outcome());
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Unreachable, "{result:?}");
}

/// Another program's identifier. Without a channel, each of its calls waits for the outcome.
struct Stranger(*mut sys::rdma_cm_id);

// SAFETY: librdmacm may be called from any thread.
unsafe impl Send for Stranger {}

impl Stranger {
    fn new(channel: *mut sys::rdma_event_channel) -> Self {
        let (cm, mut id) = (sys::rdmacm().unwrap(), ptr::null_mut());
        // SAFETY: the channel is null or live.
        let code =
            unsafe { (cm.rdma_create_id)(channel, &mut id, ptr::null_mut(), sys::RDMA_PS_UDP) };
        assert_eq!(code, 0);
        Self(id)
    }

    fn lookup(self, at: SocketAddr) -> bool {
        let (cm, at) = (sys::rdmacm().unwrap(), SockAddr::from(at));
        // SAFETY: the identifier is live, and the address and the data are only read.
        unsafe {
            let to = at.as_ptr().cast_mut().cast();
            assert_eq!((cm.rdma_resolve_addr)(self.0, ptr::null_mut(), to, 5000), 0);
            assert_eq!((cm.rdma_resolve_route)(self.0, 5000), 0);
            (cm.rdma_connect)(self.0, &mut foreign_data()) == 0
        }
    }
}

impl Drop for Stranger {
    fn drop(&mut self) {
        // SAFETY: it is ours, and has no event that is not acknowledged.
        unsafe { (sys::rdmacm().unwrap().rdma_destroy_id)(self.0) };
    }
}

fn foreign_data() -> sys::rdma_conn_param {
    let private_data = b"stranger".as_ptr().cast();
    sys::rdma_conn_param { private_data, private_data_len: 8, ..Default::default() }
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_strange_client_is_rejected_and_not_reported() {
    let (_turn, mut server) = (turn(), Side::new());
    let at = server.listen(server.any_port());
    let stranger = Stranger::new(ptr::null_mut());
    let asking = std::thread::spawn(move || stranger.lookup(at));
    assert!(readable(server.card.event_fd(&server.cq), TIMEOUT));
    assert_eq!(server.cm.next_event(), None);
    eventually("the rejection", || asking.is_finished().then_some(()));
    assert!(!asking.join().unwrap());
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_strange_listener_is_incompatible() {
    let (_turn, mut client, cm) = (turn(), Side::new(), sys::rdmacm().unwrap());
    let at = client.listen(client.any_port());
    client.cm.stop(LISTENER);
    // SAFETY: each object is used only while it is live, and the event until it is acknowledged.
    unsafe {
        let channel = (cm.rdma_create_event_channel)();
        let (listener, address) = (Stranger::new(channel), SockAddr::from(at));
        assert_eq!((cm.rdma_bind_addr)(listener.0, address.as_ptr().cast_mut().cast()), 0);
        assert_eq!((cm.rdma_listen)(listener.0, 1), 0);
        client.cm.lookup(LINK, at).unwrap();
        eventually("the SIDR request", || {
            assert_eq!(client.event(Duration::ZERO), None);
            readable(std::os::fd::BorrowedFd::borrow_raw((*channel).fd), Duration::ZERO)
                .then_some(())
        });
        let mut event = ptr::null_mut();
        assert_eq!((cm.rdma_get_cm_event)(channel, &mut event), 0);
        let client = Stranger((*event).id);
        (cm.rdma_ack_cm_event)(event);
        assert_eq!((cm.rdma_accept)(client.0, &mut foreign_data()), 0);
        drop((client, listener));
        (cm.rdma_destroy_event_channel)(channel);
    }
    assert_eq!(client.outcome().unwrap_err().kind(), ErrorKind::Incompatible);
}
