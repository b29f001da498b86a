//! An active message in two fragments, with no transport: `cargo run -p ucp-am --example deliver`.

use ucp_am::Actives;
use ucp_core::{Core, Lanes, Limits, Requests, TransportId};
use uct_api::{Error, WorkerId};

fn main() -> Result<(), Error> {
    let mut core = Core { requests: Requests::default(), lanes: Lanes::new(Limits::default()) };
    let link = core.lanes.open(TransportId(0), WorkerId::new(1).expect("it is not zero")).id();
    let mut actives = Actives::default();

    // For handler 7, with 4 bytes of header and 5 of data.
    actives.on_first(&mut core, link, 7 | 4 << 16 | 5 << 32, b"pinghe"[..].into())?;
    assert!(actives.take().is_none());
    actives.on_more(&mut core, link, b"llo"[..].into())?;

    let delivery = actives.take().expect("it is whole now");
    assert_eq!(delivery.parts(), (&b"ping"[..], &b"hello"[..]));
    println!("handler {} gets {:?}", delivery.id(), delivery.parts());
    actives.release(&mut core, delivery);
    Ok(())
}
