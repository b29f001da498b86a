//! An active message in several fragments, between two workers in memory.

use ucp_am::ucp_core::Direction;
use ucp_am::ucp_core::testing::Rig;
use ucp_am::{ActiveMessages, AmFlags};

fn main() {
    let mut rig = Rig::new(ActiveMessages::default);
    // SAFETY: the op stays on its side, and the request is not used.
    unsafe {
        rig.a.start(Direction::Out, &[5; 1000], |a, mut op| {
            a.protocols.prepare_send(&mut op, (7, AmFlags::default(), b"ping"));
            a.submit(op);
        });
    }
    rig.settle();

    let delivery = rig.b.protocols.take(&mut rig.b.core).expect("it has come");
    let (header, data) = delivery.parts();
    assert_eq!((header, data), (&b"ping"[..], &[5; 1000][..]));
    println!("handler {} gets {header:?} and {} bytes", delivery.id(), data.len());
    rig.b.protocols.release(&mut rig.b.core, delivery);
}
