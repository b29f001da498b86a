//! One worker sends to a hundred others at once, with a handful of QPs, on the software device.

use uct_api::Error;
use uct_api::conformance::{Rig, Subject, numbered};
use uct_ib::Device;
use uct_ib_dc::IbDc;
use uct_ib_sim::Fabric;

const PEERS: usize = 100;

fn main() -> Result<(), Error> {
    let fabric = Fabric::new(1, Default::default());
    let (ours, theirs) = (fabric.add_host(), fabric.add_host());
    let mut rig = Rig::new(&Subject::new(IbDc::new(Device::new(theirs)?)));
    let hub = rig.add_with(&IbDc::new(Device::new(ours.clone())?), |_| {});
    let peers: Vec<_> = (0..PEERS).map(|_| rig.add()).collect();
    let links: Vec<_> = peers.into_iter().map(|peer| rig.link(hub, peer)).collect();

    links.iter().for_each(|&(near, _)| rig.send(near, &numbered(0, 4000)));
    links.iter().for_each(|&(_, far)| assert_eq!(rig.receive(far, 1), [numbered(0, 4000)]));
    println!("{PEERS} peers were reached with {} queue pairs", ours.stats().qps.peak);
    Ok(())
}
