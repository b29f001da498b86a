//! A program with a transport of its own, which `cargo xtask dist-check` builds outside the checkout.

mod transport;

use std::error::Error;
use std::time::Duration;

use ucx_facade::Context;

fn main() -> Result<(), Box<dyn Error>> {
    let context = Context::builder().component(transport::Channel).transports("channel").build()?;
    let worker = context.worker()?;
    let endpoint = worker.connect(worker.address())?;
    // Eager, in fragments, and by rendezvous.
    for len in [8, 100_000, 1_000_000] {
        let send = endpoint.send(1, (0..len).map(|index| (index % 251) as u8).collect::<Vec<_>>());
        let (_, received) =
            worker.recv(1, Vec::with_capacity(len)).wait_timeout(Duration::from_secs(30))?;
        assert!(received == send.wait()?);
        assert_eq!(endpoint.transport(), Some("channel"));
        println!("{len} bytes went over the channel");
    }
    Ok(())
}
