//! Active messages between two workers in memory.

use ucp_am::{ActiveMessages, AmFlags, Delivery, Taken};
use ucp_core::testing::{ATTRIBUTES, Request, Rig, Side};
use ucp_core::{Direction, Limits};
use ucp_rndv::Rendezvous;
use uct_api::ErrorKind;

const EAGER_LIMIT: usize = 4000;
const LONG: usize = 9000;
const OK: Option<Result<(), ErrorKind>> = Some(Ok(()));

ucp_core::protocols! {
    struct Set { am: ActiveMessages, rndv: Rendezvous }
}

fn rig() -> Rig<Set> {
    let mut limits = Limits::default();
    limits.unexpected_bytes = 256 << 10;
    let set = || Set { am: ActiveMessages::default(), rndv: Rendezvous::default() };
    let mut rig = Rig::with(ATTRIBUTES, limits, set);
    rig.a.interfaces[0].set_eager_limit(EAGER_LIMIT);
    rig.b.protocols.am.raise_fetch_limit(LONG);
    rig
}

fn bytes(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at % 251) as u8).collect()
}

fn send(side: &mut Side<Set>, (id, flags): (u16, AmFlags), header: usize, data: usize) -> Request {
    // SAFETY: each test keeps its rig for as long as its requests.
    unsafe {
        side.start(Direction::Out, &bytes(data), |side, mut op| {
            side.protocols.am.prepare_send(&mut op, (id, flags, &bytes(header)));
            side.submit(op);
        })
    }
}

fn plain(id: u16) -> (u16, AmFlags) {
    (id, AmFlags::default())
}

fn next(rig: &mut Rig<Set>) -> Delivery {
    loop {
        rig.settle();
        let delivery = rig.b.protocols.am.take(&mut rig.b.core).expect("a message waits");
        if let Taken::Ready(delivery) = rig.b.protocols.am.prepare(&mut rig.b.core, delivery) {
            return delivery;
        }
    }
}

#[test]
fn header_and_data_survive_any_cut() {
    let mut rig = rig();
    for (header, data) in
        [0, 1, 255, 256, 257, 1900].into_iter().flat_map(|a| [0, 1, 256, 2000].map(|b| (a, b)))
    {
        let send = send(&mut rig.a, plain(7), header, data);
        let delivery = next(&mut rig);
        assert!(delivery.parts() == (&bytes(header)[..], &bytes(data)[..]) && send.outcome() == OK);
        rig.b.protocols.am.release(&mut rig.b.core, delivery);
    }
    assert_eq!(rig.b.core.endpoints.held_bytes(), 0);
}

#[test]
fn a_long_send_ends_as_its_handler_decides() {
    let mut rig = rig();
    let sends = [1, 2, 3].map(|id| send(&mut rig.a, plain(id), 300, LONG));
    let [received, dropped, rejected] = [(); 3].map(|()| next(&mut rig));
    assert_eq!(received.rts().unwrap().len, LONG);
    // SAFETY: as in `send`.
    let receive = unsafe {
        rig.b.start(Direction::In, &[0; LONG], |b, op| {
            b.protocols.am.receive(&mut b.core, received, op)
        })
    };
    rig.b.protocols.am.release(&mut rig.b.core, dropped);
    rig.b.protocols.am.reject(&mut rig.b.core, rejected, None);
    rig.settle();
    assert!(receive.received() == bytes(LONG));
    assert_eq!(sends.each_ref().map(Request::outcome), [OK, OK, Some(Err(ErrorKind::Unhandled))]);
}

#[test]
fn long_data_that_is_sent_as_eager_is_fetched_and_keeps_its_place() {
    let (mut rig, mut flags) = (rig(), AmFlags::default());
    flags.eager = true;
    send(&mut rig.a, (1, flags), 0, LONG);
    send(&mut rig.a, plain(2), 0, 0);
    let [first, second] = [(); 2].map(|()| next(&mut rig));
    assert!(first.parts().1 == bytes(LONG));
    assert_eq!([first.id(), second.id()], [1, 2]);
}

#[test]
fn a_flood_waits_and_stays_eager() {
    let mut rig = rig();
    let sends: Vec<_> = (0..500).map(|id| send(&mut rig.a, plain(id), 0, 2000)).collect();
    for id in 0..500 {
        let delivery = next(&mut rig);
        assert!(rig.b.core.endpoints.held_bytes() < 300 << 10);
        assert_eq!((delivery.id(), delivery.rts()), (id, None));
        assert!(id > 0 || sends[499].outcome().is_none());
        rig.b.protocols.am.release(&mut rig.b.core, delivery);
    }
}
