//! Sends messages over a software fabric that loses, doubles and reorders datagrams.

use uct_api::Error;
use uct_api::conformance::{Rig, Subject, numbered};
use uct_ib::{Device, Mishap};
use uct_ib_sim::{Fabric, Faults};
use uct_ib_ud::IbUd;

const COUNT: usize = 5000;

fn main() -> Result<(), Error> {
    let fabric = Fabric::new(1, Default::default());
    fabric.set_faults(Faults::bad_network());
    let device = Device::new(fabric.add_host())?;
    let (mut rig, sender, receiver) = Rig::pair(&Subject::new(IbUd::new(device.clone())));
    let (near, far) = rig.link(sender, receiver);

    let sent: Vec<_> = (0..COUNT).map(|number| numbered(number, 2000)).collect();
    sent.iter().for_each(|message| rig.send(near, message));
    assert!(rig.receive(far, COUNT) == sent);
    println!("{COUNT} messages came in order; {} were sent again", device.count_of(Mishap::Resent));
    Ok(())
}
