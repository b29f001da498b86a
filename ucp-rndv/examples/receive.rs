//! A rendezvous between two workers in memory. The tag protocol does the matching.

use ucp_rndv::Rendezvous;
use ucp_rndv::ucp_core::testing::Rig;
use ucp_rndv::ucp_core::{Direction, protocols};
use ucp_tag::matching::Selector;
use ucp_tag::{TagSend, Tags};

protocols! {
    struct Protocols { tags: Tags, rndv: Rendezvous }
}

fn main() {
    let mut rig = Rig::new(|| Protocols { tags: Tags::new(0), rndv: Rendezvous::default() });
    rig.a.interfaces[0].set_eager_limit(16);
    let message = b"a message that waited for its receive";

    // SAFETY: the request is dropped before the rig.
    let send =
        unsafe { rig.a.submit_new(TagSend { tag: 42, is_sync: false }, Direction::Out, message) };
    rig.settle();
    println!("the RTS has gone, and the send is {:?}", send.outcome());

    let claim =
        rig.b.protocols.tags.claim(Selector::masked(42, u64::MAX)).expect("the RTS has come");
    // SAFETY: the same, and the op stays on its side.
    let receive = unsafe {
        rig.b.start(Direction::In, &[0; 64], |b, op| {
            b.protocols.tags.receive_claimed(&mut b.core, claim, op)
        })
    };
    rig.settle();
    println!("after the RTR and the data, it is {:?}", send.outcome());
    println!("{}", String::from_utf8_lossy(receive.received()));
}
