//! A message goes to the oldest receive that accepts it, whether or not that is the most exact.

use ucp_tag::matching::{Posted, Receive, Selector};
use uct_api::WorkerId;

struct Named(&'static str);

impl Receive for Named {
    /// Only needed to cancel.
    fn set_key(&mut self, _: u64) {}
}

fn main() {
    let [alice, bob] = [1, 2].map(|id| WorkerId::new(id).expect("it is not zero"));
    let mut posted = Posted::new(7);
    posted.push(Selector::masked(0x12, u64::MAX).sent_by(bob), Named("tag 0x12 from Bob"));
    posted.push(Selector::masked(0x10, 0xf0), Named("any tag 0x1_"));
    posted.push(Selector::masked(0x12, u64::MAX), Named("tag 0x12"));

    for (name, sender) in [("Alice", alice), ("Alice", alice), ("Alice", alice), ("Bob", bob)] {
        let receive =
            posted.take(0x12, sender).map_or("nothing: it is unexpected", |named| named.0);
        println!("tag 0x12 from {name} matches {receive}");
    }
}
