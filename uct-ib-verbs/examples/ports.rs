//! Lists this machine's RDMA ports, or says why it has none.

use uct_ib_verbs::verbs::Verbs;
use uct_ib_verbs::{Addressing, Card};

fn main() {
    let ports = uct_ib_verbs::ports()
        .inspect_err(|why| println!("no RDMA here: {why}"))
        .unwrap_or_default();
    for port in ports {
        match port.usable.and_then(|()| Card::open(&port.name, &Addressing::default())) {
            Ok(card) => println!("{:#?}", card.port()),
            Err(why) => println!("{} cannot be used: {why}", port.name),
        }
    }
}
