//! Lists this machine's RDMA ports, or says why it has none.

use uct_ib::card::{self, Addressing, Card};
use uct_ib::verbs::Verbs;

fn main() {
    let ports =
        card::ports().inspect_err(|why| println!("no RDMA here: {why}")).unwrap_or_default();
    for port in ports {
        match port.usable.and_then(|()| Card::open(&port.name, &Addressing::default())) {
            Ok(card) => println!("{:#?}", card.port()),
            Err(why) => println!("{} cannot be used: {why}", port.name),
        }
    }
}
