//! Lanes take turns, and one whose transport is busy holds up no other.

use ucp_core::{Control, Kind, Lanes, Limits, TransportId};
use uct_api::WorkerId;

fn main() {
    let mut lanes = Lanes::new(Limits::default());
    let peers = [1, 2, 3].map(|id| WorkerId::new(id).expect("it is not zero"));
    let links = peers.map(|peer| lanes.open(TransportId(0), peer).id());
    for link in links {
        (0..2).for_each(|send| lanes.reply(link, Control::new(Kind::Done, send)));
    }

    let mut busy = Some(links[0]);
    while let Some(link) = lanes.next_due() {
        if busy == Some(link) {
            println!("{link:?} is busy");
            lanes.block(link);
        } else if let Some(reply) = lanes.get(link).and_then(|lane| lane.replies().pop_front()) {
            println!("{link:?} sends its reply {}", reply.header.word);
            lanes.schedule(link);
        }
        if !lanes.have_work()
            && let Some(link) = busy.take()
        {
            println!("{link:?} has room again");
            lanes.unblock(link);
        }
    }
}
