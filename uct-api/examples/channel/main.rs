//! Sends a message through a transport of its own. `tests/channel.rs` runs the suite on it.

mod transport;

use uct_api::Header;
use uct_api::conformance::{Message, Rig, Subject};

fn main() {
    let mut rig = Rig::new(&Subject::new(transport::Channel).within_one_worker());
    let worker = rig.add();
    let (near, far) = rig.link(worker, worker);
    rig.send(near, &Message { header: Header::new(1, 42), payload: b"hello".to_vec() });
    for Message { header, payload } in rig.receive(far, 1) {
        println!("{:?} got {header:?}: {}", far.link, String::from_utf8_lossy(&payload));
    }
}
