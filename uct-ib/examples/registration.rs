//! Registers one buffer a thousand times through a device's cache, on the software device.

use uct_ib::verbs::Access;
use uct_ib::{Device, Error};
use uct_ib_sim::Fabric;

fn main() -> Result<(), Error> {
    let host = Fabric::new(1, Default::default()).add_host();
    let (device, bytes) = (Device::new(host.clone())?, vec![1_u8; 1 << 20]);
    for _ in 0..1000 {
        // SAFETY: the bytes are borrowed.
        drop(unsafe { device.pin(bytes[..].into(), Access::empty()) }?);
    }
    println!("1000 uses took {} registrations", host.stats().registrations);
    if let Some(why) = device.why_uncached() {
        println!("nothing is cached here: {why}");
    }
    Ok(())
}
