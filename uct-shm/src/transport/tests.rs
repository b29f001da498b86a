use uct_api::conformance::{End, Rig, Subject, numbered};
use uct_api::{Flow, MAX_RESERVE};

use super::*;
use crate::distance::{BYPASS_FROM, EVICTED};

/// A worker whose backlog holds one connection.
#[derive(Debug)]
struct Crowded;

impl Component for Crowded {
    fn name(&self) -> &'static str {
        "shm"
    }

    fn open(&self, params: &Params) -> Result<Box<dyn Transport>, Error> {
        let iface = Iface::open(params)?;
        rustix::net::listen(&iface.listener, 0).unwrap();
        Ok(Box::new(iface))
    }
}

#[test]
fn a_link_is_busy_until_the_peers_kernel_holds_its_ring() {
    let (mut rig, a, b) = Rig::pair(&Subject::new(Crowded));
    rig.freeze(b);
    let [(first, _), (second, ticket)] = [(); 2].map(|()| rig.connect(a, b));
    assert_eq!(rig.try_send(first, &numbered(0, 8)), Ok(()));
    assert_eq!(rig.try_send(second, &numbered(0, 8)), Err(Busy));
    assert_eq!(rig.transport(a).reserve(second.link, 8), Err(Busy));

    rig.thaw(b);
    rig.send(second, &numbered(0, 8));
    let far = rig.far_end(b, ticket);
    assert_eq!(rig.receive(far, 1), [numbered(0, 8)]);
}

#[test]
fn a_ring_that_grew_before_it_was_accepted_outlives_its_sender() {
    for len in [8, MAX_MESSAGE] {
        let (mut rig, a, b) = Rig::pair(&Subject::new(Shm));
        rig.freeze(b);
        let (near, ticket) = rig.connect(a, b);
        let fits = |&number: &usize| rig.try_send(near, &numbered(number, len)).is_ok();
        let sent = (0..).take_while(fits).count();
        assert!(sent * crate::ring::record_size(len) > MAX_RESERVE, "the ring did not grow");
        rig.remove(a);

        rig.thaw(b);
        let far: End = rig.far_end(b, ticket);
        rig.failure(far);
        assert!(rig.receive(far, sent).into_iter().eq((0..sent).map(|n| numbered(n, len))));
    }
}

struct Inbox(Vec<(Header, Vec<u8>)>);

impl Sink for Inbox {
    fn message(&mut self, _: LinkId, header: Header, payload: uct_api::Payload<'_>) -> Flow {
        self.0.push((header, payload.to_vec()));
        Flow::Continue
    }
    fn incoming(&mut self, _: uct_api::Hello) -> Option<LinkId> {
        None
    }
    fn writable(&mut self, _: LinkId) {}
    fn completed(&mut self, _: LinkId, _: Token, _: Result<(), Error>) {}
    fn failed(&mut self, _: LinkId, _: Error) {}
    fn drained(&mut self, _: LinkId) {}
}

#[test]
fn records_that_go_through_memory_arrive_intact() {
    let (producer, _, file) = crate::segment::create().unwrap();
    let (_, mut consumer) = crate::segment::adopt(&file).unwrap();
    let socket =
        super::lean::Wire::Socket(std::os::unix::net::UnixStream::pair().unwrap().0.into());
    let mut outbound = OutboundPtr::new(producer, socket, LikelyReply::default());
    consumer.set_far(true);
    assert!(outbound.ring.is_far());
    outbound.ring.memory.commit(3).unwrap();
    outbound.ring.grow(3);

    let eviction = Eviction::detect();
    for len in [EVICTED.start, 1000, EVICTED.end, BYPASS_FROM - 1, BYPASS_FROM, 5001, MAX_MESSAGE] {
        let sent: Vec<_> = (0..len).map(|at| (at % 251) as u8).collect();
        assert!(outbound.put(Header::new(1, 2), len, |slot| slot.put(&sent)));
        let mut inbox = Inbox(Vec::new());
        let read = consumer.read(LinkId::new(0, 0), &eviction, &mut Leases::default(), &mut inbox);
        assert_eq!((read, inbox.0), (Ok(Some(Flow::Continue)), vec![(Header::new(1, 2), sent)]));
    }
}
