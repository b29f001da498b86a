//! A worker with a transport list of its own, and no settings from the environment.

use std::sync::Arc;
use std::time::Duration;

use ucp_worker::{Config, Context, Error, Selector};

fn main() -> Result<(), Error> {
    let mut config = Config::default();
    config.transports.push(Arc::new(uct_shm::Shm::new()));
    let context = Context::new(config)?;
    let (alice, bob) = (context.worker()?, context.worker()?);

    let to_bob = alice.connect(bob.address())?;
    let send = to_bob.send(42, vec![7; 10 << 20]);

    // Nobody calls Alice's worker now, and her message arrives all the same.
    let message = bob.claim_blocking(Selector::ANY, Duration::from_secs(10))?;
    let (envelope, bytes) = message.recv_vec().wait()?;
    assert_eq!(bytes, send.wait()?);
    println!("{} bytes with tag {} from worker {}", envelope.len, envelope.tag, envelope.source);
    Ok(())
}
